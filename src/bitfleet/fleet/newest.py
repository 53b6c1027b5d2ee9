"""Which files come from one device, and which of them is its newest. Many devices have no clock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import PurePosixPath

from bitfleet.data.listing import natural_key
from bitfleet.model.report_file import Report

EARLIEST_CLOCK = 1_600_000_000  # seconds. A clock that says less was never set
COPIED_TOGETHER = 60  # seconds between files, whose times then say little of the reports' order

_DATE = r"20\d\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?:[-_T ]?\d\d(?:[-_:.]?\d\d){1,2}Z?)?"
_ORDERED = re.compile(rf"(?<![^\W_])(?:{_DATE}|(?:day|week|month|round)[-_ ]?\d+)(?![^\W_])", re.IGNORECASE)
_WEEKDAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Arrival:
    file: str  # inside the folder
    report: Report
    file_time: float  # the earliest among identical files

    @property
    def device(self) -> str:
        """Without a name, its path less any date: all devices may have saved under one file name."""
        if self.report.named:
            return self.report.device
        parts = PurePosixPath(_ORDERED.sub("", self.file.removesuffix(".bfr"))).parts
        kept = (part.strip("-_ ./") for part in parts if not _WEEKDAY.fullmatch(part))
        return "/".join(filter(None, kept)) or "device"

    @property
    def clock_time(self) -> float | None:
        seconds = self.report.written_ms / 1000
        return seconds if seconds > EARLIEST_CLOCK else None

    @property
    def time(self) -> float:
        return self.clock_time or self.file_time


def newest(arrivals: Sequence[Arrival]) -> Arrival:
    return reduce(_newer, arrivals)


def _newer(one: Arrival, other: Arrival) -> Arrival:
    """By the best evidence that both have. More frames alone are none, as a restart sets them back."""
    if one.clock_time and other.clock_time and one.clock_time != other.clock_time:
        return max(one, other, key=lambda arrival: arrival.time)
    first, second = map(_date_in_path, (one, other))
    if first and second and first != second:
        return one if natural_key(first) > natural_key(second) else other
    if abs(one.time - other.time) < COPIED_TOGETHER:
        for later, earlier in (one, other), (other, one):
            if _goes_on_from(later.report, earlier.report):
                return later
    return max(one, other, key=lambda arrival: arrival.time)


def _date_in_path(arrival: Arrival) -> str:
    found = (re.sub(r"[\W_T]", "", match[0]).lower() for match in _ORDERED.finditer(arrival.file))
    # Digits apart, so that a date with a time of day sorts after the same date without.
    return " ".join(" ".join(text) if text[0].isdigit() else text for text in found)


def _goes_on_from(later: Report, earlier: Report) -> bool:
    """Whether further frames could have turned one's counts into the other's."""
    growth = [after - before for after, before in zip(later.counts, earlier.counts, strict=True)]
    growth += [later.predicted.get(label, 0) - count for label, count in earlier.predicted.items()]
    return later.fingerprint == earlier.fingerprint and 0 <= min(growth) <= max(growth) == growth[0] > 0
