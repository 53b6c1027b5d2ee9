"""One device's verdict, with its cause and its remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bitfleet.errors import quoted
from bitfleet.fleet.conditions import is_shifted, object_conditions
from bitfleet.fleet.status.accuracy import (
    Accuracy,
    estimated_accuracy,
    health_of,
    measured_accuracy,
)
from bitfleet.model.report_file import LEAST_DISTINCT, Report
from bitfleet.page.figures import percent, plural

Verdict = Literal[
    "blind",
    "inaccurate",
    "collapsed",
    "unknown",
    "drifted",
    "silent",
    "idle",
    "too early",
    "unchecked",
    "steady",
]
Finding = tuple[Verdict, str]
TROUBLES: tuple[Verdict, ...] = ("blind", "inaccurate", "collapsed", "unknown", "drifted")
UNJUDGED: tuple[Verdict, ...] = ("silent", "idle", "too early", "unchecked")

DEFAULT_LEAST_ACCURACY = 0.7
LEAST_FRAMES = 50  # for any verdict
BLIND_FRAMES = 200  # in a row, dark or frozen
IDLE_FRAMES, LONGEST_WAIT = 1000, 500_000  # with nothing new. The second is over a day at 5 frames a second
SILENT_DAYS = 7  # behind the fleet's newest report
SAFELY_SURE = 0.1  # the share of sure frames above the least accuracy, for a device without an estimate
DRIFTED_SHARE = 0.25  # of the recognised frames
ONE_CLASS = 0.8  # of the answers
DOUBTFUL_SHARE = 0.82  # recognised. Three unknown objects in four pass for known ones, so this is high
UNSURE_SHARE = 0.6
LESSONS_A_CLASS, CHECKS = 5, 50

_CHECK = f"spot-check {CHECKS} frames picked at random"
_TEACH = f"teach {LESSONS_A_CLASS} frames of each class, {{lessons:,}} in all"
REMEDIES: dict[Verdict, str] = {
    "blind": "Check the light, the lens and the cable, and restart the camera.",
    "inaccurate": f"Clean the lens, then {_TEACH}, and {_CHECK}.",
    "collapsed": f"Clean the lens, and {_CHECK}. If they are wrong, {_TEACH}.",
    "unknown": "Check where the camera points. Teach its backdrop as nothing, and new things as new classes.",
    "drifted": "Clean or refocus the lens. If the weather or the light is the cause, run bitfleet reflux. "
    f"If the site is new, {_TEACH}. To know its accuracy, {_CHECK}.",
    "silent": "Check its power and its link, and collect a new report.",
    "idle": f"Wait until something passes. If things have passed, check the camera, and {_TEACH}.",
    "too early": "Wait, and collect its report again.",
    "unchecked": f"To know its accuracy, {_CHECK}. If that is too low, {_TEACH}.",
    "steady": "",
}


@dataclass(frozen=True)
class DeviceStatus:
    name: str
    model: str  # its fingerprint
    verdict: Verdict
    cause: str
    remedy: str
    frames: int
    recognised: float  # the share of its frames
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    basis: str | None = None  # measured or estimated


def _drifted_share(report: Report) -> float:
    """Of what it recognises."""
    conditions = object_conditions(report)
    total = sum(condition.counts.distinct_recognised for condition in conditions)
    return sum(c.counts.distinct_recognised for c in conditions if is_shifted(c)) / max(total, 1)


def device_status(
    report: Report,
    labels: Sequence[str] = (),
    least_accuracy: float = DEFAULT_LEAST_ACCURACY,
    days_behind: float = 0,
) -> DeviceStatus:
    accuracy = measured_accuracy(report)
    verdict, cause = next(_findings(report, labels, least_accuracy, days_behind))
    if verdict == "blind":
        accuracy = None
    elif verdict in ("steady", "drifted", "inaccurate", "unchecked"):
        accuracy = accuracy or estimated_accuracy(report)
    remedy = REMEDIES["unchecked" if verdict == "steady" and not accuracy else verdict].format(
        lessons=LESSONS_A_CLASS * report.classes
    )
    frames, model = report.counts.frames, f"{report.fingerprint:08x}"
    recognised = report.recognised / max(frames, 1)
    return DeviceStatus(report.device, model, verdict, cause, remedy, frames, recognised, *(accuracy or ()))


def class_name(label: int, labels: Sequence[str]) -> str:
    return labels[label] if label < len(labels) else f"class {label}"


def _findings(report: Report, labels: Sequence[str], least: float, days_behind: float) -> Iterator[Finding]:
    """The weightiest first. Labels outweigh whatever the answers alone suggest."""
    yield from _of_the_camera(report)
    measured = measured_accuracy(report)
    yield from _too_low(measured, least)
    if days_behind > SILENT_DAYS:
        yield "silent", f"its last report is {days_behind:,.0f} days older than the fleet's newest"
    frames = report.counts.frames
    idle = f"nothing new in its last {report.since_distinct:,} of {frames:,} frames"
    if report.since_distinct >= min(max(IDLE_FRAMES, frames / 3), LONGEST_WAIT):
        yield "idle", idle
    if report.since_distinct >= BLIND_FRAMES and not report.health:
        yield "idle", f"{idle}, and its report cannot tell a dark or hung camera from a still scene"
    if measured and measured.interval[0] >= least:
        yield "steady", ""
    if (distinct := health_of(report).recent.distinct) < LEAST_DISTINCT:
        yield "too early", f"only {distinct:,} of its {plural(frames, 'frame')} showed something new"
    yield from _of_the_answers(report, labels)
    if (drifted := _drifted_share(report)) >= DRIFTED_SHARE:
        yield "drifted", f"{percent(drifted, 0)} of what it sees looks unlike the training images"
    accuracy, recent = measured or estimated_accuracy(report), health_of(report).recent
    yield from _too_low(accuracy, least)
    if accuracy and accuracy.value < least:
        yield "unchecked", f"its {accuracy.basis} accuracy is below {percent(least, 0)}, but not clearly"
    if drifted is None and not measured:
        if report.method == "prior-norm":
            yield "too early", "none of its conditions has enough frames yet"
        yield "unchecked", f"{report.method} keeps no conditions, so drift cannot be judged"
    if not accuracy and report.knows_sure and recent.distinct_sure < (least + SAFELY_SURE) * distinct:
        yield "unchecked", f"it is sure of only {percent(recent.distinct_sure / distinct, 0)} of its answers"
    yield "steady", ""


def _of_the_camera(report: Report) -> Iterator[Finding]:
    frames, health = report.counts.frames, report.health
    enough = min(BLIND_FRAMES, max(frames - 1, LEAST_FRAMES))
    if health and health.dark_frames >= enough:
        yield "blind", f"its last {health.dark_frames:,} frames are black or washed out"
    if health and health.frozen_frames >= enough:
        yield "blind", f"it has hung: its last {health.frozen_frames:,} frames repeat one picture exactly"
    if not health and frames >= LEAST_FRAMES and not (report.counts.distinct or report.recognised):
        yield "blind", f"all of its {frames:,} frames are empty"


def _too_low(accuracy: Accuracy | None, least: float) -> Iterator[Finding]:
    if accuracy and accuracy.interval[1] < least:
        yield "inaccurate", f"its {accuracy.basis} accuracy is clearly below {percent(least, 0)}"


def _of_the_answers(report: Report, labels: Sequence[str]) -> Iterator[Finding]:
    health = health_of(report)
    total = max(sum(health.answers.values()), health.recent.distinct_recognised)  # with new classes
    if total >= LEAST_DISTINCT and health.answers:
        top = max(health.answers, key=health.answers.__getitem__)
        share, usual = health.answers[top] / total, health.source_shares[top]
        if share >= ONE_CLASS and 1 - share < (1 - usual) / 2:
            yield "collapsed", f"{percent(share, 0)} of its answers are {quoted(class_name(top, labels))}"
    _, distinct, known, sure = health.recent
    is_unsure = report.knows_sure and not health.lessons and sure < UNSURE_SHARE * distinct
    if known < distinct * (DOUBTFUL_SHARE if is_unsure else 0.5):
        cause = f"it recognises {percent(known / distinct, 0)} of the things that it sees"
        yield "unknown", cause + (f", and is sure of {percent(sure / distinct, 0)}" if is_unsure else "")
