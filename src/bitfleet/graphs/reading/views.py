"""How an ONNX tensor holds a [H, W, C] tensor of the network.

Exporters scatter Transpose, Reshape and Squeeze between the operators that compute. Those only
change the view, so they add no layer, and channels first and last come out as the same network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bitfleet.model import Shape
from bitfleet.model.network import Floats

CHANNELS_FIRST = ("", "C", "H", "W")
QUANTISED = "Give the float model, from before it was quantised: bitfleet makes its own int8 network."


class Unsupported(ValueError):
    """A use of an operator that no layer expresses. The message follows the operator's name."""


class NoView(Unsupported):
    """A rearrangement that divides the channels or the pixels."""


@dataclass(frozen=True)
class View:
    """`axes` names what each ONNX axis runs through: "C", "" for none, or "CHW" after flattening.

    A side of length 1 is never named. The batch is seen as one image.
    """

    tensor: int
    shape: Shape
    axes: tuple[str, ...]

    @classmethod
    def of(cls, tensor: int, shape: Shape, axes: Sequence[str]) -> "View":
        lengths = dict(zip("HWC", shape, strict=True))
        return cls(tensor, shape, tuple("".join(side for side in axis if lengths[side] > 1) for axis in axes))

    def length(self, sides: str) -> int:
        return math.prod(self.shape["HWC".index(side)] for side in sides)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(self.length, self.axes))

    def require_channels_first(self) -> None:
        if self != View.of(self.tensor, self.shape, CHANNELS_FIRST):
            raise Unsupported("does not slide over the rows and columns of an image")

    def transposed(self, order: Sequence[int]) -> "View":
        return replace(self, axes=tuple(self.axes[index] for index in order))

    def reshaped(self, sizes: Sequence[int]) -> "View":
        if math.prod(sizes) != math.prod(self.shape):
            raise Unsupported("does not fit its input; the graph may have been exported at another size")
        remaining, axes = "".join(self.axes), []
        for size in sizes:
            taken = 0
            while taken < len(remaining) and self.length(remaining[:taken]) < size:
                taken += 1
            if self.length(remaining[:taken]) != size:
                raise NoView
            axes.append(remaining[:taken])
            remaining = remaining[taken:]
        return replace(self, axes=tuple(axes))

    def with_rank(self, rank: int) -> "View":
        """As broadcasting sees it beside a tensor of more axes."""
        return replace(self, axes=("",) * (rank - len(self.axes)) + self.axes)

    def by_channel(self, constant: np.ndarray) -> Floats:
        """One value a channel, from a constant that broadcasts against this view."""
        axes = self.with_rank(constant.ndim).axes
        for axis, size in zip(reversed(axes), reversed(constant.shape), strict=False):
            if size != 1 and (axis != "C" or size != self.shape[2]):
                raise Unsupported("has a constant that differs from pixel to pixel")
        return np.broadcast_to(constant.reshape(-1), self.shape[2]).astype(np.float32)
