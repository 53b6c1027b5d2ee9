"""Turns a folder of labelled photos into data sets."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitfleet.data.dataset import Dataset, Fit, Shape, Split, label_key, some_of
from bitfleet.data.listing import natural_key
from bitfleet.data.photo_cache import PhotoCache, View, open_photo_cache
from bitfleet.data.photo_sets.class_folders import Place
from bitfleet.data.photo_sets.layout import read_layout
from bitfleet.data.photo_sets.near_copies import THUMBNAIL, grouped, near_copies
from bitfleet.data.photo_sets.part_names import PARTS
from bitfleet.data.photo_sets.splitting import share_out
from bitfleet.errors import BitfleetError

MOST_CORRECTIONS = 30  # of a class
Pairs = list[list[str]]  # of digests
# One fit for all, so that a photo is in the same part of the split for every model.
THUMBNAIL_VIEW: View = THUMBNAIL, "crop"


class Photo(NamedTuple):
    digest: str
    label: int
    path: Path


Parts = dict[str, list[Photo]]


def read_photo_set(
    folder: Path, shapes: Sequence[Shape], fit: Fit, known: Sequence[str] = ()
) -> list[Dataset]:
    """The same photos in the same order at each shape.

    A few photos of a class that is `known` from other data are corrections, and are all trained on.
    """
    places, notes = read_layout(folder)
    places = _with_usable_parts(places)
    labels = _class_names(folder, places, notes)
    number_of = {label_key(name): number for number, name in enumerate(labels)}
    missing = [part for part in PARTS if all(place.part != part for place in places.values())]

    with open_photo_cache(folder, "classes", list(places)) as cache:
        parts: Parts = {part: [] for part in PARTS}
        for path, place in places.items():
            parts[str(place.part)].append(Photo(cache.digests[path], number_of[label_key(place.label)], path))
        notes += _drop_exact_copies(parts)
        corrections = _taken_out_as_corrections(parts, [number_of.get(label_key(name)) for name in known])
        _check_class_sizes(
            folder, parts["train"], labels, len(missing), {photo.label for photo in corrections}
        )
        cache.decode([THUMBNAIL_VIEW, *((shape, fit) for shape in shapes)])
        if animations := [path.name for path in places if cache.is_animated(path)]:
            notes.append(f"Only the first frame of an animation is used: {some_of(animations, 2)}.")
        pairs = _near_copies(cache, [*corrections, *(photo for own in parts.values() for photo in own)])
        notes += cache.notes + _leaks(folder, parts, pairs) + _fill_missing(parts, missing, pairs, labels)
        parts["train"] += corrections
        for photos in parts.values():
            # By the digest's far end, which had no say in the part: any prefix is a fair sample.
            photos.sort(key=lambda photo: (photo.digest[::-1], photo.label))
        ordered = [photo for part in PARTS for photo in parts[part]]
        images = [cache.images([photo.path for photo in ordered], (shape, fit)) for shape in shapes]

    numbers = np.array([photo.label for photo in ordered], np.int64)
    first, second = len(parts["train"]), len(parts["train"]) + len(parts["held_out"])
    files = {part: [photo.path.relative_to(folder).as_posix() for photo in parts[part]] for part in PARTS[1:]}
    twins = _trained_twins(parts, pairs)
    leaked = {part: np.array([photo.digest in twins for photo in parts[part]], bool) for part in PARTS[1:]}
    datasets = []
    for shape, own in zip(shapes, images, strict=True):
        whole = Split(own, numbers)
        splits = whole[:first], whole[first:second], whole[second:]
        datasets.append(
            Dataset(str(folder.resolve()), labels, shape, *splits, tuple(notes), files, fit, leaked)
        )
    return datasets


def _with_usable_parts(places: dict[Path, Place]) -> dict[Path, Place]:
    """One part alone is no split. With train and val alone, val is what is reported."""
    given = {place.part or "train" for place in places.values()}
    renamed: dict[str | None, str] = {None: "train"}
    if len(given) == 1:
        renamed[given.pop()] = "train"
    elif "test" not in given:
        renamed["held_out"] = "test"
    return {path: Place(label, renamed.get(part, part)) for path, (label, part) in places.items()}


def _class_names(folder: Path, places: dict[Path, Place], notes: list[str]) -> tuple[str, ...]:
    """Each in its commonest spelling among the training photos."""
    spellings: dict[str, list[str]] = defaultdict(list)
    trained = Counter(
        unicodedata.normalize("NFC", label) for label, part in places.values() if part == "train"
    )
    for name, _ in trained.most_common():
        spellings[label_key(name)].append(name)
    if strangers := sorted({label for label, _ in places.values() if label_key(label) not in spellings}):
        raise BitfleetError(f"{folder} has no training photos of {some_of(strangers)}.")
    notes += [f"{some_of(names)} are taken as one class." for names in spellings.values() if len(names) > 1]
    return tuple(sorted((names[0] for names in spellings.values()), key=natural_key))


def _drop_exact_copies(parts: Parts) -> list[str]:
    """A file that is in two parts stays in the later one, so nothing is tested after training."""
    later: set[str] = set()
    before = sum(map(len, parts.values()))
    for part in reversed(PARTS):
        parts[part] = [photo for photo in parts[part] if photo.digest not in later]
        later.update(photo.digest for photo in parts[part])
    dropped = before - sum(map(len, parts.values()))
    return (
        [f"{dropped:,} files are in two parts of the split, and are used in the later one."]
        if dropped
        else []
    )


def _by_class(photos: list[Photo]) -> dict[int, list[str]]:
    digests: dict[int, list[str]] = defaultdict(list)
    for label, digest in sorted({(photo.label, photo.digest) for photo in photos}):
        digests[label].append(digest)
    return digests


def _taken_out_as_corrections(parts: Parts, known: Sequence[int | None]) -> list[Photo]:
    counts = Counter(photo.label for photo in parts["train"])
    few = {label for label in known if label is not None and counts[label] <= MOST_CORRECTIONS}
    corrections = [photo for photo in parts["train"] if photo.label in few]
    parts["train"] = [photo for photo in parts["train"] if photo.label not in few]
    return corrections


def _check_class_sizes(
    folder: Path, train: list[Photo], labels: tuple[str, ...], missing: int, exempt: set[int]
) -> None:
    by_class = _by_class(train)
    if small := [name for n, name in enumerate(labels) if n not in exempt and len(by_class[n]) <= missing]:
        raise BitfleetError(
            f"{folder}: each class needs at least {missing + 1} different photos outside the "
            f"val and test folders, but there are fewer of {some_of(small)}."
        )


def _near_copies(cache: PhotoCache, photos: list[Photo]) -> Pairs:
    classes = list(_by_class(photos).values())
    pairs = cache.remembered(
        classes, lambda: near_copies(classes, partial(cache.first_frames, view=THUMBNAIL_VIEW))
    )
    # Roboflow names the augmented versions of a photo <its name>.rf.<a hash>.jpg.
    originals: dict[tuple[int, str], str] = {}
    versions = [photo for photo in photos if ".rf." in photo.path.name]
    return pairs + [
        [digest, originals.setdefault((label, path.name.partition(".rf.")[0]), digest)]
        for digest, label, path in versions
    ]


def _trained_twins(parts: Parts, pairs: Pairs) -> dict[str, Path]:
    """By digest, a training photo of which a photo is a near copy, perhaps through others."""
    trained = {photo.digest: photo.path for photo in parts["train"]}
    twins: dict[str, Path] = {}
    for group in grouped(dict.fromkeys(digest for pair in pairs for digest in pair), pairs):
        if twin := next((trained[digest] for digest in group if digest in trained), None):
            twins |= dict.fromkeys(group, twin)
    return twins


def _leaks(folder: Path, parts: Parts, pairs: Pairs) -> list[str]:
    """Notes on near copies that the user's own split puts on both sides."""
    twin_of, notes = _trained_twins(parts, pairs), []
    for part in PARTS[1:]:
        if leaked := [photo for photo in parts[part] if photo.digest in twin_of]:
            example = (
                path.relative_to(folder).as_posix() for path in (leaked[0].path, twin_of[leaked[0].digest])
            )
            notes.append(
                f"{len(leaked):,} of {len(parts[part]):,} {part.replace('_', '-')} photos look like "
                f"near copies of training photos, such as {' and '.join(map(repr, example))}. That flatters "
                "accuracy: move near copies to one side, or give class folders alone for bitfleet to split."
            )
    return notes


def _fill_missing(parts: Parts, missing: list[str], pairs: Pairs, labels: tuple[str, ...]) -> list[str]:
    """Moves training photos into the parts that the user did not give."""
    if not missing:
        return []
    pairs_of: dict[str, Pairs] = defaultdict(list)
    for pair in pairs:
        pairs_of[pair[0]].append(pair)
    part_of: dict[str, str] = {}
    copies, too_alike = [], []
    for label, digests in _by_class(parts["train"]).items():
        groups = grouped(digests, (pair for digest in digests for pair in pairs_of[digest]))
        own, is_broken = share_out(groups, missing)
        part_of |= own
        if is_broken:
            too_alike.append(labels[label])
        else:
            copies += [len(group) for group in groups if len(group) > 1]
    unsorted, parts["train"] = parts["train"], []
    for photo in unsorted:
        parts[part_of.get(photo.digest, "train")].append(photo)

    notes = []
    if copies:
        notes.append(
            f"{sum(copies):,} photos are near copies, in {len(copies):,} groups that each stay in one part."
        )
    if too_alike:
        notes.append(
            f"The photos of {some_of(too_alike)} show too few scenes to keep near copies on one side of the "
            "split. That flatters accuracy: add photos of other objects, places or days."
        )
    return notes
