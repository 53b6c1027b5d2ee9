"""Training a binary supernet, or one of its subnets alone."""

import hashlib
import random
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from bitfleet.data import DATASET_NAMES, Dataset, Split
from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.model import Architecture, SearchSpace, Supernet
from bitfleet.model.supernet import tensor_shapes
from bitfleet.training.augmentation import AUGMENTATIONS, augment
from bitfleet.training.camera import one_camera
from bitfleet.training.elastic import ElasticNet, untrained_supernet
from bitfleet.training.optimiser import Optimiser, rate_share
from bitfleet.training.sandwich import label_targets, sandwich_backward
from bitfleet.training.schedule import Report, Schedule, as_batch, training_device

BATCH_PIXELS = 128 * 48 * 48  # larger images come in smaller batches
RATE, CONTINUING_RATE, SUBNET_RATE = 1e-2, 2e-3, 1.5e-3
UNSETTLING = 3  # for new classes the latent weights are divided by this, so that they flip sooner
TEACHER_WEIGHT = 0.5  # against the label
# The norms adapt to a batch from one camera, as on a device. A network that met faults only among clean
# images would learn to cope with them unadapted, and adapting would then cost it accuracy.
ONE_CAMERA_CHANCE, FAULT_FREQUENCY = 0.3, 0.05
DEFAULT_EPOCHS, LEAST_DEFAULT_STEPS = 30, 200
HEAD = ("head_weights", "head_bias")


@dataclass(frozen=True)
class TrainingSettings:
    """Training ends at whichever of `epochs` and `minutes` comes first, with the schedule complete."""

    epochs: float | None = None
    minutes: float | None = None
    augmentation: str = "mix"
    flip: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if self.augmentation not in AUGMENTATIONS:
            raise unknown_name("augmentation", self.augmentation, AUGMENTATIONS)
        for name, value in ("epochs", self.epochs), ("minutes", self.minutes):
            if value is not None and not 0 < value < float("inf"):
                raise BitfleetError(f"{name} must be a number above 0, not {value:g}")

    @classmethod
    def continuing(cls, metadata: Mapping[str, Any], minutes: float, seed: int) -> "TrainingSettings":
        """For more training with the augmentation that a supernet's `metadata` records."""
        record = metadata.get("training", {})
        return cls(None, minutes, record.get("augmentation", "shift"), record.get("flip", False), seed)


def training_split(dataset: Dataset) -> Split:
    if dataset.train is None or not len(dataset.train):
        raise BitfleetError(f"{dataset.name} has no training images")
    return dataset.train


def edges_matter(dataset: Dataset) -> bool:
    """In a user's whole frame, what decides the class may lie anywhere. The public sets are centred."""
    return dataset.fit == "whole" and dataset.name not in DATASET_NAMES


