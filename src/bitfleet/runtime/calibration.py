"""Measuring a model's norm statistics, class tables and recogniser on source images."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.calibration import Labels, Measured, class_tables, fit_recogniser
from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.method_reference.tables import Moments
from bitfleet.model import Architecture, Model, Norm, Shape
from bitfleet.model.model_file import split_by_norm
from bitfleet.model.network import Floats
from bitfleet.model.prior_rule import head_scale, rule_tables, with_logits_scaled
from bitfleet.ordinary import OrdinaryModel
from bitfleet.runtime.frames import Images, as_frames
from bitfleet.runtime.heads import feature_space_of, head_of
from bitfleet.runtime.native import aligned_bytes, check, ffi, floats, lib
from bitfleet.runtime.runtime import Runtime

Calibrated = TypeVar("Calibrated", Model, OrdinaryModel)

FEATURE_SPACE_IMAGES = 512
WORKSPACE_BYTES = 128 * 2**20
_CACHED_IMAGES = 8  # a batch whose activations stay in the processor's cache


def measure_statistics(model: Model, images: ArrayLike) -> Model:
    """The model with its norms' statistics alone: enough to predict with, and far quicker than `calibrate`.

    Where all the activations would take more than 128 MiB, they come from a random part of the images.
    """
    runtime = Runtime(model, UNADAPTED)
    frames = as_frames(images, runtime.input_shape, batch=True)
    if not len(frames):
        raise BitfleetError("calibration needs at least one image")
    most = max(1, WORKSPACE_BYTES // lib.bf_calibration_bytes_per_image(runtime.handle))
    # At random, because every n-th image of classes that come in turn could be of only one class.
    chosen = np.sort(np.random.default_rng(0).permutation(len(frames))[:most])
    statistics = np.empty((2, lib.bf_norm_channels(runtime.handle)), np.float32)
    _pass(runtime, frames[chosen], statistics)
    parts = split_by_norm(model.architecture, statistics)
    norms = [Norm(norm.gamma, norm.beta, *part) for norm, part in zip(model.norms, parts, strict=True)]
    return replace(model, norms=tuple(norms), recogniser=None)


def labelled_frames(
    images: ArrayLike, labels: ArrayLike, shape: Shape, classes: int
) -> tuple[Images, Labels]:
    images, labels = np.asarray(images), np.asarray(labels)
    if labels.size == 0 or labels.shape != images.shape[:1]:
        raise BitfleetError("calibration needs at least one image, and one label for each")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= classes:
        raise BitfleetError(f"labels must be whole numbers from 0 to {classes - 1}")
    frames = as_frames(images, shape, batch=True).reshape(-1, *shape)
    return frames, labels.astype(np.int64)


def calibrate(model: Model, images: ArrayLike, labels: ArrayLike) -> Model:
    """The model with statistics, class tables and a recogniser, from uint8 images [N, H, W, C].

    The recogniser reads the logits, so fit the head first.
    """
    architecture = model.architecture
    frames, labels = labelled_frames(images, labels, architecture.input_shape, architecture.classes)

    model = measure_statistics(model, frames)
    measure = partial(_measure, model, Runtime(model, UNADAPTED))
    source = measure(frames)
    model = _with_tables(
        model, *class_tables(Moments(source.mean, source.variance), labels, architecture.classes)
    )
    known = fit_recogniser(rule_tables(model), measure, frames, labels, source)
    return ready_for_lessons(
        replace(model, recogniser=with_logits_scaled(known, 1 / head_scale(model))), frames
    )


def ready_for_lessons(model: Calibrated, frames: Images) -> Calibrated:
    """The model with its feature space, measured on source images."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(frames))[:FEATURE_SPACE_IMAGES])
    features = Runtime(model, UNADAPTED, lessons=0).features(frames[chosen])
    space = FeatureSpace.measure(features, head_of(model).logits(features))
    return replace(model, lessons=replace(space, backdrop=feature_space_of(model).backdrop).encode())


def image_moments(model: Model, images: ArrayLike) -> Floats:
    """Means and mean squares [2, images, channels] at the even norms, which adapt to the batch."""
    runtime = Runtime(model, UNADAPTED)
    statistics = np.empty((2, lib.bf_norm_channels(runtime.handle)), np.float32)
    moments = _pass(
        runtime, as_frames(images, runtime.input_shape, batch=True), statistics, keep_odd_norms=True
    )
    return _of_even_norms(model.architecture, moments)


def _pass(
    runtime: Runtime, images: Images, statistics: Floats | None = None, keep_odd_norms: bool = False
) -> Floats:
    """Each image's means and mean squares, [2, images, channels]. Fills `statistics` if it is given."""
    moments = np.empty((2, len(images), lib.bf_norm_channels(runtime.handle)), np.float32)
    workspace = aligned_bytes(len(images) * lib.bf_calibration_bytes_per_image(runtime.handle))
    outputs = [*map(floats, moments), *([ffi.NULL] * 2 if statistics is None else map(floats, statistics))]
    fields = [ffi.from_buffer("uint8_t[]", images), len(images), ffi.from_buffer(workspace), *outputs]
    check(
        lib.bf_calibrate(runtime.handle, ffi.new("bf_calibration *", [*fields, keep_odd_norms])),
        "these images",
    )
    return moments


def _of_even_norms(architecture: Architecture, values: Floats, end: int | None = None) -> Floats:
    return np.concatenate(split_by_norm(architecture, values)[:end:2], -1)


def _measure(model: Model, runtime: Runtime, images: Images) -> Measured:
    architecture = model.architecture
    batches = (images[start : start + _CACHED_IMAGES] for start in range(0, len(images), _CACHED_IMAGES))
    moments = np.concatenate([_pass(runtime, np.ascontiguousarray(batch)) for batch in batches], 1)
    mean, square = _of_even_norms(architecture, moments, architecture.prior_norm_count)
    scale, shift = model.norms[-1].folded()
    features = moments[0, :, -architecture.feature_width :] * scale + shift
    return Measured(mean, np.maximum(square - mean**2, 0), features @ model.head_weights.T + model.head_bias)


def _with_tables(model: Model, class_mean: Floats, class_variance: Floats, spread: Floats) -> Model:
    norms, start = list(model.norms), 0
    for index in range(0, model.architecture.prior_norm_count, 2):
        own = slice(start, start := start + len(norms[index].mean))
        square = class_variance[:, own] + class_mean[:, own] ** 2
        norms[index] = replace(
            norms[index], class_mean=class_mean[:, own], class_square=square, spread=spread[own]
        )
    return replace(model, norms=tuple(norms))
