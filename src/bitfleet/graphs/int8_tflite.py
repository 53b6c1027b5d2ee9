"""A fully integer TFLite file, from the input `image` to the output `logits`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.graphs.graph import Array, Shape, Tensor
from bitfleet.graphs.int8_lowering import SIGNED, StockNetwork
from bitfleet.graphs.tflite_file import TYPES, options
from bitfleet.graphs.tflite_layers import TfliteLayers
from bitfleet.ordinary.int8_network import TOP_WEIGHT, Grid
from bitfleet.ordinary.network import IMAGE, Layer, Window

_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3}  # every other operator's is 2


def int8_tflite(stock: StockNetwork, metadata: Mapping[str, Any]) -> bytes:
    return _Int8Layers(stock).serialise(metadata)


class _Int8Layers(TfliteLayers):
    """The float writer lays out each layer, and its tensors are then put on their grids."""

    def __init__(self, stock: StockNetwork) -> None:
        super().__init__()
        self._stock, network, grids = stock, stock.network, stock.grids
        tensors = [self.image_input("image", network.input_shape)]
        self._put_on(grids[IMAGE], tensors[IMAGE].key)
        for self._number, layer in network.numbered():
            start, inputs = len(self.file.tensors), [tensors[index] for index in layer.inputs]
            tensors.append(self.layer(layer, inputs, (1, *network.shapes[self._number])))
            for key in range(start, len(self.file.tensors)):
                if not self.file.tensors[key].buffer:  # any but the last is the input, padded or reshaped
                    self._put_on(grids[self._number if key == tensors[-1].key else layer.inputs[0]], key)
        self.vector_output("logits", tensors[-1])
        self._put_on(grids[-1], self.file.outputs["logits"])

    def _put_on(self, grid: Grid, key: int) -> int:
        self.file.tensors[key].type = TYPES["int8"]
        if grid.zero == 0:
            self._never_negative.add(key)
        return self.file.quantised(key, grid.scale, grid.zero + SIGNED)

    def apply(
        self, name: str, shape: Shape, inputs: Sequence[int], table: Any = None, version: int = 1
    ) -> Tensor:
        return super().apply(name, shape, inputs, table, _INT8_VERSIONS.get(name, 2))

    def layer(self, layer: Layer, inputs: Sequence[Tensor], shape: Shape) -> Tensor:
        if layer.kind != "affine":
            return super().layer(layer, inputs, shape)
        scale, grey = self._stock.grids[self._number]
        shift = self.file.quantised(self.file.constant([TOP_WEIGHT - grey], "int8"), scale, TOP_WEIGHT)
        return self.apply("ADD", shape, [inputs[0].key, shift], options("Add"))

    def _filters(self, weights: Array, bias: Array, is_depthwise: bool) -> list[int]:
        levels, whole_bias, scales, bias_scales = self._stock.integers(self._number)
        levels = levels.transpose(3, 1, 2, 0) if is_depthwise else levels
        filters = self.file.quantised(self.file.constant(levels, "int8"), scales)
        self.file.tensors[filters].quantization.quantizedDimension = 3 if is_depthwise else 0
        return [filters, self.file.quantised(self.file.constant(whole_bias, "int32"), bias_scales)]

    def _lowest(self, x: Tensor) -> int:
        key = self.file.constant(np.int8(SIGNED), "int8")
        self.file.tensors[key].quantization = self.file.tensors[x.key].quantization
        return key

    def _average_pool(self, x: Tensor, window: Window, shape: Shape) -> Tensor:
        if window.pads != window.even_pads(x.shape[1:]):
            raise BitfleetError(
                "an int8 TFLite file cannot hold this network's padded average pool; try onnx"
            )
        return super()._average_pool(x, window, shape)
