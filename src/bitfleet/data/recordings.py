"""Frames that a camera recorded, in a folder or a video, with or without labels."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bitfleet.data.dataset import UNLABELLED, Fit, Shape, Split, fit_for, label_key, label_positions, some_of
from bitfleet.data.decoding.video import Loss
from bitfleet.data.frames import frame_files
from bitfleet.data.listing import is_image, is_video, list_files, natural_key
from bitfleet.data.loading import check_shape
from bitfleet.data.photo_cache import open_photo_cache
from bitfleet.data.photo_sets.label_tables import read_label_table
from bitfleet.data.photo_sets.layout import DECISIVE_TABLES, label_tables, places_by_table
from bitfleet.data.photo_sets.masks import without_masks
from bitfleet.errors import BitfleetError, quoted

MAX_RECORDING_BYTES = 16 << 30  # on disk, at the model's input size
MOST_FRAMES_STATED = 10**7  # in the table of a video whose length damage has hidden
FRAME_RANGE = re.compile(r"(?:.*#)?(\d{1,12})(?:\s*(?:-|–|\.\.)\s*(\d{1,12}))?")


@dataclass(frozen=True)
class Recording(Split):
    notes: tuple[str, ...] = ()  # sentences that the user should see


def load_recording(
    path: str | os.PathLike[str],
    shape: Shape,
    model_labels: Sequence[str],
    max_bytes: int = MAX_RECORDING_BYTES,
    *,
    fit: Fit | None = None,
) -> Recording:
    """The frames of a folder, video or animation, memory-mapped, for a `Stream` in the order `recorded`.

    A file's label comes from a label table, or from a subfolder named after one of the model's classes.
    A video's frames have theirs in a CSV file of the video's name. Others have the label `UNLABELLED`.
    """
    path, fit, shape = Path(path).expanduser(), fit_for(shape, fit), check_shape(shape)
    files, names, notes = _labelled_files(path, model_labels)
    with open_photo_cache(path, "recording", files) as cache:
        cache.decode([(shape, fit)], max_bytes // math.prod(shape))
        frame_names: list[str] = []
        for file in files:
            own, losses = [names.get(file, "")] * cache.frame_count(file, (shape, fit)), cache.losses(file)
            notes += [loss.message for loss in losses]
            if table := cache.is_animated(file) and _frame_table(
                file, is_alone=len(files) == 1 and not names
            ):
                numbers, length = _frame_numbers(len(own), losses)
                given = _frame_labels(table, length)
                own[: len(numbers)] = [given.get(number, own[0]) for number in numbers]
                if len(numbers) < len(own):
                    notes.append(f"The last {len(own) - len(numbers):,} frames get no label from {table}.")
            frame_names += own
        images = cache.images(files, (shape, fit))
    distinct = sorted(set(frame_names) - {""})
    position_of = dict(zip(distinct, label_positions(distinct, model_labels, str(path)), strict=True))
    labels = np.array([position_of.get(name, UNLABELLED) for name in frame_names], np.int64)
    return Recording(images, labels, (*notes, *cache.notes))


def _labelled_files(
    folder: Path, model_labels: Sequence[str]
) -> tuple[list[Path], dict[Path, str], list[str]]:
    """The files in their order, the class names of those that have one, and notes."""
    if folder.is_file():
        return [folder], {}, []
    everything = list_files(folder)
    files, notes = frame_files(folder, everything)
    files, mask_notes = without_masks(folder, files)
    notes += mask_notes
    # A table that is named after a video or an animation labels that one's frames.
    stems = {path.with_suffix("") for path in files}
    tables = [table for table in label_tables(everything, files) if table.with_suffix("") not in stems]
    decisive = [table for table in tables if table.name.lower() in DECISIVE_TABLES]
    if len(files) == 1 and is_video(files[0]):
        tables = decisive = []
    places = places_by_table(folder, files, decisive or tables, "frame")
    if decisive and not places:
        raise BitfleetError(
            f"{decisive[0]} names no frame. Each row is a file and its class, such as frame1.jpg,cat."
        )
    classes = set(map(label_key, model_labels))
    if decisive or not (names := _class_folders(folder, files, classes)):
        return files, {path: place.label for path, place in places.items()}, notes
    for path, (label, _) in places.items():
        if label_key(label) in classes - {label_key(names.setdefault(path, label))}:
            raise BitfleetError(
                f"{path} is in the class folder {quoted(names[path])}, but a table labels it "
                f"{quoted(label)} ({some_of([table.name for table in tables], 3)}). Correct one of them, or "
                "name the table labels.csv to use it."
            )
    return sorted(files, key=lambda path: natural_key(path.name)), names, notes


def _class_folders(folder: Path, files: Sequence[Path], classes: set[str]) -> dict[Path, str]:
    """Each file's subfolder, if those are named after classes."""
    depth = len(folder.parts)
    while True:
        names = {path: path.parts[depth] for path in files if len(path.parts) > depth + 1}
        if not classes.isdisjoint(map(label_key, set(names.values()))):
            return names
        if len(set(names.values())) != 1:  # the subfolders are days or cameras, not classes
            return {}
        depth += 1  # an archive's wrapping


def _frame_table(video: Path, is_alone: bool) -> Path | None:
    """`clip.csv` for `clip.mp4`; or `labels.csv`, if nothing else beside it has frames."""
    beside = {path.name.lower(): path for path in video.parent.iterdir()}
    is_alone = is_alone and sum(is_image(path) or is_video(path) for path in beside.values()) == 1
    return beside.get(f"{video.stem.lower()}.csv") or (beside.get("labels.csv") if is_alone else None)


def _frame_numbers(decoded: int, losses: Sequence[Loss]) -> tuple[list[int], int | None]:
    """The numbers of the decoded frames, as far as they are certain; and the video's length, if that is."""
    numbers: list[int] = []
    start = 0
    for loss in losses:
        numbers += range(start, loss.start)
        if loss.frames is None:
            return numbers, None
        start = loss.start + loss.frames
    numbers += range(start, start + decoded - len(numbers))
    return numbers, numbers[-1] + 1


def _frame_labels(table: Path, length: int | None) -> dict[int, str]:
    """A row is a frame's number, from 0, or a range such as 10-25."""
    length = length or MOST_FRAMES_STATED
    rows = [row for row in read_label_table(table, FRAME_RANGE.fullmatch) if row.has_label]
    if not rows:
        raise BitfleetError(
            f"{table} names no frame. Each row is frame numbers and a class, such as 0-24,cat."
        )
    given: dict[int, str] = {}
    for row in rows:
        span = FRAME_RANGE.fullmatch(row.file)
        frames = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not frames or frames.stop > length:
            raise BitfleetError(
                f"{table}, line {row.line}: {quoted(row.file)} is not a frame or a range of frames within "
                f"0-{length - 1}."
            )
        for frame in frames:
            if label_key(given.setdefault(frame, row.label)) != label_key(row.label):
                both = some_of([given[frame], row.label])
                raise BitfleetError(f"{table}, line {row.line}: frame {frame} has two labels: {both}.")
    return given
