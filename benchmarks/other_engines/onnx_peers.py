"""Ways to give ONNX Runtime the same network, written for speed rather than for shipping."""

import numpy as np
from onnx import TensorProto

from bitfleet.graphs.graph import Affine, Array, Tensor, convolved_shape
from bitfleet.graphs.onnx_graph import OnnxGraph
from other_engines.folding import INT8_OUTPUT_STEP, STEEP, fold_into_filters


def _is_negative(graph: OnnxGraph, x: Tensor, norm: Affine) -> str:
    """A Boolean tensor. The Sign operator would not do: it leaves zeros as they are."""
    threshold = norm.threshold()
    if threshold is not None:
        return graph.node("Less", x.key, graph.operand(threshold))
    return graph.node("Less", (x * norm.scale).key, graph.operand(norm.shift * -1.0))


class PlainFloatGraph(OnnxGraph):
    """Float filters with the norm folded in: what a converter makes of a binary network."""

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        step, bias = fold_into_filters(weights, after)
        filters = weights * step.reshape(-1, 1, 1, 1)
        return self.convolve(self.one_if_negative(x, before), filters, bias, stride, weights.shape[1] // 2)

    def one_if_negative(self, x: Tensor, norm: Affine) -> Tensor:
        return Tensor(self, self.node("Cast", _is_negative(self, x, norm), to=TensorProto.FLOAT), x.shape)

    def prelu(self, x: Tensor, slope: Array) -> Tensor:
        return self.apply("PRelu", x.shape, x, slope)


class BlockedFloatGraph(PlainFloatGraph):
    """Signs and PReLU as depthwise convolutions, so that data stays in the blocked layout."""

    prelu = OnnxGraph.prelu

    def one_if_negative(self, x: Tensor, norm: Affine) -> Tensor:
        steep = self.per_channel(x, norm.scale * -STEEP, norm.shift * -STEEP)
        return self.apply("HardSigmoid", x.shape, steep, alpha=1.0, beta=0.0)


class QuantisedGraph(OnnxGraph):
    """QLinearConv, which rounds each normalised sum to 8 bits."""

    def prelu(self, x: Tensor, slope: Array) -> Tensor:
        if slope.max() > 1:
            return super().prelu(x, slope)
        return self.combine("maximum", x, x * slope)

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        step, bias = fold_into_filters(weights, after)
        filters = weights * np.sign(step).reshape(-1, 1, 1, 1) * 127
        unit = abs(step) / 127  # the bias is rounded to this, so it should be small
        output = self.constant(INT8_OUTPUT_STEP), self.constant(128, np.uint8)
        padding = weights.shape[1] // 2
        key = self.node(
            "QLinearConv",
            self.node("Cast", _is_negative(self, x, before), to=TensorProto.UINT8),
            self.constant(1),
            self.constant(0, np.uint8),
            self.constant(filters.transpose(0, 3, 1, 2), np.int8),
            self.constant(unit),
            self.constant(np.zeros(len(step)), np.int8),
            *output,
            self.constant(np.rint(bias / unit), np.int32),
            **self.geometry(x, weights, stride, padding),
        )
        shape = convolved_shape(x, weights, stride, padding)
        return Tensor(self, self.node("DequantizeLinear", key, *output), shape)


class IntegerGraph(OnnxGraph):
    """ConvInteger, which keeps the sums exact. Old releases need both operands unsigned."""

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        padding = weights.shape[1] // 2
        key = self.node(
            "ConvInteger",
            self.node("Cast", _is_negative(self, x, before), to=TensorProto.UINT8),
            self.constant(weights.transpose(0, 3, 1, 2) + 1, np.uint8),
            self.constant(0, np.uint8),
            self.constant(1, np.uint8),
            **self.geometry(x, weights, stride, padding),
        )
        shape = convolved_shape(x, weights, stride, padding)
        sums = Tensor(self, self.node("Cast", key, to=TensorProto.FLOAT), shape)
        return Affine(*fold_into_filters(weights, after))(sums)
