"""What `prior-norm` knows of the source images. Any family of network can supply it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE

Floats = NDArray[np.float32]
DAMPINGS = ("blurred_damping", "noisy_damping", "faint_damping")


class Moments(NamedTuple):
    """Each channel's mean and variance over an image's pixels, in the adapted tensors: [..., C]."""

    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Recogniser:
    """Tells conditions apart, and objects from empty scenes. It reads whitened moments, and logits."""

    signature_axes: Floats  # [SIGNATURE, 2 * W]: on the first tensor's log variances, then on its means
    signature_offset: Floats  # [SIGNATURE]
    presence_weights: Floats  # [C]: on log variances
    class_shares: Floats  # [classes]: among the source images
    presence_bias: float
    # The next four scale with the logits. Variety is the variance of the logits over that of the last tensor.
    least_lead: float  # of the top logit over the mean logit, for a known object
    sure_margin: float  # of the top logit over the second; as many images reach it as are classified right
    one_class_variety: float
    all_classes_variety: float
    # The share of a shift that is left alone, for each kind of fault.
    blurred_damping: float = 0
    noisy_damping: float = 0
    faint_damping: float = 0

    @property
    def plain_share(self) -> float | None:
        """What is undone of any condition, if the network needs little damping or was never measured."""
        most = max(getattr(self, name) for name in DAMPINGS)
        return 1 - most if most <= RULE.PLAIN_DAMPING else None


@dataclass(frozen=True, eq=False)
class RuleTables:
    """C counts the channels of all adapted tensors, in the network's order. The first tensor has W."""

    widths: tuple[int, ...]
    mean: Floats  # [C]: over all source pixels
    deviation: Floats  # [C]: likewise, and above 0
    # These are whitened: measured from `mean`, in units of `deviation`.
    class_mean: Floats  # [classes, C]
    class_variance: Floats  # [classes, C]
    spread: Floats  # [C]: the variance of one image's mean within its class
    recogniser: Recogniser

    @cached_property
    def channel_weights(self) -> Floats:
        """[C]: with these, two images of one class have means at a mean square distance of 2."""
        return 1 / (self.spread + np.float32(RULE.VARIANCE_FLOOR))

    @cached_property
    def class_distances(self) -> Floats:
        """[classes]: the size of shift that a run of each class would pass for."""
        return (self.class_mean**2 * self.channel_weights).mean(1)

    def whitened(self, raw: Moments) -> Moments:
        mean, variance = (raw.mean - self.mean) / self.deviation, raw.variance / self.deviation**2
        return Moments(mean.clip(-RULE.LIMIT, RULE.LIMIT), variance.clip(0, RULE.LIMIT**2))

    def mapping(self, shift: Floats, stretch: Floats) -> tuple[Floats, Floats]:
        """The scale and the offset that undo a whitened shift and stretch in the network's own units."""
        scale = np.reciprocal(stretch)
        return scale, self.mean - (self.mean + shift * self.deviation) * scale


def log_variance(variance: Floats) -> Floats:
    return np.log(variance + np.float32(RULE.LOG_FLOOR))
