"""Evens out the channels of each tensor, which share one grid, without changing what the network computes.

A convolution can multiply its output channels by any factors. They pass through activations, pooling and
sums, and the convolutions that read them divide them out again (Nagel et al., 2019).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bitfleet.model.network import Floats
from bitfleet.ordinary.int8_steps import Step
from bitfleet.ordinary.network import IMAGE, Layer, Network
from bitfleet.quantising.extents import MANY_PIXELS, Extent

MOST_FACTOR = 256
_MOST_GROWTH = 32
_BELOW_ZERO_WEIGHT = 2  # see `_shares`
_WEIGHTED = ("convolution", "affine")


def with_gates_as_clips(network: Network) -> Network:
    """A hard sigmoid's line moves into its convolution. What is left is a ReLU1, which factors can pass."""
    layers = list(network.layers)
    for number, layer in network.numbered():
        source = layer.inputs[0]
        is_foldable = (
            source != IMAGE and layers[source - 1].kind in _WEIGHTED and network.readers[source] == 1
        )
        if layer.kind == "hard_sigmoid" and is_foldable:
            (weights, bias), (slope, intercept) = layers[source - 1].arrays, layer.numbers
            layers[source - 1] = replace(
                layers[source - 1], weights=weights * slope, bias=bias * slope + intercept
            )
            layers[number - 1] = Layer("clip", layer.inputs, numbers=(0.0, 1.0))
    return replace(network, layers=tuple(layers))


def equalised(
    network: Network, steps: Sequence[Step], extents: Mapping[int, Extent]
) -> tuple[Network, dict[int, Extent]]:
    """A ReLU6 keeps its limit, which a widened channel meets only beyond its extent."""
    factors = [np.ones(shape[2], np.float32) for shape in network.shapes]
    rounded = {step.last for step in steps}
    for group in _groups(network, {step.activation for step in steps}):
        own = _factors(network, group, np.array([_shares(extents[number]) for number in group & rounded]))
        for number in group:
            factors[number] = own
    for number, layer in network.numbered():
        if layer.kind == "multiply":
            factors[number] = factors[layer.inputs[0]] * factors[layer.inputs[1]]
    layers = (_rescaled(layer, factors[layer.inputs[0]], factors[n]) for n, layer in network.numbered())
    widened = {number: extent.times(factors[number]) for number, extent in extents.items()}
    return replace(network, layers=tuple(layers)), widened


def _shares(extent: Extent) -> Floats:
    """How much of the grid each channel needs. After a hard swish, few levels should lie below zero."""
    below, above = -extent.low, extent.high
    is_lopsided = above.max() > _BELOW_ZERO_WEIGHT * below.max()
    needs = np.maximum(above, below * (_BELOW_ZERO_WEIGHT if is_lopsided else 1)) + 1e-12
    return np.asarray(needs / needs.max())


def _factors(network: Network, group: set[int], shares: Floats) -> Floats:
    """`shares` has a row for each rounded tensor of the group."""
    most = shares.max(0)
    if all(network.layers[number - 1].kind in ("add", *_WEIGHTED) for number in group):
        # Along a shortcut some channels grow and others do not, so the first sum and the last meet halfway.
        share, strength = np.sqrt(most * np.maximum(shares.min(0), most / _MOST_GROWTH)), 1.0
    else:
        # A channel that few pixels of the photos switch on needs room for other photos.
        pixels = max(math.prod(network.shapes[number][:2]) for number in group)
        share = most
        strength = float(np.interp(np.log2(pixels), np.log2([1, 16, MANY_PIXELS]), [0.5, 0.75, 1]))
    return np.asarray(np.minimum((share.max() / share) ** strength, MOST_FACTOR))


def _groups(network: Network, fused: set[int | None]) -> list[set[int]]:
    """Sets of tensors that can take the same factors. The features keep theirs, as lessons compare them."""
    group_of = [{number} for number in range(len(network.shapes))]
    fixed = {IMAGE, *network.layers[-1].inputs, len(network.layers)}
    for number, layer in network.numbered():
        is_relu = layer.kind == "clip" and layer.numbers[0] == 0
        is_swish = layer.kind == "hard_swish" and number in fused
        if is_relu or is_swish or layer.kind in ("add", "global_mean", "max_pool", "average_pool"):
            group = set.union(*(group_of[each] for each in (number, *layer.inputs)))
            for each in group:
                group_of[each] = group
        elif layer.kind == "multiply":  # its factors are the product of its inputs', for convolutions to undo
            readers = {other.kind for other in network.layers[:-1] if number in other.inputs}
            fixed |= {number} if readers == {"convolution"} else {number, *layer.inputs}
        elif layer.kind not in _WEIGHTED or (layer.kind, layer.inputs) == ("affine", (IMAGE,)):
            fixed |= {number, *layer.inputs}
    return [group for number, group in enumerate(group_of) if number == min(group) and not group & fixed]


def _rescaled(layer: Layer, before: Floats, after: Floats) -> Layer:
    if layer.kind == "hard_swish" and np.any(before != 1):
        return replace(layer, weights=layer.gate_slopes(len(before)) / before)
    if layer.kind not in _WEIGHTED:
        return layer
    weights, bias = layer.arrays
    is_dense = layer.kind == "convolution" and weights.shape[3] == len(before)
    weights = (weights.T * after).T / before if is_dense else (weights.T * (after / before)).T
    return replace(layer, weights=weights, bias=bias * after)
