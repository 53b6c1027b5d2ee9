"""A float convolutional classifier as a list of layers, free of any file format's habits."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bitfleet.model import Shape
from bitfleet.model.network import Floats

Kind = Literal[
    "convolution",  # weights [out, rows, columns, in / groups] and a bias; a dense layer is one too
    "affine",  # x * weights + bias, by channel
    "clip",  # between two numbers; ReLU has 0 and infinity
    "prelu",  # weights are the slopes below zero, by channel
    "sigmoid",
    "hard_sigmoid",  # x * numbers[0] + numbers[1], clipped to 0..1
    "hard_swish",  # x * clip(x / 6 + 0.5, 0, 1); any weights replace the 1 / 6, by channel
    "add",
    "multiply",
    "concatenate",  # along the channels
    "gather",  # numbers are the channels that it takes, in their new order: a slice or a shuffle
    "pad",  # with zeros
    "max_pool",
    "average_pool",  # over the pixels that exist
    "global_mean",
]
IMAGE = 0
NO_PADS = (0, 0, 0, 0)


class Window(NamedTuple):
    """Each pair is (rows, columns). The pads are top, left, bottom, right."""

    kernel: tuple[int, ...] = (1, 1)
    strides: tuple[int, ...] = (1, 1)
    pads: tuple[int, ...] = NO_PADS
    dilations: tuple[int, ...] = (1, 1)

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def output_side(self, axis: int, side: int) -> int:
        return (side + self.pads[axis] + self.pads[axis + 2] - self.span(axis)) // self.strides[axis] + 1

    def even_pads(self, shape: Shape, *, extra_first: bool = False) -> tuple[int, ...]:
        """TensorFlow's SAME: as many outputs as strides fit, and an odd pixel of padding at the end."""
        totals = [
            max((math.ceil(side / stride) - 1) * stride + self.span(axis) - side, 0)
            for axis, (side, stride) in enumerate(zip(shape[:2], self.strides, strict=True))
        ]
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return (*more, *less) if extra_first else (*less, *more)


@dataclass(frozen=True, eq=False)
class Layer:
    kind: Kind
    inputs: tuple[int, ...]  # tensor 0 is the image, and tensor n + 1 is the output of layer n
    window: Window = Window()  # noqa: RUF009 (a named tuple never changes)
    weights: Floats | None = None
    bias: Floats | None = None
    numbers: tuple[float, ...] = ()

    @property
    def arrays(self) -> tuple[Floats, Floats]:
        """The weights and the bias of a kind that has both."""
        assert self.weights is not None and self.bias is not None
        return self.weights, self.bias

    @property
    def channels(self) -> list[int]:
        """Those that a gather takes."""
        return list(map(int, self.numbers))

    @property
    def is_slice(self) -> bool:
        return self.channels == list(range(self.channels[0], self.channels[-1] + 1))

    def gate_slopes(self, channels: int) -> Floats:
        """Of a hard swish."""
        return np.full(channels, 1 / 6, np.float32) if self.weights is None else self.weights

    def output_shape(self, shapes: list[Shape]) -> Shape:
        """From the shapes of the tensors before it. Raises ValueError if it does not fit them."""
        (height, width, channels), *others = (shapes[index] for index in self.inputs)
        if self.kind == "global_mean":
            return 1, 1, channels
        if self.kind in ("add", "multiply"):
            (other,) = others
            pairs = list(zip((height, width, channels), other, strict=True))
            if any(mine != its and min(mine, its) != 1 for mine, its in pairs):
                raise ValueError("its inputs have different shapes")
            height, width, channels = map(max, pairs)
        elif self.kind == "concatenate":
            if any(other[:2] != (height, width) for other in others):
                raise ValueError("its inputs have different sizes")
            channels += sum(other[2] for other in others)
        elif self.kind == "gather":
            if not self.numbers or not set(self.numbers) <= set(range(channels)):
                raise ValueError("it takes channels that its input lacks")
            channels = len(self.numbers)
        elif self.kind == "convolution":
            filters, *kernel, group_channels = self.arrays[0].shape
            groups, rest = divmod(channels, group_channels)
            if rest or filters % groups or tuple(kernel) != self.window.kernel:
                raise ValueError("its weights do not fit its input")
            channels = filters
        sides = self.window.output_side(0, height), self.window.output_side(1, width)
        if min(sides) < 1:
            raise ValueError("its input is smaller than its window")
        return *sides, channels


@dataclass(frozen=True, eq=False)
class Network:
    """Takes pixels in 0..1. Every tensor is [H, W, C], and the last one holds the logits."""

    input_shape: Shape
    layers: tuple[Layer, ...]

    @cached_property
    def shapes(self) -> list[Shape]:
        shapes = [self.input_shape]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes))
        return shapes

    @property
    def classes(self) -> int:
        return self.shapes[-1][2]

    @cached_property
    def readers(self) -> Counter[int]:
        """How many inputs of layers each tensor is."""
        return Counter(index for layer in self.layers for index in layer.inputs)

    def numbered(self) -> Iterator[tuple[int, Layer]]:
        """Each layer with the number of the tensor that it makes."""
        return enumerate(self.layers, start=1)

    def convolutions(self) -> list[int]:
        return [number for number, layer in self.numbered() if layer.kind == "convolution"]

    def live_tensors(self) -> Iterator[set[int]]:
        """After each layer, the tensors that later ones still need, its own output among them."""
        remaining = self.readers.copy()
        live = {IMAGE}
        for number, layer in self.numbered():
            remaining.subtract(layer.inputs)
            live = {index for index in live if remaining[index]} | {number}
            yield live

    def with_layer_after(self, tensor: int, layer: Layer) -> "Network":
        """All that read `tensor` read the new layer's output instead. Later tensors move up by one."""
        later = (
            replace(each, inputs=tuple(index + (index >= tensor) for index in each.inputs))
            for each in self.layers[tensor:]
        )
        return replace(self, layers=(*self.layers[:tensor], layer, *later))
