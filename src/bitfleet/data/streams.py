"""The frames that a camera would see, generated on demand.

Every frame is a function of the stream's seed and its own number. So a stream of any length takes
no memory, can be entered anywhere, and is the same whatever the size of its chunks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bitfleet.data.dataset import Split
from bitfleet.data.randomness import ImageRandom, derive_seeds, permutation
from bitfleet.data.schedules import Domain, Schedule
from bitfleet.errors import BitfleetError, unknown_name

ORDERS = ("shuffled", "class-runs", "still", "mixed", "recorded")
DEFAULT_RUN_LENGTHS = {"class-runs": 50, "still": 100}
SENSOR_NOISE_LEVELS = 2.0  # standard deviation between the frames of a still scene
CHUNK_FRAMES = 1024
CHUNK_BYTES = 4 << 20


class StoredDomains(Protocol):
    """Images that exist already under each corruption, such as a released benchmark's."""

    @property
    def labels(self) -> np.ndarray: ...

    def read(self, rows: np.ndarray, domain: Domain) -> np.ndarray: ...


@dataclass(frozen=True)
class Chunk:
    """Frames: their numbers, uint8 images [N, H, W, C], labels, and indices into `domains`."""

    frames: np.ndarray
    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray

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
    """

    source: Split | StoredDomains
    schedule: Schedule
    frames: int
    order: str = "shuffled"
    seed: int = 0
    run_length: int | None = None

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
            image_bytes = self._render(np.zeros(1, np.int64), self.domains[0], None).size
            size = min(CHUNK_FRAMES, max(1, CHUNK_BYTES // image_bytes))
        stop = self.frames if stop is None else min(stop, self.frames)
        for first in range(start, stop, size):
            yield self.take(np.arange(first, min(first + size, stop)))

    def take(self, frames: np.ndarray) -> Chunk:
        """Any one or more frames, by their numbers."""
        frames = np.asarray(frames, np.int64)
        scenes = frames // self._run_length if self.order == "still" else frames
        rows, domains = self._rows(scenes), self.domains_at(frames)
        images = np.empty(0, np.uint8)
        for number in np.unique(domains):
            places = np.flatnonzero(domains == number)
            distinct, first, repeats = np.unique(scenes[places], True, True)
            seeds = derive_seeds(self.seed, "corruption", distinct)
            rendered = self._render(rows[places[first]], self.domains[number], seeds)
            if images.size == 0:
                images = np.empty((len(frames), *rendered.shape[1:]), np.uint8)
            images[places] = rendered[repeats]
        if self.order == "still":
            images = _with_sensor_noise(images, derive_seeds(self.seed, "sensor", frames))
        return Chunk(frames, images, np.asarray(self.source.labels[rows], np.int64), domains)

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

    def _render(self, rows: np.ndarray, domain: Domain, seeds: np.ndarray | None) -> np.ndarray:
        if not isinstance(self.source, Split):
            return self.source.read(rows, domain)
        images = np.asarray(self.source.images[rows])
        return images if seeds is None else domain.apply(images, seeds)

    def _rows(self, scenes: np.ndarray) -> np.ndarray:
        """Which image of the source each scene shows."""
        count = len(self.source.labels)
        if self.order == "recorded":
            return scenes % count
        if self.order != "class-runs":
            return self._shuffled("images", scenes, count)
        runs, within_run = np.divmod(scenes, self._run_length)
        classes = self._shuffled("classes", runs, len(self._rows_by_class))
        shown_before = runs // len(self._rows_by_class) * self._run_length + within_run
        rows = np.empty_like(scenes)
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


def _with_sensor_noise(images: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    noise = ImageRandom(seeds, "sensor noise").normal(*images.shape[1:])
    noise *= SENSOR_NOISE_LEVELS
    noise += images
    return np.rint(noise, out=noise).clip(0, 255, out=noise).astype(np.uint8)
