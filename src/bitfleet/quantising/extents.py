"""How far each channel of each tensor reaches on some images."""

import math
from typing import NamedTuple

import numpy as np

from bitfleet.graphs.graph import Tensor
from bitfleet.model.network import Floats
from bitfleet.ordinary.network import Network
from bitfleet.quantising.batches import BatchGraph, batch_size

MANY_PIXELS = 1024
# In a tensor of that many, a channel's rare peaks are cut off this many deviations from its mean,
# but it keeps this share of its extent.
_DEVIATIONS, _LEAST_KEPT = 8, 0.4
_FELT_FROM = {"hard_swish": -3.0, "sigmoid": -8.0}  # all lower inputs give the same


class Extent(NamedTuple):
    """By channel. The bounds include zero, and the moments are those of the first batch."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    def times(self, factors: Floats) -> "Extent":
        return Extent(*(part * factors for part in self))


def measure_extents(network: Network, images: np.ndarray) -> dict[int, Extent]:
    """By the tensor's number. `images` are uint8."""

    def visit(batch: BatchGraph, number: int, x: Tensor) -> Tensor:
        batch.report(number, batch.reduce("Min", x), batch.reduce("Max", x), *batch.mean_and_deviation(x))
        return x

    graph, size = BatchGraph(network, visit), batch_size(network)
    batches = [graph.run(images[start : start + size], 4) for start in range(0, len(images), size)]
    floors = {
        layer.inputs[0]: _FELT_FROM[layer.kind]
        for layer in network.layers
        if layer.kind in _FELT_FROM and network.readers[layer.inputs[0]] == 1
    }
    extents = {}
    for number, _ in network.numbered():
        lows, highs, means, deviations = np.stack([batch[number] for batch in batches], 1)
        low, high = lows.min(0).clip(floors.get(number), 0), highs.max(0).clip(0)
        if math.prod(network.shapes[number][:2]) >= MANY_PIXELS:
            mean, reach = means.mean(0), _DEVIATIONS * deviations.max(0)
            low = np.clip(mean - reach, low, low * _LEAST_KEPT)
            high = np.clip(mean + reach, high * _LEAST_KEPT, high)
        extents[number] = Extent(low, high, means[0], deviations[0])
    return extents
