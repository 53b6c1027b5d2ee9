"""Each kind of layer as ONNX operators, in the forms that ONNX Runtime fuses with a convolution."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from bitfleet.graphs.graph import Shape, Tensor
from bitfleet.graphs.onnx_graph import OnnxGraph
from bitfleet.ordinary.network import Layer, Window

_LARGEST = float(np.finfo(np.float32).max)
_WITHOUT_OPTIONS = {"sigmoid": "Sigmoid", "add": "Add", "multiply": "Mul", "global_mean": "GlobalAveragePool"}


class OnnxLayers(OnnxGraph):
    def __init__(self) -> None:
        super().__init__()
        self._interleaved: set[str] = set()

    def image_input(self, name: str, shape: tuple[int, int, int]) -> Tensor:
        """The pixels stay interleaved, as one channel of rows [H, W * C], which saves transposing them."""
        height, width, channels = shape
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, *shape)))
        rows = self._reshape(name, (1, 1, height, width * channels))
        self._interleaved.add(rows)
        return Tensor(self, rows, (1, *shape))

    def channels_first_input(self, name: str, shape: tuple[int, int, int], batch: int | str = 1) -> Tensor:
        """An input that callers fill as [N, C, H, W], at any height and width. A name leaves N free too."""
        declared = helper.make_tensor_value_info(
            name, TensorProto.FLOAT, (batch, shape[2], "height", "width")
        )
        self._inputs.append(declared)
        return Tensor(self, name, (1, *shape))

    def layer(self, layer: Layer, inputs: Sequence[Tensor], shape: Shape) -> Tensor:
        if inputs[0].key in self._interleaved and (output := self._on_rows(layer, inputs[0], shape)):
            return output
        inputs = [self._planar(x) if x.key in self._interleaved else x for x in inputs]
        x, window = inputs[0], layer.window
        match layer.kind:
            case "convolution":
                return self._convolution(x.key, layer, x.channels // layer.arrays[0].shape[3], shape)
            case "affine":
                return self.per_channel(x, *layer.arrays)
            case "clip" if layer.numbers == (0, math.inf):
                return self.apply("Relu", shape, x)
            case "clip":
                limits = map(self.constant, np.clip(layer.numbers, -_LARGEST, _LARGEST))
                return Tensor(self, self.node("Clip", x.key, *limits), shape)
            case "prelu":
                return self.apply("PRelu", shape, x, np.asarray(layer.weights))
            case "hard_sigmoid":
                return self.apply("HardSigmoid", shape, x, alpha=layer.numbers[0], beta=layer.numbers[1])
            case "hard_swish" if layer.weights is not None:
                gate = self.per_channel(x, layer.weights)
                return x * self.apply("HardSigmoid", shape, gate, alpha=1.0, beta=0.5)
            case "hard_swish":
                return x * self.apply("HardSigmoid", shape, x, alpha=1 / 6, beta=0.5)
            case "concatenate":
                return self.concatenate(inputs)
            case "gather" if layer.is_slice:
                return self.slice(x, layer.channels[0], layer.channels[-1] + 1)
            case "gather":
                taken = self.constant(layer.channels, np.int64)
                return Tensor(self, self.node("Gather", x.key, taken, axis=1), shape)
            case "pad":
                top, left, bottom, right = window.pads
                margins = self.constant([0, 0, top, left, 0, 0, bottom, right], np.int64)
                return Tensor(self, self.node("Pad", x.key, margins), shape)
            case "max_pool":
                return self.apply("MaxPool", shape, x, **_attributes(window))
            case "average_pool":
                return self.apply("AveragePool", shape, x, count_include_pad=0, **_attributes(window))
        return self.apply(_WITHOUT_OPTIONS[layer.kind], shape, *inputs)

    def _on_rows(self, layer: Layer, x: Tensor, shape: Shape) -> Tensor | None:
        """Normalising and the first convolution can work on interleaved pixels as they are."""
        _, _, width, channels = x.shape
        if layer.kind == "affine":
            scale, shift = (self.constant(np.tile(array, width)) for array in layer.arrays)
            rows = self.node("Add", self.node("Mul", x.key, scale), shift)
            self._interleaved.add(rows)
            return Tensor(self, rows, shape)
        if (
            layer.kind != "convolution"
            or layer.arrays[0].shape[3] != channels
            or layer.window.dilations[1] > 1
        ):
            return None
        kernel, strides, pads = (
            tuple(size * channels if index % 2 else size for index, size in enumerate(sizes))
            for sizes in layer.window[:3]
        )
        window = Window(kernel, strides, pads, layer.window.dilations)
        wide = replace(layer, window=window, weights=layer.arrays[0].reshape(-1, *kernel, 1))
        return self._convolution(x.key, wide, 1, shape)

    def _planar(self, x: Tensor) -> Tensor:
        return Tensor(self, self.node("Transpose", self._reshape(x.key, x.shape), perm=(0, 3, 1, 2)), x.shape)

    def _convolution(self, key: str, layer: Layer, groups: int, shape: Shape) -> Tensor:
        options = _attributes(layer.window) | {"dilations": layer.window.dilations, "group": groups}
        return Tensor(self, self.node("Conv", key, *self._filters(layer), **options), shape)

    def _filters(self, layer: Layer) -> list[str]:
        weights, bias = layer.arrays
        return [self.constant(weights.transpose(0, 3, 1, 2)), self.constant(bias)]


def _attributes(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.kernel, "strides": window.strides, "pads": window.pads}
