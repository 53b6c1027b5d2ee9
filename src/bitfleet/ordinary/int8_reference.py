"""What an int8 network computes, to the bit, in plain numpy.

A step first makes exact integer sums. All that follows is float32, one operation at a time, until the
result is rounded to its grid.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.model.network import Floats
from bitfleet.ordinary.int8_network import (
    TOP_LEVEL,
    UNARY,
    Grid,
    Int8Network,
    image_zero,
    is_depthwise,
    shortened,
)
from bitfleet.ordinary.int8_steps import Step, steps_of
from bitfleet.ordinary.network import IMAGE, Layer, Window

Whole = NDArray[np.float64]  # integers, in the type that numpy multiplies both fast and exactly
Correction = tuple[Floats, Floats]  # x * scale + shift, by channel
FRACTIONS = 64  # of a level, in the sums of an average and of an activation's table
_SAMPLED_FROM_SIDE = 36
_SAMPLING_STRIDE = 3  # odd, so that it keeps step with neither JPEG's blocks nor a sensor's colour pattern
_LARGEST_FEATURE = 1e6  # so that no model's logits overflow
_F = np.float32


class Result(NamedTuple):
    features: Floats  # [N, C]: what the head reads
    logits: Floats
    mean: Floats  # [N, channels of all taps], before each one's own correction
    variance: Floats
    levels: dict[int, NDArray[np.uint8]]  # the tensors that are rounded, by number


def run_int8(
    int8: Int8Network,
    images: NDArray[np.uint8],
    taps: Sequence[int] = (),
    corrections: Sequence[Correction] | None = None,
) -> Result:
    """`images` are [N, H, W, C]. There is one correction for each tap, or none at all."""
    network, levels = int8.network, {IMAGE: images}
    if image_zero(network) is not None:
        levels[1] = images
    mean, variance = [np.zeros((len(images), 0), _F)], [np.zeros((len(images), 0), _F)]
    steps = steps_of(network, taps)
    for step in steps:
        sums, unit, bias = _sums(int8, step.first, levels)
        terms = [(sums.astype(_F), unit)]
        if step.shortcut is not None:
            terms.append((_centred(int8, step.shortcut, levels).astype(_F), _scale(int8, step.shortcut)))
        if step.tap is not None:
            # About the first pixel, so that rounding leaves the small variance of a faint picture.
            centre = _combined(terms, bias)[:, :1, :1]
            sample = sampled(_combined(terms, bias - centre))
            offset = _mean_in_order(sample)
            mean.append(centre[:, 0, 0] + offset)
            variance.append(_mean_in_order(sample * sample) - offset * offset)
            if corrections is not None:
                scale, shift = corrections[taps.index(step.tap)]
                terms, bias = [(x, unit * scale) for x, unit in terms], bias * scale + shift
        if step is steps[-1]:
            features = _activated(int8, step, terms, bias, Grid(1, 0), 0).reshape(len(images), -1)
            features = features.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE)
        else:
            grid = int8.grids[step.last]
            values = _activated(int8, step, terms, bias, grid, grid.zero + 0.5)
            levels[step.last] = np.clip(values, 0, TOP_LEVEL).astype(np.uint8)
    weights, bias = network.layers[-1].arrays
    logits = features @ weights.reshape(len(weights), -1).T + bias
    return Result(features, logits, np.concatenate(mean, 1), np.concatenate(variance, 1), levels)


def sampled(x: Floats) -> Floats:
    """The pixels whose moments are measured: all of a small tensor, and a ninth of a large one."""
    stride = 1 if min(x.shape[1:3]) < _SAMPLED_FROM_SIDE else _SAMPLING_STRIDE
    return x[:, ::stride, ::stride]


def _mean_in_order(x: Floats) -> Floats:
    pixels = x.reshape(len(x), -1, x.shape[3])
    return pixels.cumsum(1, _F)[:, -1] / _F(pixels.shape[1])


def _combined(terms: list[tuple[Floats, Floats]], offset: Floats) -> Floats:
    for x, unit in terms:
        offset = x * unit + offset
    return offset


def _activated(
    int8: Int8Network, step: Step, terms: list[tuple[Floats, Floats]], bias: Floats, grid: Grid, lift: float
) -> Floats:
    """The step's result in units of the grid, plus `lift`. A half in that turns truncation into rounding."""
    layer = int8.network.layers[step.activation - 1] if step.activation else Layer("clip", (), numbers=())
    to_levels, lifted = 1 / _F(grid.scale), _F(lift)
    if layer.kind == "hard_swish":
        x = _combined([(x, unit * to_levels) for x, unit in terms], bias * to_levels)
        slopes = shortened(layer.gate_slopes(len(bias))) * _F(grid.scale)
        return x * np.clip(x * slopes + _F(0.5), 0, 1) + lifted
    slope, intercept, low, high = map(_F, linear_part(layer))
    gain = slope * to_levels
    x = _combined([(x, unit * gain) for x, unit in terms], bias * gain + (intercept * to_levels + lifted))
    return np.clip(x, low * to_levels + lifted, high * to_levels + lifted)


