"""A network's last dense layer, which the C library computes, and the body before it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bitfleet.model.network import Floats
from bitfleet.ordinary.network import NO_PADS, Network


class SplitNetwork(NamedTuple):
    body: Network  # its last tensor holds the features
    weights: Floats  # [classes, features]
    bias: Floats


def has_dense_head(network: Network) -> bool:
    last, before = network.layers[-1], len(network.layers) - 1
    return (
        last.kind == "convolution"
        and last.inputs == (before,)
        and last.window.pads == NO_PADS
        and network.shapes[before] == last.arrays[0].shape[1:]
        and network.shapes[before][:2] == (1, 1)
        and len(network.convolutions()) > 1  # else it is the stem
    )


def split_head(network: Network) -> SplitNetwork:
    """A network that ends otherwise has its logits for features, and a head that passes them on."""
    if not has_dense_head(network):
        return SplitNetwork(network, np.eye(network.classes, dtype="f"), np.zeros(network.classes, "f"))
    weights, bias = network.layers[-1].arrays
    return SplitNetwork(replace(network, layers=network.layers[:-1]), weights[:, 0, 0], bias)
