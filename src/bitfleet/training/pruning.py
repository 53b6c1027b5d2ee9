"""Narrows the widest squeeze-and-excite gates, which hold over a third of MobileNetV3-small's weights.

Their hidden units mostly repeat each other, so the units that stay can stand in for those that go.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from scipy.linalg import qr

from bitfleet.ordinary.network import Network
from bitfleet.training.augmentation import resized
from bitfleet.training.camera import camera_faults
from bitfleet.training.schedule import as_batch
from bitfleet.training.torch_network import tapped_values

LEAST_UNITS, KEPT_SHARE = 128, 0.6
MOST_IMAGES, BATCH_SIZE = 640, 32
RIDGE = 1e-3  # of a unit's mean variance


def with_narrow_gates(network: Network, images: np.ndarray, sides: Sequence[int]) -> Network:
    """Fitted on uint8 `images` at each of the `sides`, clean and under a camera's faults."""
    hidden = [number for number, _ in network.numbered() if _is_wide_gate(network, number)]
    if not hidden:
        return network
    rows = np.resize(np.random.default_rng(0).permutation(len(images)), min(MOST_IMAGES, 8 * len(images)))
    batches = (
        resized(as_batch(images[rows[start : start + BATCH_SIZE]]), side)
        for start, side in zip(range(0, len(rows), BATCH_SIZE), cycle(sides))
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        seen = tapped_values(network, hidden, (camera_faults(batch, frequency=0.5) for batch in batches))

    layers = list(network.layers)
    for number, values in zip(hidden, seen, strict=True):
        units = values.double().numpy()
        (weights_in, bias_in), (weights_out, bias_out) = layers[number - 2].arrays, layers[number].arrays
        kept, mixing, offset = _stand_ins(units, np.linalg.norm(weights_out[:, 0, 0], axis=0))
        layers[number - 2] = replace(layers[number - 2], weights=weights_in[kept], bias=bias_in[kept])
        layers[number] = replace(
            layers[number],
            weights=(weights_out @ mixing.T).astype(np.float32),
            bias=(bias_out + weights_out[:, 0, 0] @ offset).astype(np.float32),
        )
    return replace(network, layers=tuple(layers))


def _is_wide_gate(network: Network, number: int) -> bool:
    """Whether this tensor is the ReLU between two dense layers on pooled features."""
    around = network.layers[max(number - 3, 0) : number + 1]
    return (
        [layer.kind for layer in around] == ["global_mean", "convolution", "clip", "convolution"]
        and [layer.inputs for layer in around[1:]] == [(number - 2,), (number - 1,), (number,)]
        and network.readers[number] == network.readers[number - 1] == 1
        and network.shapes[number][2] >= LEAST_UNITS
    )


def _stand_ins(units: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units to keep; and the matrix and offset that best give all units from those."""
    mean, count = units.mean(0), 8 * round(units.shape[1] * KEPT_SHARE / 8)
    centred = units - mean
    kept = np.sort(qr(centred * effects, mode="r", pivoting=True)[1][:count])
    gram = centred.T @ centred
    ridge = (RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    mixing = np.linalg.solve((gram + ridge)[np.ix_(kept, kept)], (gram + ridge)[kept])
    return kept, mixing, mean - mean[kept] @ mixing
