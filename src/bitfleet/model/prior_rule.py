"""The constants of `prior-norm`, for torch and for exported graphs. runtime/core/prior_norm.c has the same.

Distances are squared, averaged over channels, and measured in spreads: a spread is the variance of one
source image's channel mean within its class.
"""

from collections.abc import Sequence

LEAST_SPREAD = 0.01  # as a share of the channel's variance
SAME_SCENE, NEW_SCENE = 0.05, 0.2  # half the distance between two frames; unrelated ones give 1
HABIT = 2.0  # logits added to a class that takes all recent predictions
STRETCH_WEIGHT = 40.0  # of a change in deviation, against one in the mean
TOLERATED_SHIFT = 0.01  # for the error of the class tables themselves
IMBALANCE_WEIGHT = 0.5  # how much of an uneven class mix's effect may be misjudged
LATE_IMBALANCE_WEIGHT = 2.0  # the same for the last two norms, which mostly hold the class
GATE_STEEPNESS = 2.0  # a shift is undone in full from twice what could be explained


def judged_together(widths: Sequence[int], adapted: int) -> list[tuple[slice, float]]:
    """The channels that share one gate, and their imbalance weight, when the first `adapted` norms adapt."""
    end = sum(widths[:adapted])
    if adapted < len(widths) or adapted <= 2:
        return [(slice(0, end), IMBALANCE_WEIGHT)]
    late = sum(widths[:-2])
    return [(slice(0, late), IMBALANCE_WEIGHT), (slice(late, end), LATE_IMBALANCE_WEIGHT)]
