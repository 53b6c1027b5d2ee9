"""Measuring how much of a shift a network is best left with, by correcting faults on its own images.

An ordinary network copes with some shift, and undoing all of it also magnifies rounding and the edges of
its padding. How much that costs differs from one network to the next.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from bitfleet.method_reference.calibration import Measured
from bitfleet.method_reference.prior_norm import followed, step_after, undamped
from bitfleet.method_reference.synthetic import Images, under_each_fault
from bitfleet.method_reference.tables import DAMPINGS, Floats, Moments, RuleTables

SETTLING_IMAGES, SCORED_IMAGES = 16, 64
# So few images cannot show a smaller change of the score, or a smaller share of what the fault took from it.
LEAST_CHANGE, LEAST_SHARE = 0.01, 0.05
_BATCH = 4  # images between two updates of the correction
_USUAL, _STEP = 0.5, 0.25


class MeasureCorrected(Protocol):
    def __call__(self, images: Images, mapping: tuple[Floats, Floats] | None = None) -> Measured:
        """With a `mapping` for the adapted tensors, it may leave out the first one's moments."""


def with_damping(tables: RuleTables, measure: MeasureCorrected, images: Images) -> RuleTables:
    """Chooses for each fault the damping under which its images get logits most like those of the clean ones.

    That tracks accuracy, and needs far fewer images to measure.
    """
    rows = np.resize(np.random.default_rng(0).permutation(len(images)), SETTLING_IMAGES + SCORED_IMAGES)
    clean = measure(images[rows]).logits
    best = {
        name: _best_damping(cache(partial(_Trial(tables, measure, faulty, clean).score, name)))
        for name, faulty in zip(DAMPINGS, under_each_fault(images[rows]), strict=True)
    }
    return replace(tables, recogniser=replace(tables.recogniser, **best))  # type: ignore[arg-type]


def _best_damping(score: Callable[[float], float]) -> float:
    """Where the usual one does harm, a smaller correction would mostly change answers by chance."""
    margin = max(LEAST_CHANGE, LEAST_SHARE * (1 - score(1)))
    if score(best := _USUAL) < score(1) - margin:
        return 1
    for step in _STEP, -_STEP:
        while 0 <= best + step < 1 and score(best + step) > score(best) + margin:
            best += step
    return best


class _Trial:
    """A short stream under one fault."""

    def __init__(self, tables: RuleTables, measure: MeasureCorrected, images: Images, clean: Floats) -> None:
        self._tables, self._measure, self._images, self._clean = tables, measure, images, _direction(clean)
        self._unadapted = measure(images)

    def score(self, name: str, damping: float) -> float:
        """The cosine between the clean logits and those that the rule gives with this damping."""
        if damping == 1:
            return float(_direction(self._unadapted.logits) @ self._clean)
        tables, logits = self._tables, []
        known = replace(tables.recogniser, **{name: damping})  # type: ignore[arg-type]
        shift, stretch = np.zeros_like(tables.mean), np.ones_like(tables.mean)
        share = undamped(replace(tables, recogniser=known))[DAMPINGS.index(name)]
        for start in range(0, len(self._images), _BATCH):
            rows = slice(start, start + _BATCH)
            found = self._measure(
                self._images[rows], tables.mapping(share * shift, 1 + share * (stretch - 1))
            )
            missing = len(shift) - found.mean.shape[1]
            pairs = zip(self._unadapted[:2], found[:2], strict=True)
            moments = (np.hstack([unadapted[rows, :missing], later]) for unadapted, later in pairs)
            frames = zip(*tables.whitened(Moments(*moments)), found.logits.argmax(1), strict=True)
            for count, (mean, variance, top) in enumerate(frames, start):
                shift, stretch = followed(
                    tables, shift, stretch, Moments(mean, variance), top, step_after(count)
                )
            logits.append(found.logits)
        return float(_direction(np.concatenate(logits)) @ self._clean)


def _direction(logits: Floats) -> Floats:
    centred = (logits - logits.mean(1, keepdims=True))[SETTLING_IMAGES:].ravel()
    return centred / (np.linalg.norm(centred) + np.float32(1e-9))
