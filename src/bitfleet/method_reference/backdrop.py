"""How a fixed camera tells its empty scene, in plain numpy: the reference for core/lessons/pictures.c."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import BACKDROP

Scene = Literal["other", "empty", "occupied"]
Edges = NDArray[np.float64]  # [down or across, step, line, channel]


def cell_weights(side: int) -> NDArray[np.float64]:
    """[cells, pixels]: the means along one side. A cell of a smaller image still has one pixel."""
    starts, pixels = np.arange(BACKDROP.SIDE + 1)[:, None] * side // BACKDROP.SIDE, np.arange(side)
    inside = (starts[:-1] <= pixels) & (pixels < np.maximum(starts[1:], starts[:-1] + 1))
    return inside / inside.sum(1, keepdims=True)


def picture_of(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The levels of the cells, [SIDE, SIDE, channels]."""
    cells = np.einsum("ry,cx,yxk->rck", *map(cell_weights, image.shape[:2]), image, optimize=True)
    return np.round(BACKDROP.LEVELS * np.log1p(cells / BACKDROP.DARK)).astype(np.uint8)


def edges_of(picture: NDArray[np.uint8]) -> Edges:
    levels = picture.astype(float)
    return np.stack([np.diff(levels, axis=0), np.diff(levels, axis=1).swapaxes(0, 1)])


def _strength(edges: Edges) -> NDArray[np.float64]:
    return np.abs(edges).max(-1)


def neighbours_strength(edges: Edges) -> NDArray[np.float64]:
    padded = np.pad(_strength(edges), ((0, 0), (1, 1), (0, 0)))
    return np.maximum(padded[:, 2:], padded[:, :-2])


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
    shake = BACKDROP.NEIGHBOUR_SHARE * neighbours_strength(taught)
    changed = _strength(frame - taught) > tolerance + BACKDROP.OWN_SHARE * _strength(taught) + shake
    changed &= _strength(frame - followed) > tolerance + BACKDROP.OWN_SHARE * _strength(followed)
    if changed.mean() > 0.5:
        return "other"
    followed[~changed] += BACKDROP.RATE * (frame - followed)[~changed]
    added = changed & (_strength(frame) > tolerance)
    return "empty" if added.sum() < BACKDROP.LEAST_EDGES else "occupied"
