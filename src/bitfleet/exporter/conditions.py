"""The part of `prior-norm` that sorts frames into conditions, in graph operators.

It follows `method_reference.prior_norm`. A graph has no indices and no branches, so a condition is a one-hot
vector, and a truth value is a factor of 0 or 1.
"""

import numpy as np

from bitfleet.graphs.graph import Graph, Tensor
from bitfleet.method_reference.constants import RULE

_RECENT_RATE = 1 / RULE.RECENT_FRAMES


class Routing:
    """Finds the condition that is `nearest` to a frame's signature."""

    def __init__(self, graph: Graph, state: dict[str, Tensor], signature: Tensor) -> None:
        self._graph, self._state, self.signature = graph, state, signature
        for_each_condition = np.tile(np.eye(RULE.SIGNATURE), (RULE.CONDITIONS, 1))
        self._for_each_dimension = np.eye(RULE.CONDITIONS).repeat(RULE.SIGNATURE, 0)
        offsets = graph.dense(signature, for_each_condition) - state["centre"]
        distances = graph.dense(offsets * offsets, self._for_each_dimension.T / RULE.SIGNATURE)
        self.nearest = graph.one_hot(
            graph.log(state["recent"] + _RECENT_RATE) * RULE.RECENT_BONUS - distances
        )
        self.centre = graph.pick(state["centre"], self.nearest)
        self.frames = graph.total(state["frames"] * self.nearest)

    def open_if_needed(self, distinct: Tensor) -> None:
        """Sets `opened`, and `chosen`: the nearest condition, or else the one that a copy of it replaces.

        `centre` and `frames` become the chosen one's.
        """
        graph, state, nearest = self._graph, self._state, self.nearest
        offset, old_drift = self.signature - self.centre, graph.pick(state["drift"], nearest)
        drift_step = (offset - old_drift) * (distinct * _RECENT_RATE)
        drift = old_drift + drift_step
        spare = graph.one_hot(nearest * (-2 * RULE.MOST_FRAMES) - state["frames"])
        drifted = graph.above(graph.channel_mean(drift * drift), RULE.DRIFT) * distinct
        is_far = graph.above(graph.channel_mean(offset * offset), RULE.FAR)
        is_idle = graph.above(graph.total(state["recent"] * spare, -1), -_RECENT_RATE)

        self.opened = drifted + is_far * is_idle * (distinct - drifted)
        self._replaced, self._left = spare * self.opened, nearest * drifted
        self.chosen = nearest - nearest * self.opened + self._replaced
        self.centre = self.centre + offset * (self.opened - drifted) + drift * drifted
        limit = graph.total(self.opened, RULE.RECENT_FRAMES - RULE.MOST_FRAMES, RULE.MOST_FRAMES)
        self.frames = graph.combine("minimum", self.frames, limit)
        drifts_on = 1.0 - graph.dense(self._left + self._replaced, self._for_each_dimension)
        self._drifts = graph.add_outer(state["drift"], nearest, drift_step) * drifts_on

    def with_row(self, rows: Tensor, row: Tensor) -> Tensor:
        """`rows`, with that of the chosen condition replaced."""
        return self._graph.add_outer(rows, self.chosen, row - self._graph.pick(rows, self.chosen))

    def next_state(self, distinct: Tensor, step: Tensor) -> dict[str, Tensor]:
        graph, state, chosen = self._graph, self._state, self.chosen
        recent = state["recent"] * (1.0 - self._replaced)
        recent = recent + (self._replaced - self._left) * graph.total(recent * self._left)
        rise = graph.clip(RULE.MOST_FRAMES - self.frames, 0, 1) * distinct
        others = state["frames"] * (1.0 - chosen)
        others = others - others * (rise * (1 / (RULE.CONDITIONS * RULE.MOST_FRAMES)))
        return {
            "centre": self.with_row(state["centre"], self.centre + (self.signature - self.centre) * step),
            "drift": self._drifts,
            "recent": recent + (chosen - recent) * (distinct * _RECENT_RATE),
            "frames": others + chosen * (self.frames + rise),
        }
