"""Finds the files in a folder, in the order that a person would give them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from bitfleet.errors import BitfleetError

IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff",
    ".pgm", ".ppm", ".heic", ".heif", ".hif",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mjpeg", ".mjpg", ".mpg", ".mpeg", ".ts",
    ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".wmv", ".asf", ".flv", ".ogv", ".y4m",
    ".ivf",
})  # fmt: skip
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__"})


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The images in a folder and its subfolders in natural order: frame2 before frame10."""
    return [path for path in list_files(folder) if is_image(path)]


def list_files(folder: str | os.PathLike[str]) -> list[Path]:
    """All files in a folder and its subfolders in natural order, without what systems leave there."""
    if not Path(folder).is_dir():
        raise BitfleetError(f"{folder} is not a folder.")
    return list(_walk(Path(folder), frozenset()))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Orders digits by value, and ignores case and how accents are encoded."""
    parts = re.split(r"([0-9]+)", unicodedata.normalize("NFKD", name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    names = [name for name in os.listdir(folder) if name[0] != "." and name not in SYSTEM_FOLDERS]
    for entry in (folder / name for name in sorted(names, key=natural_key)):
        if entry.is_dir():
            yield from _walk(entry, ancestors | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry
