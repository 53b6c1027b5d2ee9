"""How a peer's input is prepared and its outputs are named: as told, or as held-out images show."""

from dataclasses import dataclass, replace

import numpy as np

from bitfleet.data import DATASET_NAMES, Dataset, Split
from bitfleet.data.accuracy import Confusion
from bitfleet.data.dataset import UNLABELLED, label_positions, some_of
from bitfleet.errors import BitfleetError
from bitfleet.exporter.metadata import is_export, read_metadata
from bitfleet.graphs.graph import Array
from bitfleet.importer.diagnosis import better_reading, is_near_chance
from bitfleet.importer.preprocessing import USUAL, Preprocessing
from bitfleet.peer_timing.peer_file import PeerFile
from bitfleet.search.images import spread_order

TRIAL_IMAGES = 200


@dataclass(frozen=True)
class PeerReading:
    peer: PeerFile
    preprocessing: Preprocessing
    classes: Array  # for each output, its class in the data, or UNLABELLED

    def answers(self, images: Array) -> Array:
        outputs = [self.peer.scores(self.peer.feed(self.preprocessing(image))).argmax() for image in images]
        return self.classes[outputs]


def read_peer(
    peer: PeerFile, dataset: Dataset, preprocessing: Preprocessing | None, names: tuple[str, ...] | None
) -> PeerReading:
    """Without `preprocessing`, the convention that scores best. No test image is looked at."""
    if preprocessing and not preprocessing.suits(peer.shape[2]):
        raise BitfleetError(f"{peer.path} takes grey images, so its mean and deviation are one number each")
    sample = dataset.held_out[spread_order(dataset.held_out.labels, 0)[:TRIAL_IMAGES]]
    if not len(sample):
        raise BitfleetError(f"{dataset.name} has no held-out images to check the peer's input on")
    classes = _classes(peer, dataset, names)
    trials = []
    for convention in [preprocessing] if preprocessing else _conventions(peer, sample.images):
        reading = PeerReading(peer, convention, classes)
        trials.append(
            (Confusion.of(sample.labels, reading.answers(sample.images), len(dataset.labels)), reading)
        )
    confusion, best = max(trials, key=lambda trial: trial[0].accuracy.value)
    if names is None and peer.classes == len(dataset.labels):
        _require_best_order(best, sample, dataset.labels)
    if is_near_chance(confusion):
        tried = "the input that you gave" if preprocessing else "the best of the usual inputs"
        raise BitfleetError(
            f"{peer.path} scores {confusion.accuracy.value:.1%} on {len(sample)} held-out images with "
            f"{tried}, which is near chance. Check that it knows these classes, and give its input with "
            "--peer-range, --peer-mean, --peer-std and --peer-bgr, or its class order with --peer-labels"
        )
    return best


def _require_best_order(reading: PeerReading, sample: Split, labels: tuple[str, ...]) -> None:
    """A guessed class order that is partly wrong would pass for a poor peer."""

    def classify(preprocessing: Preprocessing, images: Array) -> Array:
        return replace(reading, preprocessing=preprocessing).answers(images)

    better = better_reading(
        classify, reading.preprocessing, reading.answers(sample.images), sample, len(labels)
    )
    if better is not None and better.order is not None:
        names = some_of([labels[label] for label in better.order[reading.classes]], 30)
        raise BitfleetError(
            f"{reading.peer.path} scores far better, {better.accuracy:.1%}, with its outputs in the order "
            f"{names}. State their order with --peer-labels FILE, one name a line"
        )


def _conventions(peer: PeerFile, images: Array) -> list[Preprocessing]:
    """The likeliest first, since a tie goes to the earlier."""
    own = []
    if np.issubdtype(peer.dtype, np.integer):
        # The 256 levels of a pixel, laid on the 256 of the input.
        step, zero = peer.quantisation or (1.0, 0)
        own.append(Preprocessing(255, (float(zero - np.iinfo(peer.dtype).min),), (1 / step,)))
    pixels = images.reshape(-1, images.shape[3]) / 255
    mean, deviation = (tuple(values.round(3).tolist()) for values in (pixels.mean(0), pixels.std(0) + 1e-3))
    plain = [*own, *USUAL, Preprocessing(1, mean, deviation), Preprocessing(1, mean)]
    swapped = (replace(each, bgr=not each.bgr) for each in plain)
    return [each for each in dict.fromkeys([*plain, *swapped]) if each.suits(peer.shape[2])]


def _classes(peer: PeerFile, dataset: Dataset, names: tuple[str, ...] | None) -> Array:
    if names is None and is_export(peer.path, peer.engine_name != "LiteRT"):
        names = tuple(read_metadata(peer.path)["labels"])
    if names is None and peer.classes == len(dataset.labels):
        # torchvision and Keras number class folders as `sorted` does. Public sets have their own order.
        names = dataset.labels if dataset.name in DATASET_NAMES else tuple(sorted(dataset.labels))
    if names is None or len(names) != peer.classes:
        known = (
            f"the data has {len(dataset.labels):,}" if names is None else f"--peer-labels has {len(names):,}"
        )
        raise BitfleetError(
            f"{peer.path} has {peer.classes:,} outputs, but {known} classes. "
            "Name each output with --peer-labels FILE, one a line"
        )
    classes = np.full(len(names), UNLABELLED)
    classes[label_positions(dataset.labels, names, dataset.name)] = np.arange(len(dataset.labels))
    return classes
