"""The frames that a camera would see, generated on demand.

Every frame is a function of the stream's seed and its own number. So a stream of any length takes
no memory, can be entered anywhere, and is the same whatever the size of its chunks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bitfleet.data.backdrops import SENSOR_NOISE_LEVELS, drawn_objects, idle_frames, with_noise
from bitfleet.data.dataset import UNLABELLED, Shape, Split
from bitfleet.data.images import fit_images
from bitfleet.data.randomness import derive_seeds, permutation
from bitfleet.data.scene import Content, Scene
from bitfleet.data.schedules import Domain, Schedule
from bitfleet.errors import BitfleetError, unknown_name

ORDERS = ("shuffled", "class-runs", "still", "mixed", "recorded")
DEFAULT_RUN_LENGTHS = {"class-runs": 50, "still": 100}
CHUNK_FRAMES = 1024
CHUNK_BYTES = 4 << 20


class StoredDomains(Protocol):
    """Images that exist already under each corruption, such as a released benchmark's."""

    @property
    def labels(self) -> np.ndarray: ...

    def read(self, rows: np.ndarray, domain: Domain) -> np.ndarray: ...


@dataclass(frozen=True)
class Chunk:
    """Frames: their numbers, uint8 images [N, H, W, C], labels, indices into `domains`, and `Content`s.

    Idle frames and unknown objects have the label `UNLABELLED`.
    """

    frames: np.ndarray
    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    contents: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)


