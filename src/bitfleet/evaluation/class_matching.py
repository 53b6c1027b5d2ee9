"""Which output of a model stands for which class of the data, and how sure that is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bitfleet.data.dataset import label_key, label_positions, some_of

WORDNET_ID = re.compile(r"n\d{8}")


@dataclass(frozen=True)
class ClassMatching:
    outputs: np.ndarray  # for each class of the data
    names: tuple[str, ...]  # for each output
    basis: str  # name, position, or guess
    note: str | None = None

    def answers(self, logits: np.ndarray) -> np.ndarray:
        """Each frame's answer. Outputs with one name give the first of them, and NaN gives none, -1."""
        answers = logits.argmax(1)  # it takes NaN for the largest, and a collapsed method would score by luck
        return np.where(np.isnan(logits).any(1), -1, self._first_of_name[answers])

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Outputs with one name add up at the first of them. Logits that are not finite give zeros."""
        sums, is_finite = np.zeros(logits.shape), np.isfinite(logits).all(1)
        shares = softmax(logits[is_finite].astype(np.float64), axis=1)
        np.add.at(sums, (np.flatnonzero(is_finite)[:, None], self._first_of_name), shares)
        return sums

    @cached_property
    def _first_of_name(self) -> np.ndarray:
        first = {name: output for output, name in reversed(list(enumerate(self.names)))}
        return np.array([first[name] if self.basis == "name" else at for at, name in enumerate(self.names)])


def match_by_name(names: Sequence[str], model_labels: Sequence[str], data: str) -> ClassMatching:
    counts, labels = Counter(model_labels), tuple(model_labels)
    distinct = list(counts)
    matched = [distinct[position] for position in label_positions(names, distinct, data)]
    note = None
    if repeated := [name for name in matched if counts[name] > 1]:
        note = (
            f"The model has several outputs called {some_of(repeated)}. Any of them counts as right, which "
            "flatters the accuracy if they are different things."
        )
    outputs = np.array([labels.index(name) for name in matched], np.int64)
    return ClassMatching(outputs, labels, "name", note)


def match_classes(
    names: Sequence[str], model_labels: Sequence[str] | None, data: str, is_public: bool
) -> ClassMatching:
    """By name if both sides have names. A public data set's classes have an order of their own."""
    if model_labels is not None:
        model_labels = list(map(str, model_labels))
        share_names = not set(map(label_key, names)).isdisjoint(map(label_key, model_labels))
        if share_names or not (_are_codes(names) or _are_codes(model_labels)):
            return match_by_name(names, model_labels, data)

    are_positions = sorted(names) == sorted(map(str, range(len(names))))
    # torchvision and Keras number class folders as sorted() does, and ImageNet its WordNet ids.
    by_value = all(map(str.isdecimal, names)) and (are_positions or model_labels is not None)
    order = list(names) if is_public else sorted(names, key=int) if by_value else sorted(names)
    if model_labels is not None and len(model_labels) == len(names) and all(map(str.isdecimal, model_labels)):
        order = [order[rank] for rank in np.argsort(np.argsort(list(map(int, model_labels))))]
    outputs = np.array([order.index(name) for name in names], np.int64)

    is_sure = is_public or all(map(WORDNET_ID.fullmatch, names))
    note = f"Classes are matched to the model's outputs by position, in the order {some_of(order)}."
    if not is_sure:
        note += " That is a guess: give the model `labels` that name the data's classes."
    return ClassMatching(outputs, tuple(order), "position" if is_sure else "guess", note)


def _are_codes(names: Sequence[str]) -> bool:
    return all(name.isdecimal() or WORDNET_ID.fullmatch(name) for name in names)
