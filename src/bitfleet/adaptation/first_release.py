"""What the states that release 0.1 saved have become."""

from collections.abc import Iterable

import numpy as np
import torch

from bitfleet.adaptation.network import Network
from bitfleet.adaptation.state_file import State
from bitfleet.method_reference import prior_norm as rule
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Moments, RuleTables

_PRIOR_PARTS = ("observed_mean", "observed_square", "expected_mean", "expected_square", "scene", "shares")
_AVERAGED_FRAMES = 160


def has_single_average(saved: State) -> bool:
    """Whether it is of the first `prior-norm`, which kept one running average of each norm's input."""
    return "statistics.scene" in saved


def average_as_condition(
    saved: State, network: Network, norms: Iterable[int], tables: RuleTables, state: rule.State
) -> None:
    """Moves what that average undid out of `saved` and into a fresh `state`, as the C library does.

    The norms that no longer adapt keep their statistics, which `PriorStatistics` lets fade.
    """
    old = {part: saved.pop(f"statistics.{part}").numpy() for part in _PRIOR_PARTS}
    adapted = np.r_[tuple(network.spans[index] for index in norms)]
    held = saved["statistics.mean"].numpy(), saved["statistics.variance"].numpy()
    source = network.source_mean.cpu().numpy()[adapted], network.source_variance.cpu().numpy()[adapted]
    epsilon = network.epsilon.cpu().numpy()[adapted]
    stretch = np.sqrt((held[1][adapted] + epsilon) / (source[1] + epsilon))
    # A norm's own mean need not be that of the source images.
    shift = (held[0][adapted] - tables.mean - stretch * (source[0] - tables.mean)) / tables.deviation
    held[0][adapted], held[1][adapted] = source
    state.shift[0], state.stretch[0] = shift.clip(-RULE.LIMIT, RULE.LIMIT), stretch.clip(max=RULE.LIMIT)

    # The average frame stands for the centre. One frame varies less than all pixels of many do.
    width = tables.widths[0]
    first = int(network.tracked[: adapted[0]].sum())
    mean, square = (
        np.resize(old[f"observed_{part}"][first : first + width], len(shift)) for part in ("mean", "square")
    )
    usual = tables.whitened(Moments(mean, square - mean**2))
    state.centre[0] = rule.signature_of(tables, Moments(usual.mean, (usual.variance - tables.spread).clip(0)))
    state.frames[0] = _AVERAGED_FRAMES
    # That was applied to every frame in full, as a large shift with full variety is.
    state.size[0] = RULE.LIMIT
    state.change[0] = tables.recogniser.all_classes_variety, 1


def add_frozen_norms(saved: State, fresh: State, network: Network) -> None:
    """It left frozen BatchNorms out of the statistics."""
    for key, value in saved.items():
        if key.startswith("statistics.") and key in fresh and len(value) == network.tracked.sum():
            saved[key] = torch.masked_scatter(fresh[key], network.tracked, value.to(network.device))
