"""The unsupervised losses that several methods share. Each gives one value a row of logits."""

import math

from torch import Tensor


def cross_entropy(target_logits: Tensor, logits: Tensor) -> Tensor:
    return -(target_logits.softmax(1) * logits.log_softmax(1)).sum(1)


def entropy(logits: Tensor) -> Tensor:
    return cross_entropy(logits, logits)


def symmetric_cross_entropy(first: Tensor, second: Tensor) -> Tensor:
    return (cross_entropy(first, second) + cross_entropy(second, first)) / 2


def entropy_limit(logits: Tensor, share: float) -> float:
    """A share of the greatest entropy, so that one threshold serves every class count."""
    return share * math.log(logits.shape[1])
