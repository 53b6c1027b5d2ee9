"""How many of each unit of work a network does. A profile gives the time of each unit.

Prediction and fitting both count here, so they cannot disagree.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from bitfleet.method_reference import Passes, find_method
from bitfleet.model import Architecture, Layer, Shape
from bitfleet.runtime import Memory, default_settings

Counts = dict[str, float]
"""By the name of a field of `Rates` or `Costs`, or `FLASH_BYTE`."""

# The vector kernels work on whole tiles. Other kernels give what is left over a time of zero.
CHANNEL_TILE, PIXEL_TILE = 64, 16
# As in kernels/scalar/tables.h: a table holds up to 32 pixels, 8 in each word.
MOST_TABLE_PIXELS, TABLE_WORD_PIXELS = 32, 8
SLOWDOWN_WITHOUT_TABLES = 7
"""Counting bits against looking them up, in instructions on a Cortex-M7."""
FLASH_BYTE = "flash_byte"
"""A byte of the model that a microcontroller reads. It is priced by `flash_bandwidth`, and never fitted."""
FLASH_BYTES_A_MAPPED_CHANNEL = 28  # a norm's four parameters and a class's three table entries


class Plan(NamedTuple):
    """The planner's choices that change the work."""

    trained_blocks: int
    table_pixels: int | None
    """Of the scalar kernels' look-up tables; None for vector kernels."""

    @classmethod
    def of(cls, memory: Memory, kernels: str) -> "Plan":
        return cls(memory.trained_blocks, memory.table_pixels if kernels == "scalar" else None)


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


def learns_by_gradient(method: str) -> bool:
    return find_method(method).cost.trains != "nothing"


def frame_parts(architecture: Architecture, method: str, plan: Plan) -> FrameParts[Counts]:
    cost = find_method(method).cost
    head: Counts = {"head_mac": architecture.head_macs}
    blocks = (_block(layer, plan.table_pixels) for layer in architecture.layers)
    stem, statistics = _stem(architecture), _statistics(architecture, cost.observes)
    if plan.table_pixels is not None:
        strips = len(_strips(architecture.stem_shape, plan.table_pixels))
        stem[FLASH_BYTE] = 4 * math.prod(architecture.stem_weight_shape) * strips
        head[FLASH_BYTE] = 4 * architecture.head_macs
        statistics[FLASH_BYTE] = FLASH_BYTES_A_MAPPED_CHANNEL * statistics.get("mapped_channel", 0)
    layers = (stem, *blocks, head)
    if cost.trains == "nothing":
        return FrameParts(layers, statistics, {}, {}, {})
    augmentation: Counts = {"augmented_value": math.prod(architecture.input_shape)}
    if cost.trains == "adapter":
        return FrameParts(layers, statistics, {}, _adapter_update(architecture, method), augmentation)
    optimiser = _optimiser(architecture, plan.trained_blocks)
    return FrameParts(layers, statistics, _backward(architecture, plan), optimiser, augmentation)


def _stem(architecture: Architecture) -> Counts:
    return {
        "frame": 1,
        "input_value": math.prod(architecture.input_shape),
        "float_macs": architecture.stem_macs,
        "stem_value": math.prod(architecture.stem_shape),
    }


@functools.lru_cache(maxsize=4096)
def _block(layer: Layer, table_pixels: int | None) -> Counts:
    height, width, channels = layer.output_shape
    group_channels = channels // layer.block.groups
    counts: Counts = {
        "layer": 1,
        "packed_value": math.prod(layer.input_shape),
        "binary_macs": layer.macs,
        "output_value": math.prod(layer.output_shape),
        "weight": layer.weight_count,
        "narrow_mac": layer.macs * (group_channels % CHANNEL_TILE) // group_channels,
        "unpaired_mac": layer.weight_count * width * (height * width % 2),
    }
    return counts if table_pixels is None else counts | _scalar_convolution(layer, table_pixels)


def _strips(shape: Shape, table_pixels: int) -> list[int]:
    """The pixels in each strip of whole rows that the scalar kernels take at a time."""
    height, width, _ = shape
    rows = max(table_pixels // width, 1)
    return [width * min(rows, height - first) for first in range(0, height, rows)]


def _scalar_convolution(layer: Layer, table_pixels: int) -> Counts:
    """Every weight is read and looked up once for each tile of pixels; without tables, for each pixel."""
    if table_pixels == 0:
        return {"binary_macs": SLOWDOWN_WITHOUT_TABLES * layer.macs, "weight": 0, FLASH_BYTE: layer.macs / 8}
    strips = _strips(layer.output_shape, table_pixels)
    tiles = sum(math.ceil(strip / MOST_TABLE_PIXELS) for strip in strips)
    pixels = TABLE_WORD_PIXELS * sum(math.ceil(strip / TABLE_WORD_PIXELS) for strip in strips)
    return {
        "binary_macs": layer.weight_count * pixels,
        "weight": layer.weight_count * tiles,
        "table_value": layer.input_shape[2] * layer.block.kernel**2 * pixels,
        FLASH_BYTE: layer.weight_count * tiles / 8,
    }


def _statistics(architecture: Architecture, observes: str) -> Counts:
    """Every method observes the calibrated norms, for `recognised`."""
    shapes = architecture.norm_shapes
    shapes = shapes if observes == "all norms" else shapes[: architecture.prior_norm_count : 2]
    counts: Counts = {"observed_value": sum(map(math.prod, shapes))}
    if observes != "nothing":
        unit = "adapted_channel" if observes == "all norms" else "mapped_channel"
        counts[unit] = sum(shape[2] for shape in shapes)
    return counts


def _backward(architecture: Architecture, plan: Plan) -> Counts:
    counts: Counts = {"head_mac": architecture.head_macs}
    for layer in architecture.layers[len(architecture.layers) - plan.trained_blocks :]:
        for unit, count in _block_backward(layer, plan.table_pixels).items():
            counts[unit] = counts.get(unit, 0) + count
    return counts


@functools.lru_cache(maxsize=4096)
def _block_backward(layer: Layer, table_pixels: int | None) -> Counts:
    """The backward pass computes the block's sums again, rather than keep them."""
    height, width, _ = layer.output_shape
    return _block(layer, table_pixels) | {
        "output_value": 0,
        "backward_macs": layer.macs,
        "backward_value": math.prod(layer.input_shape) + math.prod(layer.output_shape),
        "backward_weight": layer.weight_count,
        "backward_idle_mac": layer.weight_count * (-height * width % PIXEL_TILE),
    }


def _optimiser(architecture: Architecture, trained_blocks: int) -> Counts:
    trained_norms = architecture.norm_shapes[-1 - 2 * trained_blocks :]
    return {"trained_parameter": 2 * sum(shape[2] for shape in trained_norms)}


def _adapter_update(architecture: Architecture, method: str) -> Counts:
    """The method keeps a batch of features, and takes each through the head and the adapter again."""
    parameters = architecture.adapter_rank * (architecture.feature_width + architecture.classes)
    batch = _settings(method)["batch"]
    return {
        "trained_parameter": parameters,
        "head_mac": batch * (architecture.head_macs + 2 * parameters),
        "logit": batch * architecture.classes,
    }


_settings = functools.cache(default_settings)


@functools.cache
def ordinary_and_worst_passes(method: str) -> tuple[Passes, Passes]:
    """A frame without an update, and one with the largest, under default settings."""
    return find_method(method).cost.passes(_settings(method))
