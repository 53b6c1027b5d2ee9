"""An ordinary network in 8 bits: its float layers, and the grids that weights and tensors are rounded to.

Every tensor has a grid, as in a stock int8 file. The C library rounds fewer of them: see `int8_steps`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.model.network import Floats
from bitfleet.ordinary.head import has_dense_head
from bitfleet.ordinary.network import IMAGE, Layer, Network, Window

TOP_LEVEL = 255
TOP_WEIGHT = 127
MOST_INPUTS = 4
MOST_WINDOW_SIDE = 15
MOST_SIDE = 2048
MOST_CHANNELS = 8192
MOST_LAYERS = 4095
MOST_PRODUCTS = 2**16  # in one sum, which then fits 32 bits
UNARY = ("clip", "sigmoid", "hard_sigmoid", "hard_swish")
_TOP_QUAD = 128  # times TOP_LEVEL, this fits 16 bits
_ROUNDING_OF_A_QUAD = 2


class Grid(NamedTuple):
    """value = scale * (level - zero), for levels from 0 to 255. A stock file has them 128 lower."""

    scale: float
    zero: int

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        low, high = min(low, 0), max(high, 0)
        scale = float(np.float32(max(high - low, 1e-6) / TOP_LEVEL))
        return cls(scale, round(-low / scale))


IMAGE_GRID = Grid.spanning(0, 1)


@dataclass(frozen=True, eq=False)
class Int8Network:
    """The last layer is the head, and stays float. Make one with `with_image_centred` and `round_weights`."""

    network: Network  # the weights of every other convolution are whole multiples of their scales
    grids: tuple[Grid, ...]  # one for each tensor
    weight_scales: Mapping[int, Floats]  # by the convolution's number, one for each filter

    def __post_init__(self) -> None:
        zero = image_zero(self.network)
        if self.grids[IMAGE] != IMAGE_GRID or (
            zero is not None and self.grids[1] != (IMAGE_GRID.scale, zero)
        ):
            raise ValueError("the image's grid, centred or not, must be that of its pixels")
        if any(np.any(scales != shortened(scales)) for scales in self.weight_scales.values()):
            raise ValueError("the weights' scales must be `shortened`")

    def with_correction(self, tensor: int, scale: Floats, shift: Floats) -> "Int8Network":
        """Later layers read x * scale + shift, for a positive scale.

        A convolution takes it in, and so corrects before it rounds. Behind any other layer it becomes one
        more, and later tensors move up by one.
        """
        layers = list(self.network.layers)
        if tensor not in self.weight_scales:
            return Int8Network(
                self.network.with_layer_after(tensor, Layer("affine", (tensor,), weights=scale, bias=shift)),
                (*self.grids[: tensor + 1], *self.grids[tensor:]),
                {number + (number > tensor): each for number, each in self.weight_scales.items()},
            )
        scales, bias = (
            shortened(self.weight_scales[tensor] * scale),
            layers[tensor - 1].arrays[1] * scale + shift,
        )
        weights = self.levels(tensor) * scales[:, None, None, None]
        layers[tensor - 1] = replace(layers[tensor - 1], weights=weights, bias=bias)
        network = replace(self.network, layers=tuple(layers))
        return Int8Network(network, self.grids, {**self.weight_scales, tensor: scales})

    def levels(self, number: int) -> NDArray[np.int8]:
        """A convolution's weights, in units of their scales."""
        weights = self.network.layers[number - 1].arrays[0]
        return np.rint(weights / self.weight_scales[number][:, None, None, None]).astype(np.int8)


def is_depthwise(network: Network, layer: Layer) -> bool:
    filters, _, _, group_channels = layer.arrays[0].shape
    return group_channels == 1 < filters == network.shapes[layer.inputs[0]][2]


