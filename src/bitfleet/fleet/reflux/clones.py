"""Which of a fleet's conditions are cloned. A wild report must neither be trained on nor crowd others out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet import families
from bitfleet.data import Split
from bitfleet.data.dataset import some_of
from bitfleet.fleet.conditions import group_conditions, is_shifted
from bitfleet.fleet.reflux.cloning import Cloner, Probe, Vector, as_pixels
from bitfleet.fleet.reflux.effects import apply_effects
from bitfleet.model.report_file import Report
from bitfleet.training.schedule import as_batch

MOST_CLONES = 8
LEAST_SHARE = 0.02  # of the fleet
LEAST_EXPLAINED = 0.25
LEAST_SKILL = 0.15  # of the way from guessing to being always right; below it, no class is left to see
TRIAL_IMAGES = 160


@dataclass(frozen=True, eq=False)
class Clone:
    devices: list[str]
    share: float  # of the fleet
    strengths: Vector
    explained: float
    causes: tuple[str, ...]

    def applied_to(self, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
        batches = enumerate(np.array_split(images, -(-len(images) // 64)))
        return np.concatenate(
            [as_pixels(apply_effects(as_batch(batch), list(self.strengths), seed)) for seed, batch in batches]
        )


def clone_fleet(
    model: families.AnyModel,
    probe: Probe,
    reports: Sequence[Report],
    source: Split,
    deadline: float,
    progress: Callable[[float], None],
) -> tuple[list[Clone], list[str]]:
    """The clones, the largest share first, and a sentence for each condition that was passed over."""
    groups = [group for group in group_conditions(reports) if group.share >= LEAST_SHARE]
    if not groups:
        return [], []
    cloner, trial = Cloner(probe, source.images, len(groups[0].shift)), source[:TRIAL_IMAGES]
    clones: list[Clone] = []
    skipped = []
    for done, group in enumerate(groups):
        progress(done / len(groups))
        devices = [reports[index].device for index in group.devices]
        whose = f"A condition of {some_of(devices, 3)}"
        if len(clones) == MOST_CLONES or (clones and time.monotonic() > deadline):
            skipped.append(f"{whose} was not cloned, as commoner ones took the time.")
            continue
        clone = Clone(devices, group.share, *cloner.fit(group.shift, group.stretch))
        if clone.explained < LEAST_EXPLAINED:
            if any(is_shifted(member.condition) for member in group.members):
                skipped.append(f"{whose} is like no change of light, lens or sensor that reflux can make.")
        elif _skill(model, clone, trial) < LEAST_SKILL:
            skipped.append(f"{whose} leaves too little of an image to learn from: {', '.join(clone.causes)}.")
        else:
            clones.append(clone)
    return clones, skipped


def _skill(model: families.AnyModel, clone: Clone, trial: Split) -> float:
    runtime, images = families.open_runtime(model), clone.applied_to(trial.images)
    runtime.run(images)
    right = runtime.run(images).argmax(1) == trial.labels
    recalls = [right[trial.labels == label].mean() for label in np.unique(trial.labels)]
    chance = 1 / len(model.labels)
    return float(np.mean(recalls) - chance) / max(1 - chance, 1e-9)
