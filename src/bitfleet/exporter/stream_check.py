"""Runs an exported file beside bitfleet's own runtime, of either family; self_check.py judges the result."""

from typing import Any

import numpy as np

from bitfleet.exporter.graph_state import StateLayout
from bitfleet.exporter.self_check import Agreement, as_input, require_agreement, require_enough
from bitfleet.graphs.engines import Engine
from bitfleet.graphs.graph import Array
from bitfleet.method_reference.prior_norm import State
from bitfleet.method_reference.tables import RuleTables

FRAMES_BETWEEN_CHECKS = 6
_STORED_STEP = 2.0**-11  # the C library keeps the larger parts of its state in 16 bits


def run_frozen(engine: Engine, images: Array) -> Array:
    """Logits [N, classes] for uint8 images."""
    return np.concatenate([engine({"image": as_input(image[None])})["logits"] for image in images])


def check_frozen(engine: Engine, runtime: Any, images: Array, expected_share: float = 1.0) -> Agreement:
    """`runtime` runs the same model, unadapted."""
    outputs = [engine({"image": as_input(image[None])}) for image in images]
    recognised = np.empty(len(images), bool)
    native = runtime.run(images, recognised=recognised)
    agreement = require_agreement(
        np.concatenate([each["logits"] for each in outputs]), native, expected_share
    )
    if "recognised" in outputs[0]:
        found = np.array([each["recognised"].item() for each in outputs])
        require_enough(found == recognised, expected_share, "`recognised` outputs")
    return agreement


def check_adaptive(
    engine: Engine, runtime: Any, tables: RuleTables, images: Array, expected_share: float = 1.0
) -> Agreement:
    """Compare single steps, all three outputs, from states that `runtime` reaches. It ends as it began.

    Left to run freely, two right implementations part at the first flipped sign. So the file is handed the
    runtime's state each time, as zeros at first. That runs ahead between checks, to get well away from its
    start, and sometimes meets the same frame twice, as a camera does.
    """
    saved, layout, rng = runtime.state_bytes(), StateLayout.of(tables), np.random.default_rng(0)
    logits, native_logits, same_state = [], [], []
    for number, image in enumerate(images):
        before = runtime.rule_state()
        outputs = engine({"image": as_input(image[None]), "state": layout.pack(before) * (number > 0)})
        logits.append(outputs["logits"][0])
        native_logits.append(runtime.step(image))
        found = layout.unpack(outputs["state_next"], tables)
        is_same = _is_same_step(before, runtime.rule_state(), found)
        same_state.append(is_same and outputs["recognised"].item() == runtime.recognised)
        between = rng.integers(len(images), size=FRAMES_BETWEEN_CHECKS)
        if number % 4 == 3:
            between[-1] = (number + 1) % len(images)
        runtime.run(images[between])
    runtime.load_state(saved)

    agreement = require_agreement(np.array(logits), np.array(native_logits), expected_share)
    require_enough(np.array(same_state), expected_share, "next states")
    return agreement


def _is_same_step(before: State, after: State, found: State) -> bool:
    parts = zip(*(state.arrays().values() for state in (before, after, found)), strict=True)
    return all(
        np.abs(other - new).max() <= 0.02 * np.abs(new - old).max() + _STORED_STEP * (1 + np.abs(new).max())
        for old, new, other in parts
    )
