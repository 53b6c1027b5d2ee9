"""Logistic regression for a head on fixed features. It needs no torch."""

import numpy as np
from numpy.typing import NDArray

from bitfleet.model.network import Floats

LABEL_SMOOTHING = 0.1  # in all training, so that logits keep the scale that the methods' thresholds expect
STEPS = 50


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def fitted_head(
    weights: Floats, bias: Floats, features: Floats, labels: NDArray[np.int64], pull: float
) -> tuple[Floats, Floats]:
    """The weights and bias. `pull` draws them to the given ones, against a loss summed over the images."""
    classes, start = len(bias), np.column_stack([weights, bias])
    inputs = np.column_stack([features, np.ones(len(labels), np.float32)])
    targets = np.eye(classes, dtype=np.float32)[labels] * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / classes
    # The softmax loss never curves by more than 1/2, so steps under this bound always descend.
    inverse = np.linalg.inv(0.5 * inputs.T @ inputs + pull * np.eye(inputs.shape[1])).astype(np.float32)
    head = start.copy()
    for _ in range(STEPS):
        error = np.exp(log_softmax(inputs @ head.T)) - targets
        head -= (error.T @ inputs + pull * (head - start)) @ inverse
    return head[:, :-1].copy(), head[:, -1].copy()
