"""What both of `bitfleet bench`'s reports are made of."""

from typing import Any

from rich import box
from rich.table import Column, Table

from bitfleet.peer_timing.timing import Contender


def markdown_table(words: list[str], figures: list[str]) -> Table:
    return Table(*words, *(Column(heading, justify="right") for heading in figures), box=box.MARKDOWN)


def timing_json(contender: Contender) -> dict[str, Any]:
    return {
        "name": contender.name,
        "graph": contender.graph,
        "frames": len(contender.seconds),
        "median_seconds": contender.median,
        "mean_seconds": contender.mean,
    }
