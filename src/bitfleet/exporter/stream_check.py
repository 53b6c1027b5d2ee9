"""Runs an exported file beside the native runtime; self_check.py judges the result."""

import numpy as np

from bitfleet.exporter.engines import Engine
from bitfleet.exporter.graph import Array
from bitfleet.exporter.prior_norm import native_state
from bitfleet.exporter.self_check import Agreement, as_input, require_agreement, require_enough
from bitfleet.runtime import Runtime

FRAMES_BETWEEN_CHECKS = 6


def check_frozen(engine: Engine, runtime: Runtime, images: Array) -> Agreement:
    logits = np.concatenate([engine({"image": as_input(image[None])})["logits"] for image in images])
    return require_agreement(logits, runtime.predict(images), runtime.architecture)


def check_adaptive(engine: Engine, runtime: Runtime, images: Array) -> Agreement:
    """Compare single steps, logits and next state, from states that the native runtime reaches.

    Left to run freely, two right implementations part at the first flipped sign. So the file is
    handed the native state each time. That runs ahead between checks, to get well away from its
    start, and sometimes meets the same frame twice, as a camera does.
    """
    runtime.reset()
    start = native_state(runtime)
    rng = np.random.default_rng(0)
    logits, native_logits, same_state = [], [], []
    for number, image in enumerate(images):
        before = native_state(runtime)
        outputs = engine({"image": as_input(image[None]), "state": (before - start)[None]})
        logits.append(outputs["logits"][0])
        native_logits.append(runtime.step(image))
        after = native_state(runtime)
        tolerance = 0.02 * np.abs(after - before) + 1e-5 * (np.abs(after) + np.abs(start)) + 1e-6
        same_state.append((np.abs(outputs["state_next"][0] + start - after) <= tolerance).all())
        between = rng.integers(len(images), size=FRAMES_BETWEEN_CHECKS)
        if number % 4 == 3:
            between[-1] = (number + 1) % len(images)
        runtime.run(images[between])
    runtime.reset()

    agreement = require_agreement(np.array(logits), np.array(native_logits), runtime.architecture)
    require_enough(np.array(same_state), runtime.architecture, "next states")
    return agreement
