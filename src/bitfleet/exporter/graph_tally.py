"""The counts of `method_reference.tally` in graph operators, so that a graph's state converts to a report."""

from typing import NamedTuple

from bitfleet.graphs.graph import Tensor


class Verdict(NamedTuple):
    """`top` is one-hot, and the others are 0 or 1."""

    top: Tensor
    recognised: Tensor
    sure: Tensor
    distinct: Tensor
    opened: Tensor


def counted(
    state: dict[str, Tensor], own_counts: Tensor, verdict: Verdict
) -> tuple[dict[str, Tensor], Tensor]:
    """The counting parts of the next state, and the counts of the frame's condition."""
    graph, one = own_counts.graph, state["started"]
    kinds = graph.concatenate([one, verdict.recognised, verdict.sure]) * verdict.distinct
    counts = graph.concatenate([one, kinds])

    def kept(so_far: Tensor) -> Tensor:
        """A half once a float can count no further, which is at 2,048 in float16. Else 1."""
        frames = graph.slice(so_far, 0, 1)
        return graph.ramp(frames + 1.0 - frames, -1, 1)

    share = kept(state["totals"])
    parts = {
        "started": one,
        "totals": state["totals"] * share + counts,
        "predicted": state["predicted"] * share + verdict.top * verdict.recognised,
        "since_distinct": (state["since_distinct"] + 1.0) * (1.0 - verdict.distinct),
    }
    return parts, own_counts * (kept(own_counts) * (1.0 - verdict.opened)) + counts
