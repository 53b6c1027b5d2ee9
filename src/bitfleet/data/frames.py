"""The frames in a folder, an animation or a video, one at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitfleet.data.dataset import Fit, Shape, fit_for, some_of
from bitfleet.data.decoding import decoded_side, pictures
from bitfleet.data.decoding.depth import common_depth
from bitfleet.data.decoding.stills import file_depth
from bitfleet.data.images import fit_picture
from bitfleet.data.listing import is_image, is_video, list_files
from bitfleet.errors import BitfleetError


class Frame(NamedTuple):
    name: str  # the file's path within the folder; `clip.mp4#12` in a video or animation, from 0
    image: np.ndarray  # uint8 [H, W, C]


class FrameSource:
    """Iterates over frames in natural order. A damaged file or stretch of video yields its error instead.

    One frame is in memory at a time. `notes` are sentences that the user should see.
    """

    def __init__(self, path: str | os.PathLike[str], shape: Shape, *, fit: Fit | None = None) -> None:
        path = Path(path).expanduser()
        self._folder, self._shape = path.parent if path.is_file() else path, shape
        self._fit = fit_for(shape, fit)
        self._files, left_out = ([path], []) if path.is_file() else frame_files(path, list_files(path))
        self._depth, depth_notes = common_depth(map(file_depth, self._files))
        self.notes = (*left_out, *depth_notes)

    def __iter__(self) -> Iterator[Frame | BitfleetError]:
        for path in self._files:
            name = path.relative_to(self._folder).as_posix()
            try:
                for picture in pictures(path, decoded_side(max(self._shape[:2])), self._depth):
                    if isinstance(picture, BitfleetError):
                        yield picture
                        continue
                    suffix = "" if picture.number is None else f"#{picture.number}"
                    yield Frame(name + suffix, fit_picture(picture, self._shape, self._fit))
            except BitfleetError as error:
                yield error
            except OSError as error:
                yield BitfleetError(f"{path}: {error.strerror}")


def frame_files(folder: Path, files: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """A folder's images or, if it has none, its videos; and a note on any videos that are left out."""
    images, videos = list(filter(is_image, files)), list(filter(is_video, files))
    if not images and not videos:
        raise BitfleetError(f"{folder} holds no images or videos.")
    if images and videos:
        return images, [f"Videos among the images are left out: {some_of([v.name for v in videos], 3)}."]
    return images or videos, []