def run_identity(split: Split, settings: TrainingSettings) -> dict[str, Any]:
    """What must not change across a resume. The length may."""
    sample = split.images[:: max(1, len(split) // 64)]
    kept = {key: value for key, value in asdict(settings).items() if key not in ("epochs", "minutes")}
    return {"data": hashlib.sha256(split.labels.tobytes() + sample.tobytes()).hexdigest(), **kept}


def can_start_from(base: Supernet, dataset: Dataset) -> bool:
    """Whether `base` has the tensors of the standard space for this data, its head aside."""
    shapes = tensor_shapes(SearchSpace.for_input(dataset.shape, len(dataset.labels)))
    return all(
        name in base.tensors and base.tensors[name].shape == shape
        for name, shape in shapes.items()
        if name not in HEAD
    )


def classes_kept(base: Supernet | None, dataset: Dataset) -> int:
    """All of `base`'s classes, if the data's open with them. Otherwise its head is of no use."""
    return len(base.labels) if base and dataset.labels[: len(base.labels)] == base.labels else 0


def _starting_point(dataset: Dataset, base: Supernet | None, seed: int) -> Supernet:
    space = SearchSpace.for_input(dataset.shape, len(dataset.labels))
    if base is None:
        return untrained_supernet(space, dataset.labels, seed)
    # New classes take the standard space where they can, as a deeper one trains more slowly.
    fits = can_start_from(base, dataset)
    if base.space.input_shape == dataset.shape and (classes_kept(base, dataset) or not fits):
        space = replace(base.space, classes=space.classes)
    elif not fits:
        raise BitfleetError(
            f"the supernet takes {base.space.input_shape} images, and its layers do not suit {dataset.shape}"
        )
    fresh = untrained_supernet(space, dataset.labels, seed)
    kept = {name: base.tensors[name] for name in fresh.tensors}
    if known := classes_kept(base, dataset):
        head = {name: np.concatenate([kept[name], fresh.tensors[name][known:]]) for name in HEAD}
        return replace(fresh, tensors=kept | head)
    latents = {name: tensor // UNSETTLING for name, tensor in kept.items() if name.endswith("_latent")}
    return replace(fresh, tensors=kept | latents | {name: fresh.tensors[name] for name in HEAD})


def _batch(dataset: Dataset, rows: NDArray[np.int64], settings: TrainingSettings) -> tuple[Tensor, Tensor]:
    """Augmented images, and their labels as probabilities."""
    batch, device = training_split(dataset)[rows], training_device()
    images, keep_edges = as_batch(batch.images, device), edges_matter(dataset)
    if settings.augmentation == "camera" and torch.rand(()) < ONE_CAMERA_CHANCE:
        images = one_camera(augment(images, "camera", settings.flip, 0, keep_edges))
    else:
        images = augment(images, settings.augmentation, settings.flip, FAULT_FREQUENCY, keep_edges)
    return images, label_targets(torch.tensor(batch.labels, device=device), len(dataset.labels))


def _schedule(network: str, dataset: Dataset, seed: int) -> Schedule:
    batch_size = min(max(BATCH_PIXELS // (dataset.shape[0] * dataset.shape[1]), 32), 128)
    return Schedule(network, training_split(dataset), batch_size, seed)


def train(
    dataset: Dataset,
    settings: TrainingSettings,
    base: Supernet | None = None,
    checkpoint: Path | None = None,
    report: Report | None = None,
    teacher: Tensor | None = None,
) -> Supernet:
    """Train from nothing, or fine-tune `base`. An existing `checkpoint` is resumed.

    `teacher` holds another network's class probabilities for each training image.
    """
    split, start = training_split(dataset), _starting_point(dataset, base, settings.seed)
    optimiser = Optimiser(ElasticNet(start).to(training_device()))
    schedule = _schedule("supernet", dataset, settings.seed)
    rate = CONTINUING_RATE if classes_kept(base, dataset) else RATE

    def step(rows: NDArray[np.int64], progress: float, rng: random.Random) -> Tensor:
        images, targets = _batch(dataset, rows, settings)
        if teacher is not None:
            targets = torch.lerp(targets, teacher[rows], TEACHER_WEIGHT)
        logits = sandwich_backward(optimiser.net, images, targets, rng)
        optimiser.step(rate * rate_share(progress))
        return logits

    weights = hashlib.sha256(b"".join(start.tensors[name].tobytes() for name in sorted(start.tensors)))
    default = max(DEFAULT_EPOCHS, LEAST_DEFAULT_STEPS / schedule.steps_per_epoch)
    taken = schedule.follow(
        step,
        optimiser,
        epochs=settings.epochs or (None if settings.minutes else default),
        minutes=settings.minutes,
        checkpoint=checkpoint,
        run=run_identity(split, settings)
        | {"starting weights": weights.hexdigest(), "teacher": teacher is not None},
        report=report,
    )
    record = asdict(settings) | taken | {"images": len(split)}
    if base and "training" in base.metadata:
        record["earlier"] = base.metadata["training"]
    metadata = {"data": dataset.name, "training": record}
    return replace(optimiser.net.to_supernet(), metadata=metadata, fit=dataset.fit)


def train_subnet(
    supernet: Supernet,
    architecture: Architecture,
    dataset: Dataset,
    settings: TrainingSettings,
    report: Report | None = None,
) -> Supernet:
    """A copy whose weights serve `architecture` alone, and no longer the other subnets."""
    optimiser = Optimiser(ElasticNet(supernet).to(training_device()))

    def step(rows: NDArray[np.int64], progress: float, rng: random.Random) -> Tensor:
        images, targets = _batch(dataset, rows, settings)
        logits = optimiser.net(images, architecture)
        functional.cross_entropy(logits, targets).backward()
        optimiser.step(SUBNET_RATE * rate_share(progress))
        return logits.detach()

    schedule = _schedule("subnet", dataset, settings.seed)
    schedule.follow(step, optimiser, epochs=settings.epochs, minutes=settings.minutes, report=report)
    return optimiser.net.to_supernet()
