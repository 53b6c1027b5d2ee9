"""The Larq Compute Engine back end: TFLite with the engine's two 1-bit custom operators."""

from __future__ import annotations

import numpy as np
from flatbuffers import flexbuffers

from bitfleet.graphs.graph import Affine, Array, Tensor, convolved_shape
from bitfleet.graphs.tflite_graph import TfliteGraph

WORD_BITS = 32


def pack_words(weights: Array) -> Array:
    """Channel c becomes bit c % 32 of word c // 32, set for -1. Spare bits stay clear."""
    spare = -weights.shape[3] % WORD_BITS
    negative = np.pad(weights < 0, [(0, 0), (0, 0), (0, 0), (0, spare)])
    return np.ascontiguousarray(np.packbits(negative, axis=3, bitorder="little")).view("<i4")


class LarqGraph(TfliteGraph):
    def binary_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        # The engine could apply the norm itself, but rounds ten times as much, which flips signs.
        sums = self.fused_convolve(x, before, weights, stride, None)
        return sums if after is None else after(sums)

    def fused_convolve(
        self, x: Tensor, before: Affine, weights: Array, stride: int, after: Affine | None
    ) -> Tensor:
        threshold = before.threshold()
        centred = before(x) if threshold is None else x - threshold
        scale, shift = (np.broadcast_to(np.asarray(term), len(weights)) for term in after or (1, 0))

        # One convolution a group. The engine's default kernel refuses groups, and its others
        # give wrong sums without an error when a group is narrower than a word.
        groups = x.channels // weights.shape[3]
        inputs = self.split(centred, [weights.shape[3]] * groups)
        filters = np.split(np.arange(len(weights)), groups)
        return self.concatenate(
            [
                self._one_group(part, weights[own], stride, scale[own], shift[own])
                for part, own in zip(inputs, filters, strict=True)
            ]
        )

    def _one_group(self, x: Tensor, weights: Array, stride: int, scale: Array, shift: Array) -> Tensor:
        words = pack_words(weights)
        packed = self.file.tensor((*x.shape[:3], words.shape[3]), "int32")
        self.file.operator("LceQuantize", [x.key], packed)
        kernel = weights.shape[1]
        source, mode = self.padded(packed, kernel, stride, kernel // 2)  # a clear bit is +1
        settings = {
            "channels_in": x.channels,
            "stride_height": stride,
            "stride_width": stride,
            "dilation_height_factor": 1,
            "dilation_width_factor": 1,
            "padding": mode,
            "pad_values": 1,
            "fused_activation_function": 0,
        }
        constants = [self.file.constant(words, "int32"), *map(self.file.constant, (scale, shift))]
        no_thresholds = -1
        return self.apply(
            "LceBconv2d",
            convolved_shape(x, weights, stride, kernel // 2),
            [source, *constants, no_thresholds],
            bytes(flexbuffers.Dumps(settings)),
        )
