"""Which photos a folder has, and each one's class and part, from its subfolders or its label tables."""

import re
from collections.abc import Sequence
from pathlib import Path

from bitfleet.data.dataset import label_key, some_of
from bitfleet.data.listing import is_image, is_video, list_files
from bitfleet.data.photo_sets.class_folders import Place, places_by_folder
from bitfleet.data.photo_sets.file_finder import IMAGE_SUFFIX, FileFinder
from bitfleet.data.photo_sets.label_tables import WITHHELD, read_label_table
from bitfleet.data.photo_sets.masks import without_masks
from bitfleet.data.photo_sets.other_formats import (
    EXAMINED_BYTES,
    SPREADSHEETS,
    detection_format,
    refuse_other_formats,
    refuse_unread_tables,
)
from bitfleet.data.photo_sets.part_names import PARTS, part_mentioned
from bitfleet.data.photo_sets.table_cells import is_table
from bitfleet.errors import BitfleetError, quoted

LEAST_MENTIONS = 5  # of photos, that make a JSON or text file of any name a table
LABELS_NAME = re.compile(r"label|annot|class|categor|truth|train|metadata", re.IGNORECASE)
DECISIVE_TABLES = ("labels.csv", "_classes.csv", "info.labels")


def read_layout(folder: Path) -> tuple[dict[Path, Place], list[str]]:
    """The labelled photos' places, and notes on what was left out."""
    files = list_files(folder)
    photos, notes = without_masks(folder, list(filter(is_image, files)))
    videos = [path.name for path in files if is_video(path)]
    if not photos:
        refuse_other_formats(folder, files)
        hint = " Videos serve only as recordings; save frames of them as photos." if videos else ""
        raise BitfleetError(
            f"{folder} holds no data: expected one folder of photos for each class, photos with a label "
            f"table, or Fashion-MNIST or CIFAR in its official layout.{hint}"
        )
    tables = label_tables(files, photos)
    try:
        places = _places(folder, photos, tables)
    except BitfleetError:
        refuse_other_formats(folder, [path for path in files if not (tables and path.suffix in SPREADSHEETS)])
        raise
    # Detection exports have folders such as images/ and train2017/, which could pass for classes.
    if len({place.label for place in places.values() if not part_mentioned(place.label)}) < 2:
        refuse_other_formats(folder, files)
    if unlabelled := [path.relative_to(folder).as_posix() for path in photos if path not in places]:
        notes.append(f"{len(unlabelled):,} photos have no label, and are left out: {some_of(unlabelled, 2)}.")
    if videos:
        notes.append(f"Videos are left out: {some_of(videos, 2)}.")
    return places, notes


def label_tables(files: Sequence[Path], photos: Sequence[Path]) -> list[Path]:
    """The files that may label the photos. One that seems to, in a format that is not read, is refused."""
    stems = {name for photo in photos for name in (photo.stem, photo.name)}

    def names_photos(path: Path) -> bool:
        if path.suffix.lower() not in (".json", ".txt") or path.stem in stems:
            return False
        with path.open(errors="replace") as file:
            return len(IMAGE_SUFFIX.findall(file.read(EXAMINED_BYTES))) >= LEAST_MENTIONS

    def is_of_other_things(path: Path) -> bool:
        """Boxes, or the answers of `bitfleet run`."""
        if path.suffix.lower() != ".csv":
            return detection_format(path) is not None
        with path.open("rb") as file:
            return path.name.lower() not in DECISIVE_TABLES and b",confidence,recognised" in file.read(100)

    tables = [
        path for path in files if (is_table(path) or names_photos(path)) and not is_of_other_things(path)
    ]
    saved = {table.with_suffix("") for table in tables}
    if not any(table.name.lower() in DECISIVE_TABLES for table in tables):
        refuse_unread_tables(
            [p for p in files if LABELS_NAME.search(p.stem) and p.with_suffix("") not in saved]
        )
    return tables