def linear_part(layer: Layer) -> tuple[float, ...]:
    """The slope, the intercept and the two bounds of a `clip` or a `hard_sigmoid`."""
    if layer.kind == "hard_sigmoid":
        return *layer.numbers, 0, 1
    return 1, 0, *(layer.numbers or (-np.inf, np.inf))


def table_of(int8: Int8Network, number: int) -> NDArray[np.int16]:
    """An activation that is a step of its own: its result for each input level, in fractions of a level."""
    layer = int8.network.layers[number - 1]
    scale, zero = int8.grids[layer.inputs[0]]
    x = scale * (np.arange(TOP_LEVEL + 1) - zero)
    if layer.kind == "sigmoid":
        y = (1 + np.tanh(x / 2)) / 2
    elif layer.kind == "hard_swish":
        assert layer.weights is None, "slopes by channel need a fused activation"
        y = x * np.clip(x / 6 + 0.5, 0, 1)
    else:
        slope, intercept, low, high = map(_F, linear_part(layer))
        y = np.clip(x * slope + intercept, low, high)
    return np.clip(np.rint(y * FRACTIONS / int8.grids[number].scale), -32767, 32767).astype(np.int16)


def _scale(int8: Int8Network, tensor: int) -> Floats:
    return np.full(int8.network.shapes[tensor][2], int8.grids[tensor].scale, _F)


def _centred(int8: Int8Network, tensor: int, levels: dict[int, NDArray[np.uint8]]) -> Whole:
    return levels[tensor].astype(np.float64) - int8.grids[tensor].zero


def _sums(
    int8: Int8Network, number: int, levels: dict[int, NDArray[np.uint8]]
) -> tuple[Whole, Floats, Floats]:
    """A layer's integer sums, and by channel the value of one unit of them and the bias."""
    layer, (_, _, channels) = int8.network.layers[number - 1], int8.network.shapes[number]
    inputs = [_centred(int8, index, levels) for index in layer.inputs]
    x, unit, no_bias = inputs[0], _scale(int8, layer.inputs[0]), np.zeros(channels, _F)
    match layer.kind:
        case "convolution":
            weights = int8.levels(number).astype(np.float64).reshape(channels, -1, layer.arrays[0].shape[3])
            depthwise = is_depthwise(int8.network, layer)
            products = [
                part * weights[:, place, 0] if depthwise else part @ weights[:, place].T
                for place, part in enumerate(_shifted(x, layer.window, 0))
            ]
            return np.sum(products, 0), int8.weight_scales[number] * unit[0], layer.arrays[1]
        case "affine":
            return x, layer.arrays[0] * unit, layer.arrays[1]
        case "add":  # its second input is the step's shortcut
            return x, unit, no_bias
        case "multiply":
            return x * inputs[1], unit * _scale(int8, layer.inputs[1]), no_bias
        case "concatenate":
            return np.concatenate(inputs, 3), np.concatenate([_scale(int8, n) for n in layer.inputs]), no_bias
        case "gather":
            return x[..., layer.channels], np.full(channels, unit[0]), no_bias
        case "global_mean":
            return x.sum((1, 2), keepdims=True), unit / _F(x.shape[1] * x.shape[2]), no_bias
        case "max_pool":
            lowest = -int8.grids[layer.inputs[0]].zero
            return np.max(list(_shifted(x, layer.window, lowest)), 0), unit, no_bias
        case "average_pool":
            total, count = (np.sum(list(_shifted(y, layer.window, 0)), 0) for y in (x, np.ones_like(x)))
            return np.trunc(total * FRACTIONS / np.maximum(count, 1)), unit / _F(FRACTIONS), no_bias
    assert layer.kind in UNARY
    sums = table_of(int8, number)[levels[layer.inputs[0]]].astype(np.float64)
    return sums, _scale(int8, number) / _F(FRACTIONS), no_bias


def _shifted(x: Whole, window: Window, padding: float) -> Iterator[Whole]:
    """What each place in the window sees, row by row."""
    top, left, bottom, right = window.pads
    padded = np.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=padding)
    rows, columns = (window.output_side(axis, x.shape[axis + 1]) for axis in (0, 1))
    for row in range(window.kernel[0]):
        for column in range(window.kernel[1]):
            moved = padded[:, row * window.dilations[0] :, column * window.dilations[1] :]
            yield moved[:, :: window.strides[0], :: window.strides[1]][:, :rows, :columns]
