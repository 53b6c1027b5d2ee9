"""Putting what a runtime has learned into a plain model."""

from dataclasses import replace

import numpy as np

from bitfleet.model import NORM_EPSILON, Model, Norm
from bitfleet.model.model_file import split_by_norm
from bitfleet.model.network import Floats, initial_adapter


def bake(model: Model, norms: Floats, head_weights: Floats) -> Model:
    """`norms` holds gamma, beta, mean and variance, each over all norms' channels."""
    parts = split_by_norm(model.architecture, norms)
    # An adapter that is now part of the head must not be added a second time.
    head_changed = not np.array_equal(head_weights, model.head_weights)
    return replace(
        model,
        norms=tuple(_moved(norm, Norm(*part)) for norm, part in zip(model.norms, parts, strict=True)),
        head_weights=head_weights,
        adapter=initial_adapter(model.architecture) if head_changed else model.adapter,
    )


def _moved(source: Norm, adapted: Norm) -> Norm:
    """The class tables move with the statistics, so that prior-norm does not correct the shift again."""
    if source.class_mean is None or source.class_square is None or source.spread is None:
        return adapted
    ratio = (adapted.variance.astype(np.float64) + NORM_EPSILON) / (
        source.variance.astype(np.float64) + NORM_EPSILON
    )
    class_mean = source.class_mean.astype(np.float64)
    within = np.maximum(source.class_square - class_mean**2, 0) * ratio
    class_mean = adapted.mean + (class_mean - source.mean) * np.sqrt(ratio)
    return replace(
        adapted,
        class_mean=class_mean.astype(np.float32),
        class_square=(within + class_mean**2).astype(np.float32),
        spread=(source.spread * ratio).astype(np.float32),
    )
