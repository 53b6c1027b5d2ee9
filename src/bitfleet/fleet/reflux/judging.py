"""Whether an update is kept: held-out accuracy while adapting, clean, cloned and at the site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bitfleet import families
from bitfleet.data import Split
from bitfleet.data.accuracy import is_unbalanced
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
    site: float | None = None  # on the labelled frames that were not trained on
    clean_hits: NDArray[np.float64] | None = None


class Validation:
    """The frames that the first model and every candidate meet."""

    def __init__(self, held_out: Split, clones: Sequence[Clone], site: Split | None = None) -> None:
        self._site = site
        kind = (
            "Balanced accuracy, the mean of the classes' recall,"
            if is_unbalanced(held_out.labels)
            else "Accuracy"
        )
        also = f", and accuracy on {len(site):,} of the site's frames" if site else ""
        self.measure = f"{kind} on {len(held_out):,} held-out images{also}"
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
        hits = np.zeros(len(labels))
        for rows, weights, images in self._cloned:
            runtime.reset()
            hits[rows] += weights * (runtime.run(images).argmax(1) == labels[rows])
        cloned = float(hits.sum()) if self._cloned else None
        if self._site is None:
            return Scores(float(clean.sum()), cloned, hits if self._cloned else clean)
        runtime.reset()
        runtime.run(self._site.images)
        logits, truth = runtime.run(self._site.images), self._site.labels
        # So few frames tell more by the probability of the right class than by right and wrong.
        hits = softmax(logits, axis=1)[np.arange(len(truth)), truth] / len(truth)
        return Scores(float(clean.sum()), cloned, hits, float(np.mean(logits.argmax(1) == truth)), clean)


def _standard_error(before: NDArray[np.float64], after: NDArray[np.float64]) -> float:
    """Of the change in their sum, paired image by image."""
    gaps = after - before
    return float(np.linalg.norm(gaps - gaps.mean()))


def rises(before: Scores, after: Scores) -> bool:
    is_clear = after.hits.sum() - before.hits.sum() > _standard_error(before.hits, after.hits) + 1e-9
    return bool(is_clear and (after.site or 0) >= (before.site or 0))


def stays_clean(before: Scores, after: Scores) -> bool:
    """Labels from a site outweigh a loss at the source that may be chance."""
    chance = 0.0
    if before.clean_hits is not None and after.clean_hits is not None:
        chance = 2 * _standard_error(before.clean_hits, after.clean_hits)
    return before.clean - after.clean <= MOST_CLEAN_LOSS + chance + 1e-9


def verdict(before: Scores, after: Scores) -> tuple[bool, str]:
    clean = f"{points(after.clean - before.clean)} points clean"
    change = clean
    if before.cloned is not None and after.cloned is not None:
        change = f"{points(after.cloned - before.cloned)} points under the cloned conditions"
    if before.site is not None and after.site is not None:
        change = f"{points(after.site - before.site)} points at the site"
    if not rises(before, after):
        return False, f"{change} is no clear rise"
    if not stays_clean(before, after):
        return False, f"{clean} is a loss of over 1 point"
    return True, change if change == clean else f"{change}, and {clean}"
