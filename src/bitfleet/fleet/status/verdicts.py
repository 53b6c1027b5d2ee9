"""Each device's verdict and estimated accuracy, and the fleet's summary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from bitfleet.fleet.conditions import (
    ConditionGroup,
    distance_from_source,
    group_conditions,
    is_shifted,
    object_conditions,
)
from bitfleet.fleet.inbox import Inbox, LeftOut
from bitfleet.model.report_file import LEAST_DISTINCT, Counts, Report
from bitfleet.page.figures import percent, plural

Verdict = Literal["blind", "unknown", "drifted", "too early", "steady"]
TROUBLES: tuple[Verdict, ...] = ("blind", "unknown", "drifted")

DRIFTED_SHARE = 0.25  # of a device's recognised frames
DOUBTFUL_SHARE = 0.82  # recognised. Three unknown objects in four pass for known ones, so this is high
UNSURE_SHARE = 0.6
LEAST_FRAMES = 50  # for any verdict
LONGEST_WAIT = 500_000  # frames with nothing new, which is over a day at 5 frames a second


@dataclass(frozen=True)
class DeviceStatus:
    name: str
    verdict: Verdict
    cause: str
    frames: int
    recognised: float  # the share of its frames
    accuracy: float | None  # estimated, without labels


@dataclass(frozen=True)
class GroupStatus:
    devices: list[str]
    share: float
    distance: float
    drifted: bool
    accuracy: float | None


@dataclass(frozen=True)
class FleetStatus:
    fingerprint: str
    accuracy: float | None  # the mean of the devices' estimates
    groups: list[GroupStatus]
    devices: list[DeviceStatus]  # the lowest accuracy first
    predicted: dict[str, float]  # each class's share, with one vote for each device; the commonest first
    left_out: list[LeftOut]

    def with_verdict(self, verdict: Verdict) -> list[DeviceStatus]:
        return [device for device in self.devices if device.verdict == verdict]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "groups": [vars(group) for group in self.groups],
            "devices": [vars(device) for device in self.devices],
            "left_out": [entry._asdict() for entry in self.left_out],
        }


def fleet_status(inbox: Inbox, labels: Sequence[str] = ()) -> FleetStatus:
    """Without the model's `labels`, classes are numbered."""
    devices = [device_status(report) for report in inbox.reports]
    estimates = [device.accuracy for device in devices if device.accuracy is not None]
    return FleetStatus(
        f"{inbox.fingerprint:08x}",
        fmean(estimates) if estimates else None,
        [_group_status(group, inbox.reports) for group in group_conditions(inbox.reports)],
        sorted(devices, key=lambda device: device.accuracy or 0),
        _predicted(inbox.reports, labels),
        inbox.left_out,
    )


def device_status(report: Report) -> DeviceStatus:
    verdict, cause = _verdict(report)
    frames = report.counts.frames
    accuracy = None if verdict in ("blind", "unknown") else estimated_accuracy(report)
    return DeviceStatus(report.device, verdict, cause, frames, report.recognised / max(frames, 1), accuracy)


def estimated_accuracy(report: Report) -> float | None:
    """The share of sure frames. On source images the model is sure exactly as often as it is right."""
    if not report.knows_sure:
        return None
    return _sure_share([condition.counts for condition in object_conditions(report)] or [report.counts])


def _sure_share(counts: Sequence[Counts]) -> float | None:
    distinct = sum(each.distinct for each in counts)
    return sum(each.distinct_sure for each in counts) / distinct if distinct >= LEAST_DISTINCT else None


def _verdict(report: Report) -> tuple[Verdict, str]:
    frames, distinct, known, sure = report.counts
    if frames < LEAST_FRAMES:
        return "too early", f"only {plural(frames, 'frame')} so far"
    if report.since_distinct >= min(max(LEAST_FRAMES, frames / 2), LONGEST_WAIT):
        return "blind", f"nothing new in its last {report.since_distinct:,} of {frames:,} frames"
    if report.recognised <= frames / 1000 and distinct < frames / 5:
        return "blind", f"{percent(1 - distinct / frames, 0)} of its {frames:,} frames are empty or still"
    if distinct < LEAST_DISTINCT:
        return "too early", f"only {plural(distinct, 'distinct frame')} so far"
    is_unsure = report.knows_sure and sure < UNSURE_SHARE * distinct
    if known < distinct * (DOUBTFUL_SHARE if is_unsure else 0.5):
        cause = f"it recognises {percent(known / distinct, 0)} of the things that it sees"
        return "unknown", cause + (f", and is sure of {percent(sure / distinct, 0)}" if is_unsure else "")
    conditions = object_conditions(report)
    far = [condition for condition in conditions if is_shifted(condition)]
    drifted, total = (sum(c.counts.distinct_recognised for c in part) for part in (far, conditions))
    if far and drifted >= DRIFTED_SHARE * total:
        return "drifted", f"{percent(drifted / total, 0)} of what it sees looks unlike the training images"
    if not conditions:
        return "too early", f"its report holds no condition under {report.method}, so drift cannot be judged"
    return "steady", ""


def _group_status(group: ConditionGroup, reports: Sequence[Report]) -> GroupStatus:
    shares = [_sure_share([m.condition.counts]) for m in group.members if reports[m.device].knows_sure]
    estimates = [share for share in shares if share is not None]
    distance = distance_from_source(group)
    names = [reports[device].device for device in group.devices]
    return GroupStatus(
        names, group.share, distance, is_shifted(group), fmean(estimates) if estimates else None
    )


def _predicted(reports: Iterable[Report], labels: Sequence[str]) -> dict[str, float]:
    votes: Counter[int] = Counter()
    for report in reports:
        total = max(sum(report.predicted.values()), 1)
        votes.update({label: count / total for label, count in report.predicted.items()})
    whole = votes.total() or 1
    return {
        labels[label] if label < len(labels) else f"class {label}": share / whole
        for label, share in votes.most_common()
    }
