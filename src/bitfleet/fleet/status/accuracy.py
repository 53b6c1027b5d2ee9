"""A device's accuracy: measured by spot checks, estimated where its report allows, and otherwise unknown."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

from bitfleet.data.accuracy import Share
from bitfleet.model.report_file import LEAST_DISTINCT, Counts, Health, Report

LEAST_CHECKS = 10
# How far the truth may lie from the share of sure frames. benchmarks/status.py measures how often it does.
ERROR_ABOVE, ERROR_BELOW = 0.06, 0.07
ERRORS_A_SKEW = 2  # mistakes seldom cancel, so they skew the answers
WIDEST = 0.45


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
    doubt = ERRORS_A_SKEW * skew(health)
    low = max(sure.value - sure.standard_error - ERROR_BELOW - doubt, 0)
    high = min(sure.value + sure.standard_error + ERROR_ABOVE, 1)
    return Accuracy(sure.value, (low, high), "estimated") if high - low <= WIDEST else None
