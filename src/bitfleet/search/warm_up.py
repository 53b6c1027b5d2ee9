"""Elastic Edge's warm-up: the head's low-rank adapter learns source labels before it is deployed."""

import numpy as np
from numpy.typing import NDArray

from bitfleet.model import Adapter, Model
from bitfleet.model.network import Floats

STEPS = 60
LEARNING_RATE = 3e-3


def loss_and_gradient(
    adapter: Adapter, features: Floats, head_logits: Floats, labels: NDArray[np.int64]
) -> tuple[float, Adapter]:
    """Mean cross-entropy of the head with its adapter, and its gradient in the adapter's shape."""
    rows = np.arange(len(labels))
    hidden = features @ adapter.down.T
    logits = head_logits + hidden @ adapter.up.T
    logits -= logits.max(1, keepdims=True)
    log_probabilities = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    error = np.exp(log_probabilities)
    error[rows, labels] -= 1
    error /= len(labels)
    gradient = Adapter(error.T @ hidden, (error @ adapter.up).T @ features)
    return -float(log_probabilities[rows, labels].mean()), gradient


def warm_up(model: Model, features: Floats, labels: NDArray[np.int64]) -> Adapter:
    """Full-batch Adam on three quarters of the images. The last quarter picks the step to keep."""
    if len(labels) < 4:
        return model.adapter
    head_logits = features @ model.head_weights.T + model.head_bias
    split = len(labels) - len(labels) // 4
    training = features[:split], head_logits[:split], labels[:split]
    checking = features[split:], head_logits[split:], labels[split:]
    adapter = best = model.adapter
    best_loss, _ = loss_and_gradient(adapter, *checking)
    up, down = _Adam(), _Adam()
    for _ in range(STEPS):
        _, gradient = loss_and_gradient(adapter, *training)
        adapter = Adapter(adapter.up - up.step(gradient.up), adapter.down - down.step(gradient.down))
        loss, _ = loss_and_gradient(adapter, *checking)
        if loss < best_loss:
            best, best_loss = adapter, loss
    return best


class _Adam:
    def __init__(self) -> None:
        self.steps = 0
        self.mean = self.square = np.zeros(1, np.float32)

    def step(self, gradient: Floats) -> Floats:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        mean, square = self.mean / (1 - 0.9**self.steps), self.square / (1 - 0.999**self.steps)
        return (LEARNING_RATE * mean / (np.sqrt(square) + 1e-8)).astype(np.float32)
