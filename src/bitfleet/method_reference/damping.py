"""Measuring how much of a shift a network is best left with, by correcting faults on its own images.

An ordinary network copes with some shift, and undoing all of it also magnifies rounding and the edges of
its padding. How much that costs differs from one network to the next.
"""

from dataclasses import replace
from functools import cache
from typing import Protocol

import numpy as np

from bitfleet.method_reference.calibration import Measured
from bitfleet.method_reference.prior_norm import followed, is_noisy, step_after, undamped
from bitfleet.method_reference.synthetic import Images, under_each_fault
from bitfleet.method_reference.tables import DAMPINGS, Floats, Moments, RuleTables

SETTLING_IMAGES, SCORED_IMAGES = 16, 32
LOSS_WEIGHT = 10  # doing no harm under one fault comes before gaining under another
LEAST_GAIN = 0.02  # for less damping; so few images cannot show a smaller one
_BATCH = 4  # images between two updates of the correction
_STEP = 0.25  # between the dampings that are tried


class MeasureCorrected(Protocol):
    def __call__(self, images: Images, mapping: tuple[Floats, Floats] | None = None) -> Measured:
        """With a `mapping` for the adapted tensors, it may leave out the first one's moments."""


def with_damping(tables: RuleTables, measure: MeasureCorrected, images: Images) -> RuleTables:
    """Chooses the dampings under which faulty images get logits most like those of the clean ones.

    That tracks accuracy, and needs far fewer images to measure.
    """
    rows = np.resize(np.random.default_rng(0).permutation(len(images)), SETTLING_IMAGES + SCORED_IMAGES)
    clean = measure(images[rows]).logits
    trials = [_Trial(tables, measure, faulty, clean) for faulty in under_each_fault(images[rows])]

    def score(dampings: dict[str, float]) -> float:
        gains = (
            trial.score(*(dampings[name] for name in trial.names)) - trial.unadapted_score for trial in trials
        )
        return sum(min(gain, LOSS_WEIGHT * gain) for gain in gains)

    best = dict.fromkeys(DAMPINGS, 0.5) | {"faint_damping": 0.75}  # magnifying the stem is the riskiest
    for name in reversed(DAMPINGS):
        for step in _STEP, -_STEP:
            while 0 <= best[name] + step <= 1:
                tried = best | {name: best[name] + step}
                if score(tried) <= score(best) + LEAST_GAIN * (step < 0):
                    break
                best = tried
    return replace(tables, recogniser=replace(tables.recogniser, **best))  # type: ignore[arg-type]


class _Trial:
    """A short stream under one fault."""

    def __init__(self, tables: RuleTables, measure: MeasureCorrected, images: Images, clean: Floats) -> None:
        self._tables, self._measure, self._images, self._clean = tables, measure, images, _direction(clean)
        unadapted = measure(images)
        self._unadapted = Moments(unadapted.mean, unadapted.variance)
        seen = tables.whitened(self._unadapted)
        noisy = is_noisy(tables, np.sqrt(seen.variance.mean(0) + seen.mean.var(0)))
        self.names = ("noisy_damping",) * 2 if noisy else ("faint_damping", "later_damping")
        self.unadapted_score = float(_direction(unadapted.logits) @ self._clean)
        self.score = cache(self._score)

    def _score(self, first: float, later: float) -> float:
        """The cosine between the clean logits and those that the rule gives with these dampings."""
        tables, logits = self._tables, []
        known = replace(tables.recogniser, faint_damping=first, noisy_damping=first, later_damping=later)
        shift, stretch = np.zeros_like(tables.mean), np.ones_like(tables.mean)
        share = undamped(replace(tables, recogniser=known), stretch)
        for start in range(0, len(self._images), _BATCH):
            rows = slice(start, start + _BATCH)
            found = self._measure(
                self._images[rows], tables.mapping(share * shift, 1 + share * (stretch - 1))
            )
            missing = len(shift) - found.mean.shape[1]
            pairs = zip(self._unadapted, found[:2], strict=True)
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
