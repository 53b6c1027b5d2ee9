"""Ways to give LiteRT and Larq Compute Engine the same network, written for speed."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType

from bitfleet.graphs.graph import Affine, Array, Tensor, convolved_shape
from bitfleet.graphs.larq_graph import LarqGraph
from bitfleet.graphs.tflite_file import options
from bitfleet.graphs.tflite_graph import TfliteGraph
from other_engines.folding import INT8_OUTPUT_STEP, STEEP, fold_into_filters


class FoldedFloatGraph(TfliteGraph):
    """Float filters with the norm folded in, and each sign in two operators instead of three."""

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        six_if_negative = self.combine(
            "add",
            x * (before.scale * -STEEP),
            before.shift * -STEEP,
            fusedActivationFunction=ActivationFunctionType.RELU6,
        )
        step, bias = fold_into_filters(weights, after)
        filters = weights * step.reshape(-1, 1, 1, 1) / 6
        return self.convolve(six_if_negative, filters, bias, stride, weights.shape[1] // 2)


class Int8ConvolutionsGraph(TfliteGraph):
    """int8 convolutions, with float between them. On some processors that beats int8 throughout."""

    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        file = self.file
        # Quantising saturates, and that takes the sign: 255 steps below zero, or zero.
        threshold = before.threshold()
        centred = before(x) if threshold is None else x - threshold
        signs = file.quantised(file.tensor(x.shape, "int8"), 1 / STEEP, zero_point=127)
        file.operator("QUANTIZE", [centred.key], signs)

        step, bias = fold_into_filters(weights, after)
        unit = abs(step) / 255
        filters = file.constant(weights * -np.sign(step).reshape(-1, 1, 1, 1), "int8")
        biases = file.constant(np.rint(bias / unit), "int32")
        kernel = weights.shape[1]
        source, mode = self.padded(signs, kernel, stride, kernel // 2)
        shape = convolved_shape(x, weights, stride, kernel // 2)
        sums = file.operator(
            "CONV_2D",
            [source, file.quantised(filters, unit * STEEP), file.quantised(biases, unit)],
            file.quantised(file.tensor(shape, "int8"), INT8_OUTPUT_STEP),
            options("Conv2D", padding=mode, strideH=stride, strideW=stride),
            version=6,
        )
        return self.apply("DEQUANTIZE", shape, [sums], version=2)


class FusedLarqGraph(LarqGraph):
    """Each norm inside the engine's convolution, as Larq's own converter writes it."""

    binary_convolve = LarqGraph.fused_convolve
