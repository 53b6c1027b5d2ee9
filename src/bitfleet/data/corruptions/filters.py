"""Linear filters and resampling for float32 planes [N, C, H, W].

Filters are matrices, one for the rows and one for the columns. numpy multiplies each plane on
its own, so an image's result does not depend on the batch around it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Border = Literal["edge", "reflect", "symmetric"]  # as np.pad names them

LUMA = (0.299, 0.587, 0.114)
NEGLIGIBLE_TAP = 2e-4  # a twentieth of a grey level


class SeparableSum:
    """The filter that gives the sum over k of vertical[k] @ plane @ horizontal[k].T."""

    def __init__(self, vertical: Sequence[np.ndarray], horizontal: Sequence[np.ndarray]) -> None:
        # Interleaved so that all the terms take two matrix products.
        self._left = np.stack(vertical, axis=2).reshape(len(vertical[0]), -1).astype(np.float32)
        self._right = np.ascontiguousarray(np.concatenate(horizontal).T, np.float32)

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        terms = np.ascontiguousarray(planes) @ self._right
        return self._left @ terms.reshape(*planes.shape[:2], -1, planes.shape[3])


def filter_matrix(side: int, taps: np.ndarray, border: Border) -> np.ndarray:
    """The matrix that correlates a line of pixels with an odd number of centred taps."""
    sources = sliding_window_view(np.pad(np.arange(side), len(taps) // 2, border), len(taps))
    matrix = np.zeros((side, side))
    np.add.at(matrix, (np.arange(side)[:, None], sources), np.broadcast_to(taps, sources.shape))
    return matrix


def gaussian_taps(sigma: float, radius: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    taps[taps < 1e-12] = 0  # denormal numbers are slow
    return taps / taps.sum()


@lru_cache(maxsize=32)
def gaussian_filter(
    height: int, width: int, sigma: float, border: Border, cut_at_sigmas: float
) -> SeparableSum:
    taps = gaussian_taps(sigma, int(cut_at_sigmas * sigma + 0.5))
    return SeparableSum([filter_matrix(height, taps, border)], [filter_matrix(width, taps, border)])


def zoom_matrix(side: int, zoom: float) -> np.ndarray:
    """Crops the centre, enlarges it linearly by `zoom`, and trims the result to `side`."""
    crop = int(np.ceil(side / zoom))
    enlarged = round(crop * zoom)
    kept = np.arange(side) + (enlarged - side) // 2
    sources = (side - crop) // 2 + kept * (crop - 1) / max(enlarged - 1, 1)
    return np.maximum(0, 1 - np.abs(sources[:, None] - np.arange(side)))


def streak(planes: np.ndarray, radius: float, sigma: float, degrees: np.ndarray) -> np.ndarray:
    """ImageMagick's motion blur: a one-sided Gaussian along each image's own angle."""
    reach = 2 * round(radius)
    weights = gaussian_taps(sigma, reach)[reach:]
    weights = weights[weights > NEGLIGIBLE_TAP * weights.sum()]
    weights = (weights / weights.sum()).astype(np.float32)
    margin = len(weights) - 1
    angles, steps = np.radians(degrees, dtype=np.float64), np.arange(len(weights))[:, None]
    down = np.ceil(steps * np.sin(angles) - 0.5).astype(np.intp) + margin
    right = np.ceil(steps * np.cos(angles) - 0.5).astype(np.intp) + margin

    padded = np.pad(planes, ((0, 0), (0, 0), (margin, margin), (margin, margin)), "edge")
    shifts = sliding_window_view(padded, planes.shape[2:], axis=(2, 3))
    images = np.arange(len(planes))
    total = np.zeros(planes.shape, np.float32)
    for weight, rows, columns in zip(weights, down, right, strict=True):
        shifted = shifts[images, :, rows, columns]
        shifted *= weight
        total += shifted
    return total


def sample_bilinear(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, border: Border) -> np.ndarray:
    """The planes read at fractional positions [N, H, W], mirrored beyond their edges."""
    count, channels, height, width = planes.shape
    rows, columns = _mirror(rows, height, border), _mirror(columns, width, border)
    top, left = np.floor(rows), np.floor(columns)
    down, right = (rows - top)[:, None], (columns - left)[:, None]
    starts = np.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
    corner = starts + (top * width + left).astype(np.intp)[:, None]
    # A neighbour beyond the last row or column has no weight, so it need only be readable.
    flat = np.concatenate([planes.ravel(), np.zeros(width + 1, np.float32)])
    upper, lower = flat.take(corner), flat[width:].take(corner)
    upper += right * (flat[1:].take(corner) - upper)
    lower += right * (flat[width + 1 :].take(corner) - lower)
    return upper + down * (lower - upper)


def grey(planes: np.ndarray) -> np.ndarray:
    if planes.shape[1] == 1:
        return planes
    return LUMA[0] * planes[:, :1] + LUMA[1] * planes[:, 1:2] + LUMA[2] * planes[:, 2:]


def truncate(planes: np.ndarray) -> np.ndarray:
    """uint8 as the benchmark makes it, rounding down; but 99.99999 was meant to be 100."""
    return np.clip(planes + np.float32(1e-3), 0, 255).astype(np.uint8)


def _mirror(positions: np.ndarray, side: int, border: Border) -> np.ndarray:
    overhang = 0.5 if border == "symmetric" else 0.0
    period = max(2 * (side - 1 + 2 * overhang), 1)
    positions = positions + overhang
    positions -= np.rint(positions / period) * period
    return np.clip(np.abs(positions) - overhang, 0, side - 1)
