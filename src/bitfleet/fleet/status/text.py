"""A fleet's status in words: for a terminal, and as a page."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from bitfleet.fleet.inbox import LeftOut
from bitfleet.fleet.status.summary import FleetStatus
from bitfleet.fleet.status.verdicts import TROUBLES, UNJUDGED, DeviceStatus, Verdict
from bitfleet.page import render_page
from bitfleet.page.figures import percent, plural

PAGE_TITLE = "Fleet status · bitfleet"
MOST_LINES = 50  # in each list on a terminal
MOST_NAMES = 8  # in one line there

HEADINGS: dict[Verdict, str] = {
    "blind": "Blind",
    "inaccurate": "Inaccurate",
    "collapsed": "Answering one class",
    "unknown": "Seeing mostly unknown things",
    "drifted": "Drifted",
    "silent": "Not heard from",
    "idle": "Seeing nothing new",
    "too early": "Too little to judge",
    "unchecked": "Not to be judged without labels",
    "steady": "Steady",
}


def headline(status: FleetStatus) -> str:
    count = len(status.devices)
    troubled, unjudged = len(status.with_verdict(*TROUBLES)), len(status.with_verdict(*UNJUDGED))
    unread = sum(not entry.is_repeat for entry in status.left_out)
    parts = []
    if troubled:
        parts.append(
            f"{troubled:,} of {plural(count, 'device')} {'needs' if troubled == 1 else 'need'} attention"
        )
    elif not (unjudged or unread):
        parts.append(f"No trouble found in {plural(count, 'device')}")
    elif steady := count - unjudged:
        parts.append(f"{steady:,} of {plural(count, 'device')} {'is' if steady == 1 else 'are'} steady")
    if unjudged:
        parts.append(f"{plural(unjudged, 'device')} could not be judged")
    if unread:
        parts.append(f"{plural(unread, 'file')} could not be used")
    return "; ".join(parts)


def findings(status: FleetStatus) -> Iterator[tuple[Verdict, str, list[DeviceStatus]]]:
    """Devices with the same verdict and remedy. Models with more classes need more lessons."""
    for verdict in HEADINGS:
        by_remedy = sorted(status.with_verdict(verdict), key=attrgetter("remedy"))
        for remedy, devices in groupby(by_remedy, attrgetter("remedy")):
            yield verdict, remedy, list(devices)


def interval_words(device: DeviceStatus) -> str:
    return "{}, {} to {}".format(device.basis, *(percent(end, 0) for end in device.interval or ()))


def status_page(status: FleetStatus, folder: str) -> bytes:
    return render_page(
        Path(__file__).with_name("status.html"),
        status=status,
        folder=folder,
        title=PAGE_TITLE,
        headline=headline(status),
        findings=list(findings(status)),
        headings=HEADINGS,
        troubles=TROUBLES,
        interval_words=interval_words,
    )


def status_lines(status: FleetStatus) -> Iterator[str]:
    counts = (f"{len(some):,} {verdict}" for verdict in HEADINGS if (some := status.with_verdict(verdict)))
    yield f"{headline(status)}.\nVerdicts: {', '.join(counts)}."
    for model in status.models[:MOST_LINES]:
        file = f" ({model.file})" if model.file else ""
        yield f"\nModel {model.fingerprint}{file}: {_names(model.devices)}"
        for group in model.groups:
            yield f"  Drifted alike, by {group.distance:.2f}: {_names(group.devices)}"
    for verdict, remedy, devices in findings(status):
        yield f"\n{HEADINGS[verdict]} ({len(devices):,}). {remedy}".rstrip()
        yield from _listed([_device_line(device) for device in devices])
    yield from left_out_lines(status.left_out)


def left_out_lines(left_out: Sequence[LeftOut]) -> Iterator[str]:
    if repeats := sum(entry.is_repeat for entry in left_out):
        yield f"\nPassed over {plural(repeats, 'file')} with a copy or an older report."
    if others := [f"{entry.file}: {entry.reason}" for entry in left_out if not entry.is_repeat]:
        yield f"\nLeft out ({len(others):,})."
        yield from _listed(others)


def _device_line(device: DeviceStatus) -> str:
    accuracy = "accuracy unknown"
    if device.accuracy is not None:
        accuracy = f"accuracy {percent(device.accuracy, 0)} ({interval_words(device)})"
    return f"{device.name}: {'; '.join(filter(None, [device.cause, accuracy]))}"


def _names(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _listed(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:MOST_LINES])
    if len(lines) > MOST_LINES:
        yield f"  and {len(lines) - MOST_LINES:,} more, which the page of `bitfleet status` lists"
