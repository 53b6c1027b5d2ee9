"""Whether a graph is being fed and read as it was trained, and what to change if it is not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bitfleet.data import Split
from bitfleet.data.accuracy import Confusion
from bitfleet.data.dataset import some_of
from bitfleet.importer.preprocessing import USUAL, Preprocessing

NEAR_CHANCE = 0.15  # of the way from chance to always right
CLEAR_GAIN = 0.05  # overrules what a user stated; a guess yields to any gain beyond sampling noise
_SIGNIFICANT = 3  # standard errors, in a sign test on the images that two readings disagree about
_SCREENING_IMAGES, _FINALISTS = 48, 2
_MOST_CLASSES_REORDERED = 1000

Classify = Callable[[Preprocessing, np.ndarray], np.ndarray]  # gives each uint8 image's likeliest output

CAUSES = """The likely causes:
  range               the graph may take pixels in 0..255 (--range 255)
  mean and deviation  it may expect them removed (--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225)
  channel order       it may take BGR, as OpenCV gives (--bgr)
  class order         its outputs may be in another order (--labels FILE, one name a line)"""


class Reading(NamedTuple):
    """One way to feed the graph and to read its outputs."""

    preprocessing: Preprocessing
    right: np.ndarray  # for each image
    order: np.ndarray | None = None  # the class of each output, if it is not the one assumed

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    def merit(self) -> float:
        """Swapping red and blue can look like swapping two classes. The assumed order gets the doubt."""
        return self.accuracy - (0 if self.order is None else CLEAR_GAIN)

    def beats(self, other: "Reading", errors: float = _SIGNIFICANT) -> bool:
        wins, losses = np.sum(self.right & ~other.right), np.sum(other.right & ~self.right)
        return bool(wins > losses and wins - losses >= errors * math.sqrt(wins + losses))

    def clearly_beats(self, other: "Reading") -> bool:
        return self.beats(other) and self.accuracy >= other.accuracy + CLEAR_GAIN

    def advice(self, given: Preprocessing, names: Sequence[str]) -> str:
        changes = [self.preprocessing.options] if self.preprocessing != given else []
        if self.order is not None:
            changes.append(
                f"a --labels file in the order {some_of([names[label] for label in self.order], 30)}"
            )
        return f"It scores {self.accuracy:.1%} with {' and '.join(changes)}"


def is_near_chance(confusion: Confusion) -> bool:
    """By the mean recall, so that always answering a large class does not pass."""
    chance = 1 / len(confusion.sizes)
    return confusion.balanced_accuracy.value < chance + NEAR_CHANCE * (1 - chance)


def better_reading(
    classify: Classify,
    given: Preprocessing,
    answers: np.ndarray,
    sample: Split,
    classes: int,
    is_preprocessing_guessed: bool = False,
    is_order_guessed: bool = False,
) -> Reading | None:
    """A usual preprocessing or another class order that does better. `sample` is in random order."""
    assumed = Reading(given, answers == sample.labels)
    if not assumed._replace(right=np.ones_like(assumed.right)).beats(assumed):
        return None
    swapped = (replace(each, bgr=not each.bgr) for each in (given, *USUAL))
    others = [
        each
        for each in dict.fromkeys([*USUAL, *swapped])
        if each != given and each.suits(sample.images.shape[3])
    ]

    def reading(preprocessing: Preprocessing, part: Split) -> Reading:
        return _best_order(preprocessing, classify(preprocessing, part.images), part.labels, classes)

    screening = sample[:_SCREENING_IMAGES]
    own = _best_order(given, answers[: len(screening)], screening.labels, classes)
    leaders = sorted((reading(each, screening) for each in others), key=Reading.merit, reverse=True)[
        :_FINALISTS
    ]
    finalists = [reading(each.preprocessing, sample) for each in leaders if each.merit() > own.merit()]
    reordered = _best_order(given, answers, sample.labels, classes)
    # Two changes at once are only advised where neither alone comes close.
    finalists = [each for each in finalists if each.order is None or each.clearly_beats(reordered)]
    best = max([reordered, *finalists], key=Reading.merit)
    is_guessed = is_preprocessing_guessed if best.order is None else is_order_guessed
    return best if best.clearly_beats(assumed) or (is_guessed and best.beats(assumed)) else None


def _best_order(
    preprocessing: Preprocessing, answers: np.ndarray, labels: np.ndarray, classes: int
) -> Reading:
    """Any model looks good in the order that fits it best, so each half is read in the other half's."""
    plain = Reading(preprocessing, answers == labels)
    if classes > _MOST_CLASSES_REORDERED:
        return plain
    right, is_early = np.empty(len(labels), bool), np.arange(len(labels)) < len(labels) / 2
    for half in (is_early, ~is_early):
        right[half] = _fitted_order(answers[~half], labels[~half], classes)[answers[half]] == labels[half]
    reordered = Reading(preprocessing, right, _fitted_order(answers, labels, classes))
    return reordered if reordered.beats(plain) else plain


def _fitted_order(answers: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    counts = 0.5 * np.eye(classes)  # a tie keeps the assumed order
    np.add.at(counts, (answers, labels), 1)
    return np.asarray(linear_sum_assignment(counts, maximize=True)[1])
