"""The small set of operations that a network is described in, whatever file it becomes.

Every tensor is float32 and, as seen from here, [1, H, W, C]; a vector is [1, 1, 1, C].
Arithmetic on tensors adds operators to their graph, while arithmetic on numpy arrays is done at
once. One formula therefore serves both a frozen network and an adapting one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int, int]
Operation = Literal["add", "subtract", "multiply", "divide", "minimum", "maximum"]
_LONGEST_SUM = 256


@dataclass(frozen=True)
class Tensor:
    """A value that the graph computes; `key` is the back end's own handle for it."""

    graph: Graph
    key: Any
    shape: Shape

    __array_ufunc__ = None  # makes `array * tensor` come here instead of to numpy

    @property
    def channels(self) -> int:
        return self.shape[3]

    def __add__(self, other: Value) -> Tensor:
        return self.graph.combine("add", self, other)

    def __sub__(self, other: Value) -> Tensor:
        return self.graph.combine("subtract", self, other)

    def __rsub__(self, other: Value) -> Tensor:
        return self.graph.combine("subtract", other, self)

    def __mul__(self, other: Value) -> Tensor:
        return self.graph.combine("multiply", self, other)

    def __truediv__(self, other: Value) -> Tensor:
        return self.graph.combine("divide", self, other)

    def __rtruediv__(self, other: Value) -> Tensor:
        return self.graph.combine("divide", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Value = Tensor | Array | float
"""A tensor, one constant a channel, or one constant for all."""


class Affine(NamedTuple):
    """A norm folded into one scale and one shift a channel."""

    scale: Value
    shift: Value

    def __call__(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift

    def threshold(self) -> Array | None:
        """The input at which the output reaches zero, if comparing with it gives the sign."""
        if isinstance(self.scale, Tensor) or isinstance(self.shift, Tensor):
            return None
        # A negative scale turns the comparison round, and a vanishing one has no crossing.
        if np.min(self.scale) < 1e-12:
            return None
        return -np.asarray(self.shift) / self.scale


def shape_of(*values: Value) -> Shape:
    shapes = (value.shape if isinstance(value, Tensor) else np.shape(value) for value in values)
    batch, height, width, channels = np.broadcast_shapes((1, 1, 1, 1), *shapes)
    return batch, height, width, channels


def convolved_shape(x: Tensor, weights: Array, stride: int, padding: int) -> Shape:
    filters, kernel = weights.shape[:2]
    height, width = ((size + 2 * padding - kernel) // stride + 1 for size in x.shape[1:3])
    return 1, height, width, filters


def pooled_shape(x: Tensor) -> Shape:
    return 1, (x.shape[1] + 1) // 2, (x.shape[2] + 1) // 2, x.channels


class Graph(ABC):
    """A file format's way of writing each operation. Filters are [out, k, k, in / groups]."""

    @abstractmethod
    def image_input(self, name: str, shape: tuple[int, int, int]) -> Tensor:
        """An input that callers fill as [1, H, W, C]."""

    @abstractmethod
    def resampled_input(self, name: str, shape: tuple[int, int, int], down: Array, across: Array) -> Tensor:
        """down @ plane @ across.T for each channel of an image input, as one flat vector."""

    @abstractmethod
    def vector_input(self, name: str, size: int) -> Tensor:
        """An input that callers fill as [1, size]."""

    @abstractmethod
    def vector_output(self, name: str, x: Tensor) -> None:
        """An output that callers read as [1, size]."""

    @abstractmethod
    def combine(self, operation: Operation, left: Value, right: Value) -> Tensor:
        """Element by element, with broadcasting."""

    @abstractmethod
    def sqrt(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def log(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def clip(self, x: Tensor, low: float, high: float) -> Tensor: ...

    @abstractmethod
    def above(self, x: Tensor, threshold: float) -> Tensor:
        """1 where x > threshold, else 0."""

    @abstractmethod
    def channel_max(self, x: Tensor) -> Tensor:
        """The largest value of a vector."""

    @abstractmethod
    def one_hot(self, scores: Tensor) -> Tensor:
        """1 at the first of a vector's largest values, else 0."""

    @abstractmethod
    def unless_faulty(self, fault: Tensor, *choices: tuple[Tensor, Value]) -> list[Tensor]:
        """Of each pair, the first if the one value `fault` is 0, and else the second.

        Unlike a product with 0, this leaves no trace of a NaN in the one that is not chosen.
        """

    @abstractmethod
    def prelu(self, x: Tensor, slope: Array) -> Tensor: ...

    @abstractmethod
    def row_means(self, x: Tensor) -> Tensor:
        """[1, H, 1, C]."""

    @abstractmethod
    def global_mean(self, x: Tensor) -> Tensor:
        """[1, 1, 1, C]."""

    @abstractmethod
    def average_pool(self, x: Tensor) -> Tensor:
        """2 x 2 at stride 2, over the pixels that exist."""

    @abstractmethod
    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        """Along the channels."""

    @abstractmethod
    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        """Along the channels."""

    @abstractmethod
    def convolve(self, x: Tensor, weights: Array, bias: Array | None, stride: int, padding: int) -> Tensor:
        """A float convolution, padded with zeros."""

    @abstractmethod
    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        """after(sign(before(x)) * weights), where sign(0) and the k // 2 padding are +1.

        `after` is constant. Without it the result is the integer sums themselves.
        """

    @abstractmethod
    def serialise(self, metadata: Mapping[str, Any]) -> bytes:
        """The finished file, carrying `metadata` as JSON."""

    def dense(self, x: Tensor, matrix: Array, bias: Array | None = None) -> Tensor:
        """matrix @ x + bias, for a vector x."""
        return self.convolve(x, matrix[:, None, None, :], bias, stride=1, padding=0)

    def flatten(self, x: Tensor) -> Tensor:
        """The same vector, in the form that is quickest for arithmetic with other flat vectors."""
        return x

    def unflatten(self, x: Tensor) -> Tensor:
        """The same vector, in the form that broadcasts over an image."""
        return x

    def per_channel(self, x: Tensor, scale: Value, shift: Value) -> Tensor:
        """x * scale + shift, for constants."""
        return x * scale + shift

    def moments(self, x: Tensor, mean: Array, deviation: Array) -> tuple[Tensor, Tensor]:
        """What `joined_moments` needs of one tensor, which is (x - mean) / deviation."""
        own_mean = self.spatial_mean(x)
        scaled = (x - own_mean) * (1 / deviation)  # before squaring, as float16 ends at 65,504
        return (own_mean - mean) * (1 / deviation), self.spatial_mean(scaled * scaled)

    def joined_moments(self, parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """Each channel's mean and variance over the pixels, for several tensors, as two flat vectors."""
        means, variances = zip(*parts, strict=True)
        return self.concatenate(means), self.concatenate(variances)

    def total(self, x: Tensor, weights: Array | float = 1.0, bias: float | None = None) -> Tensor:
        """The weighted sum of a vector."""
        return self.dense(
            x, np.broadcast_to(weights, (1, x.channels)), None if bias is None else np.array([bias])
        )

    def magnitude(self, x: Tensor) -> Tensor:
        """One flat value that is 0 only if all of x is."""
        scaled = x * 256.0  # or float16 would lose one pixel in the mean
        return self.total(self.spatial_mean(scaled * scaled))

    def ramp(self, x: Tensor, none: float, full: float) -> Tensor:
        """From 0 at `none` to 1 at `full`, and level beyond them."""
        return self.clip((x - none) * (1 / (full - none)), 0, 1)

    def pick(self, rows: Tensor, choice: Tensor) -> Tensor:
        """choice @ rows, for a matrix that lies row after row in a vector."""
        count = choice.channels
        parts = zip(
            self.split(rows, [rows.channels // count] * count), self.split(choice, [1] * count), strict=True
        )
        return reduce(add, (row * weight for row, weight in parts))

    def add_outer(self, rows: Tensor, choice: Tensor, row: Tensor) -> Tensor:
        """Such a matrix, with choice[k] * row added to its row k."""
        return rows + self.concatenate([row * weight for weight in self.split(choice, [1] * choice.channels)])

    def spatial_mean(self, x: Tensor) -> Tensor:
        """Runtimes add pixels up one by one in float32, so a large image goes row by row."""
        return self.global_mean(self.row_means(x) if x.shape[1] * x.shape[2] > _LONGEST_SUM else x)

    def channel_mean(self, x: Tensor) -> Tensor:
        return x if x.channels == 1 else self.total(x, 1 / x.channels)

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        if len(sizes) == 1:
            return [x]
        stops = np.cumsum(sizes).tolist()
        return [self.slice(x, stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]
