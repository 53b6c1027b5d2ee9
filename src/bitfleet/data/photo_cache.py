"""Decodes photos once into a memory-mapped file, so that a data set may be larger than RAM.

An entry of the cache is a folder for one source folder and shape. `index.json` holds each file's
stamp and the digest of its content, and the digest in each row of the pixel file. A file whose
stamp has changed is hashed again; only content that the cache has not seen is decoded.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from bitfleet.data.cache_folder import cache_folder
from bitfleet.data.dataset import Shape
from bitfleet.data.images import check_file_size, load_image
from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically

VERSION = 1  # of the layout and of the preprocessing
DAMAGED_SHOWN = 10
Item = TypeVar("Item")


@contextmanager
def open_photo_cache(source: Path, shape: Shape, purpose: str) -> Iterator["PhotoCache"]:
    """The cache entry for a folder, locked so that parallel workers decode it only once."""
    from filelock import FileLock

    key = json.dumps([VERSION, str(source.resolve()), shape, purpose])
    folder = cache_folder() / "photos" / hashlib.sha256(key.encode()).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # the photos may be private
    with FileLock(folder / "lock"):
        yield PhotoCache(folder, shape)


class PhotoCache:
    def __init__(self, folder: Path, shape: Shape) -> None:
        self._index_path = folder / "index.json"
        self._pixels_path = folder / "pixels.u8"
        self._shape = shape
        self._known_files: dict[str, list[str]] = {}
        self._files: dict[str, list[str]] = {}
        self._rows: list[str] = []
        self._checksum = 0
        try:
            index = json.loads(self._index_path.read_bytes())
            if index["checksum"] == _index_checksum(index["files"], index["rows"]):
                self._known_files = index["files"]
                if index["pixels_checksum"] == _file_checksum(self._pixels_path):
                    self._rows, self._checksum = index["rows"], index["pixels_checksum"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass  # a new or damaged entry is simply filled again

    def digests(self, paths: Sequence[Path]) -> list[str]:
        """A hash of each file's content, in hexadecimal."""
        return [self._digest(path) for path in _progress(paths, "Checking photos")]

    def images(self, paths: Sequence[Path]) -> np.ndarray:
        """The files as a read-only memory map [N, H, W, C]. Damaged ones are named in an error."""
        digests = [self._digest(path) for path in paths]
        changed = digests != self._rows
        problems = self._rewrite(paths, digests) if changed else []
        if changed or self._files != self._known_files:
            self._save_index()
        if problems:
            hidden = len(problems) - DAMAGED_SHOWN
            more = f" So are {hidden} more files." if hidden > 0 else ""
            raise BitfleetError(
                f"{' '.join(problems[:DAMAGED_SHOWN])}{more} Convert, replace or remove "
                f"{'them' if len(problems) > 1 else 'it'}; the other photos need no decoding again."
            )
        return np.memmap(self._pixels_path, np.uint8, "r", shape=(len(paths), *self._shape))

    def _digest(self, path: Path) -> str:
        name = os.path.abspath(path)
        if name not in self._files:
            status = path.stat()
            # ctime moves even when a copy or an editor preserves size and modification time.
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            known_stamp, digest = self._known_files.get(name, ("", ""))
            if known_stamp != stamp:
                check_file_size(path)
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()[:24]
            self._files[name] = [stamp, digest]
        return self._files[name][1]

    def _rewrite(self, paths: Sequence[Path], digests: list[str]) -> list[str]:
        """Writes the pixel file a row at a time, and returns what is wrong with the bad files."""
        row_bytes = int(np.prod(self._shape))
        old_rows = {digest: row for row, digest in enumerate(self._rows)}
        self._pixels_path.touch()
        partial = self._pixels_path.with_suffix(".partial")  # a fixed name: a kill leaves one at most
        problems, self._rows, self._checksum = [], [], 0
        with self._pixels_path.open("rb") as old, partial.open("wb") as new:
            for path, digest in zip(_progress(paths, "Decoding photos"), digests, strict=True):
                if digest in old_rows:
                    old.seek(old_rows[digest] * row_bytes)
                    pixels = old.read(row_bytes)
                else:
                    try:
                        pixels = load_image(path, self._shape).tobytes()
                    except BitfleetError as error:
                        problems.append(str(error))
                        continue
                new.write(pixels)
                self._rows.append(digest)
                self._checksum = zlib.crc32(pixels, self._checksum)
        partial.replace(self._pixels_path)
        return problems

    def _save_index(self) -> None:
        index = {
            "files": self._files,
            "rows": self._rows,
            "pixels_checksum": self._checksum,
            "checksum": _index_checksum(self._files, self._rows),
        }
        write_atomically(self._index_path, json.dumps(index))


def _index_checksum(files: dict[str, list[str]], rows: list[str]) -> int:
    return zlib.crc32(json.dumps([files, rows]).encode())


def _file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, description, console=console, transient=True)
