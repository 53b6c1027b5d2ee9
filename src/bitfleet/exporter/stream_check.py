"""Runs an exported file beside the native runtime; self_check.py judges the result."""

import numpy as np

from bitfleet.exporter.engines import Engine
from bitfleet.exporter.graph import Array
from bitfleet.exporter.prior_norm import native_state
from bitfleet.exporter.self_check import Agreement, as_input, require_agreement, require_enough
from bitfleet.runtime import Runtime

FRAMES_BETWEEN_CHECKS = 6


def run_frozen(engine: Engine, images: Array) -> Array:
    """Logits [N, classes] for uint8 images."""
    return np.concatenate([engine({"image": as_input(image[None])})["logits"] for image in images])


def run_adaptive(engine: Engine, runtime: Runtime, images: Array) -> tuple[Array, Array]:
    """The logits and the last state of the export of `runtime`, fed back from zeros as an app does."""
    state = np.zeros_like(native_state(runtime)[None])
    logits = []
    for image in images:
        outputs = engine({"image": as_input(image[None]), "state": state})
        logits.append(outputs["logits"][0])
        state = outputs["state_next"]
    return np.array(logits), state


def check_frozen(engine: Engine, runtime: Runtime, images: Array, expected_share: float = 1.0) -> Agreement:
    return require_agreement(run_frozen(engine, images), runtime.predict(images), expected_share)


def check_adaptive(engine: Engine, runtime: Runtime, images: Array, expected_share: float = 1.0) -> Agreement:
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

    agreement = require_agreement(np.array(logits), np.array(native_logits), expected_share)
    require_enough(np.array(same_state), expected_share, "next states")
    return agreement
