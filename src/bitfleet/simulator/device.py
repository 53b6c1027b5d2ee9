"""One device's whole stream: its frames go through the clock and the real runtime."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bitfleet.data import Chunk, Stream
from bitfleet.search.images import divide
from bitfleet.simulator.clock import NS_PER_SECOND, Clock, Integers
from bitfleet.simulator.engines import open_engine
from bitfleet.simulator.fleet import Workspace
from bitfleet.simulator.group import Group
from bitfleet.simulator.tally import ACCURACIES, UNANSWERED, AccuracyTally, LatencyTally

Record = dict[str, Any]  # JSON values

TOLERATED_SHARE = 0.01  # of frames late, or dropped: the deadline is on the 99th percentile


class Device:
    def __init__(self, group: Group, number: int | None, model: bytes, method: str) -> None:
        self.engine = open_engine(model, method, group.profile, group.budget)
        self._group = group
        self._timing = group.timing(number)
        self._outages = group.outages(number)
        self._clock = Clock(self._timing, self.engine.worst_ns)
        self._latencies = LatencyTally(group.deadline_ms)
        self._reboots = 0

    def run(self, stream: Stream) -> Record:
        accuracy = AccuracyTally(stream.frames, [domain.corruption for domain in stream.domains])
        for chunk in stream.chunks():
            adapted = self._serve(chunk)
            source, answered = adapted.copy(), adapted != UNANSWERED
            if answered.any() and self.engine.method != "source":
                source[answered] = self.engine.predict_unadapted(chunk.images[answered])
            accuracy.add(chunk, adapted, source)
        return (
            accuracy.totals()
            | self._time_and_memory(stream.frames)
            | {"domains": accuracy.by_domain(), "timeline": accuracy.timeline()}
        )

    def _serve(self, chunk: Chunk) -> Integers:
        """Each frame's predicted class, or UNANSWERED."""
        predictions = np.full(len(chunk), UNANSWERED, dtype=np.int64)
        process = partial(self._process, chunk, predictions)
        uptimes = self._outages.uptimes(int(chunk.frames[0]), len(chunk), self._timing.period_ns)
        for reboots, first, count in uptimes:
            if reboots != self._reboots and (settings := self._group.settings.faults.reboots):
                self.engine.reboot(keep_state=settings.state == "saved")
                self._reboots = reboots
            self._latencies.add(self._clock.serve(first, count, process))
        return predictions

    def _process(self, chunk: Chunk, predictions: Integers, frames: Integers) -> Integers:
        rows = frames - chunk.frames[0]
        predictions[rows], times_ns = self.engine.run(chunk.images[rows])
        return times_ns

    def _time_and_memory(self, frames: int) -> Record:
        tally, memory = self._latencies, self.engine.memory()
        ram_budget = self._group.budget.ram_bytes
        missed = {
            "latency": tally.late > TOLERATED_SHARE * tally.answered,
            "drops": tally.dropped > TOLERATED_SHARE * (tally.answered + tally.dropped),
            "ram": ram_budget is not None and memory["total_bytes"] > ram_budget,
        }
        return {
            "missed": [reason for reason, happened in missed.items() if happened],
            "latency_ms": tally.percentiles_ms(),
            "deadline_misses": tally.late,
            "frames_answered": tally.answered,
            "frames_dropped": tally.dropped,
            "frames_lost": frames - tally.answered - tally.dropped,
            "reboots": self._outages.reboots_by((frames - 1) * self._timing.period_ns),
            "slowdown": round(self._timing.slowdown, 4),
            "energy_joules": self._energy_joules(frames),
            "memory": memory,
        }

    def _energy_joules(self, frames: int) -> float | None:
        """Without an idle figure in the profile, only the time spent computing is counted."""
        if (power := self._group.profile.power) is None:
            return None
        busy_ns = self._clock.busy_ns
        idle_ns = max(frames * self._timing.period_ns, self._clock.free_at_ns) - busy_ns
        return round((power.active_watts * busy_ns + (power.idle_watts or 0) * idle_ns) / NS_PER_SECOND, 6)


@dataclass(frozen=True)
class DeviceJob:
    key: str
    group: int
    number: int
    model: bytes
    method: str
    teaches: bool


def run_device(workspace: Workspace, job: DeviceJob) -> tuple[Record, bytes | None]:
    """The device's record and, if it teaches, its adapted model. No image comes back."""
    group = workspace.groups[job.group]
    device = Device(group, job.number, job.model, job.method)
    record = device.run(group.stream(job.number, workspace.dataset.test))
    return record, device.engine.adapted_model() if job.teaches else None


@dataclass(frozen=True)
class TrialJob:
    key: str
    group: int
    model: bytes
    method: str


def try_on_held_out(workspace: Workspace, job: TrialJob) -> tuple[Record, None]:
    """How a typical unit does under the group's conditions, clock and faults included."""
    group = workspace.groups[job.group]
    record = Device(group, None, job.model, job.method).run(
        group.trial_stream(divide(workspace.dataset).scoring)
    )
    return {"accuracy": record["accuracy"], "missed": record["missed"]}, None


def try_on_test(workspace: Workspace, job: TrialJob) -> tuple[Record, None]:
    """Accuracy with and without adapting, on clean and on shifted frames, with none dropped."""
    group = workspace.groups[job.group]
    record: Record = {series: {} for series in ACCURACIES}
    for condition in ("clean", "shifted"):
        stream = group.trial_stream(workspace.dataset.test, clean=condition == "clean")
        engine = open_engine(job.model, job.method, group.profile, group.budget)
        tally = AccuracyTally(stream.frames, [condition] * len(stream.domains))
        for chunk in stream.chunks():
            tally.add(chunk, engine.run(chunk.images)[0], engine.predict_unadapted(chunk.images))
        for series in ACCURACIES:
            record[series][condition] = tally.totals()[series]
    return record, None
