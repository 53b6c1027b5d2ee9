"""How a fixed camera tells its empty scene, in plain numpy: the reference for core/lessons/pictures.c."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import BACKDROP

Scene = Literal["other", "empty", "occupied"]
Edges = NDArray[np.float64]  # [down or across, step, line, channel]


def picture_of(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The levels of the cells, [SIDE, SIDE, channels]."""
    cells = image.astype(float)
    for axis, side in enumerate(image.shape[:2]):
        starts = np.arange(BACKDROP.SIDE) * side // BACKDROP.SIDE
        sizes = np.diff([*starts, side]).clip(1)
        cells = np.add.reduceat(cells, starts, axis) / np.expand_dims(sizes, (1 - axis, 2))
    return np.round(BACKDROP.LEVELS * np.log1p(cells / BACKDROP.DARK)).astype(np.uint8)


def edges_of(picture: NDArray[np.uint8]) -> Edges:
    levels = picture.astype(float)
    return np.stack([np.diff(levels, axis=0), np.diff(levels, axis=1).swapaxes(0, 1)])


def _strength(edges: Edges) -> NDArray[np.float64]:
    return np.abs(edges).max(-1)


def _distance(frame: Edges, taught: Edges) -> float:
    return float(_strength(frame - taught).clip(0, 2 * BACKDROP.TOLERANCE).mean())


def judge_scene(frame: Edges, pictures: list[Edges], followed: Edges) -> Scene:
    """`followed` starts at zero, and follows the frames."""
    taught = min(pictures, key=lambda picture: _distance(frame, picture))
    seen, known = (edges.clip(-BACKDROP.STRONGEST, BACKDROP.STRONGEST) for edges in (frame, taught))
    faint = BACKDROP.FAINTEST**2
    if (seen * known + faint).sum() < BACKDROP.REMAINING * (known**2 + faint).sum():
        return "other"
    least = BACKDROP.TOLERANCE
    tolerance = np.clip(BACKDROP.NOISE_GAIN * _distance(frame, taught), least, 2 * least)
    padded = np.pad(_strength(taught), ((0, 0), (1, 1), (0, 0)))
    shake = BACKDROP.NEIGHBOUR_SHARE * np.maximum(padded[:, 2:], padded[:, :-2])
    changed = _strength(frame - taught) > tolerance + BACKDROP.OWN_SHARE * _strength(taught) + shake
    changed &= _strength(frame - followed) > tolerance + BACKDROP.OWN_SHARE * _strength(followed)
    if changed.mean() > 0.5:
        return "other"
    followed[~changed] += BACKDROP.RATE * (frame - followed)[~changed]
    added = changed & (_strength(frame) > tolerance)
    return "empty" if added.sum() < BACKDROP.LEAST_EDGES else "occupied"
