"""A device's accuracy: measured by spot checks, estimated where its report allows, and otherwise unknown."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

from bitfleet.data.accuracy import Share
from bitfleet.fleet.conditions import is_shifted, object_conditions
from bitfleet.model.report_file import LEAST_DISTINCT, Counts, Health, Report

LEAST_CHECKS = 10
DRIFTED_SHARE = 0.25  # of a device's recognised frames
# How far the truth may lie from the share of sure frames. benchmarks/status.py measures how often it does.
ERROR_ABOVE, ERROR_BELOW = 0.06, 0.07
# Mistakes seldom cancel, so they skew the answers. Without drift, another mix of classes is likelier.
ERRORS_A_SKEW, ERRORS_A_SKEW_WITHOUT_DRIFT = 2, 1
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
    """The share of the answers that would have to change to be spread as in training, less that of chance."""
    total, usual = max(sum(health.answers.values()), 1), health.source_shares
    surplus = sum(max(count / total - usual[label], 0) for label, count in health.answers.items())
    chance = sum(math.sqrt(share * (1 - share) / (2 * math.pi * total)) for share in usual.values())
    return max(surplus - chance, 0)


def measured_accuracy(report: Report) -> Accuracy | None:
    if not report.health or report.health.checks < LEAST_CHECKS:
        return None
    share = Share.of(report.health.checks_right, report.health.checks)
    return Accuracy(share.value, share.interval, "measured")


def estimated_accuracy(report: Report) -> Accuracy | None:
    """The share of sure frames. On source images the model is sure exactly as often as it is right.

    That still holds when the picture changes, and fails at a new site, where the model is sure of its
    mistakes. The moments cannot tell the two apart, but only the second skews the answers.
    """
    health = health_of(report)
    if not report.knows_sure or health.lessons or health.recent.distinct < LEAST_DISTINCT:
        return None
    sure = Share.of(health.recent.distinct_sure, health.recent.distinct)
    is_steady = (drifted := drifted_share(report)) is not None and drifted < DRIFTED_SHARE
    doubt = skew(health) * (ERRORS_A_SKEW_WITHOUT_DRIFT if is_steady else ERRORS_A_SKEW)
    low = max(sure.value - sure.standard_error - ERROR_BELOW - doubt, 0)
    high = min(sure.value + sure.standard_error + ERROR_ABOVE, 1)
    return Accuracy(sure.value, (low, high), "estimated") if high - low <= WIDEST else None
