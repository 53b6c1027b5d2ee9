"""Decodes photos once into memory-mapped files, so that a data set may be larger than RAM.

An entry of the cache is a folder for one source. It has a pixel file for each view, and `index.json`,
which holds each source file's stamp and the digest of its content, and the digests in each pixel file.
A file whose stamp has changed is hashed again; only content that the cache has not seen is decoded.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bitfleet.data.cache_folder import cache_folder
from bitfleet.data.dataset import Fit, Shape
from bitfleet.data.decoding import pictures
from bitfleet.data.decoding.depth import common_depth
from bitfleet.data.decoding.stills import check_file_size, file_depth
from bitfleet.data.decoding.video import DamagedFrames, Loss
from bitfleet.data.images import fit_picture
from bitfleet.data.listing import is_video
from bitfleet.data.pixel_file import PixelFile
from bitfleet.errors import BitfleetError
from bitfleet.files import file_lock, write_atomically

VERSION = 4  # of the layout, the preprocessing and what is remembered
DAMAGED_SHOWN = 10
Item = TypeVar("Item")
View = tuple[Shape, Fit]


@contextmanager
def open_photo_cache(source: Path, purpose: str, paths: Sequence[Path]) -> Iterator["PhotoCache"]:
    """The entry for these files of a source, locked so that parallel workers decode them only once."""
    key = json.dumps([VERSION, str(source.resolve()), purpose])
    folder = cache_folder() / "photos" / hashlib.sha256(key.encode()).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # the photos may be private
    with file_lock(folder / "lock"):
        cache = PhotoCache(folder, paths)
        try:
            yield cache
        finally:
            cache.save()


class PhotoCache:
    """`digests` has a hash of each file's content, in hexadecimal. `notes` are for the user."""

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        self._folder, self._saved = folder, b""
        index: dict[str, Any] = {"files": {}, "animated": {}, "depth": None, "pixels": {}, "remembered": []}
        with suppress(FileNotFoundError, ValueError):  # a new or damaged entry is simply filled again
            checksum, text = (folder / "index.json").read_bytes().split(b"\n", 1)
            if int(checksum) == zlib.crc32(text):
                index, self._saved = json.loads(text), text

        names = {path: os.path.abspath(path) for path in paths}
        self._files = {
            name: _survey(path, index["files"].get(name))
            for path, name in _progress(list(names.items()), "Checking photos")
        }
        self.digests: dict[Path, str] = {path: self._files[name][1] for path, name in names.items()}
        self._depth, self.notes = common_depth(depth for _, _, depth in self._files.values())
        self._animated, self._remembered = dict(index["animated"]), index["remembered"]
        self._pixel_records = index["pixels"] if index["depth"] == self._depth else {}
        self._pixel_files: dict[View, PixelFile] = {}

    def decode(self, views: Sequence[View], most_frames: int | None = None) -> None:
        """Decodes new content once for all the views. Damaged files are named in an error.

        Each file gives its first frame. With `most_frames` it gives all, and more than that are refused.
        """
        problems, room = [], most_frames
        for path, digest in _progress(list(self.digests.items()), "Decoding"):
            lacking = [file for file in map(self._pixels, dict.fromkeys(views)) if digest not in file.rows]
            try:
                for side in {file.decoded_side for file in lacking}:
                    self._decode_file(path, [file for file in lacking if file.decoded_side == side], room)
                if room is not None and (room := room - self.frame_count(path, views[0])) < 0:
                    raise OverflowError
            except BitfleetError as error:
                problems.append(str(error))
            except OverflowError:
                raise BitfleetError(
                    f"At {path}, the recording passes the limit of {most_frames:,} frames of this size."
                ) from None
        if problems:
            hidden = len(problems) - DAMAGED_SHOWN
            more = f" So are {hidden} more files." if hidden > 0 else ""
            them = "them" if len(problems) > 1 else "it"
            advice = f" Convert, replace or remove {them}; the other files need no decoding again."
            raise BitfleetError(" ".join(problems[:DAMAGED_SHOWN]) + more + advice * (len(self.digests) > 1))

    def images(self, paths: Sequence[Path], view: View) -> np.ndarray:
        """The decoded files' frames as a read-only memory map [N, H, W, C]."""
        return self._pixels(view).arranged([self.digests[path] for path in paths], set(self.digests.values()))

    def first_frames(self, digests: Sequence[str], view: View) -> np.ndarray:
        """A few decoded files, in memory."""
        return self._pixels(view).first_frames(digests)

    def frame_count(self, path: Path, view: View) -> int:
        return len(self._pixels(view).rows[self.digests[path]])

    def is_animated(self, path: Path) -> bool:
        return self.digests[path] in self._animated

    def losses(self, path: Path) -> list[Loss]:
        """The stretches that a damaged video lacks."""
        return [Loss(*loss) for loss in self._animated.get(self.digests[path], [])]

    def remembered(self, inputs: Any, compute: Callable[[], Any]) -> Any:
        """What `compute` gave for these inputs, if they are the last ones. Both are JSON values."""
        key = hashlib.sha256(json.dumps([self._depth, inputs]).encode()).hexdigest()
        if self._remembered[:1] != [key]:
            self._remembered = [key, compute()]
        return self._remembered[1]

    def save(self) -> None:
        index = {
            "files": self._files,
            "animated": self._animated,
            "depth": self._depth,
            "pixels": self._pixel_records
            | {file.path.name: file.record for file in self._pixel_files.values()},
            "remembered": self._remembered,
        }
        if (text := json.dumps(index).encode()) != self._saved:
            write_atomically(self._folder / "index.json", b"%d\n%s" % (zlib.crc32(text), text))

    def _pixels(self, view: View) -> PixelFile:
        if view not in self._pixel_files:
            shape, fit = view
            name = f"{'x'.join(map(str, shape))}-{fit}.u8"
            record = self._pixel_records.get(name)
            self._pixel_files[view] = PixelFile(self._folder / name, shape, fit, record)
        return self._pixel_files[view]

    def _decode_file(self, path: Path, files: list[PixelFile], room: int | None) -> None:
        digest, losses = self.digests[path], []
        with ExitStack() as stack:
            writers = [stack.enter_context(file.appending(digest)) for file in files]
            for count, picture in enumerate(pictures(path, files[0].decoded_side, self._depth), 1):
                if isinstance(picture, DamagedFrames):
                    losses.append(picture.loss)
                    self._animated[digest] = losses
                    continue
                for file, write in zip(files, writers, strict=True):
                    write(fit_picture(picture, file.shape, file.fit))
                if picture.number is not None:
                    self._animated[digest] = losses
                if room is None:
                    break
                if count > room:
                    raise OverflowError


def _survey(path: Path, known: list[Any] | None) -> list[Any]:
    """The file's stamp, digest and depth; as they are known, if the stamp is the same."""
    status = path.stat()
    # ctime moves even when a copy or an editor preserves size and modification time.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if known and known[0] == stamp:
        return known
    if not is_video(path):
        check_file_size(path)
    with path.open("rb") as file:
        return [stamp, hashlib.file_digest(file, "sha256").hexdigest()[:24], file_depth(path)]


def _progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, description, console=console, transient=True)
