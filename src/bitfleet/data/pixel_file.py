"""One file of decoded frames in the photo cache."""

import math
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from bitfleet.data.dataset import Fit, Shape
from bitfleet.data.decoding import decoded_side

BLOCK_BYTES = 1 << 20


class PixelFile:
    """Frames of one shape and fit, back to back. `rows` says where each source file's are, by its digest.

    Known rows are never written over, so a run in progress keeps the data that it has mapped.
    """

    def __init__(self, path: Path, shape: Shape, fit: Fit, record: dict[str, Any] | None) -> None:
        self.path, self.shape, self.fit = path, shape, fit
        self.decoded_side = decoded_side(max(shape[:2]))
        self._row_bytes = math.prod(shape)
        self.rows: dict[str, range] = {}
        self._contents: list[tuple[str, int]] = []
        self._length = self._checksum = 0
        if record and path.is_file():
            for digest, frames in record["contents"]:
                self._add(digest, frames)
            with path.open("rb") as file:
                for block in self._blocks(file, range(self._length)):
                    self._checksum = zlib.crc32(block, self._checksum)
        if not record or self._checksum != record["checksum"]:
            self._start_again()
            path.unlink(missing_ok=True)
            path.touch()

    @property
    def record(self) -> dict[str, Any]:
        """For the index, from which the file is opened again."""
        return {"contents": self._contents, "checksum": self._checksum}

    @contextmanager
    def appending(self, digest: str) -> Iterator[Callable[[np.ndarray], None]]:
        """A function that writes a source file's next frame. They count only if the block succeeds."""
        checksum, frames = self._checksum, 0

        def write(pixels: np.ndarray) -> None:
            nonlocal checksum, frames
            file.write(pixels.data)
            checksum, frames = zlib.crc32(pixels.data, checksum), frames + 1

        with self.path.open("rb+") as file:
            file.seek(self._length * self._row_bytes)
            try:
                yield write
                file.flush()
                self._add(digest, frames)
                self._checksum = checksum
            finally:
                file.truncate(self._length * self._row_bytes)

    def first_frames(self, digests: Sequence[str]) -> np.ndarray:
        """A copy in memory, which leaves the file's order as it is."""
        return np.asarray(self._mapped()[[self.rows[digest].start for digest in digests]])

    def arranged(self, digests: Sequence[str], kept: Collection[str]) -> np.ndarray:
        """These files' frames, in this order, as a memory map. Others go, unless they are `kept`."""
        order = [*digests, *sorted(set(kept) - set(digests))]
        if order != [digest for digest, _ in self._contents]:
            self._rewrite(order)
        return self._mapped()[: sum(len(self.rows[digest]) for digest in digests)]

    def _rewrite(self, order: list[str]) -> None:
        partial = self.path.with_suffix(".partial")  # a fixed name: a kill leaves one at most
        checksum, old_rows = 0, self.rows
        with self.path.open("rb") as old, partial.open("wb") as new:
            for digest in order:
                for block in self._blocks(old, old_rows[digest]):
                    new.write(block)
                    checksum = zlib.crc32(block, checksum)
        partial.replace(self.path)
        self._start_again()
        for digest in order:
            self._add(digest, len(old_rows[digest]))
        self._checksum = checksum

    def _mapped(self) -> np.ndarray:
        return np.memmap(self.path, np.uint8, "r", shape=(self._length, *self.shape))

    def _blocks(self, file: IO[bytes], rows: range) -> Iterator[bytes]:
        file.seek(rows.start * self._row_bytes)
        for left in range(len(rows) * self._row_bytes, 0, -BLOCK_BYTES):
            yield file.read(min(left, BLOCK_BYTES))

    def _start_again(self) -> None:
        self.rows, self._contents, self._length, self._checksum = {}, [], 0, 0

    def _add(self, digest: str, frames: int) -> None:
        self.rows[digest] = range(self._length, self._length + frames)
        self._contents.append((digest, frames))
        self._length += frames
