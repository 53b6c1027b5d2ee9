"""A model of either family beside other networks: the time and the accuracy of each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bitfleet import families
from bitfleet.data import (
    CLEAN,
    CORRUPTIONS,
    Dataset,
    Schedule,
    Shape,
    Stream,
    load_datasets,
    seen_in_training_note,
)
from bitfleet.data.accuracy import Share
from bitfleet.data.dataset import UNLABELLED, label_positions
from bitfleet.data.images import fit_images
from bitfleet.exporter.self_check import check_images
from bitfleet.graphs.graph import Array
from bitfleet.importer.preprocessing import Preprocessing
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.peer_timing.peer_file import PeerFile
from bitfleet.peer_timing.peer_reading import read_peer
from bitfleet.peer_timing.timing import FRAMES, Contender, cycling, stepping, time_interleaved

SEVERITY = 5
# Frames for each corruption: 600 thumbnails, and fewer of larger images, which take longer to corrupt.
_CORRUPTED_PIXELS = 600 * 32 * 32
_LEAST_CORRUPTED = 100


@dataclass(frozen=True)
class Peers:
    files: Sequence[Path] = ()
    preprocessing: Preprocessing | None = None  # found on held-out images, unless given
    labels: tuple[str, ...] | None = None


@dataclass
class Entry:
    contender: Contender
    shape: Shape
    file_bytes: int
    answers: Callable[[Array], Array] | None = None  # the data's class for each uint8 image, in order
    reset: Callable[[], None] = lambda: None
    preprocessing: Preprocessing | None = None
    accuracy: dict[str, Share] = field(default_factory=dict)  # "clean" and "corrupted"


@dataclass(frozen=True)
class SideBySide:
    architecture: families.AnyArchitecture
    methods: dict[str, Entry]
    peers: list[Entry]
    notes: list[str]

    @property
    def entries(self) -> list[Entry]:
        return [*self.methods.values(), *self.peers]

    def speed_up_over(self, other: Entry) -> float:
        """How many times as fast the default method predicts and adapts."""
        return other.contender.median / self.methods[DEFAULT_METHOD].contender.median


def side_by_side(
    model: families.AnyModel,
    peers: Peers,
    data: str | None,
    seconds: float = 5,
    methods: Sequence[str] = (),
    images: int | None = None,
) -> SideBySide:
    """Without `data` nothing is scored. `images` limits the test images, clean and for each corruption."""
    shape = model.architecture.input_shape
    files = [PeerFile(path, max(shape[:2])) for path in peers.files]
    shapes = list(dict.fromkeys([shape, *(peer.shape for peer in files)]))
    datasets = dict(zip(shapes, load_datasets(data, shapes, fit=model.fit), strict=True)) if data else {}
    own = {
        method: _own_entry(model, method, datasets.get(shape))
        for method in dict.fromkeys([UNADAPTED, DEFAULT_METHOD, *methods])
    }
    others = [_peer_entry(peer, peers, datasets.get(peer.shape)) for peer in files]
    result = SideBySide(model.architecture, own, others, [])
    time_interleaved([entry.contender for entry in result.entries], seconds)
    if datasets:
        _score(result.entries, datasets, images)
        result.notes.extend(datasets[shape].notes)
        result.notes.extend(filter(None, [seen_in_training_note(model.metadata, CORRUPTIONS)]))
    return result


def _timed_images(shape: Shape, dataset: Dataset | None) -> Array:
    return check_images(shape, FRAMES) if dataset is None else np.array(dataset.test.images[:FRAMES])


def _own_entry(model: families.AnyModel, method: str, dataset: Dataset | None) -> Entry:
    runtime, shape = families.open_runtime(model, method), model.architecture.input_shape
    contender = stepping(runtime, _timed_images(shape, dataset), f"{families.family_of(model).name} network")
    entry = Entry(contender, shape, len(families.encode_model(model)), reset=runtime.reset)
    if dataset is not None:
        classes = np.full(len(model.labels), UNLABELLED)
        classes[label_positions(dataset.labels, model.labels, dataset.name)] = np.arange(len(dataset.labels))
        entry.answers = lambda images: classes[runtime.run(images).argmax(1)]
    return entry


def _peer_entry(peer: PeerFile, peers: Peers, dataset: Dataset | None) -> Entry:
    reading = None if dataset is None else read_peer(peer, dataset, peers.preprocessing, peers.labels)
    prepare = Preprocessing() if reading is None else reading.preprocessing
    feeds = [
        peer.feed(prepare(image)) for image in _timed_images(peer.shape, dataset)
    ]  # this favours the peer
    kind = f"{peer.engine_name}, {np.dtype(peer.dtype).name} input"
    entry = Entry(
        Contender(peer.path.name, kind, cycling(peer.engine, feeds)), peer.shape, peer.path.stat().st_size
    )
    if reading is not None:
        entry.answers, entry.preprocessing = reading.answers, reading.preprocessing
    return entry


def _score(entries: list[Entry], datasets: dict[Shape, Dataset], images: int | None) -> None:
    """All see the same frames. A corruption falls on the largest, as on a camera's, before any resizing."""
    largest = max(datasets, key=math.prod)
    count = min(images or math.inf, len(datasets[largest].test))
    each = int(min(count, images or max(_LEAST_CORRUPTED, _CORRUPTED_PIXELS // math.prod(largest[:2]))))

    def measure(
        column: str, group: list[Entry], source: Shape, corruptions: Sequence[str], frames: int
    ) -> None:
        stream = Stream(datasets[source].test, Schedule.sequence(corruptions, SEVERITY, frames), frames)
        right = np.zeros(len(group), np.int64)
        for entry in group:
            entry.reset()
        for chunk in stream.chunks():
            fitted = {
                shape: fit_images(chunk.images, shape, "whole") for shape in {entry.shape for entry in group}
            }
            right += [
                np.sum(entry.answers(fitted[entry.shape]) == chunk.labels) for entry in group if entry.answers
            ]
        for entry, own in zip(group, right.tolist(), strict=True):
            entry.accuracy[column] = Share.of(own, frames)

    for shape in datasets:
        measure("clean", [entry for entry in entries if entry.shape == shape], shape, [CLEAN], int(count))
    measure("corrupted", entries, largest, CORRUPTIONS, each * len(CORRUPTIONS))
