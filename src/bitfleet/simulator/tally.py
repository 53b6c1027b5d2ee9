"""Running totals of one device's stream, in memory that does not grow with its length."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bitfleet.data import UNLABELLED, Chunk
from bitfleet.simulator.clock import DROPPED, NS_PER_MS, Integers

TIME_BINS = 60
LATENCY_DIGITS = 4
DECIMALS = 6
UNANSWERED = -2
ACCURACIES = ("accuracy", "source_accuracy")
SHARE_OF = {"accuracy": "labelled", "source_accuracy": "labelled", "changed_predictions": "frames"}


class LatencyTally:
    """Percentiles from counts of latencies rounded to four digits; misses are counted exactly."""

    def __init__(self, deadline_ms: float) -> None:
        self.answered = self.dropped = self.late = 0
        self._deadline_ns = round(deadline_ms * NS_PER_MS)
        self._counts: Counter[int] = Counter()

    def add(self, latencies_ns: Integers) -> None:
        answered = latencies_ns[latencies_ns != DROPPED]
        self.answered += len(answered)
        self.dropped += len(latencies_ns) - len(answered)
        self.late += int((answered > self._deadline_ns).sum())
        digits = np.log10(np.maximum(answered, 1)).astype(np.int64) + 1
        unit = 10 ** np.maximum(digits - LATENCY_DIGITS, 0)
        values, counts = np.unique((answered + unit // 2) // unit * unit, return_counts=True)
        self._counts.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    def percentiles_ms(self) -> dict[str, float | None]:
        """Nearest-rank percentiles, so that each is a latency that some frame had."""
        values = sorted(self._counts)
        at_most = np.cumsum([self._counts[value] for value in values])
        return {
            name: values[np.searchsorted(100 * at_most, percent * self.answered)] / NS_PER_MS
            if values
            else None
            for name, percent in (("p50", 50), ("p99", 99), ("max", 100))
        }


class AccuracyTally:
    """Right answers by time and by domain. A labelled frame that gets no answer counts as wrong."""

    def __init__(self, frames: int, domains: Sequence[str]) -> None:
        """`domains` names each domain number; those with one name are added up."""
        self._frames = frames
        self._names = list(dict.fromkeys(domains))
        self._columns = np.array([self._names.index(name) for name in domains])
        self._bins = min(TIME_BINS, frames)
        self._counts = {
            name: np.zeros((self._bins, len(self._names)), dtype=np.int64)
            for name in (*SHARE_OF, *SHARE_OF.values())
        }

    def add(self, chunk: Chunk, adapted: Integers, source: Integers) -> None:
        """`adapted` and `source` hold each frame's predicted class, or UNANSWERED."""
        labelled = chunk.labels != UNLABELLED
        cells = chunk.frames * self._bins // self._frames * len(self._names) + self._columns[chunk.domains]
        hits = {
            "frames": np.ones(len(chunk), dtype=bool),
            "labelled": labelled,
            "accuracy": labelled & (adapted == chunk.labels),
            "source_accuracy": labelled & (source == chunk.labels),
            "changed_predictions": adapted != source,
        }
        for name, counts in self._counts.items():
            counts += np.bincount(cells[hits[name]], minlength=counts.size).reshape(counts.shape)

    def totals(self) -> dict[str, float | None]:
        return {series: self._share(series, np.s_[:], DECIMALS) for series in SHARE_OF}

    def timeline(self) -> dict[str, list[float | None]]:
        """Accuracy in equal parts of the stream or, without labels, how often adapting changed the answer."""
        shown = ACCURACIES if self._counts["labelled"].any() else ("changed_predictions",)
        return {series: [self._share(series, row, 3) for row in range(self._bins)] for series in shown}

    def by_domain(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {series: self._share(series, np.s_[:, column], DECIMALS) for series in ACCURACIES}
            for column, name in enumerate(self._names)
            if self._counts["labelled"][:, column].any()
        }

    def _share(self, series: str, cells: Any, decimals: int) -> float | None:
        whole = int(self._counts[SHARE_OF[series]][cells].sum())
        return round(int(self._counts[series][cells].sum()) / whole, decimals) if whole else None
