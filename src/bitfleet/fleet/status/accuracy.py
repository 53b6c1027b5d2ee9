"""A device's accuracy: measured by spot checks, estimated where its report allows, and otherwise unknown."""

from dataclasses import replace
from typing import Literal, NamedTuple

from bitfleet.data.accuracy import Share
from bitfleet.fleet.conditions import is_shifted, object_conditions
from bitfleet.model.report_file import LEAST_DISTINCT, Counts, Health, Report

LEAST_CHECKS = 10
DRIFTED_SHARE = 0.25  # of a device's recognised frames
# How far the truth may lie from the share of sure frames. benchmarks/status.py measures how often it does.
ERROR_ABOVE, ERROR_BELOW = 0.04, 0.07
ERRORS_A_SKEW = 2  # mistakes seldom cancel, so at a new site they show in how the answers are spread
WIDEST = 0.35


class Accuracy(NamedTuple):
    value: float
    interval: tuple[float, float]
    basis: Literal["measured", "estimated"]


def health_of(report: Report) -> Health:
    """A report that says nothing of its recent frames is judged on all of them."""
    if report.health and (report.health.recent.distinct or not report.counts.distinct):
        return report.health
    health = report.health or Health(0, 0, Counts(0, 0, 0, 0), {}, {})
    shares = dict.fromkeys(report.predicted, 1 / max(report.classes, 1))
    return replace(health, recent=report.counts, answers=report.predicted, source_shares=shares)


def drifted_share(report: Report) -> float | None:
    """Of what it recognises. None if the report holds no condition."""
    conditions = object_conditions(report)
    total = sum(condition.counts.distinct_recognised for condition in conditions)
    return sum(c.counts.distinct_recognised for c in conditions if is_shifted(c)) / total if total else None


def skew(health: Health) -> float:
    """The share of the answers that would have to change, to be spread over the classes as in training."""
    total = max(sum(health.answers.values()), 1)
    return sum(max(count / total - health.source_shares[at], 0) for at, count in health.answers.items())


def measured_accuracy(report: Report) -> Accuracy | None:
    if not report.health or report.health.checks < LEAST_CHECKS:
        return None
    share = Share.of(report.health.checks_right, report.health.checks)
    return Accuracy(share.value, share.interval, "measured")


def estimated_accuracy(report: Report) -> Accuracy | None:
    """The share of sure frames. On source images the model is sure exactly as often as it is right.

    That still holds when the picture changes, and fails at a new site, where the model is sure of its
    mistakes. Both look like drift, but only the second skews the answers.
    """
    health, drifted = health_of(report), drifted_share(report)
    if not report.knows_sure or health.lessons or drifted is None or health.recent.distinct < LEAST_DISTINCT:
        return None
    sure = Share.of(health.recent.distinct_sure, health.recent.distinct)
    doubt = ERRORS_A_SKEW * skew(health) if drifted >= DRIFTED_SHARE else 0
    low = max(sure.value - sure.standard_error - ERROR_BELOW - doubt, 0)
    high = min(sure.value + sure.standard_error + ERROR_ABOVE, 1)
    return Accuracy(sure.value, (low, high), "estimated") if high - low <= WIDEST else None
