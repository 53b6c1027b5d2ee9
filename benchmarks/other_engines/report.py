"""A comparison as tables, which are also Markdown."""

from collections.abc import Iterator

from rich.table import Table

from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.peer_timing.report import markdown_table
from bitfleet.peer_timing.timing import Contender
from other_engines.comparison import Comparison
from other_engines.contenders import CHECKED_FRAMES, ONNX_FLOAT, Peer


def _contenders(comparison: Comparison) -> list[Contender]:
    return [*comparison.methods.values(), comparison.two_threads, *comparison.peers.values()]


def heading(name: str, comparison: Comparison) -> str:
    network = comparison.architecture
    return (
        f"{name}: {network}, {'×'.join(map(str, network.input_shape))} to {network.classes:,} classes, "
        f"{network.binary_macs / 1e6:,.1f} M binary MACs"
    )


def tables(comparison: Comparison) -> list[Table]:
    return [_engine_table(comparison), _layer_table(comparison)]


def _engine_table(comparison: Comparison) -> Table:
    table = markdown_table(
        ["Engine", "Graph"], ["Same logits", "Median µs", "Mean µs", f"× {DEFAULT_METHOD}"]
    )
    for each in _contenders(comparison):
        table.add_row(
            each.name,
            each.graph,
            f"{each.matching} of {CHECKED_FRAMES}" if isinstance(each, Peer) else "",
            f"{each.median * 1e6:,.1f}",
            f"{each.mean * 1e6:,.1f}",
            f"{comparison.speed_up_over(each):.2f}",
        )
    return table


def _layer_table(comparison: Comparison) -> Table:
    table = markdown_table(["Layer"], ["µs", "Share", "GMAC/s", "Of peak"])
    for layer in comparison.layers:
        table.add_row(
            layer.name,
            f"{layer.seconds * 1e6:,.1f}",
            f"{layer.share:.1%}",
            f"{layer.macs_per_second / 1e9:,.0f}" if layer.macs_per_second else "",
            f"{layer.of_peak:.0%}" if layer.of_peak else "",
        )
    return table


def findings(comparison: Comparison) -> Iterator[str]:
    fastest = comparison.fastest_peer
    over_float = comparison.speed_up_over(comparison.peers[ONNX_FLOAT])
    yield (
        f"Predicting and adapting with {DEFAULT_METHOD} is {over_float:.1f}× "
        f"as fast as {ONNX_FLOAT} predicting, and {comparison.speed_up_over(fastest):.1f}× the fastest "
        f"other engine, {fastest.name}. All run this same binary network."
    )
    yield (
        f"{DEFAULT_METHOD} costs {comparison.adaptation_overhead:.1%} over source. "
        f"Two threads give {comparison.two_thread_gain:.2f}×. "
        f"The bare binary kernel peaks at {comparison.peak_macs_per_second / 1e9:,.0f} GMAC/s."
    )
    yield from (f"{reason}." for reason in comparison.absent)
