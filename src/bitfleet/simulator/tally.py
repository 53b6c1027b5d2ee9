"""Running totals of one device's stream, in memory that does not grow with its length."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bitfleet.data import UNLABELLED, Chunk, Content
from bitfleet.simulator.clock import DROPPED, NS_PER_MS, Integers

Record = dict[str, Any]  # JSON values

MOST_PARTS = 60  # of a timeline
PART_FRAMES = 25  # scored frames in each; with fewer, a chart would show only their luck
LEAST_PART_FRAMES = 10
LATENCY_DIGITS = 4
DECIMALS = 6
LOST, UNSERVED = -2, -3  # in place of a predicted class: the device was down, or its queue was full
ACCURACIES = ("accuracy", "source_accuracy")
SHARE_OF = {"accuracy": "scored", "source_accuracy": "scored", "changed_predictions": "frames"}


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


class RecognitionTally:
    """How many of the answered frames the runtime recognised, by what they show."""

    def __init__(self) -> None:
        self._frames: Counter[str] = Counter()
        self._recognised: Counter[str] = Counter()

    def add(self, contents: np.ndarray, labels: Integers, recognised: np.ndarray) -> None:
        kinds = {
            "all": np.ones(len(labels), dtype=bool),
            "objects": labels != UNLABELLED,
            "idle": contents == Content.IDLE,
            "unknown": contents == Content.UNKNOWN,
        }
        for kind, shown in kinds.items():
            self._frames[kind] += int(shown.sum())
            self._recognised[kind] += int(recognised[shown].sum())

    def shares(self) -> dict[str, float]:
        return {
            kind: round(self._recognised[kind] / count, DECIMALS)
            for kind, count in self._frames.items()
            if count
        }


class AccuracyTally:
    """Right answers by part of the stream and by domain. A labelled frame with no answer counts as wrong."""

    def __init__(self, frames: int, domains: Sequence[str], scored_share: float = 1) -> None:
        """`domains` names each domain number; those with one name are added up."""
        self.frames = frames
        self.parts = min(max(round(frames * (scored_share or 1)) // PART_FRAMES, 1), MOST_PARTS)
        self.mistakes: Counter[tuple[int, int, int]] = Counter()  # by part, label and predicted class
        self._scored_by_class: Counter[int] = Counter()
        self._right_by_class: Counter[int] = Counter()
        self._names = list(dict.fromkeys(domains))
        self._columns = np.array([self._names.index(name) for name in domains])
        self._counts: dict[str, Integers] = defaultdict(
            lambda: np.zeros((self.parts, len(self._names)), dtype=np.int64)
        )

    def add(self, chunk: Chunk, adapted: Integers, source: Integers) -> None:
        """`adapted` and `source` hold each frame's predicted class, or LOST or UNSERVED."""
        scored = chunk.labels != UNLABELLED
        right, source_right = scored & (adapted == chunk.labels), scored & (source == chunk.labels)
        parts = chunk.frames * self.parts // self.frames
        cells = parts * len(self._names) + self._columns[chunk.domains]
        hits = {
            "frames": np.ones(len(chunk), dtype=bool),
            "scored": scored,
            "accuracy": right,
            "source_accuracy": source_right,
            "changed_predictions": adapted != source,
            "helped": right & ~source_right,
            "hurt": source_right & ~right,
            "lost": adapted == LOST,
            "dropped": adapted == UNSERVED,
        }
        for name, hit in hits.items():
            counts = self._counts[name]
            counts += np.bincount(cells[hit], minlength=counts.size).reshape(counts.shape)
        self._scored_by_class.update(chunk.labels[scored].tolist())
        self._right_by_class.update(chunk.labels[right].tolist())
        wrong = scored & ~right & (adapted >= 0)
        self.mistakes.update(
            zip(*(row[wrong].tolist() for row in (parts, chunk.labels, adapted)), strict=True)
        )

    def by_part(self, name: str) -> Integers:
        """One of the counts that `add` keeps, for each part of the stream."""
        return self._counts[name].sum(1)

    def totals(self) -> dict[str, float | None]:
        shares = {series: self._share(series, np.s_[:], DECIMALS) for series in SHARE_OF}
        return shares | {
            f"frames_{name}": int(self._counts[name].sum()) for name in ("scored", "helped", "hurt")
        }

    def timeline(self) -> dict[str, list[float | None]]:
        """Accuracy in equal parts of the stream or, without labels, how often adapting changed the answer."""
        if not (scored := self.by_part("scored")).any():
            changed = [self._share("changed_predictions", part, 3) for part in range(self.parts)]
            return {"changed_predictions": changed}
        enough = (scored >= min(LEAST_PART_FRAMES, scored.max())).tolist()
        return {
            series: [self._share(series, part, 3) if enough[part] else None for part in range(self.parts)]
            for series in ACCURACIES
        }

    def by_class(self, labels: Sequence[str]) -> dict[str, tuple[int, int]]:
        """The right answers and the scored frames of each class that was shown."""
        return {
            labels[label]: (self._right_by_class[label], scored)
            for label, scored in self._scored_by_class.items()
        }

    def by_domain(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {series: self._share(series, np.s_[:, column], DECIMALS) for series in ACCURACIES}
            for column, name in enumerate(self._names)
            if self._counts["scored"][:, column].any()
        }

    def _share(self, series: str, cells: Any, decimals: int) -> float | None:
        whole = int(self._counts[SHARE_OF[series]][cells].sum())
        return round(int(self._counts[series][cells].sum()) / whole, decimals) if whole else None
