"""Fitting heads on a network's features before it is fine-tuned.

Under a blank head, the body would bend its features to make the logits grow, and be poorer at a new site.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from bitfleet.data import Split
from bitfleet.model.network import Floats
from bitfleet.ordinary.network import Network
from bitfleet.training.augmentation import resized
from bitfleet.training.regression import fitted_head
from bitfleet.training.schedule import as_batch, epoch_order
from bitfleet.training.torch_network import tapped_values

MOST_IMAGES, BATCH_SIZE = 1024, 8
PULL = 0.04  # for features that lie 1 from their mean


def with_fitted_heads(networks: Sequence[Network], split: Split, sides: Sequence[int]) -> list[Network]:
    """The first network must hold the layers of the others, their heads aside."""
    rows = epoch_order(split.labels, 0, 0)[:MOST_IMAGES]
    batches = (
        resized(as_batch(split.images[rows[start : start + BATCH_SIZE]]), side)
        for start, side in zip(range(0, len(rows), BATCH_SIZE), cycle(sides))
    )
    seen = tapped_values(networks[0], [network.layers[-1].inputs[0] for network in networks], batches)
    return [
        _with_fitted_head(network, features.numpy(), split.labels[rows])
        for network, features in zip(networks, seen, strict=True)
    ]


def _with_fitted_head(network: Network, features: Floats, labels: NDArray[np.int64]) -> Network:
    *body, head = network.layers
    weights, bias = head.arrays[0].reshape(network.classes, -1), head.arrays[1]
    centre, spread = features.mean(0), np.linalg.norm(features.std(0)) + np.float32(1e-12)
    start = weights * spread, bias + weights @ centre
    weights, bias = fitted_head(*start, (features - centre) / spread, labels, PULL)
    weights /= spread
    fitted = replace(head, weights=weights.reshape(head.arrays[0].shape), bias=bias - weights @ centre)
    return replace(network, layers=(*body, fitted))