def places_by_table(
    folder: Path, photos: Sequence[Path], tables: Sequence[Path], noun: str
) -> dict[Path, Place]:
    """What the tables say of the photos. `noun` is what an error calls one."""
    places: dict[Path, Place] = {}
    finders: dict[Path, FileFinder] = {}
    holders = {parent for path in {photo.parent for photo in photos} for parent in (path, *path.parents)}
    withholding = None
    for table in tables:
        scope = next(parent for parent in table.parents if parent in holders)
        if scope not in finders:
            finders[scope] = FileFinder(scope, [photo for photo in photos if scope in photo.parents])
        finder, table_part = finders[scope], part_mentioned(table.stem)
        for row in read_label_table(table, finder.find, may_list_classes=True):
            where, part = f"{table}, line {row.line}", row.part or table_part
            found = finder.find(row.file, part)
            if row.label == WITHHELD:
                withholding = table
            if not row.has_label:
                continue
            if not found:
                raise BitfleetError(f"{where}: there is no {noun} {quoted(row.file)} in the folder.")
            if len(found) > 1:
                paths = some_of([path.relative_to(folder).as_posix() for path in found], 3)
                raise BitfleetError(f"{where}: {quoted(row.file)} could be any of {paths}. Give its path.")
            places[found[0]] = _merged(places.get(found[0]), Place(row.label, part), where, row.file)
    if withholding and {place.label for place in places.values()} == {"1"}:
        raise BitfleetError(f"{withholding} has the labels -1 and 1, but -1 means none. Rename that class.")
    return places


def _merged(old: Place | None, new: Place, where: str, name: str) -> Place:
    if old is None:
        return new
    if label_key(old.label) != label_key(new.label):
        raise BitfleetError(f"{where}: {quoted(name)} has two labels: {some_of([old.label, new.label])}.")
    return max(old, new, key=lambda place: (None, *PARTS).index(place.part))


def _places(folder: Path, photos: list[Path], tables: list[Path]) -> dict[Path, Place]:
    """Where both class folders and tables label the photos, they must not contradict each other."""
    try:
        by_folder = places_by_folder(folder, photos)
    except BitfleetError as error:
        if by_table := _with_folder_parts(folder, places_by_table(folder, photos, tables, "photo")):
            return by_table
        raise BitfleetError(
            f"{error} No row of {tables[0]} has a photo and its label." if tables else error
        ) from None
    classes = {label_key(place.label) for place in by_folder.values()}
    # Neither one folder nor part1, part2 ... count as classes against a table.
    are_classes = len({re.sub(r"\d+", "", name) for name in classes} - {""}) != 1
    is_decisive = not are_classes or any(table.name.lower() in DECISIVE_TABLES for table in tables)
    try:
        by_table = _with_folder_parts(folder, places_by_table(folder, photos, tables, "photo"))
    except BitfleetError as error:
        advice = "" if is_decisive else " If the folders alone give the classes, move the table elsewhere."
        raise BitfleetError(f"{error}{advice}") from None

    if tables and not by_table and len(classes) < 2:
        raise BitfleetError(f"No row of {tables[0]} has a photo and its label.")

    pairs = {
        (label_key(by_folder[path].label), label_key(place.label)): path
        for path, place in by_table.items()
        if path in by_folder
    }
    table_classes = {theirs for _, theirs in pairs}
    odd = [path for (ours, theirs), path in pairs.items() if ours != theirs and {ours, theirs} <= classes]
    named = some_of([table.name for table in tables], 3)
    if odd:
        raise BitfleetError(
            f"{odd[0]} is in the class folder {quoted(by_folder[odd[0]].label)}, but a table labels it "
            f"{quoted(by_table[odd[0]].label)} ({named}). Correct one of them, or move the table elsewhere."
        )
    is_renaming = len(pairs) == len(table_classes) == len({ours for ours, _ in pairs})
    are_numbers = all(name.isdigit() for name in table_classes)
    if not by_table or (
        is_renaming and (table_classes <= classes or (are_classes and (are_numbers or not is_decisive)))
    ):
        return {
            path: Place(place.label, by_table.get(path, place).part or place.part)
            for path, place in by_folder.items()
        }
    if not is_decisive:
        raise BitfleetError(
            f"{folder} can be read in two ways: its classes may be the folders "
            f"{some_of(sorted(classes), 4)}, or a table's labels {some_of(sorted(table_classes), 4)} "
            f"({named}). Name the table labels.csv to use it, or move it elsewhere."
        )
    return by_table


def _with_folder_parts(folder: Path, places: dict[Path, Place]) -> dict[Path, Place]:
    """Where no table gives a photo's part, a folder such as `valid` does, unless that is its class."""

    def part_of(path: Path, place: Place) -> str | None:
        names = [
            name for name in path.parts[len(folder.parts) : -1] if label_key(name) != label_key(place.label)
        ]
        return place.part or next(filter(None, map(part_mentioned, reversed(names))), None)

    return {path: Place(place.label, part_of(path, place)) for path, place in places.items()}
