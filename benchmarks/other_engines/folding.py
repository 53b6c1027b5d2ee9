"""Arithmetic that the peers' graphs share."""

import numpy as np

from bitfleet.graphs.graph import Affine, Array

INT8_OUTPUT_STEP = 1 / 16  # a norm's output lies within ±8
STEEP = 2.0**30  # a slope at which a clamp is a step


def fold_into_filters(weights: Array, after: Affine | None) -> tuple[Array, Array]:
    """(step, bias) such that after(signs * weights) = step · (n * weights) + bias.

    n is 1 where the sign is -1 and 0 elsewhere, so the convolution's own zero padding is right.
    """
    scale, shift = (np.broadcast_to(np.asarray(term), len(weights)) for term in after or (1.0, 0.0))
    scale = np.where(scale == 0, 1e-6, scale)  # a quantised filter needs a scale above zero
    return -2 * scale, scale * weights.sum(axis=(1, 2, 3)) + shift
