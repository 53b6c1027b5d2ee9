"""Counts one method's answers as the frames pass, in memory that does not grow with the stream."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bitfleet.data import UNLABELLED, Chunk, Content, Stream
from bitfleet.data.accuracy import Confusion, Share
from bitfleet.evaluation.eval_data import EvalData
from bitfleet.evaluation.thresholds import AlarmCounts, Trade


@dataclass(frozen=True, eq=False, slots=True)
class Mistake:
    confidence: float
    label: str
    answer: str
    file: str | None
    stream: Stream
    frame: int

    @property
    def domain(self) -> str:
        return self.stream.domains[self.stream.domains_at(np.array([self.frame]))[0]].name

    @property
    def image(self) -> np.ndarray:
        """Made again, as few are ever shown."""
        return self.stream.take(np.array([self.frame])).images[0]


@dataclass(frozen=True)
class Breakdown:
    """The answers under one condition, clean or corrupted, over the classes that occur in them."""

    names: tuple[str, ...]
    confusion: Confusion
    images: np.ndarray  # different ones for each class, however many frames showed them
    mistakes: tuple[Mistake, ...]  # one for each image that was ever got wrong, the most confident first
    trades: dict[str, Trade]  # for an alarm on one class
    object_trade: Trade | None  # for an alarm on any class, against idle frames and unknown objects

    @property
    def recalls(self) -> dict[int, Share]:
        """Showing an image again tells little more, so their intervals count different images."""
        return {
            label: Share(share.value, int(self.images[label]))
            for label, share in self.confusion.recalls.items()
        }

    @property
    def weakest_first(self) -> list[int]:
        recalls = self.confusion.recalls
        return sorted(recalls, key=lambda label: recalls[label].value)


class Tally:
    """The frames of one condition."""

    def __init__(self, stream: Stream, data: EvalData) -> None:
        self._stream, self._data = stream, data
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._is_shown = np.zeros(len(stream.source.labels), bool)
        self._worst: dict[int, Mistake] = {}  # by the source's row, so that no image appears twice
        self._class_alarms, self._object_alarms = AlarmCounts(len(data.classes.names)), AlarmCounts(1)

    def add(self, chunk: Chunk, is_own: np.ndarray, logits: np.ndarray, answers: np.ndarray) -> None:
        """Counts the chunk's frames for which `is_own` is set."""
        probabilities, is_scored = self._data.classes.probabilities(logits), chunk.labels != UNLABELLED
        known = is_own & (is_scored | (chunk.contents != Content.OBJECT))
        is_due = chunk.labels[known, None] == np.arange(probabilities.shape[1])
        self._class_alarms.add(probabilities[known], is_due)
        self._object_alarms.add(probabilities[known].max(1, keepdims=True), is_scored[known, None])

        places = np.flatnonzero(is_own & is_scored)
        labels, answers, frames = chunk.labels[places], answers[places], chunk.frames[places]
        rows, confidences = self._stream.rows_at(frames), probabilities[places].max(1)
        self._pairs.update(zip(labels.tolist(), answers.tolist(), strict=True))
        self._is_shown[rows] = True
        names, files = self._data.classes.names, self._data.files
        for at in np.flatnonzero((answers != labels) & (confidences > 0)):
            row, confidence = int(rows[at]), float(confidences[at])
            if row not in self._worst or self._worst[row].confidence < confidence:
                file, label, answer = files[row] if files else None, names[labels[at]], names[answers[at]]
                self._worst[row] = Mistake(confidence, label, answer, file, self._stream, int(frames[at]))

    def breakdown(self) -> Breakdown | None:
        if not self._pairs:
            return None
        occurring = sorted({output for pair in self._pairs for output in pair} - {-1})
        place_of = {output: place for place, output in enumerate(occurring)} | {-1: -1}
        counts = np.zeros((len(occurring), len(occurring) + 1), np.int64)
        for (label, answer), count in self._pairs.items():
            counts[place_of[label], place_of[answer]] = count
        names = self._data.classes.names
        images = np.bincount(self._stream.source.labels[self._is_shown], minlength=len(names))[occurring]
        return Breakdown(
            tuple(names[output] for output in occurring),
            Confusion(counts),
            images,
            tuple(sorted(self._worst.values(), key=lambda mistake: -mistake.confidence)),
            {names[output]: trade for output in occurring if (trade := self._class_alarms.trade(output))},
            self._object_alarms.trade(0),
        )
