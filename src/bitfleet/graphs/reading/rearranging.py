"""Operators that only move values about: slices of the channels, and the steps of a channel shuffle.

Exporters spell these in many ways. So the operator itself is run, on an array of each value's position
in the network's tensor. Once every pixel is back in its place, the array says which channels were taken.
"""

import math
from typing import NamedTuple

import numpy as np

from bitfleet.graphs.reading.builder import Builder
from bitfleet.graphs.reading.views import View

SELECTIONS = frozenset(("Slice", "Split", "Gather"))
OPERATORS = SELECTIONS | {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Shape"}


class Scattered(NamedTuple):
    """Values of `source` in an arrangement that no view describes."""

    source: View
    positions: np.ndarray  # in the flattened [H, W, C] tensor
    refusal: str  # for when anything but another rearrangement reads them

    @classmethod
    def of(cls, x: View, refusal: str) -> "Scattered":
        named = "".join(x.axes)
        order = ["HWC".index(side) for side in (*named, *(side for side in "HWC" if side not in named))]
        positions = np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)
        return cls(x, positions.transpose(order).reshape(x.sizes), refusal)

    def gathered(self, builder: Builder) -> "View | Scattered":
        """A layer that takes these channels, if they lie along one axis and all pixels are in order."""
        height, width, channels = self.source.shape
        if self.positions.size == 0:
            return self
        pixels, taken = np.divmod(self.positions, channels)
        coordinates = {"H": pixels // width, "W": pixels % width, "C": taken}
        axes = tuple(
            "".join(side for side, values in coordinates.items() if np.diff(values, axis=axis).any())
            for axis in range(taken.ndim)
        )
        if len(set("".join(axes))) != len(named := list(filter(None, axes))) or max(map(len, axes)) > 1:
            return self
        order = [axes.index(side) for side in "HWC" if side in named]
        rest = [axis for axis in range(len(axes)) if axis not in order]
        if np.any(np.take(taken.shape, rest) != 1) or taken.size % (height * width):
            return self
        pixels, taken = (
            each.transpose(*order, *rest).reshape(height * width, -1) for each in (pixels, taken)
        )
        if np.any(np.arange(height * width) != pixels.T) or np.any(taken != taken[0]):
            return self
        return builder.add("gather", self.source, axes=axes, numbers=tuple(taken[0].tolist()))
