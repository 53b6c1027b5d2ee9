"""Knows the exports that bitfleet does not read, so that they are refused by name."""

import re
from collections.abc import Sequence
from pathlib import Path

from bitfleet.errors import BitfleetError

EXAMINED_BYTES, EXAMINED_FILES = 1 << 16, 20  # from each end of a file; of each kind of file
_YOLO_ROW = rb"\d+( [01](\.\d+)?(e-\d+)?){4,}\s*"
# By a file's extension, what marks boxes or outlines in it, and whose format that is.
DETECTION_MARKS = {
    ".json": (
        rb'"(bbox|segmentation|coordinates|shape_type|boundingBoxes|rectanglelabels)"',
        "COCO or other JSON",
    ),
    ".jsonl": (rb'"(bbox|boundingBoxAnnotations)"', "JSON Lines"),
    ".labels": (rb'"boundingBoxes":\s*(\{|\[\s*\{)', "Edge Impulse"),
    ".xml": (rb"<bndbox>|<box ", "Pascal VOC or CVAT"),
    ".txt": (rb"\A(%s)+\Z" % _YOLO_ROW.replace(rb"\s*", rb"[ \r]*(\n|\Z)"), "YOLO"),
    ".csv": (rb"(?i)\A[^\n]*\b(x_?min|bbox)", "CSV"),
}
PACKED = {".parquet": "Parquet", ".arrow": "Arrow", ".tfrecord": "TFRecord", ".tfrecords": "TFRecord"}
SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


def detection_format(path: Path) -> str | None:
    if (suffix := path.suffix.lower()) not in DETECTION_MARKS:
        return None
    mark, name = DETECTION_MARKS[suffix]
    with path.open("rb") as file:
        opening = file.read(EXAMINED_BYTES)
        file.seek(max(len(opening), path.stat().st_size - EXAMINED_BYTES))
        return name if re.search(mark, opening + file.read()) else None


def refuse_other_formats(folder: Path, files: Sequence[Path]) -> None:
    """For a folder in which no classes were found: says what it holds instead, if that is known."""
    for suffix in DETECTION_MARKS:
        for path in [path for path in files if path.suffix.lower() == suffix][:EXAMINED_FILES]:
            if name := detection_format(path):
                raise BitfleetError(
                    f"{folder} is an export for object detection or segmentation ({name}, as in "
                    f"{path.relative_to(folder).as_posix()}). bitfleet gives a whole photo one class: export "
                    "the project for classification, or cut the objects out into a folder for each class."
                )
    refuse_unread_tables(files)


def refuse_unread_tables(files: Sequence[Path]) -> None:
    for path in files:
        if name := PACKED.get(path.suffix.lower()):
            raise BitfleetError(
                f"{path} is in the {name} format, which bitfleet does not read. Save its photos as files, "
                "in a folder for each class or with their labels in a labels.csv, and move it elsewhere."
            )
        if path.suffix.lower() in SPREADSHEETS and not path.name.startswith("~$"):
            raise BitfleetError(
                f"{path} is a spreadsheet, which bitfleet does not read. If it labels the photos, save it as "
                "labels.csv in UTF-8; otherwise move it elsewhere."
            )
