"""Chooses each tensor's grid, rounds the weights, and corrects the convolutions for all that rounding."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bitfleet.graphs.graph import Tensor
from bitfleet.ordinary.int8_network import (
    IMAGE_GRID,
    Grid,
    Int8Network,
    image_zero,
    is_depthwise,
    round_weights,
    shortened,
    with_image_centred,
)
from bitfleet.ordinary.int8_steps import steps_of
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps
from bitfleet.quantising.batches import BatchGraph, batch_size
from bitfleet.quantising.equalising import equalised, with_gates_as_clips
from bitfleet.quantising.extents import Extent, measure_extents

MOST_IMAGES = 128
_VARIED_IMAGES = 32
_ROOM_FOR_NEW_CLASSES = 2  # in the last tensors, whose channels stand for objects and mind rounding least
_MOST_GAIN = 1.25


def quantise(network: Network, images: np.ndarray) -> Int8Network:
    """`images` are uint8 [N, H, W, C]. The network must have nothing `lacking`."""
    images = images[np.random.default_rng(0).permutation(len(images))[:MOST_IMAGES]]
    images = np.concatenate([images, _varied(images[:_VARIED_IMAGES])])
    network = with_gates_as_clips(with_image_centred(network))
    steps = steps_of(network, taps := choose_taps(network))
    network, extents = equalised(network, steps, measure_extents(network, images))
    grids = [IMAGE_GRID]
    for number, extent in extents.items():
        room = _ROOM_FOR_NEW_CLASSES if taps[-1] < number < len(extents) else 1
        grids.append(Grid.spanning(room * float(extent.low.min()), room * float(extent.high.max())))
    if (zero := image_zero(network)) is not None:
        grids[1] = IMAGE_GRID._replace(zero=zero)
    layers, scales = list(network.layers), {}
    for number in network.convolutions()[:-1]:
        layer = layers[number - 1]
        height, width, channels = network.shapes[layer.inputs[0]]
        narrow = channels > 3 and height * width > 1 and not is_depthwise(network, layer)
        weights, scales[number] = round_weights(layer.arrays[0], narrow=narrow)
        layers[number - 1] = replace(layer, weights=weights)
    rounded = Int8Network(replace(network, layers=tuple(layers)), tuple(grids), scales)
    return _corrected(rounded, extents, images[: batch_size(network)])


def _varied(images: np.ndarray) -> np.ndarray:
    """Under other colours, light and noise, so that the grids have room for other sites and new classes."""
    rng, (count, _, _, channels) = np.random.default_rng(0), images.shape
    recoloured = np.take_along_axis(images, rng.integers(channels, size=(count, 1, 1, channels)), 3)
    contrast, light = rng.uniform(0.6, 1.4, (count, 1, 1, 1)), rng.uniform(-50, 50, (count, 1, 1, 1))
    noise = rng.uniform(0, 16, (count, 1, 1, 1)) * rng.standard_normal(images.shape, np.float32)
    return np.clip(128 + contrast * (recoloured - 128.0) + light + noise, 0, 255).astype(np.uint8)


def rounded_tensors(int8: Int8Network) -> dict[int, Grid]:
    """Those that the C library rounds, with their grids."""
    return {
        step.last: int8.grids[step.last] for step in steps_of(int8.network, choose_taps(int8.network))[:-1]
    }


def _corrected(int8: Int8Network, extents: Mapping[int, Extent], images: np.ndarray) -> Int8Network:
    """Each filter gets back the mean and deviation that it has in float, given the corrections before it."""

    def visit(batch: BatchGraph, number: int, x: Tensor) -> Tensor:
        if number not in int8.weight_scales:
            return x
        (mean, deviation), wanted = batch.mean_and_deviation(x), extents[number]
        gain = batch.graph.clip((wanted.deviation + 1e-6) / (deviation + 1e-6), 1 / _MOST_GAIN, _MOST_GAIN)
        batch.report(number, gain, mean)
        return (x - mean) * gain + wanted.mean

    for number, (gain, mean) in BatchGraph(int8.network, visit, rounded_tensors(int8)).run(images, 2).items():
        gain = shortened(int8.weight_scales[number] * gain) / int8.weight_scales[number]
        int8 = int8.with_correction(number, gain, extents[number].mean - gain * mean)
    return int8
