"""Counts one method's answers as the frames pass, in memory that does not grow with the stream."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bitfleet.data import Chunk, Stream
from bitfleet.data.accuracy import Confusion, Share
from bitfleet.evaluation.eval_data import EvalData

MISTAKES_KEPT = 24


@dataclass(frozen=True, eq=False)
class Mistake:
    confidence: float
    label: str
    answer: str
    domain: str
    file: str | None
    image: np.ndarray


@dataclass(frozen=True)
class Breakdown:
    """The answers under one condition, clean or corrupted, over the classes that occur in them."""

    names: tuple[str, ...]
    confusion: Confusion
    images: np.ndarray  # different ones for each class, however many frames showed them
    mistakes: tuple[Mistake, ...]  # the most confident first

    @property
    def recalls(self) -> dict[int, Share]:
        """Showing an image again tells little more, so their intervals count different images."""
        return {
            label: Share(share.value, int(self.images[label]))
            for label, share in self.confusion.recalls.items()
        }


class Tally:
    """The scored frames of one condition."""

    def __init__(self, stream: Stream, data: EvalData) -> None:
        self._stream, self._data = stream, data
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._is_shown = np.zeros(len(stream.source.labels), bool)
        self._worst: dict[int, Mistake] = {}  # by the source's row, so that no image appears twice

    def add(self, chunk: Chunk, places: np.ndarray, logits: np.ndarray, answers: np.ndarray) -> None:
        """Counts the chunk's frames at these places."""
        labels, answers, rows = (
            chunk.labels[places],
            answers[places],
            self._stream.rows_at(chunk.frames[places]),
        )
        self._pairs.update(zip(labels.tolist(), answers.tolist(), strict=True))
        self._is_shown[rows] = True

        wrong = np.flatnonzero((answers != labels) & np.isfinite(logits[places]).all(1))
        own = logits[places[wrong]].astype(np.float64)
        confidences = 1 / np.exp(own - own.max(1, keepdims=True)).sum(1)
        names, files = self._data.classes.names, self._data.files
        for index in np.argsort(-confidences)[: 4 * MISTAKES_KEPT]:
            frame, row, confidence = wrong[index], int(rows[wrong[index]]), float(confidences[index])
            if row not in self._worst or self._worst[row].confidence < confidence:
                domain = self._stream.domains[chunk.domains[places[frame]]].name
                self._worst[row] = Mistake(
                    confidence, names[labels[frame]], names[answers[frame]], domain,
                    files[row] if files else None, chunk.images[places[frame]].copy(),
                )  # fmt: skip
        self._worst = dict(sorted(self._worst.items(), key=lambda item: -item[1].confidence)[:MISTAKES_KEPT])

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
            tuple(self._worst.values()),
        )
