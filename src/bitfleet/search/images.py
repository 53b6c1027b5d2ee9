"""Which source images calibrate a subnet, and which score it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet.data import Dataset, Shape, Split, is_photo_folder, load_dataset, own_data
from bitfleet.data.images import fit_images
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.model import Supernet

CALIBRATION_IMAGES = 1000
SCORING_IMAGES = 4000
FITTING_IMAGES = 5000
# With fewer held-out images than this, scoring needs them all.
ENOUGH_TO_DIVIDE = 600
MOST_PIXELS = 2**25  # in each part, so that large images fit in RAM


@dataclass(frozen=True)
class SourceImages:
    """Any leading rows of a part hold the classes in about the data set's proportions."""

    calibration: Split
    fitting: Split  # for the head and the adapter
    scoring: Split
    disjoint: bool
    calibration_is_training: bool = False


def source_dataset(
    supernet: Supernet, data: str | None = None, file: StrPath | None = None, *, full: bool = False
) -> Dataset:
    """`data` at the supernet's image size; by default, what the supernet in `file` was trained on."""
    if not (data := data or own_data(supernet.metadata, file)):
        raise BitfleetError("this supernet does not say what it was trained on; give --data")
    return load_dataset(data, supernet.space.input_shape, fit=supernet.fit, full=full)


def reloaded(dataset: Dataset, shape: Shape) -> Dataset:
    """Photos are read again at `shape`. Other sets have no more detail; `divide` resizes them."""
    return load_dataset(dataset.name, shape, fit=dataset.fit) if is_photo_folder(dataset.name) else dataset


def spread_order(labels: NDArray[np.int64], seed: int) -> NDArray[np.intp]:
    """A random order that opens with one image of each class and spaces the others evenly."""
    rng = np.random.default_rng(seed)
    position = np.empty(len(labels))
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        position[rows] = (np.arange(len(rows)) + rng.random()) / len(rows)
        position[rows[0]] -= 1
    return np.argsort(position, kind="stable")


def divide(dataset: Dataset, shape: Shape | None = None) -> SourceImages:
    """The division takes no seed: what reflux has trained on must never score a later search."""
    held_out, train = dataset.held_out, dataset.train
    if not len(held_out):
        raise BitfleetError(f"{dataset.name} has no held-out images to calibrate and score a model on")
    shape = shape or dataset.shape

    def sized(split: Split) -> Split:
        return Split(fit_images(split.images, shape, dataset.fit), split.labels)

    most = MOST_PIXELS // (shape[0] * shape[1])
    classes = len(dataset.labels)
    wanted = max(CALIBRATION_IMAGES, 8 * classes)
    order = spread_order(held_out.labels, 0)
    is_enough = len(held_out) >= max(ENOUGH_TO_DIVIDE, 12 * classes)
    set_apart = min(wanted, len(held_out) // 3) if is_enough else 0
    # The scoring images start at the same row for every shape, so that finalists meet the same ones.
    scoring = sized(held_out[order[set_apart:][: min(SCORING_IMAGES, most)]])
    calibration = sized(held_out[order[: min(set_apart, most)]]) if set_apart else None
    if train is not None and len(train):
        fitting = sized(train[spread_order(train.labels, 0)[: min(max(FITTING_IMAGES, wanted), most)]])
        if calibration:
            return SourceImages(calibration, fitting, scoring, disjoint=True)
        return SourceImages(fitting[:wanted], fitting, scoring, disjoint=True, calibration_is_training=True)
    calibration = calibration or scoring
    return SourceImages(calibration, calibration, scoring, disjoint=bool(set_apart))
