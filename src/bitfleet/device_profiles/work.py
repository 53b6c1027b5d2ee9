"""How many of each unit of work a network does. A profile gives the time of each unit.

Prediction and fitting both count here, so they cannot disagree.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from bitfleet.model import Architecture, Layer

Counts = dict[str, float]
"""By the name of a field of `Rates` or `Costs`."""

STATISTICS_METHODS = ("source", "ema-norm", "prior-norm")
GRADIENT_METHODS = ("tent", "lora", "ebar")
CHANNEL_TILE = 64


class Passes(NamedTuple):
    """What a method does in one frame, as in the runtime's `WORK`. Numbers, or arrays of them."""

    forward_passes: Any = 1
    backward_passes: Any = 0
    optimiser_steps: Any = 0
    augmentations: Any = 0


Amount = TypeVar("Amount")


class FrameParts(NamedTuple, Generic[Amount]):
    """The parts that frames are made of, each as counts or as a time."""

    layers: tuple[Amount, ...]
    """The stem, each block and the head, in one forward pass."""
    statistics: Amount
    backward: Amount
    optimiser: Amount
    augmentation: Amount

    def repeated(self, passes: Passes) -> Iterator[tuple[Any, Amount]]:
        """Each part with the number of times that a frame does it."""
        for layer in self.layers:
            yield passes.forward_passes, layer
        yield 1, self.statistics
        yield passes.backward_passes, self.backward
        yield passes.optimiser_steps, self.optimiser
        yield passes.augmentations, self.augmentation


def frame_parts(architecture: Architecture, method: str, trained_blocks: int) -> FrameParts[Counts]:
    head: Counts = {"head_mac": architecture.head_macs}
    layers = (_stem(architecture), *map(_block, architecture.layers), head)
    statistics = _statistics(architecture, method)
    if method not in GRADIENT_METHODS:
        return FrameParts(layers, statistics, {}, {}, {})
    augmentation: Counts = {"augmented_value": math.prod(architecture.input_shape)}
    backward = _backward(architecture, trained_blocks)
    return FrameParts(layers, statistics, backward, _optimiser(architecture, trained_blocks), augmentation)


def _stem(architecture: Architecture) -> Counts:
    return {
        "frame": 1,
        "input_value": math.prod(architecture.input_shape),
        "float_macs": architecture.stem_macs,
        "stem_value": math.prod(architecture.stem_shape),
    }


@functools.lru_cache(maxsize=4096)
def _block(layer: Layer) -> Counts:
    height, width, channels = layer.output_shape
    group_channels = channels // layer.block.groups
    return {
        "layer": 1,
        "packed_value": math.prod(layer.input_shape),
        "binary_macs": layer.macs,
        "output_value": math.prod(layer.output_shape),
        "weight": layer.weight_count,
        "narrow_mac": layer.macs * (group_channels % CHANNEL_TILE) // group_channels,
        "unpaired_mac": layer.weight_count * width * (height * width % 2),
    }


def _statistics(architecture: Architecture, method: str) -> Counts:
    """Gradient methods run on top of prior-norm."""
    adapted_norms = {"source": 0, "ema-norm": None}.get(method, architecture.prior_norm_count)
    values = channels = 0
    for height, width, norm_channels in architecture.norm_shapes[:adapted_norms]:
        values += height * width * norm_channels
        channels += norm_channels
    return {"observed_value": values, "adapted_channel": channels}


def _backward(architecture: Architecture, trained_blocks: int) -> Counts:
    layers = architecture.layers[len(architecture.layers) - trained_blocks :]
    macs = sum(layer.macs for layer in layers)
    values = sum(math.prod(layer.input_shape) + math.prod(layer.output_shape) for layer in layers)
    return {"binary_macs": macs, "backward_macs": macs, "backward_value": values}


def _optimiser(architecture: Architecture, trained_blocks: int) -> Counts:
    trained_norms = architecture.norm_shapes[-1 - 2 * trained_blocks :]
    return {"trained_parameter": 2 * sum(shape[2] for shape in trained_norms)}


def ordinary_and_worst_passes(method: str) -> tuple[Passes, Passes]:
    """A frame without an occasional update, and one with the largest, under default settings."""
    return _PASSES.get(method, (Passes(), Passes()))


_PASSES = {
    "tent": (Passes(1, 1, 1), Passes(1, 1, 1)),
    "lora": (Passes(1, 0, 1), Passes(1, 0, 1)),
    "ebar": (Passes(2, 0, 0, 1), Passes(34, 16, 1, 17)),
}
