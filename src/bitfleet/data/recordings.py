"""A folder of frames that a camera recorded, in natural order, with or without labels."""

import csv
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bitfleet.data.dataset import UNLABELLED, Shape, Split, label_key, label_positions, some_of
from bitfleet.data.images import IMAGE_SUFFIXES, list_images, natural_key, visible_entries
from bitfleet.data.loading import check_shape
from bitfleet.data.photo_cache import open_photo_cache
from bitfleet.errors import BitfleetError

LABELS_FILE = "labels.csv"
MAX_LABELS_BYTES = 64 << 20
HEADINGS = ({"file", "filename", "file name", "path", "image", "frame"}, {"label", "class", "category"})


def load_recording(folder: str | os.PathLike[str], shape: Shape, model_labels: Sequence[str]) -> Split:
    """The frames, memory-mapped, for a `Stream` in the order `recorded`.

    Labels come from `labels.csv` in the folder, or from subfolders named after the model's
    classes. A frame without one has the label `UNLABELLED`.
    """
    folder = Path(folder).expanduser()
    paths = list_images(folder)
    if not paths:
        raise BitfleetError(f"{folder} holds no images.")
    table = next((e for e in visible_entries(folder) if e.name.lower() == LABELS_FILE), None)
    names = _names_from_table(table, paths) if table else _names_from_folders(folder, paths)
    if not table:
        if set(map(label_key, names.values())).isdisjoint(map(label_key, model_labels)):
            names = {}  # the subfolders are days or cameras, not classes
        else:
            paths.sort(key=lambda path: natural_key(path.name))

    distinct = sorted(set(names.values()))
    positions = label_positions(distinct, model_labels, str(table or folder))
    position_of = dict(zip(distinct, positions, strict=True))
    labels = [position_of[names[path]] if path in names else UNLABELLED for path in paths]
    with open_photo_cache(folder, check_shape(shape), "recording") as cache:
        cache.digests(paths)
        return Split(cache.images(paths), np.array(labels, np.int64))


def _names_from_folders(folder: Path, paths: list[Path]) -> dict[Path, str]:
    return {path: path.relative_to(folder).parts[0] for path in paths if path.parent != folder}


def _names_from_table(table: Path, paths: list[Path]) -> dict[Path, str]:
    frames_called: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        frames_called[_file_key(path.relative_to(table.parent).as_posix())].append(path)
    names: dict[Path, str] = {}
    for line, name, label in _read_rows(table):
        found = frames_called[_file_key(name)]
        if len(found) > 1:  # they differ only in letter case
            found = [path for path in found if path == table.parent / name]
        if not found:
            raise BitfleetError(f"{table}, line {line}: there is no frame {name!r} in the folder.")
        if label_key(names.setdefault(found[0], label)) != label_key(label):
            both = some_of([names[found[0]], label])
            raise BitfleetError(f"{table}, line {line}: {name!r} has two labels: {both}.")
    if not names:
        raise BitfleetError(
            f"{table} names no frame. Each row is a file and its class, such as frame1.jpg,cat."
        )
    return {path: label for path, label in names.items() if label}


def _read_rows(table: Path) -> list[tuple[int, str, str]]:
    """Line number, file and label. They are the first two columns, unless a heading row names others."""
    if table.stat().st_size > MAX_LABELS_BYTES:
        raise BitfleetError(f"{table} is larger than the limit of {MAX_LABELS_BYTES >> 20} MiB.")
    try:
        lines = table.read_text("utf-8-sig").splitlines(keepends=True)
        delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))  # varies by locale
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise BitfleetError(f"{table} is not CSV in UTF-8 ({error}). Save it as such.") from None
    columns = [0, 1]
    for place, (line, cells) in enumerate(rows):
        keys = [label_key(cell) for cell in cells]
        named = [[column for column, key in enumerate(keys) if key in words] for words in HEADINGS]
        if all(named):
            columns, rows = [found[0] for found in named], rows[place + 1 :]
            break
        if any(Path(cell).suffix.lower() in IMAGE_SUFFIXES for cell in cells):
            break
        if named[0]:
            raise BitfleetError(f"{table}, line {line}: no column is headed label, class or category.")
    picked = ((line, ["".join(cells[column : column + 1]) for column in columns]) for line, cells in rows)
    return [(line, name, label) for line, (name, label) in picked if name or label]


def _file_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")
