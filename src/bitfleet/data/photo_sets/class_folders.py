"""Reads each photo's class, and its part if the user made a split, from the folders that it is in."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from bitfleet.data.dataset import label_key, some_of
from bitfleet.data.photo_sets.part_names import part_called, part_mentioned
from bitfleet.errors import BitfleetError

CLASS_LIST = "classes.txt"
OCCASION = re.compile(
    r".*\d{4}.*|(day|cam|camera|batch|session|take|run|video|clip|part)[-_ ]?\d+", re.IGNORECASE
)


class Place(NamedTuple):
    label: str
    part: str | None  # None if the user made no split


class Folder:
    """A folder's own photos, and its subfolders that hold any."""

    def __init__(self, path: Path, photos: Sequence[Path]) -> None:
        self.path, self.photos, depth = path, photos, len(path.parts)
        self.loose = [photo for photo in photos if len(photo.parts) == depth + 1]
        below: dict[str, list[Path]] = defaultdict(list)
        for photo in photos:
            if len(photo.parts) > depth + 1:
                below[photo.parts[depth]].append(photo)
        self.children = [Folder(path / name, own) for name, own in below.items()]
        # Old archives have names that are not valid UTF-8.
        printable = path.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        self.name = unicodedata.normalize("NFC", printable)


def places_by_folder(path: Path, photos: Sequence[Path]) -> dict[Path, Place]:
    """Photos that lie directly in a test folder have no class, and are left out."""
    root = Folder(path, photos)
    folder = _unwrapped(root)
    listed = _listed_classes([root.path, folder.path])
    _refuse_loose_photos(folder)
    if _are_listed(folder.children, listed) or not (parts := _parts(folder)):
        return _classes(folder, None, listed)
    places = _classes(_unwrapped(parts.pop("train")), "train", listed)
    known = {label_key(place.label) for place in places.values()}
    for part, child in parts.items():
        inner = _unwrapped(child, known)
        if inner.children or part != "test":
            places |= _classes(inner, part, known)
    return places


def _unwrapped(folder: Folder, classes: Collection[str] = ()) -> Folder:
    """Without the single folders that an archive wraps around its content. A single class stays."""
    chain = [folder]
    while len(chain[-1].children) == 1 and not chain[-1].loose:
        if label_key(chain[-1].children[0].name) in classes:
            return chain[-1]
        chain.append(chain[-1].children[0])
    if len(chain[-1].children) > 1 or (classes and part_mentioned(chain[-1].name)):
        return chain[-1]
    return next((link for link in reversed(chain[:-1]) if part_called(link.name)), folder)


def _parts(folder: Folder) -> dict[str, Folder]:
    """The subfolders by their part, if they are a split rather than classes."""
    named = [(part_mentioned(child.name), child) for child in folder.children]
    parts = {part: child for part, child in reversed(named) if part}
    is_nested = any(child.children for child in parts.values())
    # A folder called "train" with photos directly inside is a class, like "bus" next to it.
    is_split = (
        (len(parts) > 1 and (is_nested or all(part for part, _ in named)))
        or len({part_called(child.name) for child in folder.children} - {None}) > 1
        or any(part_called(child.name) == "train" and child.children for child in folder.children)
    )  # fmt: skip
    if not is_split:
        return {}
    for part, child in named:
        if part is None or parts[part] is not child:
            raise BitfleetError(
                f"{child.path} holds photos, but {folder.path} is split into train, val and test folders, "
                "one of each at most. Move the photos into one of those, or elsewhere."
            )
    if "train" not in parts:
        raise BitfleetError(
            f"{folder.path} is split, but has no train folder. Give one of its folders instead."
        )
    return parts


def _classes(folder: Folder, part: str | None, listed: Collection[str]) -> dict[Path, Place]:
    _refuse_loose_photos(folder)
    outer = folder.children
    inner = [child for each in outer for child in each.children]
    classes = outer
    if not any(each.loose for each in outer) and not _are_listed(outer, listed):
        parts = [part_mentioned(child.name) for child in inner]
        if part is None and all(parts) and "train" in parts and len(set(parts)) > 1:
            return {
                photo: Place(each.name, part_mentioned(child.name))
                for each in outer
                for child in each.children
                for photo in child.photos
            }
        if _are_listed(inner, listed):
            classes = inner
        else:
            _refuse_two_readings(folder, inner)
    spellings: dict[str, str] = {}
    for each in outer if classes is outer else ():
        if spellings.setdefault(label_key(each.name), each.name) != each.name:
            both = some_of([spellings[label_key(each.name)], each.name])
            raise BitfleetError(
                f"{folder.path} has the folders {both}: one class or two? Merge or rename them."
            )
    return {photo: Place(each.name, part) for each in classes for photo in each.photos}


def _refuse_two_readings(folder: Folder, inner: list[Folder]) -> None:
    """`cat/indoors, dog/indoors, ...` cannot be told from `indoors/cat, indoors/dog, ...`."""
    counts = Counter(child.name for child in inner if not OCCASION.fullmatch(child.name))
    shared = [name for name, count in counts.items() if count > max(1, len(folder.children) / 2)]
    if len(shared) > 1:
        raise BitfleetError(
            f"{folder.path} can be read in two ways: its classes may be "
            f"{some_of([child.name for child in folder.children], 4)}, or the folders within those, "
            f"{some_of(shared, 4)}. List the classes, one a line, in a UTF-8 file {CLASS_LIST} there."
        )


def _refuse_loose_photos(folder: Folder) -> None:
    if folder.loose:
        names = some_of([photo.name for photo in folder.loose], 3)
        raise BitfleetError(
            f"{folder.path} has photos outside any class folder: {names}. "
            "Put each photo in a folder named after its class, or list files and labels in a labels.csv."
        )


def _listed_classes(folders: list[Path]) -> set[str]:
    """Where the list is not UTF-8, the names that this spoils match no folder."""
    lists = [
        path
        for folder in folders
        for path in folder.glob("*.[tT][xX][tT]")
        if path.name.lower() == CLASS_LIST
    ]
    return {label_key(line) for path in lists for line in path.read_text("utf-8-sig", "replace").splitlines()}


def _are_listed(folders: list[Folder], listed: Collection[str]) -> bool:
    return all(label_key(folder.name) in listed for folder in folders)
