"""How many of each unit of work a network does. A profile gives the time of each unit.

Prediction and fitting both count here, so they cannot disagree.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from bitfleet.model import Architecture, Layer
from bitfleet.runtime import default_settings

Counts = dict[str, float]
"""By the name of a field of `Rates` or `Costs`."""

STATISTICS_METHODS = ("source", "ema-norm", "prior-norm")
GRADIENT_METHODS = ("tent", "lora", "ebar")
# The vector kernels work on whole tiles. Other kernels give what is left over a time of zero.
CHANNEL_TILE, PIXEL_TILE = 64, 16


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
    if method == "lora":
        return FrameParts(layers, statistics, {}, _adapter_update(architecture), augmentation)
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
    return {
        "observed_value": values,
        "adapted_channel" if method == "ema-norm" else "mapped_channel": channels,
    }


def _backward(architecture: Architecture, trained_blocks: int) -> Counts:
    counts: Counts = {"head_mac": architecture.head_macs}
    for layer in architecture.layers[len(architecture.layers) - trained_blocks :]:
        for unit, count in _block_backward(layer).items():
            counts[unit] = counts.get(unit, 0) + count
    return counts


@functools.lru_cache(maxsize=4096)
def _block_backward(layer: Layer) -> Counts:
    """The backward pass computes the block's sums again, rather than keep them."""
    height, width, _ = layer.output_shape
    return _block(layer) | {
        "output_value": 0,
        "backward_macs": layer.macs,
        "backward_value": math.prod(layer.input_shape) + math.prod(layer.output_shape),
        "backward_weight": layer.weight_count,
        "backward_idle_mac": layer.weight_count * (-height * width % PIXEL_TILE),
    }


def _optimiser(architecture: Architecture, trained_blocks: int) -> Counts:
    trained_norms = architecture.norm_shapes[-1 - 2 * trained_blocks :]
    return {"trained_parameter": 2 * sum(shape[2] for shape in trained_norms)}


def _adapter_update(architecture: Architecture) -> Counts:
    """`lora` keeps a batch of features, and takes each through the head and the adapter again."""
    parameters = architecture.adapter_rank * (architecture.feature_width + architecture.classes)
    batch = _settings("lora")["batch"]
    return {
        "trained_parameter": parameters,
        "head_mac": batch * (architecture.head_macs + 2 * parameters),
        "logit": batch * architecture.classes,
    }


_settings = functools.cache(default_settings)


@functools.cache
def ordinary_and_worst_passes(method: str) -> tuple[Passes, Passes]:
    """A frame without an update, and one with the largest, under default settings."""
    if method == "ebar":
        # An update takes each stored image and its view through the network: the view twice.
        stored = max(_settings(method)["low_capacity"], _settings(method)["high_capacity"])
        return Passes(2, 0, 0, 1), Passes(2 + 3 * stored, 2 * stored, 1, 1 + 2 * stored)
    ordinary = Passes(backward_passes=int(method == "tent"))
    return ordinary, ordinary._replace(optimiser_steps=int(method in GRADIENT_METHODS))
