"""An integer ONNX file in the QDQ form, which ONNX Runtime and NPU compilers turn into integer kernels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from bitfleet.graphs.graph import Array, Tensor
from bitfleet.graphs.int8_lowering import SIGNED, StockNetwork
from bitfleet.graphs.onnx_layers import OnnxLayers
from bitfleet.ordinary.int8_network import is_depthwise, quad_sums
from bitfleet.ordinary.network import Layer


def int8_onnx(stock: StockNetwork, metadata: Mapping[str, Any]) -> bytes:
    return _Int8Layers(stock).serialise(metadata)


class _Int8Layers(OnnxLayers):
    def __init__(self, stock: StockNetwork) -> None:
        super().__init__()
        self._stock, network = stock, stock.network
        self._inputs.append(
            helper.make_tensor_value_info("image", TensorProto.UINT8, (1, *network.input_shape))
        )
        grids = [(self.constant(scale), self.constant(zero, np.uint8)) for scale, zero in stock.grids]
        levels = [self.node("Transpose", "image", perm=(0, 3, 1, 2))]
        for self._number, layer in network.numbered():
            if layer.kind == "affine":  # centring the image only gives its levels another zero
                levels.append(levels[layer.inputs[0]])
                continue
            inputs = [
                Tensor(self, self.node("DequantizeLinear", levels[n], *grids[n]), (1, *network.shapes[n]))
                for n in layer.inputs
            ]
            result = self.layer(layer, inputs, (1, *network.shapes[self._number]))
            levels.append(self.node("QuantizeLinear", result.key, *grids[self._number]))
        self.vector_output("logits", Tensor(self, levels[-1], result.shape))
        self._outputs[0].type.tensor_type.elem_type = TensorProto.UINT8

    def _filters(self, layer: Layer) -> list[str]:
        levels, bias, scales, bias_scales = self._stock.integers(self._number)
        # With AVX2, ONNX Runtime adds signed weights' products in 16 bits, and lets them overflow.
        may_overflow = quad_sums(levels).max() > -SIGNED and not is_depthwise(self._stock.network, layer)
        zero = np.uint8(-SIGNED) if may_overflow else np.int8(0)
        filters = levels.transpose(0, 3, 1, 2) + np.int16(zero)
        return [self._real(filters, scales, zero), self._real(bias, bias_scales, np.int32(0))]

    def _real(self, levels: Array, scales: Array, zero: np.integer) -> str:
        whole, zeros = (self.constant(each, type(zero)) for each in (levels, np.full(len(levels), zero)))
        return self.node("DequantizeLinear", whole, self.constant(scales), zeros, axis=0)
