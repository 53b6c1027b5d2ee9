"""Accuracy of a supernet's networks, and making one of them ready to deploy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bitfleet import families
from bitfleet.data import Dataset, Shape, Split, align_labels, is_photo_folder, load_dataset
from bitfleet.data.accuracy import Confusion, balancing_weights, is_unbalanced
from bitfleet.errors import BitfleetError
from bitfleet.families import AnyArchitecture, AnyModel
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED, find_method
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.runtime import Runtime, calibrate, measure_statistics
from bitfleet.search.head import Examples, can_refit, refit_head, warm_up
from bitfleet.search.images import SourceImages, divide, reloaded, spread_order
from bitfleet.search.trial import Course, Trial

RUN_IMAGES = 128  # in each of a candidate's K runs
RUN_IMAGES_WHEN_LARGE = 48
LARGE_PIXELS = 96 * 96
INHERITED_METADATA = ("data", "training")


class Scorer:
    """Scores the networks of one supernet on the runtime that will run them.

    A score depends on the supernet, the data, the architecture and the seed alone: each network gets its
    own copy of the weights and its own norm statistics. So devices can share one scorer and its cache.
    `at_shape` gives the same data at a pretrained network's input sizes; by default it is loaded again.
    """

    def __init__(
        self,
        supernet: Supernet,
        dataset: Dataset,
        seed: int = 0,
        at_shape: Callable[[Shape], Dataset] | None = None,
    ) -> None:
        if dataset.shape != supernet.space.input_shape:
            raise BitfleetError(
                f"the supernet takes {supernet.space.input_shape} images, but {dataset.name} was loaded at "
                f"{dataset.shape}; pass the supernet's shape to load_dataset"
            )
        if dataset.fit != supernet.fit and is_photo_folder(dataset.name):
            dataset = load_dataset(dataset.name, dataset.shape, fit=supernet.fit)
        self.supernet, self.dataset, self.seed, self._at_shape = supernet, dataset, seed, at_shape
        self.images = divide(align_labels(dataset, supernet.labels))
        self.balances_classes = is_unbalanced(self.images.scoring.labels)
        is_large = dataset.shape[0] * dataset.shape[1] > LARGE_PIXELS
        self.run_images = RUN_IMAGES_WHEN_LARGE if is_large else RUN_IMAGES
        calibration = self.images.calibration
        self._quick_calibration = calibration[np.sort(self._draw(calibration)[: self.run_images])]
        # Every candidate meets the same images, so that easy or hard ones favour none.
        self._scoring_order = self._draw(self.images.scoring)
        self._images_by_shape = {dataset.shape: self.images}
        self._courses: dict[Shape, Course] = {}
        self._models: dict[AnyArchitecture, AnyModel] = {}
        self._quick_scores: dict[tuple[AnyArchitecture, int], float] = {}
        self._trials: dict[tuple[AnyArchitecture, str, Shape], Trial] = {}

    def score(self, architecture: Architecture, runs: int) -> float:
        """Eq. 2's mean accuracy over `runs` disjoint batches, or over all images if there are too few."""
        rows = self._scoring_order[: runs * self.run_images]
        key = architecture, len(rows)
        if key not in self._quick_scores:
            model = measure_statistics(self.supernet.extract(architecture), self._quick_calibration.images)
            self._quick_scores[key] = accuracy(model, self.images.scoring[rows], self.balances_classes)
        return self._quick_scores[key]

    def trial(
        self, architecture: AnyArchitecture, method: str = DEFAULT_METHOD, camera: Shape | None = None
    ) -> Trial:
        """The deployable model's answers while it adapts. No seed affects them.

        Images are corrupted at the shape `camera`, which is the model's own or a larger one.
        """
        camera = camera or architecture.input_shape
        # A gradient method takes many times as long as the statistics that it stands on, and adds little.
        method = method if find_method(method).cost.trains == "nothing" else DEFAULT_METHOD
        if (key := (architecture, method, camera)) not in self._trials:
            if camera not in self._courses:
                self._courses[camera] = Course(self.images_at(camera).scoring)
            clean = self.images_at(architecture.input_shape).scoring
            self._trials[key] = self._courses[camera].run(self._fitted(architecture), method, clean)
        return self._trials[key]

    def full_score(self, architecture: AnyArchitecture) -> float:
        """The deployable model's accuracy on all scoring images, without adapting."""
        scoring = self.images_at(architecture.input_shape).scoring
        return accuracy(self._fitted(architecture), scoring, self.balances_classes)

    def confusion(self, architecture: AnyArchitecture) -> Confusion:
        scoring = self.images_at(architecture.input_shape).scoring
        return Confusion.of(
            scoring.labels, _answers(self._fitted(architecture), scoring), architecture.classes
        )

    def deployable(self, architecture: AnyArchitecture) -> AnyModel:
        """The network calibrated; a binary one also with its head refitted and its adapter warmed up."""
        model = self._fitted(architecture)
        if isinstance(model, Model):
            model = warm_up(model, self._examples(model))
        if (images := self.images_at(architecture.input_shape)).calibration_is_training:
            model = families.with_held_out_margin(model, images.scoring)
        known = self.supernet.metadata
        inherited = {key: known[key] for key in INHERITED_METADATA if key in known}
        return replace(model, metadata=inherited | model.metadata)

    def images_at(self, shape: Shape) -> SourceImages:
        if shape not in self._images_by_shape:
            dataset = self._at_shape(shape) if self._at_shape else reloaded(self.dataset, shape)
            self._images_by_shape[shape] = divide(align_labels(dataset, self.supernet.labels), shape)
        return self._images_by_shape[shape]

    def _fitted(self, architecture: AnyArchitecture) -> AnyModel:
        if architecture not in self._models:
            split = self.images_at(architecture.input_shape).calibration
            if isinstance(architecture, Architecture) and can_refit(
                self.images.fitting.labels, architecture.classes
            ):
                model = measure_statistics(self.supernet.extract(architecture), split.images)
                # Calibration comes last, as what it learns about recognising depends on the head.
                self._models[architecture] = calibrate(
                    refit_head(model, self._examples(model)), split.images, split.labels
                )
            else:
                self._models[architecture] = families.prepare(
                    self.supernet, architecture, split.images, split.labels
                )
        return self._models[architecture]

    def _examples(self, model: Model) -> Examples:
        fitting = self.images.fitting
        return Examples(Runtime(model, UNADAPTED).features(fitting.images), fitting.labels)

    def _draw(self, split: Split) -> np.ndarray:
        return spread_order(split.labels, self.seed % 2**64)


def _answers(model: AnyModel, split: Split) -> np.ndarray:
    return families.open_runtime(model, UNADAPTED).predict(split.images).argmax(1)


def accuracy(model: AnyModel, split: Split, balanced: bool = False) -> float:
    """The share of `split` that the model gets right without adapting, or else the classes' mean share."""
    weights = balancing_weights(split.labels) if balanced else None
    return float(np.average(_answers(model, split) == split.labels, weights=weights))


def deployable_model(supernet: Supernet, architecture: AnyArchitecture | str, dataset: Dataset) -> AnyModel:
    """A model ready to save or run. `architecture` may be its text, 'smallest' or 'largest'."""
    if isinstance(architecture, str):
        architecture = families.parse_architecture(supernet, architecture)
    return Scorer(supernet, dataset).deployable(architecture)
