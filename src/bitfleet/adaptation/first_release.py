"""What the states that release 0.1 saved have become."""

from collections.abc import Iterable

import numpy as np
import torch

from bitfleet.adaptation.network import Network
from bitfleet.adaptation.state_file import State
from bitfleet.method_reference import prior_norm as rule
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Floats, Moments, RuleTables

_PRIOR_PARTS = ("observed_mean", "observed_square", "expected_mean", "expected_square", "scene", "shares")
_AVERAGED_FRAMES = 160


def has_single_average(saved: State) -> bool:
    """Whether it is of the first `prior-norm`, which kept one running average of each norm's input."""
    return "statistics.scene" in saved


def average_as_condition(
    saved: State, network: Network, norms: Iterable[int], tables: RuleTables, state: rule.State
) -> None:
    """Moves that average out of `saved` and into a fresh `state`, as the C library does.

    It corrected every frame, as a condition with full variety does.
    """
    old = {part: saved.pop(f"statistics.{part}").numpy() for part in _PRIOR_PARTS}
    covered = network.tracked.nonzero().flatten().cpu().numpy()[: len(old["scene"])]
    adapted = np.r_[tuple(network.spans[index] for index in norms)]

    def whitened(side: str) -> Moments:
        def placed(values: Floats, otherwise: Floats) -> Floats:
            full = np.zeros(len(network.mean), np.float32)
            full[adapted] = otherwise
            full[covered] = values
            return full[adapted]

        mean, square = old[f"{side}_mean"], old[f"{side}_square"]
        return tables.whitened(
            Moments(placed(mean, tables.mean), placed(square - mean**2, tables.deviation**2))
        )

    observed, expected = whitened("observed"), whitened("expected")
    stretch = np.sqrt((observed.variance + RULE.VARIANCE_FLOOR) / (expected.variance + RULE.VARIANCE_FLOOR))
    state.stretch[0] = stretch.clip(max=RULE.LIMIT)
    state.shift[0] = (observed.mean - stretch * expected.mean).clip(-RULE.LIMIT, RULE.LIMIT)
    state.size[0] = rule.size_of(tables, state.shift[0], state.stretch[0])
    # One frame varies less than all pixels of many do.
    usual_frame = Moments(observed.mean, (observed.variance - tables.spread).clip(min=0))
    state.centre[0] = rule.signature_of(tables, usual_frame)
    state.frames[0] = _AVERAGED_FRAMES
    state.change[0] = tables.recogniser.all_classes_variety, 1
    # Its shares started at 0, and these start at the source's.
    state.shares[0] = old["shares"] + (1 - old["shares"].sum()) * tables.recogniser.class_shares
    saved["statistics.mean"], saved["statistics.variance"] = network.source_mean, network.source_variance


def add_frozen_norms(saved: State, fresh: State, network: Network) -> None:
    """It left frozen BatchNorms out of the statistics."""
    for key, value in saved.items():
        if key.startswith("statistics.") and key in fresh and len(value) == network.tracked.sum():
            saved[key] = torch.masked_scatter(fresh[key], network.tracked, value.to(network.device))
