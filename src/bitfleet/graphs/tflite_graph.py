"""The TFLite back end: built-in operators that tflite-micro takes, and XNNPACK wherever it can."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from bitfleet.graphs.graph import (
    Affine,
    Array,
    Graph,
    Operation,
    Shape,
    Tensor,
    Value,
    convolved_shape,
    pooled_shape,
    shape_of,
)
from bitfleet.graphs.tflite_file import TfliteFile, options

_OPERATORS = {
    "add": ("ADD", "Add"),
    "subtract": ("SUB", "Sub"),
    "multiply": ("MUL", "Mul"),
    "divide": ("DIV", "Div"),
    "minimum": ("MINIMUM", "MaximumMinimum"),
    "maximum": ("MAXIMUM", "MaximumMinimum"),
}
_CLAMP = {"fusedActivationFunction": ActivationFunctionType.RELU_N1_TO_1}
_MOST_CONCATENATED = 4  # XNNPACK leaves a concatenation of more to the slow path
_GROUPED_CONVOLUTION_VERSION = 6
_INT8_DEQUANTIZE_VERSION = 2


class TfliteGraph(Graph):
    def __init__(self) -> None:
        self.file = TfliteFile()

    def operand(self, value: Value) -> int:
        if isinstance(value, Tensor):
            return int(value.key)
        return self.file.constant(np.reshape(value, -1))

    def apply(
        self, name: str, shape: Shape, inputs: Sequence[int], table: Any = None, version: int = 1
    ) -> Tensor:
        key = self.file.operator(name, inputs, self.file.tensor(shape), table, version)
        return Tensor(self, key, shape)

    def image_input(self, name: str, shape: tuple[int, int, int]) -> Tensor:
        self.file.inputs[name] = self.file.tensor((1, *shape), name=name)
        return Tensor(self, self.file.inputs[name], (1, *shape))

    def resampled_input(self, name: str, shape: tuple[int, int, int], down: Array, across: Array) -> Tensor:
        key, size = self.file.inputs[name], math.prod(shape)
        for matrix in down, across:  # each takes the first axis, and puts its own last
            side, rest = matrix.shape[1], size // matrix.shape[1]
            inputs = [self._reshape(key, (1, 1, side, rest)), self.file.constant((0, 1, 3, 2), "int32")]
            turned = self.apply("TRANSPOSE", (1, 1, rest, side), inputs, options("Transpose"))
            key, size = self.dense(turned, matrix).key, rest * len(matrix)
        return Tensor(self, self._reshape(key, (1, 1, 1, size)), (1, 1, 1, size))

    def vector_input(self, name: str, size: int) -> Tensor:
        self.file.inputs[name] = self.file.tensor((1, size), name=name)
        shape = (1, 1, 1, size)
        return Tensor(self, self._reshape(self.file.inputs[name], shape), shape)

    def vector_output(self, name: str, x: Tensor) -> None:
        self.file.outputs[name] = self._reshape(x.key, (1, x.channels), name)

    def combine(self, operation: Operation, left: Value, right: Value, **fields: Any) -> Tensor:
        name, kind = _OPERATORS[operation]
        inputs = [self.operand(left), self.operand(right)]
        return self.apply(name, shape_of(left, right), inputs, options(kind, **fields))

    def sqrt(self, x: Tensor) -> Tensor:
        return self.apply("SQRT", x.shape, [x.key])

    def log(self, x: Tensor) -> Tensor:
        return self.apply("LOG", x.shape, [x.key])

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return self.combine("minimum", self.combine("maximum", x, low), high)

    def above(self, x: Tensor, threshold: Value) -> Tensor:
        return self._floor_below_zero(self.combine("subtract", threshold, x, **_CLAMP)) * -1.0

    def channel_max(self, x: Tensor) -> Tensor:
        row = self._reshape(x.key, (1, 1, x.channels, 1))
        table = options(
            "Pool2D", padding=Padding.VALID, strideH=1, strideW=1, filterHeight=1, filterWidth=x.channels
        )
        return self.apply("MAX_POOL_2D", (1, 1, 1, 1), [row], table)

    def one_hot(self, scores: Tensor) -> Tensor:
        ties = 1.0 - self.above(self.channel_max(scores), scores)
        ranks = ties * np.arange(scores.channels, 0, -1)
        return 1.0 - self.above(self.channel_max(ranks), ranks)

    def unless_faulty(self, fault: Tensor, *choices: tuple[Tensor, Value]) -> list[Tensor]:
        # XNNPACK lacks these two, but what its own operators make of a NaN differs between processors.
        is_sound = self.file.operator(
            "EQUAL", [fault.key, self.operand(0.0)], self.file.tensor(fault.shape, "bool")
        )
        return [
            self.apply("SELECT_V2", first.shape, [is_sound, first.key, self.operand(second)])
            for first, second in choices
        ]

    def prelu(self, x: Tensor, slope: Array) -> Tensor:
        return self.apply("PRELU", x.shape, [x.key, self.file.constant(slope[None, None])])

    def row_means(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        if width == 1:
            return x
        table = options(
            "Pool2D", padding=Padding.VALID, strideH=1, strideW=1, filterHeight=1, filterWidth=width
        )
        return self.apply("AVERAGE_POOL_2D", (1, height, 1, channels), [x.key], table)

    def global_mean(self, x: Tensor) -> Tensor:
        inputs = [x.key, self.file.constant([1, 2], "int32")]
        return self.apply("MEAN", (1, 1, 1, x.channels), inputs, options("Reducer", keepDims=True))

    def average_pool(self, x: Tensor) -> Tensor:
        table = options("Pool2D", padding=Padding.SAME, strideH=2, strideW=2, filterHeight=2, filterWidth=2)
        return self.apply("AVERAGE_POOL_2D", pooled_shape(x), [x.key], table)

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        if len(parts) > _MOST_CONCATENATED:
            starts = range(0, len(parts), _MOST_CONCATENATED)
            return self.concatenate(
                [self.concatenate(parts[start : start + _MOST_CONCATENATED]) for start in starts]
            )
        shape = (*parts[0].shape[:3], sum(part.channels for part in parts))
        inputs = [part.key for part in parts]
        return self.apply("CONCATENATION", shape, inputs, options("Concatenation", axis=3))

    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        shape = (*x.shape[:3], stop - start)
        window = [self.file.constant(part, "int32") for part in ((0, 0, 0, start), shape)]
        return self.apply("SLICE", shape, [x.key, *window], options("Slice"))

    def convolve(self, x: Tensor, weights: Array, bias: Array | None, stride: int, padding: int) -> Tensor:
        bias = np.zeros(len(weights)) if bias is None else bias
        return self._convolve(x, weights, self.file.constant(weights), bias, stride, padding)

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        # sign = 2b + 1, so padding b with 0 pads the signs with +1.
        b = self.minus_one_if_negative(x, before)
        # One convolution a group: the GPU delegate refuses groups whose filters come through DEQUANTIZE.
        groups = x.channels // weights.shape[3]
        parts = zip(self.split(b, [weights.shape[3]] * groups), np.split(weights, groups), strict=True)
        sums = self.concatenate([self._binary_sums(part, own, stride) for part, own in parts])
        return sums if after is None else after(sums)

    def _binary_sums(self, b: Tensor, weights: Array, stride: int) -> Tensor:
        stored = self.file.quantised(self.file.constant(weights, "int8"), scale=2.0)
        filters = self.file.operator(
            "DEQUANTIZE", [stored], self.file.tensor(weights.shape), version=_INT8_DEQUANTIZE_VERSION
        )
        return self._convolve(b, weights, filters, weights.sum(axis=(1, 2, 3)), stride, weights.shape[1] // 2)

    def minus_one_if_negative(self, x: Tensor, norm: Affine) -> Tensor:
        """-1 where norm(x) < 0, else 0. XNNPACK has no comparison, so clamp and round down."""
        threshold = norm.threshold()
        if threshold is None:
            clamped = self.combine("add", x * norm.scale, norm.shift, **_CLAMP)
        else:
            clamped = self.combine("subtract", x, threshold, **_CLAMP)
        return self._floor_below_zero(clamped)

    def _floor_below_zero(self, clamped: Tensor) -> Tensor:
        return self.apply("FLOOR", clamped.shape, [self.combine("minimum", clamped, 0.0).key])

    def padded(self, key: int, kernel: int, stride: int, padding: int) -> tuple[int, int]:
        """A convolution's input and padding mode, such that both sides get `padding` zeros."""
        if padding == 0:
            return key, Padding.VALID
        if stride == 1 and kernel == 2 * padding + 1:
            return key, Padding.SAME
        # At stride 2, SAME puts more at the end than at the start, unlike the trained network.
        margins = np.array([[0, 0], [padding, padding], [padding, padding], [0, 0]])
        source = self.file.tensors[key]
        result = self.file.tensor((source.shape + margins.sum(axis=1)).tolist())
        self.file.tensors[result].type = source.type
        self.file.tensors[result].quantization = source.quantization
        inputs = [key, self.file.constant(margins, "int32")]
        return self.file.operator("PAD", inputs, result, options("Pad")), Padding.VALID

    def _convolve(
        self, x: Tensor, weights: Array, filters: int, bias: Array, stride: int, padding: int
    ) -> Tensor:
        source, mode = self.padded(x.key, weights.shape[1], stride, padding)
        return self.apply(
            "CONV_2D",
            convolved_shape(x, weights, stride, padding),
            [source, filters, self.file.constant(bias)],
            options("Conv2D", padding=mode, strideH=stride, strideW=stride),
            version=1 if weights.shape[3] == x.channels else _GROUPED_CONVOLUTION_VERSION,
        )

    def _reshape(self, key: int, shape: Sequence[int], name: str = "") -> int:
        inputs = [key, self.file.constant(shape, "int32")]
        table = options("Reshape", newShape=list(shape))
        return self.file.operator("RESHAPE", inputs, self.file.tensor(shape, name=name), table)

    def serialise(self, metadata: Mapping[str, Any]) -> bytes:
        return self.file.serialise(metadata)
