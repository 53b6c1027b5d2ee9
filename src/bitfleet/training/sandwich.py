"""The losses of one step of sandwich training, with in-place distillation."""

import random

from torch import Tensor
from torch.nn import functional

from bitfleet.training.elastic import ElasticNet
from bitfleet.training.regression import LABEL_SMOOTHING

DENSE_WEIGHT, MINOR_WEIGHT = 0.8, 0.35
SMALLEST_CHANCE = 0.5


def label_targets(labels: Tensor, classes: int) -> Tensor:
    """Labels as smoothed probabilities."""
    return functional.one_hot(labels, classes) * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / classes


def sandwich_backward(net: ElasticNet, images: Tensor, targets: Tensor, rng: random.Random) -> Tensor:
    """Sum three subnets' gradients, and return the largest one's logits.

    The largest learns from `targets`. Two students learn from those and from its output: one of the
    space's dense subnets, which searches mostly pick, and either the smallest or a random one.
    """
    space = net.source.space
    logits = net(images, space.largest())
    functional.cross_entropy(logits, targets).backward()

    targets = (logits.detach().softmax(1) + targets) / 2
    students = [dense for dense in space.dense_subnets() if dense != space.largest()] or [space.largest()]
    minor = space.smallest() if rng.random() < SMALLEST_CHANCE else space.sample(rng)
    for student, weight, count in (
        (rng.choice(students), DENSE_WEIGHT, len(images)),
        (minor, MINOR_WEIGHT, len(images) // 2),
    ):
        (weight * functional.cross_entropy(net(images[:count], student), targets[:count])).backward()
    return logits.detach()
