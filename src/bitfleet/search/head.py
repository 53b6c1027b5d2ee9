"""Fitting a chosen subnet's head, and its low-rank adapter, on features from the native runtime."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.model import Adapter, Model
from bitfleet.model.network import Floats
from bitfleet.training.regression import fitted_head, log_softmax

LEAST_IMAGES, LEAST_IMAGES_A_CLASS = 2000, 20  # a head refitted on 600 lost accuracy under corruptions
PULL = 20.0  # towards the shared head
WARM_UP_STEPS = 60
WARM_UP_RATE = 3e-3
MOST_CHECKING_IMAGES = 500


class Examples(NamedTuple):
    features: Floats
    labels: NDArray[np.int64]

    def divided(self) -> tuple["Examples", "Examples"]:
        """Those to learn from, and the last quarter or so, which picks the warm-up's step."""
        at = len(self.labels) - min(len(self.labels) // 4, MOST_CHECKING_IMAGES)
        return Examples(self.features[:at], self.labels[:at]), Examples(self.features[at:], self.labels[at:])


def can_refit(labels: NDArray[np.int64], classes: int) -> bool:
    """Needs many images, and every class: one without images would be unlearned."""
    is_enough = len(labels) >= max(LEAST_IMAGES, LEAST_IMAGES_A_CLASS * classes)
    return is_enough and len(np.unique(labels)) == classes


def refit_head(model: Model, examples: Examples) -> Model:
    """Logistic regression from the shared head, which is a compromise between all subnets' features."""
    weights, bias = fitted_head(model.head_weights, model.head_bias, *examples.divided()[0], PULL)
    return replace(model, head_weights=weights, head_bias=bias)


def warm_up(model: Model, examples: Examples) -> Model:
    """Elastic Edge's warm-up of the adapter: cross-entropy on source labels, by full-batch Adam."""
    learning, checking = examples.divided()
    if not len(checking.labels):
        return model
    best, (best_loss, _) = model, loss_and_gradient(model, checking)
    up, down = _Adam(), _Adam()
    for _ in range(WARM_UP_STEPS):
        _, gradient = loss_and_gradient(model, learning)
        adapter = Adapter(
            model.adapter.up - up.step(gradient.up), model.adapter.down - down.step(gradient.down)
        )
        model = replace(model, adapter=adapter)
        if (loss := loss_and_gradient(model, checking)[0]) < best_loss:
            best, best_loss = model, loss
    return best


def loss_and_gradient(model: Model, examples: Examples) -> tuple[float, Adapter]:
    """Mean cross-entropy of the head with its adapter, and its gradient in the adapter's shape."""
    (features, labels), adapter = examples, model.adapter
    rows = np.arange(len(labels))
    hidden = features @ adapter.down.T
    log_probabilities = log_softmax(features @ model.head_weights.T + model.head_bias + hidden @ adapter.up.T)
    error = np.exp(log_probabilities)
    error[rows, labels] -= 1
    error /= len(labels)
    gradient = Adapter(error.T @ hidden, (error @ adapter.up).T @ features)
    return -float(log_probabilities[rows, labels].mean()), gradient


class _Adam:
    def __init__(self) -> None:
        self.steps = 0
        self.mean = self.square = np.zeros(1, np.float32)

    def step(self, gradient: Floats) -> Floats:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        mean, square = self.mean / (1 - 0.9**self.steps), self.square / (1 - 0.999**self.steps)
        return (WARM_UP_RATE * mean / (np.sqrt(square) + 1e-8)).astype(np.float32)