def lacking(network: Network) -> str | None:
    """What the network has that the C library cannot run in int8, if anything."""
    if not has_dense_head(network):
        return "a last layer that is not a dense one on pooled features"
    if any(max(shape[:2]) > MOST_SIDE or shape[2] > MOST_CHANNELS for shape in network.shapes[:-1]):
        return f"a tensor of more than {MOST_SIDE} pixels a side or {MOST_CHANNELS} channels"
    if len(network.layers) > MOST_LAYERS:
        return f"more than {MOST_LAYERS} layers"
    for number, layer in network.numbered():
        shapes = [network.shapes[index] for index in layer.inputs]
        if layer.kind in ("prelu", "pad"):
            return f"a {layer.kind} layer"
        if layer.kind == "convolution":
            if layer.arrays[0].shape[3] != shapes[0][2] and not is_depthwise(network, layer):
                return "a grouped convolution"
            if layer.arrays[0][0].size > MOST_PRODUCTS:
                return f"a filter of more than {MOST_PRODUCTS} weights"
        if max(max(part) for part in layer.window) > MOST_WINDOW_SIDE:
            return f"a window of more than {MOST_WINDOW_SIDE} pixels a side"
        if len(shapes) > MOST_INPUTS:
            return f"a concatenation of more than {MOST_INPUTS} tensors"
        whole = network.shapes[number]
        others = [shape for shape in shapes if shape != whole]
        if others and layer.kind == "add":
            return "a sum of tensors of different shapes"
        if layer.kind == "multiply" and others not in ([], [(1, 1, whole[2])]):
            return "a product with a gate that is not one number for each channel"
    return None


def image_zero(network: Network) -> int | None:
    """The pixel value that the first layer subtracts, if that is all it does. It then costs nothing."""
    first = network.layers[0]
    if first.kind != "affine" or np.any(first.weights != 1):
        return None
    zero = round(-TOP_LEVEL * float(first.arrays[1][0]))
    is_level = 0 <= zero <= TOP_LEVEL and np.allclose(first.arrays[1], -zero / TOP_LEVEL, rtol=0, atol=1e-6)
    return zero if is_level else None


def with_image_centred(network: Network) -> Network:
    """Move the image's normalisation into the convolution that reads it, so that no pixel is rounded again.

    The first layer keeps its number, and then subtracts one whole level: its grid is the image's with
    `image_zero` as the zero. Only the padding changes, from the mean colour to the grey nearest to it.
    """
    first, second, *rest = network.layers
    if (first.kind, second.kind, second.inputs, network.readers[1]) != ("affine", "convolution", (1,), 1):
        return network
    (scale, shift), (weights, bias) = first.arrays, second.arrays
    if weights.shape[3] != len(scale) or not scale.all():
        return network
    centring = centring_layer(
        int(np.clip(np.rint(np.mean(-shift / scale) * TOP_LEVEL), 0, TOP_LEVEL)), len(scale)
    )
    bias = bias + (weights * (shift - centring.arrays[1] * scale)).sum((1, 2, 3))
    return replace(network, layers=(centring, replace(second, weights=weights * scale, bias=bias), *rest))


def centring_layer(zero: int, colours: int) -> Layer:
    ones = np.ones(colours, np.float32)
    return Layer("affine", (IMAGE,), Window(), ones, ones * np.float32(-zero / TOP_LEVEL))


def shortened(values: Floats, *, upward: bool = False) -> Floats:
    """Positive floats with their lower 16 bits rounded off. Scales and gate slopes are stored so."""
    bits = np.asarray(values, np.float32).view(np.uint32) + np.uint32(0xFFFF if upward else 0x8000)
    return (bits & np.uint32(0xFFFF0000)).view(np.float32)


def quad_sums(weights: NDArray[np.floating] | NDArray[np.int8]) -> Floats:
    """For each filter, the most that the weights of one sign add up to in any quad.

    Each run of eight weights has two quads, at 0, 1, 4, 5 and at 2, 3, 6, 7. AVX2 adds the products of a
    quad in 16 bits, a third faster, in layers where no such sum passes 128 levels. All others are exact too.
    """
    rows = weights.reshape(len(weights), -1).astype(np.float32)
    runs = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8))).reshape(len(rows), -1, 2, 2, 2)
    return np.max([np.maximum(sign * runs, 0).sum((2, 4)).max((1, 2)) for sign in (1, -1)], axis=0)


def round_weights(weights: Floats, *, narrow: bool) -> tuple[Floats, Floats]:
    """Weights on their nearest levels, and each filter's scale.

    `narrow` keeps the `quad_sums` small, for about half a bit of precision. It gains nothing in a
    depthwise convolution, in a stem, or on a single pixel.
    """
    scales = np.abs(weights).max((1, 2, 3)) / TOP_WEIGHT
    if narrow:
        scales = np.maximum(scales, quad_sums(weights) / (_TOP_QUAD - _ROUNDING_OF_A_QUAD))
    scales = shortened(np.maximum(scales, 1e-12), upward=True)
    unit = scales[:, None, None, None]
    return np.rint(weights / unit) * unit, scales
