"""The labelled photos of a site, and which of them may teach a model that the others score."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bitfleet.data.dataset import UNLABELLED, Fit, Shape, Split, label_key
from bitfleet.data.listing import natural_key
from bitfleet.data.photo_cache import open_photo_cache
from bitfleet.data.photo_sets.layout import read_layout


@dataclass(frozen=True)
class Site(Split):
    """All of a folder's different photos, in the order of their files, whatever split the folder has."""

    names: tuple[str, ...]  # of the classes
    files: tuple[str, ...]
    notes: tuple[str, ...]
    has_split: bool


def load_site(path: str | os.PathLike[str], shape: Shape, fit: Fit) -> Site:
    folder = Path(path).expanduser()
    places, notes = read_layout(folder)
    spellings = {label_key(place.label): place.label for place in reversed(places.values())}
    names = sorted(spellings.values(), key=natural_key)
    numbers = {label_key(name): number for number, name in enumerate(names)}
    with open_photo_cache(folder, "classes", list(places)) as cache:
        firsts: dict[tuple[str, int], Path] = {}
        for file in sorted(places, key=lambda file: natural_key(file.as_posix())):
            firsts.setdefault((cache.digests[file], numbers[label_key(places[file].label)]), file)
        cache.decode([(shape, fit)])
        images = cache.images(list(firsts.values()), (shape, fit))
    if copies := len(places) - len(firsts):
        notes.append(f"{copies:,} files are exact copies of others, and are left out.")
    labels = np.array([number for _, number in firsts], np.int64)
    files = tuple(file.relative_to(folder).as_posix() for file in firsts.values())
    has_split = len({place.part for place in places.values()}) > 1
    return Site(images, labels, tuple(names), files, (*notes, *cache.notes), has_split)


def lessons_and_rest(labels: np.ndarray, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `count` lessons a class, and those to score on, for images in the order they were taken.

    Neighbours show the same object, so the lessons come from a class's first half, and its second half
    scores. The last of the first half is taken only if the others are too few.
    """
    rng, lessons, is_scored = np.random.default_rng(seed), [], labels != UNLABELLED
    for label in np.unique(labels[is_scored]):
        rows = np.flatnonzero(labels == label)
        first = rows[: len(rows) // 2]
        lessons.append(np.append(rng.permutation(first[:-1]), first[-1:])[:count])
        is_scored[first] = False
    return np.concatenate([np.zeros(0, np.intp), *lessons]), np.flatnonzero(is_scored)
