"""Labelled images in memory or on disk, and the matching of their labels to a model's."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bitfleet.errors import BitfleetError

Shape = tuple[int, int, int]
# How a frame is brought to a model's size: all of it is squeezed, or its centre is cut out first.
Fit = Literal["whole", "crop"]
FITS: tuple[Fit, ...] = ("whole", "crop")

UNLABELLED = -1
DATASET_NAMES = ("fashion-mnist", "cifar10")


class InputShape(tuple[int, int, int]):
    """A runtime's shape, which carries its fit to whatever loads images for it."""

    fit: Fit


def fit_for(shape: Shape | None, given: Fit | None) -> Fit:
    return given or (shape.fit if isinstance(shape, InputShape) else "crop")


@dataclass(frozen=True)
class Split:
    """uint8 images [N, H, W, C], possibly memory-mapped, and their int64 labels [N]."""

    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> "Split":
        return Split(self.images[rows], self.labels[rows])


@dataclass(frozen=True)
class Dataset:
    """`held_out` is for calibration, search and tuning; `test` is for reporting alone.

    `name` is a public set's name or an absolute path. `notes` are sentences that its user should see.
    """

    name: str
    labels: tuple[str, ...]
    shape: Shape
    train: Split | None
    held_out: Split
    test: Split
    notes: tuple[str, ...] = ()
    # Of photos, by part: a path for each row.
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fit: Fit = "crop"
    # Of photos, by part: whether each row has a near copy among the training photos.
    near_copies: Mapping[str, np.ndarray] = field(default_factory=dict)

    def doubt(self, part: str) -> str:
        """What to add to an accuracy that was measured on this part, if near copies flatter it."""
        copies = self.near_copies.get(part, np.zeros(0))
        words = f", at most: {copies.sum():,} of {len(copies):,} photos are near copies of training photos"
        return words if copies.any() else ""


def label_key(label: str) -> str:
    """What two spellings of a class share: file systems differ in case and in accent encoding."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split())


def label_positions(names: Sequence[str], model_labels: Sequence[str], source: str) -> np.ndarray:
    """The model's output for each of `names`. `source` says in an error whose names they are."""
    positions = {label_key(label): index for index, label in enumerate(model_labels)}
    positions.update({label: index for index, label in enumerate(model_labels)})
    found = [positions.get(name, positions.get(label_key(name))) for name in names]
    unknown = [name for name, index in zip(names, found, strict=True) if index is None]
    if unknown:
        raise BitfleetError(
            f"{source} has classes that the model does not know: {some_of(unknown)}. "
            f"The model's classes are {some_of(model_labels)}. Rename the classes, "
            "or train on this data with `bitfleet train`."
        )
    counts = Counter(model_labels)
    if repeated := [
        name for name, index in zip(names, found, strict=True) if counts[model_labels[index or 0]] > 1
    ]:
        raise BitfleetError(
            f"The model has several outputs called {some_of(repeated)}, so it is unclear which one {source} "
            "means. Give them different names."
        )
    return np.array(found, np.int64)


def with_new_labels(known: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The known classes in their places, and after them those of `names` that are new."""
    keys = set(map(label_key, known))
    return (*known, *(name for name in names if label_key(name) not in keys))


def align_labels(dataset: Dataset, model_labels: Sequence[str]) -> Dataset:
    """The data set with its labels renumbered, by name, as the model's outputs.

    The data may lack some of the model's classes; a class that the model lacks is refused.
    """
    if tuple(model_labels) == dataset.labels:
        return dataset
    positions = label_positions(dataset.labels, model_labels, dataset.name)

    def renumbered(split: Split) -> Split:
        return Split(split.images, positions[split.labels])

    return replace(
        dataset,
        labels=tuple(model_labels),
        train=None if dataset.train is None else renumbered(dataset.train),
        held_out=renumbered(dataset.held_out),
        test=renumbered(dataset.test),
    )


def some_of(names: Sequence[object], limit: int = 10) -> str:
    """A list short enough for an error message."""
    shown = ", ".join(repr(str(name)) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