@dataclass(frozen=True, eq=False)
class Stream:
    """`frames` frames drawn from `source` in one of `ORDERS`, under the schedule's domains.

    - `shuffled`: every image once in random order, then again in another.
    - `class-runs`: `run_length` images of one class, then of another; a run may be the whole stream.
    - `still`: one scene for `run_length` frames, with fresh sensor noise on each.
    - `mixed`: shuffled, and the schedule's domains take turns frame by frame.
    - `recorded`: the source's own order, looping.

    A `scene` puts idle frames and unknown objects between the source's images, which keep their order.
    """

    source: Split | StoredDomains
    schedule: Schedule
    frames: int
    order: str = "shuffled"
    seed: int = 0
    run_length: int | None = None
    scene: Scene = Scene()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        if self.order not in ORDERS:
            raise unknown_name("order", self.order, ORDERS)
        if self.frames < 1 or self._run_length < 1:
            raise BitfleetError("A stream, and a run in it, need at least one frame.")
        if len(self.source.labels) == 0:
            raise BitfleetError("A stream needs at least one image to draw from.")

    @property
    def domains(self) -> tuple[Domain, ...]:
        return self.schedule.domains

    @property
    def order_description(self) -> str:
        return (
            f"{self.order} (runs of {self._run_length:,})"
            if self.order in DEFAULT_RUN_LENGTHS
            else self.order
        )

    def chunks(self, size: int | None = None, start: int = 0, stop: int | None = None) -> Iterator[Chunk]:
        """The frames from `start` up to `stop`, `size` at a time; by default a few megabytes at most."""
        if size is None:
            size = min(CHUNK_FRAMES, max(1, CHUNK_BYTES // math.prod(self._shape)))
        stop = self.frames if stop is None else min(stop, self.frames)
        for first in range(start, stop, size):
            yield self.take(np.arange(first, min(first + size, stop)))

    def take(self, frames: np.ndarray) -> Chunk:
        """Any one or more frames, by their numbers."""
        frames = np.asarray(frames, np.int64)
        contents, positions = self._contents_and_positions(frames)
        domains = self.domains_at(frames)
        images = np.empty((len(frames), *self._shape), np.uint8)
        labels = np.full(len(frames), UNLABELLED, np.int64)
        for content, number in np.unique(np.stack([contents, domains], 1), axis=0).tolist():
            places = np.flatnonzero((contents == content) & (domains == number))
            is_still = self.order == "still" and content != Content.IDLE
            shots = positions[places] // self._run_length if is_still else positions[places]
            distinct, repeats = np.unique(shots, return_inverse=True)
            shown, own_labels = self._shots(Content(content), distinct, self.domains[number])
            images[places], labels[places] = shown[repeats], own_labels[repeats]
            if is_still:
                seeds = derive_seeds(self.seed, "sensor", frames[places])
                images[places] = with_noise(images[places], SENSOR_NOISE_LEVELS, seeds)
        return Chunk(frames, images, labels, domains, contents)

    def contents_at(self, frames: np.ndarray) -> np.ndarray:
        """For each frame number, its `Content`."""
        return self._contents_and_positions(frames)[0]

    def rows_at(self, frames: np.ndarray) -> np.ndarray:
        """For frames that show a known object, which image of the source it is."""
        positions = self._contents_and_positions(frames)[1]
        return self._rows(positions // self._run_length if self.order == "still" else positions)

    def domains_at(self, frames: np.ndarray) -> np.ndarray:
        """For each frame number, its index into `domains`."""
        if self.order != "mixed":
            return self.schedule.domains_at(frames)
        return permutation(self.seed, "mixed", 0, len(self.domains))[frames % len(self.domains)]

    @property
    def _run_length(self) -> int:
        if self.run_length is None:
            return DEFAULT_RUN_LENGTHS.get(self.order, 1)
        return min(self.run_length, 2**62)

    @cached_property
    def _rows_by_class(self) -> list[np.ndarray]:
        labels = np.asarray(self.source.labels)
        rows = np.argsort(labels, kind="stable")
        return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)

    @cached_property
    def _shape(self) -> Shape:
        if isinstance(self.source, Split):
            return self.source.images.shape[1:]
        return self.source.read(np.zeros(1, np.int64), self.domains[0]).shape[1:]

    def _contents_and_positions(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        usual_visit = min(self._run_length, self.frames) if self.order == "still" else 1
        return self.scene.lay_out(frames, self.seed, usual_visit)

    def _shots(self, content: Content, shots: np.ndarray, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
        """The images and labels of one content, by their numbers among its kind."""
        if content == Content.OBJECT:
            rows = self._rows(shots)
            if not isinstance(self.source, Split):
                return self.source.read(rows, domain), self.source.labels[rows]
            seeds = derive_seeds(self.seed, "corruption", shots)
            return domain.apply(np.asarray(self.source.images[rows]), seeds), self.source.labels[rows]
        seeds, own = derive_seeds(self.seed, content.name, shots), self.scene.unknown_images
        if content == Content.IDLE:
            images = idle_frames(shots, self._shape, self.scene.idle_kinds, self.seed)
        elif own is None:
            images = drawn_objects(seeds, self._shape)
        else:
            shown = np.asarray(own[self._shuffled("unknown", shots, len(own))])
            images = fit_images(shown, self._shape, "whole")
        return domain.apply(images, seeds), np.full(len(shots), UNLABELLED)

    def _rows(self, shots: np.ndarray) -> np.ndarray:
        """Which image of the source each shot shows."""
        count = len(self.source.labels)
        if self.order == "recorded":
            return shots % count
        if self.order != "class-runs":
            return self._shuffled("images", shots, count)
        runs, within_run = np.divmod(shots, self._run_length)
        classes = self._shuffled("classes", runs, len(self._rows_by_class))
        shown_before = runs // len(self._rows_by_class) * self._run_length + within_run
        rows = np.empty_like(shots)
        for number in np.unique(classes):
            own, places = self._rows_by_class[number], classes == number
            rows[places] = own[self._shuffled(f"class {number}", shown_before[places], len(own))]
        return rows

    def _shuffled(self, purpose: str, positions: np.ndarray, count: int) -> np.ndarray:
        """Entries of an endless list made of one shuffle of range(count) after another."""
        laps, within_lap = np.divmod(positions, count)
        entries = np.empty_like(positions)
        for lap in np.unique(laps).tolist():
            places = laps == lap
            entries[places] = permutation(self.seed, purpose, lap, count)[within_lap[places]]
        return entries
