"""A finalist's trial: what it gets right while it adapts, on clean and on shifted held-out images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet import families
from bitfleet.data import VALIDATION_CORRUPTIONS, Split, corrupt
from bitfleet.data.accuracy import Confusion, balancing_weights, is_unbalanced
from bitfleet.data.images import fit_images

SEVERITY = 3
FEW_IMAGES = 400  # up to so many, each image meets every corruption; beyond, they are shared out


def image_weights(labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """They sum to 1. With unbalanced classes, every class weighs the same."""
    return balancing_weights(labels) if is_unbalanced(labels) else np.full(len(labels), 1 / len(labels))


@dataclass(frozen=True, eq=False)
class Trial:
    labels: NDArray[np.int64]
    answers: NDArray[np.int64]  # on the clean images
    shifted_hits: NDArray[np.float64]  # for each image, the share of its corrupted copies that were right

    @property
    def clean(self) -> float:
        return float(image_weights(self.labels) @ (self.answers == self.labels))

    @property
    def shifted(self) -> float:
        return float(image_weights(self.labels) @ self.shifted_hits)

    def confusion(self, classes: int) -> Confusion:
        return Confusion.of(self.labels, self.answers, classes)

    def noise_against(self, other: "Trial") -> float:
        """The standard error of the gap between two trials' mean accuracy, paired image by image."""
        gaps, weights = self._hits() - other._hits(), image_weights(self.labels)
        return float(np.linalg.norm(weights * (gaps - weights @ gaps)))

    def _hits(self) -> NDArray[np.float64]:
        return ((self.answers == self.labels) + self.shifted_hits) / 2


class Course:
    """The shifted frames that all finalists of a search meet. None shows a test corruption.

    They are corrupted at one size and then resized, as a camera's are. A severity is milder on small images,
    so corrupting at each network's own size would favour the small ones.
    """

    def __init__(self, split: Split) -> None:
        self._count = len(split)
        rows, count = np.arange(len(split)), len(VALIDATION_CORRUPTIONS)
        shares = [rows] * count if len(split) <= FEW_IMAGES else np.array_split(rows, count)
        self._shifted = [
            (share, corrupt(split.images[share], name, SEVERITY))
            for share, name in zip(shares, VALIDATION_CORRUPTIONS, strict=True)
        ]

    def run(self, model: families.AnyModel, method: str, clean: Split) -> Trial:
        """`clean` opens with the course's images, at the model's size."""
        runtime, labels = families.open_runtime(model, method), clean.labels[: self._count]
        answers = runtime.run(clean.images[: self._count]).argmax(1)
        hits, copies = np.zeros((2, len(labels)))
        for rows, images in self._shifted:
            frames = fit_images(images, runtime.input_shape, "whole")  # any crop has been made
            hits[rows] += runtime.run(frames).argmax(1) == labels[rows]
            copies[rows] += 1
        return Trial(labels, answers, hits / copies)
