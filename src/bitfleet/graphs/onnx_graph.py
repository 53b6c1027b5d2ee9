"""The ONNX back end. Tensors are NCHW inside the graph, as convolutions require, and flat vectors [1, C]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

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
from bitfleet.graphs.onnx_file import OnnxFile

_RAMP_GAIN = 2.0**15
_STEP_GAIN = 2.0**40

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
}


class OnnxGraph(OnnxFile, Graph):
    def operand(self, value: Value, is_flat: bool = False) -> str:
        if isinstance(value, Tensor):
            return str(value.key)
        return self.constant(np.reshape(value, (1, -1) if is_flat else (1, -1, 1, 1)))

    def apply(self, operator: str, shape: Shape, *inputs: Value, **attributes: Any) -> Tensor:
        is_flat = any(map(self._is_flat, inputs))
        operands = (self.operand(value, is_flat) for value in inputs)
        return self._tensor(self.node(operator, *operands, **attributes), shape, is_flat)

    def _is_flat(self, value: Value) -> bool:
        return isinstance(value, Tensor) and value.key in self._flat

    def _tensor(self, key: str, shape: Shape, is_flat: bool) -> Tensor:
        if is_flat:
            self._flat[key] = shape[3]
        return Tensor(self, key, shape)

    def flatten(self, x: Tensor) -> Tensor:
        return x if self._is_flat(x) else self._tensor(self._reshape(x.key, (1, x.channels)), x.shape, True)

    def unflatten(self, x: Tensor) -> Tensor:
        return Tensor(self, self._reshape(x.key, (1, x.channels, 1, 1)), x.shape) if self._is_flat(x) else x

    def image_input(self, name: str, shape: tuple[int, int, int]) -> Tensor:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, *shape)))
        return Tensor(self, self.node("Transpose", name, perm=(0, 3, 1, 2)), (1, *shape))

    def resampled_input(self, name: str, shape: tuple[int, int, int], down: Array, across: Array) -> Tensor:
        key, size = name, math.prod(shape)
        for matrix in down, across:  # each takes the first axis, and puts its own last
            rest = size // matrix.shape[1]
            key = self.node(
                "Gemm", self._reshape(key, (matrix.shape[1], rest)), self.constant(matrix.T), transA=1
            )
            size = rest * len(matrix)
        return self._tensor(self._reshape(key, (1, size)), (1, 1, 1, size), True)

    def vector_input(self, name: str, size: int) -> Tensor:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, size)))
        return self._tensor(name, (1, 1, 1, size), True)

    def vector_output(self, name: str, x: Tensor) -> None:
        shape = self.constant((1, x.channels), np.int64)
        self._nodes.append(helper.make_node("Reshape", [x.key, shape], [name], name))
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, x.channels)))

    def combine(self, operation: Operation, left: Value, right: Value) -> Tensor:
        return self.apply(_OPERATORS[operation], shape_of(left, right), left, right)

    def sqrt(self, x: Tensor) -> Tensor:
        return self.apply("Sqrt", x.shape, x)

    def log(self, x: Tensor) -> Tensor:
        return self.apply("Log", x.shape, x)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        key = self.node("Clip", x.key, self.constant(low), self.constant(high))
        return self._tensor(key, x.shape, self._is_flat(x))

    def above(self, x: Tensor, threshold: float) -> Tensor:
        return self.apply("HardSigmoid", x.shape, x, alpha=_STEP_GAIN, beta=-_STEP_GAIN * threshold)

    def channel_max(self, x: Tensor) -> Tensor:
        if self.is_adaptive:
            return self.apply("ReduceMax", (1, 1, 1, 1), x)
        row = self._reshape(x.key, (1, 1, 1, x.channels))  # NNAPI lacks ReduceMax
        return self.flatten(Tensor(self, self.node("GlobalMaxPool", row), (1, 1, 1, 1)))

    def one_hot(self, scores: Tensor) -> Tensor:
        return self.apply("Hardmax", scores.shape, scores, axis=1)

    def unless_faulty(self, fault: Tensor, *choices: tuple[Tensor, Value]) -> list[Tensor]:
        is_sound = self.apply("Equal", fault.shape, fault, 0.0)
        return [self.apply("Where", first.shape, is_sound, first, second) for first, second in choices]

    def moments(self, x: Tensor, mean: Array, deviation: Array) -> tuple[Tensor, Tensor]:
        # Subtracting the frame's own mean would take the tensor out of the runtime's blocked layout.
        whitened = self.per_channel(x, 1 / deviation, -mean / deviation)
        return self.global_mean(whitened), self.global_mean(whitened * whitened)

    def joined_moments(self, parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        both = self.flatten(self.concatenate([part[kind] for kind in (0, 1) for part in parts]))
        mean, square = self.split(both, [both.channels // 2] * 2)
        return mean, square - mean * mean

    def magnitude(self, x: Tensor) -> Tensor:
        total = self.apply("ReduceSumSquare", (1, 1, 1, 1), x)
        return self.flatten(total)

    def ramp(self, x: Tensor, none: float, full: float) -> Tensor:
        return self.apply("HardSigmoid", x.shape, x, alpha=1 / (full - none), beta=-none / (full - none))

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        name = f"t{len(self._nodes)}"
        keys = [f"{name}.{index}" for index in range(len(sizes))]
        self._nodes.append(
            helper.make_node("Split", [x.key, self.constant(sizes, np.int64)], keys, name, axis=1)
        )
        shapes = ((*x.shape[:3], size) for size in sizes)
        return [self._tensor(key, shape, self._is_flat(x)) for key, shape in zip(keys, shapes, strict=True)]

    def pick(self, rows: Tensor, choice: Tensor) -> Tensor:
        size = rows.channels // choice.channels
        product = self.node("MatMul", choice.key, self._reshape(rows.key, (choice.channels, size)))
        return self._tensor(product, (1, 1, 1, size), True)

    def add_outer(self, rows: Tensor, choice: Tensor, row: Tensor) -> Tensor:
        matrix = self._reshape(rows.key, (choice.channels, row.channels))
        total = self.node("Gemm", choice.key, row.key, matrix, transA=1)
        return self._tensor(self._reshape(total, (1, rows.channels)), rows.shape, True)

    def prelu(self, x: Tensor, slope: Array) -> Tensor:
        return self.per_channel(self.apply("Relu", x.shape, x), 1 - slope) + self.per_channel(x, slope)

    def per_channel(self, x: Tensor, scale: Value, shift: Value | None = None) -> Tensor:
        """x * scale + shift for constants, as a depthwise convolution.

        ONNX Runtime runs this in its blocked layout and merges an Add into it. It is slower at
        PRelu, and it would fold a Mul into the binary filters before it, rounding their sums.
        """
        bias = None if shift is None else np.asarray(shift)
        return self.convolve(x, np.asarray(scale).reshape(-1, 1, 1, 1), bias, stride=1, padding=0)

    def row_means(self, x: Tensor) -> Tensor:
        return self.apply("AveragePool", (1, x.shape[1], 1, x.channels), x, kernel_shape=(1, x.shape[2]))

    def global_mean(self, x: Tensor) -> Tensor:
        return self.apply("GlobalAveragePool", (1, 1, 1, x.channels), x)

    def average_pool(self, x: Tensor) -> Tensor:
        pads = (0, 0, x.shape[1] % 2, x.shape[2] % 2)
        window = {"kernel_shape": (2, 2), "strides": (2, 2), "pads": pads}
        return self.apply("AveragePool", pooled_shape(x), x, count_include_pad=0, **window)

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        channels = sum(part.channels for part in parts)
        return self.apply("Concat", (*parts[0].shape[:3], channels), *parts, axis=1)

    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        bounds = (self.constant([value], np.int64) for value in (start, stop, 1))
        return self._tensor(
            self.node("Slice", x.key, *bounds), (*x.shape[:3], stop - start), self._is_flat(x)
        )

    def convolve(self, x: Tensor, weights: Array, bias: Array | None, stride: int, padding: int) -> Tensor:
        filters = self.constant(weights.transpose(0, 3, 1, 2))
        geometry = self.geometry(x, weights, stride, padding)
        biases = [] if bias is None else [self.constant(bias)]
        key = self.node("Conv", x.key, filters, *biases, **geometry)
        return Tensor(self, key, convolved_shape(x, weights, stride, padding))

    def dense(self, x: Tensor, matrix: Array, bias: Array | None = None) -> Tensor:
        terms = [self.constant(term) for term in (matrix, bias) if term is not None]
        product = self._tensor(
            self.node("Gemm", self.flatten(x).key, *terms, transB=1), (1, 1, 1, len(matrix)), True
        )
        return product if self._is_flat(x) else self.unflatten(product)

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        # With n = 1 where the sign is -1, sign = 1 - 2n, and padding n with 0 pads signs with +1.
        negative = self._step_down(x, before)
        padding = weights.shape[1] // 2
        key = self.node(
            "Conv",
            negative,
            self._unpacked_filters(weights),
            self.constant(weights.sum(axis=(1, 2, 3))),
            **self.geometry(x, weights, stride, padding),
        )
        sums = Tensor(self, key, convolved_shape(x, weights, stride, padding))
        return sums if after is None else self.per_channel(sums, *after)

    def _step_down(self, x: Tensor, norm: Affine) -> str:
        """1 where norm(x) < 0, else 0, as a ramp far steeper than float32's rounding.

        NNAPI and Core ML have no comparison. The gain comes in two steps that float16 can hold,
        and as convolutions, since ONNX Runtime would merge multiplications into one.
        """
        threshold = norm.threshold()
        ones = np.ones(x.channels)
        if threshold is None:
            below = self.per_channel(norm(x), -_RAMP_GAIN * ones)
        else:
            below = self.per_channel(self.per_channel(x, -ones, threshold * ones), _RAMP_GAIN * ones)
        steep = self.per_channel(below, _RAMP_GAIN * ones)
        return str(self.clip(steep, 0, 1).key)

    @staticmethod
    def geometry(x: Tensor, weights: Array, stride: int, padding: int) -> dict[str, Any]:
        return {
            "kernel_shape": weights.shape[1:3],
            "strides": (stride, stride),
            "pads": (padding,) * 4,
            "group": x.channels // weights.shape[3],
        }

    def _unpacked_filters(self, weights: Array) -> str:
        """-2 * weights, stored at one bit each. The runtime folds these nodes away as it loads."""
        filters = weights.transpose(0, 3, 1, 2)
        packed = self.constant(np.packbits(filters < 0, bitorder="little").view(np.int8)[:, None], np.int8)
        # OpenCV cannot broadcast a shift, and its version 4 misreads unsigned bytes. So, in floats,
        # bit k of the signed byte b is floor(b / 2^k) - 2 floor(b / 2^(k + 1)).
        octets = self.node("Cast", packed, to=TensorProto.FLOAT)
        shifted, beyond = (
            self.node("Floor", self.node("Mul", octets, self.constant([0.5 ** np.arange(first, first + 8)])))
            for first in (0, 1)
        )
        bits = self.node("Sub", shifted, self.node("Add", beyond, beyond))
        values = self.node("Sub", self.node("Mul", bits, self.constant(4)), self.constant(2))
        return self._reshape(values, filters.shape)

    def _reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", name, self.constant(shape, np.int64))
