"""What a device missed, judged from the record of its run."""

import math
from collections.abc import Iterable
from statistics import NormalDist

from bitfleet.simulator.classes import ClassTotals
from bitfleet.simulator.group import Group
from bitfleet.simulator.tally import Record

TOLERATED_SHARE = 0.01  # of frames late, or dropped: the deadline is on the 99th percentile
TOLERATED_DOWNTIME = 0.05
TOLERATED_LOSS = 0.02  # of accuracy, through adapting
FALSE_ALARMS = 0.025  # the chance that sampling noise alone turns the tolerated loss into a miss


def resource_misses(group: Group, record: Record) -> list[str]:
    """The limits on time and memory."""
    answered, dropped, ram = record["frames_answered"], record["frames_dropped"], group.budget.ram_bytes
    missed = {
        "latency": record["deadline_misses"] > TOLERATED_SHARE * answered,
        "drops": dropped > TOLERATED_SHARE * (answered + dropped),
        "ram": ram is not None and record["memory"]["total_bytes"] > ram,
    }
    return [reason for reason, happened in missed.items() if happened]


class Judge:
    """Judges the devices of a group that hold one model. Together they show what one stream hides."""

    def __init__(self, group: Group, records: Iterable[Record]) -> None:
        self._group = group
        totals = dict.fromkeys(("frames_scored", "frames_helped", "frames_hurt"), 0)
        classes = ClassTotals(group)
        for record in records:
            classes.add(record)
            totals = {key: total + record.get(key, 0) for key, total in totals.items()}
        self._harms_the_group = self._is_harmed(totals, FALSE_ALARMS)
        self._shared_misses = classes.misses()

    def misses(self, record: Record) -> list[str]:
        if "error" in record:
            return ["failed"]
        settings, accuracy = self._group.settings, record["accuracy"]
        reboots = settings.faults.reboots
        # One rare reboot can take much of a short stream, so the long run has to agree.
        down = reboots and min(
            record["frames_lost"] / self._group.frames, reboots.downtime_seconds / reboots.every_seconds
        )
        missed = {
            "downtime": (down or 0) > TOLERATED_DOWNTIME,
            "harm": self._is_harmed(record, FALSE_ALARMS / settings.count)
            or (self._harms_the_group and _loss(record) > TOLERATED_LOSS),
            "accuracy": accuracy is not None and accuracy < (settings.budget.accuracy or 0),
        }
        own = [reason for reason in missed if missed[reason]]
        return resource_misses(self._group, record) + own + self._shared_misses

    def _is_harmed(self, counts: Record, false_alarms: float) -> bool:
        """A one-sided test of paired answers, with Agresti and Min's correction for few frames."""
        if _loss(counts) <= TOLERATED_LOSS:
            return False
        scored = counts["frames_scored"]
        evidence = self._group.independent_frames(scored)
        hurt, helped = (
            (evidence * counts[key] / scored + 0.5) / (evidence + 2)
            for key in ("frames_hurt", "frames_helped")
        )
        error = math.sqrt((hurt + helped - (hurt - helped) ** 2) / (evidence + 2))
        return hurt - helped - NormalDist().inv_cdf(1 - false_alarms) * error > TOLERATED_LOSS


def _loss(counts: Record) -> float:
    return (counts["frames_hurt"] - counts["frames_helped"]) / max(counts["frames_scored"], 1)
