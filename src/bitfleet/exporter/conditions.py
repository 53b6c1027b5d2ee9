"""The part of `prior-norm` that sorts frames into conditions, in graph operators.

It follows `methods.prior_norm`. A graph has no indices and no branches, so a condition is a one-hot vector,
and a truth value is a factor of 0 or 1.
"""

import numpy as np

from bitfleet.graphs.graph import Graph, Tensor
from bitfleet.method_reference.constants import RULE


class Routing:
    """Finds the condition that is `nearest` to a frame's signature."""

    def __init__(self, graph: Graph, state: dict[str, Tensor], signature: Tensor) -> None:
        self._graph, self._state, self.signature = graph, state, signature
        for_each_condition = np.tile(np.eye(RULE.SIGNATURE), (RULE.CONDITIONS, 1))
        self._for_each_dimension = np.eye(RULE.CONDITIONS).repeat(RULE.SIGNATURE, 0)
        offsets = graph.dense(signature, for_each_condition) - state["centre"]
        distances = graph.dense(offsets * offsets, self._for_each_dimension.T / RULE.SIGNATURE)
        self.nearest = graph.one_hot(
            graph.log(state["recent"] + RULE.RECENT_FLOOR) * RULE.RECENT_BONUS - distances
        )
        self.centre = graph.pick(state["centre"], self.nearest)

    def open_if_needed(self, frames: Tensor, weight: Tensor, distinct: Tensor) -> None:
        """Sets `opened`, and `chosen`: the nearest condition, or else the one that a copy of it replaces."""
        graph, state, nearest = self._graph, self._state, self.nearest
        offset, old_drift = self.signature - self.centre, graph.pick(state["drift"], nearest)
        drift_step = (offset - old_drift) * (weight * RULE.DRIFT_RATE)
        drift, spare = old_drift + drift_step, graph.one_hot(nearest * -2.0 - state["worth"])
        has_drifted = graph.above(graph.channel_mean(drift * drift), RULE.DRIFT)
        drifted = has_drifted * graph.above(frames, RULE.SETTLED_FRAMES) * distinct
        is_far = graph.above(graph.channel_mean(offset * offset), RULE.FAR)
        far = (
            is_far * graph.above(graph.total(state["recent"] * spare, -1), -RULE.SPARE) * (distinct - drifted)
        )

        self.opened = drifted + far
        self._replaced, self._left = spare * self.opened, nearest * drifted
        self.chosen = nearest - nearest * self.opened + self._replaced
        self._centre = self.centre + drift * (drifted * RULE.DRIFT_STEP) + offset * (far * RULE.FAR_STEP)
        drifts_on = 1.0 - graph.dense(self._left + self._replaced, self._for_each_dimension)
        self._drifts = graph.add_outer(state["drift"], nearest, drift_step) * drifts_on

    def with_row(self, rows: Tensor, row: Tensor) -> Tensor:
        """`rows`, with that of the chosen condition replaced."""
        return self._graph.add_outer(rows, self.chosen, row - self._graph.pick(rows, self.chosen))

    def next_state(self, weight: Tensor, centre_step: Tensor) -> dict[str, Tensor]:
        graph, state, chosen = self._graph, self._state, self.chosen
        kept = 1.0 - self._replaced
        recent, use, worth = (state[name] * kept for name in ("recent", "use", "worth"))
        recent = recent + (self._replaced - self._left) * graph.total(recent * self._left, RULE.HANDED_OVER)
        use = use + (chosen - use) * (weight * RULE.USE_RATE)
        fading = graph.total(graph.ramp(use - worth, 0, 1), RULE.WORTH_DECAY)
        centre = self._centre + (self.signature - self._centre) * centre_step
        return {
            "centre": self.with_row(state["centre"], centre),
            "drift": self._drifts,
            "recent": recent + (chosen - recent) * (weight * RULE.RECENT_RATE),
            "use": use,
            "worth": graph.combine("maximum", use, worth - worth * fading),
        }
