"""`prior-norm` as graph operators around any network, so that a stock runtime adapts with no training API.

    rule = PriorNorm(graph, tables)
    x = rule.observe(i, x)(x)  # at each adapted tensor, in order
    rule.add_outputs(image, logits)

It follows `method_reference.prior_norm`, which has the same names and says what they mean. No value grows
past what float16 holds. Single numbers are vectors of one channel.
"""

from typing import Any

import numpy as np

from bitfleet.exporter.backdrop import Scene
from bitfleet.exporter.conditions import Routing
from bitfleet.exporter.graph_state import StateLayout
from bitfleet.exporter.graph_tally import Verdict, counted
from bitfleet.exporter.recognition import FrameMoments
from bitfleet.graphs.graph import Affine, Graph, Tensor
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State, undamped
from bitfleet.method_reference.tables import RuleTables

_PIXEL_SLACK = 1 / 255  # resizing in floats can overshoot 0..1 by its rounding
_BELOW_ANY_LOGIT = -1e4
_UNCHANGED = Affine(1.0, 0.0)


class PriorNorm:
    """`start` is the state that zeros stand for. `after`, on all adapted channels, joins the mapping."""

    def __init__(
        self,
        graph: Graph,
        tables: RuleTables,
        rate: float = RULE.RATE,
        start: State | None = None,
        after: Affine = _UNCHANGED,
    ) -> None:
        self._graph, self._tables, self._rate, self._after = graph, tables, rate, after
        self._known = tables.recogniser
        self._frame = FrameMoments(graph, tables)
        self.layout = StateLayout.of(tables)
        self._given = graph.vector_input("state", self.layout.size)
        is_first = graph.ramp(graph.slice(self._given, 0, 1), 1, 0)
        state = self._given + is_first * self.layout.pack(start or State.start(tables))[0]
        self._state = self._split(state, self.layout.parts)

    def observe(self, index: int, x: Tensor) -> Affine:
        """Measures adapted tensor `index`, and returns what maps it back to the source on this frame."""
        self._frame.measure(x)
        if index == 0:
            self._routing = Routing(self._graph, self._state, self._signature())
            self._row = self._split(
                self._graph.pick(self._state["rows"], self._routing.nearest), self.layout.row
            )
            self._mappings = self._correction()
        return self._mappings[index]

    def add_outputs(self, image: Tensor, logits: Tensor, scene: Scene | None = None) -> None:
        graph = self._graph
        graph.vector_output("logits", logits)
        parts, row, recognised = self._learn(graph.flatten(logits), scene)
        parts["rows"] = self._routing.with_row(self._state["rows"], row)
        learned = graph.concatenate([parts[name] for name in self.layout.parts])
        # Neither a pixel outside 0..1 nor an overflow inside the network may reach the state.
        outside = image - graph.clip(image, -_PIXEL_SLACK, 1 + _PIXEL_SLACK)
        fault = graph.magnitude(outside) + graph.total(row, 0.0)
        state, recognised = graph.unless_faulty(fault, (learned, self._given), (recognised, 0.0))
        graph.vector_output("state_next", state)
        graph.vector_output("recognised", recognised)

    def describe(self, fingerprint: int) -> dict[str, Any]:
        """The metadata with which `graph_state` reads a state."""
        knows_sure = self._known.sure_margin > 0
        state = self.layout.describe()
        return {
            "method": DEFAULT_METHOD,
            "fingerprint": fingerprint,
            "knows_sure": knows_sure,
            "state": state,
        }

    def _split(self, x: Tensor, sizes: dict[str, int]) -> dict[str, Tensor]:
        return dict(zip(sizes, self._graph.split(x, list(sizes.values())), strict=True))

    def _signature(self) -> Tensor:
        graph, (means, variances) = self._graph, self._frame.joined()
        inputs = graph.concatenate([graph.log(variances + RULE.LOG_FLOOR), means])
        raw = graph.dense(inputs, self._known.signature_axes, self._known.signature_offset)
        return raw / graph.sqrt(graph.total(raw * raw, 0.5 / RULE.SIGNATURE, 0.5))

    def _variety(self) -> Tensor:
        low, high = self._known.one_class_variety, self._known.all_classes_variety
        in_logits, in_means = self._graph.split(self._row["change"], [1, 1])
        ends = (low + share * (high - low) for share in (RULE.VARIETY_MARGIN, 1 - RULE.VARIETY_MARGIN))
        return self._graph.ramp(in_logits / (in_means + RULE.VARIANCE_FLOOR), *ends)

    def _trust(self, mixed: Tensor) -> Tensor:
        graph, row = self._graph, self._row
        uneven = row["shares"] - self._known.class_shares
        chance = graph.total(mixed, -RULE.RUN_FRAMES, 1 + RULE.RUN_FRAMES) / (self._routing.frames + 1.0)
        explained = chance + graph.total(uneven * uneven, self._tables.class_distances, RULE.TOLERATED_SHIFT)
        ratio = explained / graph.combine("maximum", row["size"], explained)
        return (1.0 - ratio * ratio) * graph.ramp(self._routing.frames, 0, RULE.RECENT_FRAMES)

    def _undamped(self) -> Tensor:
        graph, tables, end = self._graph, self._tables, len(self._tables.mean)
        first, last = (
            graph.channel_mean(graph.slice(self._row["stretch"], *bounds))
            for bounds in ((0, tables.widths[0]), (end - tables.widths[-1], end))
        )
        change = first / graph.total(first, RULE.CONTRAST_CHANGE, 2 * RULE.CONTRAST_CHANGE)
        noisy, faint = graph.ramp(change, 1, 2), graph.ramp(change, -1, -2)
        blurred = graph.ramp(last, -RULE.FADING, -2 * RULE.FADING) * (1.0 - noisy - faint)
        return graph.dense(graph.concatenate([blurred, noisy, faint]), undamped(tables).T)

    def _correction(self) -> list[Affine]:
        graph, tables, centre, mixed = self._graph, self._tables, self._routing.centre, self._variety()
        evidence = mixed + graph.total(centre * centre, 1 / (RULE.SIGNATURE * RULE.STRONG_CONDITION))
        nearness = (self._routing.signature - centre * 0.5) * centre
        fit = graph.total(nearness, RULE.FIT_SLOPE / RULE.SIGNATURE, 1.0)
        share = self._trust(mixed) * graph.clip(evidence, 0, 1) * graph.clip(fit, 0, 1)
        if (plain := self._known.plain_share) != 1:
            share = (self._undamped() if plain is None else plain) * share
        shift = self._row["shift"] * (share * graph.total(mixed, RULE.CAUTION, 1 - RULE.CAUTION))
        scale = self._after.scale / (self._row["stretch"] * share + 1.0)
        source_mean = tables.mean * self._after.scale + self._after.shift
        offset = source_mean - (shift * tables.deviation + tables.mean) * scale
        parts = graph.split(graph.unflatten(graph.concatenate([scale, offset])), tables.widths * 2)
        return list(map(Affine, parts[: len(tables.widths)], parts[len(tables.widths) :]))

    def _learn(self, logits: Tensor, scene: Scene | None) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The next state but for its rows, the chosen condition's row, and `recognised`."""
        graph, state, old, routing = self._graph, self._state, self._row, self._routing
        means, variances = self._frame.joined()
        present = graph.above(self._frame.presence(graph.log(variances + RULE.LOG_FLOOR)), 0.0)
        present = present * (1.0 - scene.empty) if scene else present
        top, logits = graph.one_hot(logits), logits - graph.channel_mean(logits)
        is_new, parts = self._is_new(means)
        distinct = is_new * present
        change, last = self._change(means, logits, distinct)

        routing.open_if_needed(distinct)
        step = graph.clip(2.0 / (routing.frames + 2.0), self._rate, 1) * distinct
        parts |= routing.next_state(distinct, step)
        row = self._follow_moments(means, variances, top, step)
        row["shares"] = old["shares"] + (top - old["shares"]) * step
        row["change"] = old["change"] + (change - old["change"]) * step

        lead = graph.channel_max(logits)
        margin = lead - graph.channel_max(logits + top * _BELOW_ANY_LOGIT)
        recognised = present * graph.above(lead, self._known.least_lead)
        recognised = scene.recognised(recognised) if scene else recognised
        sure = graph.above(margin, self._known.sure_margin)
        tally, row["counts"] = counted(
            state, old["counts"], Verdict(top, recognised, sure, distinct, routing.opened)
        )
        return parts | last | tally, graph.concatenate([row[name] for name in self.layout.row]), recognised

    def _is_new(self, means: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        graph, scene, backdrop = self._graph, self._state["scene"], self._state["backdrop"]
        weights, offsets = self._tables.channel_weights, (means - scene, means - backdrop)
        stretch, width = self._row["stretch"] + 1.0, self._tables.widths[0]
        unit = stretch * stretch + RULE.VARIANCE_FLOOR
        squares = [offset * offset / unit for offset in offsets]
        left_scene, left_backdrop = (
            graph.above(graph.total(each, weights / means.channels), RULE.SAME_SCENE) for each in squares
        )
        in_first = graph.total(graph.slice(squares[0], 0, width), weights[:width] / width)
        left_scene = left_scene * graph.above(in_first, RULE.SAME_PICTURE)
        seen = {"scene": scene + offsets[0] * left_scene, "backdrop": scene + (backdrop - scene) * left_scene}
        return left_scene * left_backdrop, seen

    def _change(self, means: Tensor, logits: Tensor, distinct: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        graph, width, classes = self._graph, self._tables.widths[-1], logits.channels
        before = graph.concatenate([self._state["last_logits"], self._state["last_means"]])
        change = (
            graph.concatenate([logits, graph.slice(means, means.channels - width, means.channels)]) - before
        )
        averages = np.zeros((2, change.channels))
        averages[0, :classes], averages[1, classes:] = (
            1 / classes,
            self._tables.channel_weights[-width:] / width,
        )
        last = self._split(before + change * distinct, {"last_logits": classes, "last_means": width})
        return graph.dense(change * change, averages), last

    def _follow_moments(
        self, means: Tensor, variances: Tensor, top: Tensor, step: Tensor
    ) -> dict[str, Tensor]:
        graph, tables, old, floor = self._graph, self._tables, self._row, RULE.VARIANCE_FLOOR
        of_class = graph.dense(top, np.concatenate([tables.class_mean, tables.class_variance + floor], 1).T)
        class_mean, class_variance = graph.split(of_class, [means.channels] * 2)
        stretch, offset, rest = old["stretch"] + 1.0, means - old["shift"], 1.0 - step
        shift = graph.clip(old["shift"] + (offset - stretch * class_mean) * step, -RULE.LIMIT, RULE.LIMIT)
        seen = variances + offset * offset * rest + floor
        usual = class_variance + class_mean * class_mean * rest
        # As an increment, since the root of a square would round every small step away in float16.
        square = stretch * stretch
        rise = (seen - square * usual) * step / (usual * step + rest)
        grown = graph.clip(old["stretch"] + rise / (graph.sqrt(square + rise) + stretch), -1, RULE.LIMIT - 1)
        both = graph.concatenate([shift, grown / (grown + 2.0)])
        weights = np.concatenate([tables.channel_weights, np.full(means.channels, RULE.STRETCH_WEIGHT)])
        return {"shift": shift, "stretch": grown, "size": graph.total(both * both, weights / means.channels)}
