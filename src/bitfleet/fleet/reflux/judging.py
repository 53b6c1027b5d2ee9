"""Whether an update is kept: held-out accuracy while adapting, clean and under the cloned conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet import families
from bitfleet.data import Split
from bitfleet.fleet.reflux.clones import Clone
from bitfleet.page.figures import points
from bitfleet.search.trial import image_weights

MOST_CLEAN_LOSS = 0.01
LEAST_IMAGES_A_CLONE = 500  # so that adapting has settled for most of them


@dataclass(frozen=True, eq=False)
class Scores:
    """With unbalanced classes, every class weighs the same."""

    clean: float
    cloned: float | None  # by the clones' shares; None without clones
    hits: NDArray[np.float64]  # what each image adds to the figure that must rise


class Validation:
    """The frames that the first model and every candidate meet."""

    def __init__(self, held_out: Split, clones: Sequence[Clone]) -> None:
        self._held_out, self._weights = held_out, image_weights(held_out.labels)
        self._cloned = []
        count = min(len(held_out), max(LEAST_IMAGES_A_CLONE, len(held_out) // max(len(clones), 1)))
        total = sum(clone.share for clone in clones)
        for index, clone in enumerate(clones):
            rows = (index * count + np.arange(count)) % len(held_out)
            weights = image_weights(held_out.labels[rows]) * clone.share / total
            self._cloned.append((rows, weights, clone.applied_to(held_out.images[rows])))

    def scores(self, model: families.AnyModel) -> Scores:
        runtime, labels = families.open_runtime(model), self._held_out.labels
        clean = self._weights * (runtime.run(self._held_out.images).argmax(1) == labels)
        if not self._cloned:
            return Scores(float(clean.sum()), None, clean)
        hits = np.zeros(len(labels))
        for rows, weights, images in self._cloned:
            runtime.reset()
            hits[rows] += weights * (runtime.run(images).argmax(1) == labels[rows])
        return Scores(float(clean.sum()), float(hits.sum()), hits)


def rises(before: Scores, after: Scores) -> bool:
    """By more than its standard error, paired image by image."""
    gaps = after.hits - before.hits
    return bool(gaps.sum() > np.linalg.norm(gaps - gaps.mean()) + 1e-9)


def stays_clean(before: Scores, after: Scores) -> bool:
    return before.clean - after.clean <= MOST_CLEAN_LOSS + 1e-9


def verdict(before: Scores, after: Scores) -> tuple[bool, str]:
    clean = f"{points(after.clean - before.clean)} points clean"
    change = clean
    if before.cloned is not None and after.cloned is not None:
        change = f"{points(after.cloned - before.cloned)} points under the cloned conditions"
    if not rises(before, after):
        return False, f"{change} is no clear rise"
    if not stays_clean(before, after):
        return False, f"{clean} is a loss of over 1 point"
    return True, change if change == clean else f"{change}, and {clean}"
