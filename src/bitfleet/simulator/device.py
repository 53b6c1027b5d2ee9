"""One device's whole stream: its frames go through the clock and the real runtime."""

from functools import partial

import numpy as np

from bitfleet.data import Chunk, Stream
from bitfleet.method_reference import UNADAPTED
from bitfleet.simulator.clock import NS_PER_SECOND, Clock, Integers
from bitfleet.simulator.engines import open_engine
from bitfleet.simulator.group import Group
from bitfleet.simulator.moments import worst_moment
from bitfleet.simulator.tally import LOST, UNSERVED, AccuracyTally, LatencyTally, RecognitionTally, Record


class Device:
    def __init__(self, group: Group, number: int | None, model: bytes, method: str) -> None:
        self.engine = open_engine(model, method, group.profile, group.budget)
        self._group, self._number = group, number
        self._timing = group.timing(number)
        self._outages = group.outages(number)
        self._clock = Clock(self._timing, self.engine.worst_ns)
        self._latencies = LatencyTally(group.deadline_ms)
        self._recognition = RecognitionTally()
        self._reboots = 0

    def run(self, stream: Stream) -> Record:
        corruptions = [domain.corruption for domain in stream.domains]
        accuracy = AccuracyTally(stream.frames, corruptions, self._group.scored_share)
        for chunk in self.engine.fitted_chunks(stream):
            adapted = self._serve(chunk)
            source, answered = adapted.copy(), adapted >= 0
            if answered.any() and self.engine.method != UNADAPTED:
                source[answered] = self.engine.predict_unadapted(chunk.images[answered])
            accuracy.add(chunk, adapted, source)
        moment = worst_moment(accuracy, stream, self._group, self._number, self.engine.labels)
        return (
            accuracy.totals()
            | self._time_and_memory(stream.frames)
            | {"recognised": self._recognition.shares(), "classes": accuracy.by_class(self.engine.labels)}
            | {"worst_moment": moment, "domains": accuracy.by_domain(), "timeline": accuracy.timeline()}
        )

    def _serve(self, chunk: Chunk) -> Integers:
        """Each frame's predicted class, or LOST or UNSERVED."""
        predictions = np.full(len(chunk), LOST, dtype=np.int64)
        process, start = partial(self._process, chunk, predictions), int(chunk.frames[0])
        for reboots, first, count in self._outages.uptimes(start, len(chunk), self._timing.period_ns):
            if reboots != self._reboots and (settings := self._group.settings.faults.reboots):
                self.engine.reboot(keep_state=settings.state == "saved")
                self._reboots = reboots
            predictions[first - start :][:count] = UNSERVED
            self._latencies.add(self._clock.serve(first, count, process))
        return predictions

    def _process(self, chunk: Chunk, predictions: Integers, frames: Integers) -> Integers:
        rows = frames - chunk.frames[0]
        predictions[rows], times_ns, recognised = self.engine.run(chunk.images[rows])
        if recognised is not None:
            self._recognition.add(chunk.contents[rows], chunk.labels[rows], recognised)
        return times_ns

    def _time_and_memory(self, frames: int) -> Record:
        tally = self._latencies
        return {
            "latency_ms": tally.percentiles_ms(),
            "deadline_misses": tally.late,
            "frames_answered": tally.answered,
            "frames_dropped": tally.dropped,
            "frames_lost": frames - tally.answered - tally.dropped,
            "reboots": self._outages.reboots_by((frames - 1) * self._timing.period_ns),
            "slowdown": round(self._timing.slowdown, 4),
            "energy_joules": self._energy_joules(frames),
            "memory": self.engine.memory(),
        }

    def _energy_joules(self, frames: int) -> float | None:
        """Without an idle figure in the profile, only the time spent computing is counted."""
        if (power := self._group.profile.power) is None:
            return None
        busy_ns = self._clock.busy_ns
        idle_ns = max(frames * self._timing.period_ns, self._clock.free_at_ns) - busy_ns
        return round((power.active_watts * busy_ns + (power.idle_watts or 0) * idle_ns) / NS_PER_SECOND, 6)
