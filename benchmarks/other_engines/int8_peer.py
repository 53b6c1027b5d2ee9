"""The same network for LiteRT in int8 from the stem to the head, as a full-integer converter leaves one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from bitfleet.graphs.graph import (
    Affine,
    Array,
    Operation,
    Shape,
    Tensor,
    Value,
    convolved_shape,
    pooled_shape,
)
from bitfleet.graphs.tflite_file import options
from bitfleet.graphs.tflite_graph import TfliteGraph
from other_engines.folding import INT8_OUTPUT_STEP, fold_into_filters

_STEP = INT8_OUTPUT_STEP  # of every tensor but the signs, so that a shortcut needs no rescaling
_SIGN_GAIN = 255  # the steepest that XNNPACK takes: one step below the threshold saturates


class Int8Graph(TfliteGraph):
    """It quantises once, before the first block, and dequantises once, before the last average."""

    def __init__(self) -> None:
        super().__init__()
        self._quantised: dict[int, Tensor] = {}

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        step, bias = fold_into_filters(weights, after)
        unit = abs(step) / 255
        filters = weights * -np.sign(step).reshape(-1, 1, 1, 1)
        kernel = weights.shape[1]
        source, mode = self.padded(self._signs(x, before).key, kernel, stride, kernel // 2)
        return self._operator(
            "CONV_2D",
            convolved_shape(x, weights, stride, kernel // 2),
            [source, *self._constants(filters, np.rint(bias / unit), unit, 1.0)],
            options("Conv2D", padding=mode, strideH=stride, strideW=stride),
            version=6,
        )

    def combine(self, operation: Operation, left: Value, right: Value, **fields: Any) -> Tensor:
        if not self._is_int8(left):
            return super().combine(operation, left, right, **fields)
        assert operation == "add" and isinstance(left, Tensor) and isinstance(right, Tensor)
        return self._operator("ADD", left.shape, [left.key, self._int8(right).key], options("Add"))

    def prelu(self, x: Tensor, slope: Array) -> Tensor:
        """XNNPACK has no int8 PRELU. For slopes up to 1 it equals x + relu((slope - 1)·x)."""
        if slope.max() > 1:
            return self._operator("PRELU", x.shape, [x.key, self._factors(slope[None, None])])
        table = options("Mul", fusedActivationFunction=ActivationFunctionType.RELU)
        return x + self._operator("MUL", x.shape, [x.key, self._factors(slope - 1)], table, version=2)

    def average_pool(self, x: Tensor) -> Tensor:
        """Nor has it an int8 average pool, so this is a depthwise convolution."""
        ones, quarter = np.ones((1, 2, 2, x.channels)), np.full(x.channels, 0.25)
        result = self.file.quantised(self.file.tensor(pooled_shape(x), "int8"), _STEP)
        self._depthwise(x, ones, np.zeros(x.channels), quarter, result)
        # At an odd edge half of the window is padding.
        rows, columns = ([1] * (side // 2) + [2] * (side % 2) for side in x.shape[1:3])
        if rows[-1] == columns[-1] == 1:
            return Tensor(self, result, pooled_shape(x))
        factors = self._factors(np.outer(rows, columns)[None, ..., None])
        return self._operator("MUL", pooled_shape(x), [result, factors], options("Mul"), version=2)

    def apply(
        self, name: str, shape: Shape, inputs: Sequence[int], table: Any = None, version: int = 1
    ) -> Tensor:
        """Slices and concatenations of int8 tensors stay int8."""
        if self.file.tensors[inputs[0]].quantization and name != "DEQUANTIZE":
            return self._operator(name, shape, inputs, table)
        return super().apply(name, shape, inputs, table, version)

    def spatial_mean(self, x: Tensor) -> Tensor:
        if self._is_int8(x):
            x = self.apply("DEQUANTIZE", x.shape, [x.key], version=2)
        return super().spatial_mean(x)

    def _signs(self, x: Tensor, norm: Affine) -> Tensor:
        """0 where norm(x) >= 0 and -255 elsewhere: a 1x1 depthwise convolution that saturates."""
        scale, shift = np.asarray(norm.scale), np.asarray(norm.shift)
        offset = np.floor(shift / np.maximum(np.abs(scale) * _STEP, 1e-12)).clip(-1000, 1000)
        signs = self.file.quantised(self.file.tensor(x.shape, "int8"), 1.0, zero_point=127)
        unit = np.full(x.channels, _SIGN_GAIN / _STEP)
        self._depthwise(x, np.sign(scale).reshape(1, 1, 1, -1), offset, unit, signs)
        return Tensor(self, signs, x.shape)

    def _depthwise(self, x: Tensor, filters: Array, bias: Array, unit: Array, result: int) -> None:
        stride = filters.shape[1]
        constants = self._constants(filters, bias, unit, _STEP)
        self.file.tensors[constants[0]].quantization.quantizedDimension = 3
        table = options(
            "DepthwiseConv2D", padding=Padding.SAME, strideH=stride, strideW=stride, depthMultiplier=1
        )
        self.file.operator("DEPTHWISE_CONV_2D", [self._int8(x).key, *constants], result, table, version=3)

    def _factors(self, values: Array) -> int:
        unit = max(np.abs(values).max(), 1e-3) / 127
        return self.file.quantised(self.file.constant(np.rint(values / unit), "int8"), unit)

    def _constants(self, filters: Array, bias: Array, unit: Array, input_step: float) -> tuple[int, int]:
        file = self.file
        return (
            file.quantised(file.constant(filters, "int8"), unit),
            file.quantised(file.constant(bias, "int32"), unit * input_step),
        )

    def _is_int8(self, x: Value) -> bool:
        return isinstance(x, Tensor) and self.file.tensors[x.key].quantization is not None

    def _int8(self, x: Tensor) -> Tensor:
        if self._is_int8(x):
            return x
        if x.key not in self._quantised:
            self._quantised[x.key] = self._operator("QUANTIZE", x.shape, [x.key])
        return self._quantised[x.key]

    def _operator(
        self, name: str, shape: Shape, inputs: Sequence[int], table: Any = None, version: int = 1
    ) -> Tensor:
        result = self.file.quantised(self.file.tensor(shape, "int8"), _STEP)
        return Tensor(self, self.file.operator(name, inputs, result, table, version), shape)
