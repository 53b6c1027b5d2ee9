"""Loads the images that a fleet file names, at the input shape of whichever model is to see them."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bitfleet.config.yaml_input import Document, KeyPath, match_choice
from bitfleet.data import Dataset, Fit, Shape, Split, align_labels, load_dataset, load_recording
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.search.images import CALIBRATION_IMAGES, spread_order
from bitfleet.simulator.fleet_file import FleetFile
from bitfleet.simulator.workspace import Workspace

# Every worker holds these images.
MAX_SPLIT_BYTES = 128 << 20
MAX_RECORDED_BYTES = 512 << 20


@contextmanager
def blaming(document: Document[FleetFile], key: KeyPath) -> Iterator[None]:
    try:
        yield
    except BitfleetError as error:
        raise document.error(key, str(error)) from error
    except OSError as error:
        raise document.error(key, f"{error.filename}: {error.strerror}") from error


def resolve(typed: str, names: list[str], folder: Path) -> StrPath:
    # Absolute, or else ./cifar10 beside a fleet in the current folder would turn into the name.
    return match_choice(typed, names) or (folder / os.path.expanduser(typed)).absolute()


@dataclass(frozen=True, eq=False)
class Sources:
    """Fills `workspace`. Each `add` says whether it loaded anything, which workers then lack."""

    document: Document[FleetFile]
    folder: Path
    data: StrPath
    labels: tuple[str, ...]
    fit: Fit
    workspace: Workspace
    notes: list[str] = field(default_factory=list)  # what the loaders say of the images

    def dataset(self, shape: Shape) -> Dataset:
        """With all its training images, which reflux uses."""
        dataset = align_labels(load_dataset(self.data, shape, fit=self.fit), self.labels)
        return replace(dataset, held_out=_thinned(dataset.held_out), test=_thinned(dataset.test))

    def add_dataset(self, shape: Shape) -> bool:
        if shape in self.workspace.datasets:
            return False
        dataset, calibration = self.dataset(shape), max(CALIBRATION_IMAGES, 8 * len(self.labels))
        self.workspace.datasets[shape] = replace(
            dataset, train=dataset.train and _thinned(dataset.train, calibration)
        )
        self.notes.extend(dataset.notes)
        return True

    def add_recordings(self, name: str, shape: Shape) -> bool:
        """Those of the group with this name."""
        index, group = next((at, g) for at, g in enumerate(self.document.value.groups) if g.name == name)
        recordings = self.workspace.recordings
        held = len(recordings)
        for key, labels in (("folder", self.labels), ("unknown_data", ())):
            if (typed := getattr(group.stream, key)) is None or (key, typed, shape) in recordings:
                continue
            room = MAX_RECORDED_BYTES - sum(recording.images.nbytes for recording in recordings.values())
            with blaming(self.document, ["groups", index, "stream", key]):
                recording = load_recording(
                    resolve(typed, [], self.folder), shape, labels, max_bytes=room, fit=self.fit
                )
            recordings[key, typed, shape] = recording
            self.notes.extend(recording.notes)
        return len(recordings) > held


def _thinned(split: Split, most: int | None = None) -> Split:
    """A fixed sample, in the classes' proportions, of a split that is too large to hand to workers."""
    count = min(most or len(split), MAX_SPLIT_BYTES // math.prod(split.images.shape[1:]))
    return split if count >= len(split) else split[np.sort(spread_order(split.labels, 0)[:count])]
