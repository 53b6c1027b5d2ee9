"""One network with its weights, as plain arrays."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.tables import Recogniser
from bitfleet.model.architecture import Architecture

if TYPE_CHECKING:
    from bitfleet.data.dataset import Fit

Floats = NDArray[np.float32]

NORM_EPSILON = 1e-5
# Input: (x - channel mean) / sqrt(variance + CONTRAST_FLOOR^2) + (channel mean - 0.5) * MEAN_GAIN.
# An image's contrast drops out and its mean colour stays.
CONTRAST_FLOOR = 2 / 255
MEAN_GAIN = 4.0


@dataclass(frozen=True, eq=False)
class Norm:
    """gamma * (x - mean) / sqrt(variance + NORM_EPSILON) + beta, for each channel."""

    gamma: Floats
    beta: Floats
    mean: Floats
    variance: Floats
    # The even norms below `Architecture.prior_norm_count` have these; in version 1, the odd ones too.
    class_mean: Floats | None = None  # [classes, channels]: the input's mean on source images
    class_square: Floats | None = None  # [classes, channels]: its mean square
    spread: Floats | None = None  # [channels]: variance of one image's mean about its class's

    def folded(self) -> tuple[Floats, Floats]:
        """The scale and shift that do the same."""
        scale = self.gamma / np.sqrt(self.variance + np.float32(NORM_EPSILON))
        return scale, self.beta - self.mean * scale


@dataclass(frozen=True, eq=False)
class Adapter:
    """Elastic Edge's low-rank term: `lora` uses head_weights + up @ down."""

    up: Floats  # [classes, rank]
    down: Floats  # [rank, features]


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    labels: tuple[str, ...]
    stem_weights: Floats  # [out, row, column, in]
    block_weights: tuple[NDArray[np.int8], ...]  # +1 or -1, [out, row, column, in / groups]
    slopes: tuple[Floats, ...]  # each block's PReLU
    norms: tuple[Norm, ...]
    head_weights: Floats  # [classes, features]
    head_bias: Floats
    adapter: Adapter
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values
    # None before calibration and in a version-1 model. See `prior_rule.rule_tables` for its logit units.
    recogniser: Recogniser | None = None
    fit: "Fit" = "crop"
    lessons: bytes = b""


def initial_adapter(architecture: Architecture) -> Adapter:
    """An adapter that changes nothing yet, but has a gradient."""
    rank, features = architecture.adapter_rank, architecture.feature_width
    down = np.random.default_rng(0).normal(0, features**-0.5, (rank, features))
    return Adapter(np.zeros((architecture.classes, rank), np.float32), down.astype(np.float32))
