"""A model beside its peers as a table, which is also Markdown, and as JSON values."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.table import Column, Table

from bitfleet.data import CORRUPTIONS
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.peer_timing.side_by_side import SEVERITY, SideBySide


def markdown_table(words: list[str], figures: list[str]) -> Table:
    return Table(*words, *(Column(heading, justify="right") for heading in figures), box=box.MARKDOWN)


def heading(name: str, result: SideBySide) -> str:
    network = result.architecture
    return f"{name}: {network}, {'×'.join(map(str, network.input_shape))} to {network.classes:,} classes"


def table(result: SideBySide) -> Table:
    columns = [f"{column.capitalize()} %" for column in result.entries[0].accuracy]
    rows = markdown_table(
        ["Classifier", "Kind"], ["Input", "KiB", *columns, "Median µs", f"× {DEFAULT_METHOD}"]
    )
    for entry in result.entries:
        rows.add_row(
            entry.contender.name,
            entry.contender.graph,
            "×".join(map(str, entry.shape)),
            f"{entry.file_bytes / 1024:,.0f}",
            *(f"{100 * share.value:.1f}" for share in entry.accuracy.values()),
            f"{entry.contender.median * 1e6:,.1f}",
            f"{result.speed_up_over(entry):.2f}",
        )
    return rows


def findings(result: SideBySide) -> Iterator[str]:
    own = result.methods[DEFAULT_METHOD].accuracy
    for peer in result.peers:
        name, speed_up = peer.contender.name, result.speed_up_over(peer)
        ratio = (
            f"is {speed_up:.1f}× as fast as" if speed_up >= 1 else f"takes {1 / speed_up:.1f}× the time of"
        )
        gaps = [
            f"{100 * (own[key].value - share.value):+.1f} points {key}"
            for key, share in peer.accuracy.items()
        ]
        ending = f", at {' and '.join(gaps)}." if gaps else "."
        yield f"Predicting and adapting with {DEFAULT_METHOD} {ratio} {name} predicting{ending}"
        if peer.preprocessing:
            yield f"{name} was given its input as {peer.preprocessing.options.replace('--', '--peer-')}."
    if own:
        clean, corrupted = own["clean"], own["corrupted"]
        yield (
            f"Clean is {clean.count:,} test images (standard error {100 * clean.standard_error:.1f}). "
            f"Corrupted is {corrupted.count // len(CORRUPTIONS):,} frames of each of {len(CORRUPTIONS)} "
            f"regenerated corruptions in turn, at severity {SEVERITY}."
        )
    elif result.peers:
        yield "No accuracy was measured, so the times may not be of equals: give a trained model and --data."
    yield from result.notes


def as_json(result: SideBySide) -> dict[str, Any]:
    return {
        "architecture": str(result.architecture),
        "input_shape": result.architecture.input_shape,
        "classes": result.architecture.classes,
        "engines": [
            {
                "name": entry.contender.name,
                "graph": entry.contender.graph,
                "frames": len(entry.contender.seconds),
                "median_seconds": entry.contender.median,
                "mean_seconds": entry.contender.mean,
                "input_shape": entry.shape,
                "file_bytes": entry.file_bytes,
                "preprocessing": entry.preprocessing and entry.preprocessing.options,
                "accuracy": {key: share.value for key, share in entry.accuracy.items()},
                "scored_frames": {key: share.count for key, share in entry.accuracy.items()},
            }
            for entry in result.entries
        ],
    }
