"""Each kind of layer as TFLite's built-in operators."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from bitfleet.graphs.graph import Array, Shape, Tensor
from bitfleet.graphs.tflite_file import options
from bitfleet.graphs.tflite_graph import TfliteGraph
from bitfleet.ordinary.network import Layer, Window

_CLIPS: dict[tuple[float, float], str] = {(0, math.inf): "RELU", (0, 6): "RELU6"}
_GROUPED_VERSION, _DILATED_DEPTHWISE_VERSION = 6, 2


class TfliteLayers(TfliteGraph):
    def __init__(self) -> None:
        super().__init__()
        self._never_negative: set[int] = set()

    def layer(self, layer: Layer, inputs: Sequence[Tensor], shape: Shape) -> Tensor:
        x = inputs[0]
        match layer.kind:
            case "convolution":
                return self._convolution(x, layer, shape)
            case "affine":
                return x * layer.arrays[0] + layer.arrays[1]
            case "clip":
                return self._clip(x, *layer.numbers)
            case "prelu":
                return self.prelu(x, np.asarray(layer.weights))
            case "sigmoid":
                return self.apply("LOGISTIC", shape, [x.key])
            case "hard_sigmoid":
                return self._clip(x * layer.numbers[0] + layer.numbers[1], 0, 1)
            case "hard_swish" if layer.weights is not None:
                return x * self._clip(x * layer.weights + 0.5, 0, 1)
            case "hard_swish":
                return self.apply("HARD_SWISH", shape, [x.key], options("HardSwish"))
            case "add" | "multiply":
                return self.combine(layer.kind, *inputs)
            case "concatenate":
                return self.concatenate(inputs)
            case "gather":
                return self._gather(x, layer, shape)
            case "pad":
                return self._pad(x, layer.window.pads)
            case "max_pool":
                # XNNPACK pads only with zeros, which change no maximum after a ReLU.
                padded = self._windowed(x, layer.window, with_zeros=x.key in self._never_negative)
                return self._pool("MAX_POOL_2D", *padded, layer.window, shape)
            case "average_pool":
                return self._average_pool(x, layer.window, shape)
            case "global_mean":
                return self.global_mean(x)

    def _clip(self, x: Tensor, low: float, high: float) -> Tensor:
        if name := _CLIPS.get((low, high)):
            x = self.apply(name, x.shape, [x.key])
            self._never_negative.add(x.key)
            return x
        x = self.combine("maximum", x, low) if math.isfinite(low) else x
        return self.combine("minimum", x, high) if math.isfinite(high) else x

    def _gather(self, x: Tensor, layer: Layer, shape: Shape) -> Tensor:
        """XNNPACK has slices and transpositions, but no GATHER."""
        taken = layer.channels
        if layer.is_slice:
            return self.slice(x, taken[0], taken[-1] + 1)
        size = taken[1]  # of a group, if this is a channel shuffle
        if (
            size
            and x.channels % size == 0
            and taken == np.arange(x.channels).reshape(-1, size).T.ravel().tolist()
        ):
            pixels, groups = shape[1] * shape[2], x.channels // size
            inputs = [
                self._reshape(x.key, (1, pixels, groups, size)),
                self.file.constant((0, 1, 3, 2), "int32"),
            ]
            shuffled = self.apply("TRANSPOSE", (1, pixels, size, groups), inputs, options("Transpose"))
            return Tensor(self, self._reshape(shuffled.key, shape), shape)
        return self.apply(
            "GATHER", shape, [x.key, self.file.constant(taken, "int32")], options("Gather", axis=3)
        )

    def _pad(self, x: Tensor, pads: Sequence[int], with_zeros: bool = True) -> Tensor:
        top, left, bottom, right = pads
        shape = 1, x.shape[1] + top + bottom, x.shape[2] + left + right, x.channels
        inputs = [x.key, self.file.constant([[0, 0], [top, bottom], [left, right], [0, 0]], "int32")]
        if with_zeros:
            return self.apply("PAD", shape, inputs, options("Pad"))
        return self.apply("PADV2", shape, [*inputs, self._lowest(x)], options("PadV2"))

    def _lowest(self, x: Tensor) -> int:
        return self.file.constant(-math.inf)

    def _windowed(self, x: Tensor, window: Window, with_zeros: bool = True) -> tuple[Tensor, int]:
        """The input and the padding mode that give the window's own pads."""
        if not any(window.pads):
            return x, Padding.VALID
        if window.pads == window.even_pads(x.shape[1:]):
            return x, Padding.SAME
        return self._pad(x, window.pads, with_zeros), Padding.VALID

    def _convolution(self, x: Tensor, layer: Layer, shape: Shape) -> Tensor:
        (weights, bias), window = layer.arrays, layer.window
        groups = x.channels // weights.shape[3]
        x, mode = self._windowed(x, window)
        fields: dict[str, Any] = {"padding": mode, "strideH": window.strides[0], "strideW": window.strides[1]}
        fields |= {"dilationHFactor": window.dilations[0], "dilationWFactor": window.dilations[1]}
        if is_depthwise := groups > 1 and weights.shape[3] == 1:
            name = "DEPTHWISE_CONV_2D"
            table = options("DepthwiseConv2D", depthMultiplier=shape[3] // groups, **fields)
            version = 1 if window.dilations == (1, 1) else _DILATED_DEPTHWISE_VERSION
        else:
            name, table, version = (
                "CONV_2D",
                options("Conv2D", **fields),
                _GROUPED_VERSION if groups > 1 else 1,
            )
        return self.apply(name, shape, [x.key, *self._filters(weights, bias, is_depthwise)], table, version)

    def _filters(self, weights: Array, bias: Array, is_depthwise: bool) -> list[int]:
        return list(
            map(self.file.constant, (weights.transpose(3, 1, 2, 0) if is_depthwise else weights, bias))
        )

    def _pool(self, name: str, x: Tensor, mode: int, window: Window, shape: Shape) -> Tensor:
        (height, width), (down, across) = window.kernel, window.strides
        table = options(
            "Pool2D", padding=mode, strideH=down, strideW=across, filterHeight=height, filterWidth=width
        )
        return self.apply(name, shape, [x.key], table)

    def _average_pool(self, x: Tensor, window: Window, shape: Shape) -> Tensor:
        padded, mode = self._windowed(x, window)
        pooled = self._pool("AVERAGE_POOL_2D", padded, mode, window, shape)
        if padded is x:
            return pooled
        # The added zeros were counted as pixels, so each output is scaled by the share of real ones.
        starts = (np.arange(shape[1 + axis]) * window.strides[axis] - window.pads[axis] for axis in (0, 1))
        rows, columns = (
            size / (np.minimum(start + size, side) - np.maximum(start, 0))
            for start, size, side in zip(starts, window.kernel, x.shape[1:3], strict=True)
        )
        factors = self.file.constant(np.outer(rows, columns)[None, :, :, None])
        return self.apply("MUL", shape, [pooled.key, factors], options("Mul"))
