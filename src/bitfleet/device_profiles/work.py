"""How many of each unit of work a network does. A profile gives the time of each unit.

Prediction and fitting both count here, so they cannot disagree.
"""

import math
from typing import NamedTuple

from bitfleet.model import Architecture, Layer

Counts = dict[str, float]
"""By the name of a field of `Rates` or `Costs`."""


class Passes(NamedTuple):
    """What a method does in one frame."""

    forward: float = 1
    backward: float = 0
    optimiser_steps: float = 0


def stem_counts(architecture: Architecture) -> Counts:
    return {
        "frame": 1,
        "input_value": math.prod(architecture.input_shape),
        "float_macs": architecture.stem_macs,
        "stem_value": math.prod(architecture.stem_shape),
    }


def block_counts(layer: Layer) -> Counts:
    return {
        "layer": 1,
        "packed_value": math.prod(layer.input_shape),
        "binary_macs": layer.macs,
        "output_value": math.prod(layer.output_shape),
        "weight": layer.weight_count,
    }


def head_counts(architecture: Architecture) -> Counts:
    return {"head_mac": architecture.head_macs}


def statistics_counts(architecture: Architecture, method: str) -> Counts:
    """Following the statistics of the norms that `method` adapts."""
    count = {"source": 0, "ema-norm": None}.get(method, architecture.prior_norm_count)
    shapes = architecture.norm_shapes[:count]
    return {
        "observed_value": sum(height * width * channels for height, width, channels in shapes),
        "adapted_channel": sum(shape[2] for shape in shapes),
    }


def backward_counts(architecture: Architecture, trained_blocks: int) -> Counts:
    layers = architecture.layers[len(architecture.layers) - trained_blocks :]
    macs = sum(layer.macs for layer in layers)
    values = sum(math.prod(layer.input_shape) + math.prod(layer.output_shape) for layer in layers)
    return {"binary_macs": macs, "backward_macs": macs, "backward_value": values}


def optimiser_counts(architecture: Architecture, trained_blocks: int) -> Counts:
    return {
        "trained_parameter": 2
        * sum(shape[2] for shape in architecture.norm_shapes[-1 - 2 * trained_blocks :])
    }


METHOD_PASSES = {
    "tent": (Passes(1, 1, 1), Passes(1, 1, 1)),
    "lora": (Passes(1, 0, 1), Passes(1, 0, 1)),
    "ebar": (Passes(2, 0, 0), Passes(18, 16, 1)),
}
"""The ordinary frame and the worst frame, with default settings."""
