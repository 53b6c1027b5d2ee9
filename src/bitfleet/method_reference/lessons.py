"""The adapter that lessons train, in plain numpy and all at once. docs/teaching.md has its equations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bitfleet.method_reference.constants import BACKDROP, LESSON
from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.method_reference.tables import Floats

_LEAST_RIDGE = 1e-12


class Lesson(NamedTuple):
    label: str | None  # None: the frame shows nothing
    features: Floats
    picture: bytes = b""  # of the backdrop, if it shows one that was new


def with_steady_pictures(lessons: list[Lesson]) -> list[Lesson]:
    """One camera's lessons. If its last few of nothing all differ, it moves, and has no backdrop."""
    latest = [each for each in lessons if each.label is None][-BACKDROP.PICTURES :]
    moves = sum(bool(each.picture) for each in latest) == BACKDROP.PICTURES
    return [each._replace(picture=b"") for each in lessons] if moves else lessons


class Head(NamedTuple):
    labels: tuple[str, ...]
    weights: Floats  # [classes, features]
    bias: Floats

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights.T + self.bias


def taught_head(head: Head, space: FeatureSpace, lessons: Sequence[Lesson], base: Head | None = None) -> Head:
    """The head with the adapter in it. New classes follow the known ones, in the order first taught.

    The adapter is added to `base`, if a method has made that of `head`.
    """
    base = base or head
    if not lessons:
        return base
    new = dict.fromkeys(
        each.label for each in lessons if each.label is not None and each.label not in head.labels
    )
    labels, known = (*head.labels, *new), len(head.labels)
    taught = np.zeros((len(lessons), len(labels)))
    for row, lesson in enumerate(lessons):
        if lesson.label is not None:
            taught[row, labels.index(lesson.label)] = 1
    features, counts = np.array([lesson.features for lesson in lessons]), taught.sum(0)

    offsets = features.astype(np.float64) - space.centre
    weighed = space.weighed(offsets)
    similarities = weighed @ offsets.T
    bounds = space.least_similarity, LESSON.MOST_SIMILARITY * space.least_similarity or np.inf
    ridge = LESSON.NOISE * (similarities.diagonal().clip(*bounds) + _LEAST_RIDGE)
    inverse = np.linalg.inv(similarities + np.diag(ridge))

    logits, lead = head.logits(features), space.lead_among(known)
    logits = logits - logits.mean(1, keepdims=True)
    left_out = taught - inverse @ taught / inverse.diagonal()[:, None]
    shares = ((left_out * taught).sum(0)[known:] / counts[known:]).clip(LESSON.LEAST_SHARE, LESSON.MOST_SHARE)
    rival_leads = np.maximum(logits.max(1) @ taught[:, known:] / counts[known:], lead)
    leads = np.append([LESSON.KNOWN_LEAD * lead] * known, LESSON.NEW_LEAD * rival_leads / shares)
    common = np.repeat([LESSON.KNOWN_COMMON, LESSON.NEW_COMMON], [known, len(new)])
    targets = leads * (taught - common * counts / (len(lessons) + 1))
    targets[:, :known] -= np.where(taught[:, known:].any(1, keepdims=True), LESSON.NEW_CANCELS, 1) * logits

    site = LESSON.SITE_SIMILARITY * space.least_similarity * _coverage(counts[:known]) ** 2
    solutions = np.linalg.solve(similarities + site + np.diag(ridge), targets)
    change, offset = solutions.T @ weighed, site * solutions.sum(0)
    weights, bias = (
        np.concatenate([part, part.mean(0, keepdims=True).repeat(len(new), 0)]) for part in base[1:]
    )
    return Head(labels, (weights + change).astype("f"), (bias + offset - change @ space.centre).astype("f"))


def _coverage(counts: Floats) -> float:
    """1 if every class has as many lessons, and 1 / classes if only one has any."""
    return float(counts.sum() ** 2 / (len(counts) * max(float(counts @ counts), 1)))
