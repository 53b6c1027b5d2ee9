"""Cloning a condition: finding the effects under which source images give the moments that were reported.

The fit is Gauss-Newton on finite differences, so neither the effects nor the network need a gradient.
"""

from collections.abc import Callable
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear
from torch import Tensor

from bitfleet.fleet.reflux.effects import EFFECTS, apply_effects
from bitfleet.method_reference.constants import RULE
from bitfleet.model import NORM_EPSILON
from bitfleet.training.schedule import as_batch

Vector = NDArray[np.float64]
# Each image's channel means and mean squares, [2, images, channels], in a network that has adapted to them.
Probe = Callable[[NDArray[np.uint8]], NDArray[np.float32]]

ROUNDS = 6
STARTS = (-0.4, 0.12, 0.4)  # the strengths at which each effect is first tried alone
RIDGE = 0.3  # added to the source's covariance, as a share of its mean variance
FIRST_STEP = 0.12  # the strength at which an unused effect is tried
PRICE = 0.02  # the share of the misfit that an effect must remove to stay


class Fit(NamedTuple):
    strengths: Vector  # one for each of `EFFECTS`
    explained: float  # the share of the reported difference from the source that the effects reproduce
    causes: tuple[str, ...]  # the names of the effects that matter most


def as_pixels(images: Tensor) -> NDArray[np.uint8]:
    return (images * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()


def fitting_images(pixels: int) -> int:
    """Large images each say more, and cost more."""
    return min(max(2**18 // pixels, 16), 128)


class Cloner:
    """Fits conditions of one model, on leading `images` of the source. Reports hold `width` channels."""

    def __init__(self, probe: Probe, images: NDArray[np.uint8], width: int) -> None:
        fitting = fitting_images(images.shape[1] * images.shape[2])
        means, squares = probe(images[: 4 * fitting])[:, :, :width].astype(np.float64)
        self._probe, self._width = probe, means.shape[1]
        self._images = as_batch(images[:fitting]).contiguous()
        self._mean, self._variance = self._moments(images[:fitting])
        # Source images vary in few directions. A difference in any other says far more about the camera.
        stretches = (squares - 2 * self._mean * means) / (2 * self._variance)
        samples = np.hstack([means / np.sqrt(self._variance), stretches])
        _, spreads, self._directions = np.linalg.svd(samples - samples.mean(0), full_matrices=False)
        floor = RIDGE * np.sum(spreads**2) / samples.shape[1] + 1e-12
        self._damping = 1 - np.sqrt(floor / (spreads**2 + floor))
        in_colour = images.shape[3] == 3
        self._usable = np.array([in_colour or not effect.colour_only for effect in EFFECTS])
        self._lowest = np.array([-1.0 if effect.opposite else 0.0 for effect in EFFECTS])

    @cached_property
    def _starts(self) -> list[tuple[Vector, Vector]]:
        """No effect, and each one alone, with their responses. A fit sets out from the nearest."""
        alone = np.eye(len(EFFECTS))[self._usable]
        starts = [alone[0] * 0, *(row * strength for row in alone for strength in STARTS)]
        return [(start, self._response(start)) for start in starts if (start >= self._lowest).all()]

    def fit(self, shift: NDArray[np.floating], stretch: NDArray[np.floating]) -> Fit:
        target = self._whitened(np.concatenate([shift[: self._width], stretch[: self._width]]).astype(float))

        def misfit(trial: tuple[Vector, Vector]) -> float:
            return _size(trial[1] - target) * (1 + PRICE) ** np.count_nonzero(trial[0])

        strengths, response = min(self._starts, key=misfit)
        slopes = np.zeros((len(target), len(EFFECTS)))
        for round_ in range(ROUNDS):
            # Unused effects are tried only now and then, as they are most of the cost.
            stale = self._usable if round_ % 3 == 0 else strengths != 0
            slopes[:, stale] = self._slopes(strengths, response, stale)[:, stale]
            proposals = self._proposals(slopes, target - response + slopes @ strengths, strengths)
            trials = [(trial, self._response(trial)) for trial in proposals]
            strengths, response = min([(strengths, response), *trials], key=misfit)
        explained = 1 - _size(response - target) / max(_size(target), 1e-12)
        return Fit(strengths, explained, _causes(strengths, np.linalg.norm(slopes * strengths, axis=0)))

    def _proposals(self, slopes: Vector, wanted: Vector, now: Vector) -> list[Vector]:
        """Bounded least squares on several sets of effects, because an unused one's slope can mislead."""
        basis, triangle = np.linalg.qr(slopes)
        aim = basis.T @ wanted
        beyond = max(_size(wanted) - _size(aim), 0)
        low, high = np.maximum(self._lowest, now - 0.5), np.minimum(1, now + 0.5)

        def best(used: list[int]) -> tuple[float, Vector]:
            strengths = np.zeros(len(EFFECTS))
            if used:
                strengths[used] = lsq_linear(triangle[:, used], aim, (low[used], high[used]), "bvls").x
            return beyond + _size(triangle @ strengths - aim), np.where(abs(strengths) < 1e-3, 0, strengths)

        active, unused = np.flatnonzero(now).tolist(), np.flatnonzero(self._usable & (now == 0)).tolist()
        one_more = sorted((best([*active, added]) for added in unused), key=itemgetter(0))[:3]
        misfit, sparse = best([*active, *unused])
        while used := np.flatnonzero(sparse).tolist():
            fewer = min((best([e for e in used if e != dropped]) for dropped in used), key=itemgetter(0))
            if fewer[0] > misfit * (1 + PRICE):
                break
            misfit, sparse = fewer
        same = best(active)[1]
        return [sparse, (sparse + now) / 2, same, (same + now) / 2, *(each for _, each in one_more)]

    def _slopes(self, strengths: Vector, response: Vector, which: NDArray[np.bool_]) -> Vector:
        slopes = np.zeros((len(response), len(EFFECTS)))
        for index in np.flatnonzero(which):
            moved = strengths.copy()
            step = max(0.4 * abs(moved[index]), 0.06) if moved[index] else FIRST_STEP
            step = -step if moved[index] + step > 1 else step
            moved[index] += step
            slopes[:, index] = (self._response(moved) - response) / step
        return slopes

    def _response(self, strengths: Vector) -> Vector:
        """What a report would hold under these effects. The same images and noise serve every time."""
        mean, variance = self._moments(as_pixels(apply_effects(self._images, list(strengths), 0)))
        shift = (mean - self._mean) / np.sqrt(self._variance)
        ratio = (variance / self._variance + RULE.VARIANCE_FLOOR) / (
            1 + RULE.VARIANCE_FLOOR
        )  # as on a device
        return self._whitened(np.concatenate([shift, np.log(ratio) / 2]))

    def _moments(self, images: NDArray[np.uint8]) -> tuple[Vector, Vector]:
        mean, square = self._probe(images)[:, :, : self._width].mean(1, dtype=np.float64)
        return mean, np.maximum(square - mean**2, 0) + NORM_EPSILON

    def _whitened(self, difference: Vector) -> Vector:
        return difference - self._directions.T @ (self._damping * (self._directions @ difference))


def _causes(strengths: Vector, contributions: Vector) -> tuple[str, ...]:
    leading = [
        index for index in np.argsort(-contributions)[:3] if contributions[index] > contributions.max() / 4
    ]
    return tuple(
        EFFECTS[index].name if strengths[index] > 0 else EFFECTS[index].opposite for index in leading
    )


def _size(vector: Vector) -> float:
    return float(vector @ vector)
