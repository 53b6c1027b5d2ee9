"""All that a worker needs besides its job. It refers to no file."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bitfleet.data import UNLABELLED, Dataset, Shape, Split, Stream
from bitfleet.data.sites import lessons_and_rest
from bitfleet.search import Scorer
from bitfleet.simulator.group import Group

Recordings = dict[tuple[str, str, Shape], Split]  # by the stream's key, the path as typed, and the shape


class Images(NamedTuple):
    """What a group's devices are scored on, and other images for whatever they learn with help."""

    learning: Split
    scored: Split


@dataclass(frozen=True, eq=False)
class Workspace:
    """Images are held at the input shape of each model that may see them."""

    seed: int
    camera_shape: Shape  # at which frames are corrupted, so that models of every size meet the same weather
    datasets: dict[Shape, Dataset] = field(default_factory=dict)
    recordings: Recordings = field(default_factory=dict)
    # By thread: the latest supernet's digest, and its scorer.
    scorers: dict[int, tuple[str, Scorer]] = field(default_factory=dict)
    _halves: dict[tuple[str, Shape], Images] = field(default_factory=dict)

    def stream_shape(self, group: Group, model_shape: Shape) -> Shape:
        return self.camera_shape if group.is_corrupted else model_shape

    def images(self, group: Group, model_shape: Shape) -> Images:
        shape, folder = self.stream_shape(group, model_shape), group.settings.stream.folder
        if folder is None:
            return Images(self.datasets[shape].held_out, self.datasets[shape].test)
        recording = self.recordings["folder", folder, shape]
        if not group.is_halved:
            return Images(recording, recording)
        if (folder, shape) not in self._halves:
            self._halves[folder, shape] = _halves(recording)
        return self._halves[folder, shape]

    def stream(self, group: Group, number: int, model_shape: Shape) -> Stream:
        return group.stream(number, self.images(group, model_shape).scored, self.unknown(group, model_shape))

    def unknown(self, group: Group, model_shape: Shape) -> np.ndarray | None:
        typed, shape = group.settings.stream.unknown_data, self.stream_shape(group, model_shape)
        return self.recordings["unknown_data", typed, shape].images if typed else None


def _halves(recording: Split) -> Images:
    """Frames without a label are divided like one more class."""
    halves = lessons_and_rest(recording.labels - UNLABELLED, len(recording))
    return Images(*(recording[np.sort(rows)] for rows in halves))
