"""The one `state` tensor of an adaptive graph, as named arrays and as a report.

The names are those of `method_reference`'s `State` and `Tally`, with two changes. `stretch` is kept less 1,
where float16 is finer. `started` is 0 before the first frame, so that zeros mean the start.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError
from bitfleet.exporter.metadata import read_metadata
from bitfleet.files import StrPath
from bitfleet.graphs.graph import Array
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State
from bitfleet.method_reference.tables import RuleTables
from bitfleet.model.report_file import Condition, Counts, Report

Sizes = dict[str, int]


class StateLayout:
    """`parts` follow one another. The last, `rows`, has the `row` of each condition in turn."""

    def __init__(self, parts: Sizes, row: Sizes) -> None:
        self.parts, self.row = parts, row
        self.size = sum(parts.values())

    @classmethod
    def of(cls, tables: RuleTables) -> "StateLayout":
        count, (classes, channels) = RULE.CONDITIONS, tables.class_mean.shape
        row = {"counts": 4, "size": 1, "change": 2, "shares": classes}
        row |= {"shift": channels, "stretch": channels}
        parts = {"started": 1, "totals": 4, "predicted": classes, "since_distinct": 1}
        parts |= dict.fromkeys(["recent", "frames"], count)
        parts |= dict.fromkeys(["centre", "drift"], count * RULE.SIGNATURE)
        parts |= {"scene": channels, "backdrop": channels, "last_logits": classes}
        return cls(parts | {"last_means": tables.widths[-1], "rows": count * sum(row.values())}, row)

    def views(self, state: Array) -> dict[str, Array]:
        """Each name's values inside a flat state; [conditions, size] for those of `row`."""
        views = _split(state, self.parts)
        return views | _split(views.pop("rows").reshape(-1, sum(self.row.values())), self.row)

    def pack(self, state: State) -> Array:
        """[1, size], with no frame counted yet."""
        packed = np.zeros(self.size, np.float32)
        views = self.views(packed)
        views["started"][:] = 1
        for name, values in (state.arrays() | {"stretch": state.stretch - 1}).items():
            views[name][...] = np.reshape(values, views[name].shape)
        return packed[None]

    def unpack(self, packed: Array, tables: RuleTables) -> State:
        """The rule's state in a `state_next`."""
        state, views = State.start(tables), self.views(np.ravel(packed))
        for name, values in state.arrays().items():
            values[...] = views[name].reshape(values.shape) + (name == "stretch")
        return state

    def describe(self) -> dict[str, Any]:
        return {"parts": self.parts, "row": self.row}


def _split(values: Array, sizes: Sizes) -> dict[str, Array]:
    return dict(zip(sizes, np.split(values, np.cumsum(list(sizes.values()))[:-1], axis=-1), strict=True))


def _named(metadata: Mapping[str, Any], state: ArrayLike, graph: object) -> dict[str, Array]:
    if "state" not in metadata:
        raise BitfleetError(f"{graph} keeps no counts; export the model again with --adaptive")
    layout, values = StateLayout(**metadata["state"]), np.array(state, np.float32).ravel()
    if len(values) != layout.size or not np.isfinite(values).all():
        raise BitfleetError(
            f"this is not a state of {graph}, which has {layout.size:,} finite float32 values"
        )
    return layout.views(values)


def named_state(graph: StrPath, state: ArrayLike) -> dict[str, Array]:
    """The parts of a `state_next` of the exported file `graph`."""
    return _named(read_metadata(graph), state, graph)


def report(graph: StrPath, state: ArrayLike) -> Report:
    """What the device with this `state_next` has seen. `fleet.report.write_report` names and saves it."""
    return report_of(read_metadata(graph), state, graph)


def report_of(metadata: Mapping[str, Any], state: ArrayLike, graph: object = "this graph") -> Report:
    """The same, from what `PriorNorm.describe` gave."""
    parts = _named(metadata, state, graph)
    if (
        min(parts[name].min() for name in ("totals", "counts", "predicted")) < 0
        or parts["stretch"].min() <= -1
    ):
        raise BitfleetError(f"this is not a state of {graph}: it has values that the graph cannot give")
    rows = zip(parts["counts"], parts["shift"], parts["stretch"], strict=True)
    predicted = {label: int(count) for label, count in enumerate(parts["predicted"]) if count >= 1}
    return Report(
        fingerprint=metadata["fingerprint"],
        method=metadata["method"],
        device="",
        counts=Counts(*map(int, parts["totals"])),
        recognised=min(sum(predicted.values()), int(parts["totals"][0])),
        since_distinct=int(parts["since_distinct"][0]),
        classes=len(parts["predicted"]),
        predicted=predicted,
        conditions=tuple(
            Condition(Counts(*map(int, counts)), shift, np.log1p(more)) for counts, shift, more in rows
        ),
        knows_sure=metadata["knows_sure"],
        named=False,
    )
