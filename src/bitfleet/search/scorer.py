"""Accuracy of subnets under shared weights, and making one of them ready to deploy."""

import numpy as np

from bitfleet.data import Dataset, Split, align_labels
from bitfleet.errors import BitfleetError
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.runtime import Runtime, calibrate
from bitfleet.search.head import Examples, can_refit, refit_head, warm_up
from bitfleet.search.images import divide, spread_order

RUN_IMAGES = 128  # in each of a candidate's K runs
RUN_IMAGES_WHEN_LARGE = 48
LARGE_PIXELS = 96 * 96


class Scorer:
    """Scores subnets of one supernet on the native runtime.

    A score depends on the supernet, the data, the architecture and the seed alone: each subnet gets its
    own copy of the weights and its own norm statistics. So devices can share one scorer and its cache.
    """

    def __init__(self, supernet: Supernet, dataset: Dataset, seed: int = 0) -> None:
        if dataset.shape != supernet.space.input_shape:
            raise BitfleetError(
                f"the supernet takes {supernet.space.input_shape} images, but {dataset.name} was loaded at "
                f"{dataset.shape}; pass the supernet's shape to load_dataset"
            )
        self.supernet = supernet
        self.seed = seed
        self.images = divide(align_labels(dataset, supernet.labels))
        is_large = dataset.shape[0] * dataset.shape[1] > LARGE_PIXELS
        self.run_images = RUN_IMAGES_WHEN_LARGE if is_large else RUN_IMAGES
        calibration = self.images.calibration
        self._quick_calibration = calibration[np.sort(self._draw(calibration)[: self.run_images])]
        # Every candidate meets the same images, so that easy or hard ones favour none.
        self._scoring_order = self._draw(self.images.scoring)
        self._quick_scores: dict[tuple[Architecture, int], float] = {}
        self._full_scores: dict[Architecture, float] = {}

    def score(self, architecture: Architecture, runs: int) -> float:
        """Eq. 2's mean accuracy over `runs` disjoint batches, or over all images if there are too few."""
        rows = self._scoring_order[: runs * self.run_images]
        key = architecture, len(rows)
        if key not in self._quick_scores:
            model = self._calibrated(architecture, self._quick_calibration)
            self._quick_scores[key] = accuracy(model, self.images.scoring[rows])
        return self._quick_scores[key]

    def full_score(self, architecture: Architecture) -> float:
        """The deployable model's accuracy on all scoring images. No seed affects it."""
        if architecture not in self._full_scores:
            self._full_scores[architecture] = accuracy(self._fitted(architecture), self.images.scoring)
        return self._full_scores[architecture]

    def deployable(self, architecture: Architecture) -> Model:
        """The subnet with its norms calibrated, its head refitted and its adapter warmed up."""
        model = self._fitted(architecture)
        return warm_up(model, self._examples(model))

    def _fitted(self, architecture: Architecture) -> Model:
        model = self._calibrated(architecture, self.images.calibration)
        if can_refit(self.images.fitting.labels, architecture.classes):
            return refit_head(model, self._examples(model))
        return model

    def _examples(self, model: Model) -> Examples:
        fitting = self.images.fitting
        return Examples(Runtime(model, "source").features(fitting.images), fitting.labels)

    def _calibrated(self, architecture: Architecture, split: Split) -> Model:
        return calibrate(self.supernet.extract(architecture), split.images, split.labels)

    def _draw(self, split: Split) -> np.ndarray:
        return spread_order(split.labels, self.seed % 2**64)


def accuracy(model: Model, split: Split) -> float:
    """The share of `split` that the model gets right without adapting."""
    return float(np.mean(Runtime(model, "source").predict(split.images).argmax(1) == split.labels))


def deployable_model(supernet: Supernet, architecture: Architecture | str, dataset: Dataset) -> Model:
    """A model ready to save or run. `architecture` may be its text, 'smallest' or 'largest'."""
    if isinstance(architecture, str):
        architecture = supernet.space.parse(architecture)
    return Scorer(supernet, dataset).deployable(architecture)
