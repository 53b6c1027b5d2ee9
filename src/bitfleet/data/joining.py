"""Several data sets as one: the photos that a supernet was trained on, and corrections or new classes."""

import hashlib
import os
import re
import tempfile
from collections.abc import Sequence

import numpy as np

from bitfleet.data.dataset import DATASET_NAMES, Dataset, Split, align_labels, with_new_labels
from bitfleet.data.photo_sets.part_names import PARTS

JOINED_BY = " + "
TAGGED_FOLDER = re.compile(r"(?P<name>.*)#(?P<tag>[0-9a-f]{12})", re.DOTALL)  # as a model file names one


def sources_of(name: str | os.PathLike[str]) -> list[str]:
    """The names or paths in `photos + corrections`. A folder's own name may have a plus sign too."""
    pieces, sources = os.fspath(name).split(JOINED_BY), []
    while pieces:
        runs = [JOINED_BY.join(pieces[:count]) for count in range(1, len(pieces) + 1)]
        folders = [run for run in runs if os.path.isdir(os.path.expanduser(run))]
        names = [run for run in runs if run in DATASET_NAMES or TAGGED_FOLDER.fullmatch(run)]
        is_stored = TAGGED_FOLDER.fullmatch(runs[-1]) and runs[-1] not in folders
        sources.append(names[0] if is_stored else [*reversed(folders), *names, runs[-1]][0])
        pieces = pieces[runs.index(sources[-1]) + 1 :]
    return sources


def joined(sets: Sequence[Dataset], kept: Sequence[dict[str, np.ndarray]]) -> Dataset:
    """Each keeps its own split. `kept` are their `distinct_rows`, at any shape."""
    labels: tuple[str, ...] = ()
    for each in sets:
        labels = with_new_labels(labels, each.labels)
    aligned = [align_labels(each, labels) for each in sets]
    train, held_out, test = (
        _stacked(
            [
                (getattr(each, part), rows[part])
                for each, rows in zip(aligned, kept, strict=True)
                if part in rows
            ]
        )
        for part in PARTS
    )
    notes = tuple(dict.fromkeys(note for each in sets for note in each.notes))
    name = JOINED_BY.join(each.name for each in sets)
    return Dataset(name, labels, sets[0].shape, train, held_out, test, notes, fit=sets[0].fit)


def distinct_rows(sets: Sequence[Dataset]) -> list[dict[str, np.ndarray]]:
    """For each set, by part, the rows that no later set has. So a corrected label replaces the old one."""
    later: set[bytes] = set()
    kept = []
    for each in reversed(sets):
        digests = {
            part: [hashlib.blake2b(image.tobytes(), digest_size=12).digest() for image in split.images]
            for part in PARTS
            if (split := getattr(each, part)) is not None
        }
        kept.append(
            {part: np.flatnonzero([one not in later for one in own]) for part, own in digests.items()}
        )
        later.update(*digests.values())
    return kept[::-1]


def _stacked(pieces: Sequence[tuple[Split, np.ndarray]]) -> Split:
    """On disk, and mixed, so that any leading rows are a fair sample."""
    labels = np.concatenate([split.labels[rows] for split, rows in pieces])
    places = np.random.default_rng(0).permutation(len(labels))
    with tempfile.TemporaryFile() as file:
        images = np.memmap(file, np.uint8, "w+", shape=(len(labels), *pieces[0][0].images.shape[1:]))
    for place, image in zip(
        places, (split.images[row] for split, rows in pieces for row in rows), strict=True
    ):
        images[place] = image
    return Split(images, labels[np.argsort(places)])
