"""Fills the report's templates. Its size follows the number of groups, never that of devices."""

from pathlib import Path

from bitfleet.files import write_atomically
from bitfleet.page import render_page
from bitfleet.simulator import wording
from bitfleet.simulator.loaded_fleet import Fleet
from bitfleet.simulator.report.scenes import Backdrop, backdrop
from bitfleet.simulator.tally import Record
from bitfleet.simulator.totals import worst_of

DETAILED_GROUPS = 30
DETAILED_ROUNDS = 10
SHOWN_CLASSES = 4


def write_report(overview: Record, fleet: Fleet, path: Path) -> None:
    groups = overview["groups"]

    def backdrop_of(index: int) -> Backdrop:
        group = fleet.groups[index]
        return backdrop(group, fleet.workspace.stream(group, 1, tuple(groups[index]["input_shape"])))

    page = render_page(
        Path(__file__).with_name("report.html"),
        **overview,
        words=wording,
        ranked=sorted(enumerate(groups), key=lambda numbered: not numbered[1]["missed"]),
        worst_devices=_worst_devices(overview),
        backdrop_of=backdrop_of,
        detailed_groups=DETAILED_GROUPS,
        detailed_rounds=DETAILED_ROUNDS,
        shown_classes=SHOWN_CLASSES,
    )
    write_atomically(path, page)


def _worst_devices(overview: Record) -> list[Record]:
    """In a small fleet, the last few would take in devices that do better than most."""
    worst = worst_of(device for group in overview["groups"] for device in group["worst_devices"])
    mean = overview["summary"]["accuracy"]
    return [device for device in worst if device["accuracy"] is None or device["accuracy"] <= mean]
