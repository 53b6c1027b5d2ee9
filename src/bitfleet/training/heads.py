"""The layers after a network's pooling: with or without the last wide one, and for more classes."""

from dataclasses import replace

import numpy as np

from bitfleet.ordinary.network import Layer, Network


def slimmed(network: Network) -> Network | None:
    """With a new head straight on the pooled features. None if there is no wide layer to leave out."""
    pooled = max((n for n, layer in network.numbered() if layer.kind == "global_mean"), default=0)
    if not pooled or sum(number > pooled for number in network.convolutions()) < 2:
        return None
    weights = np.zeros((network.classes, 1, 1, network.shapes[pooled][2]), np.float32)
    head = Layer("convolution", (pooled,), weights=weights, bias=np.zeros(network.classes, np.float32))
    return replace(network, layers=(*network.layers[:pooled], head))


def with_classes(network: Network, classes: int, kept: int) -> Network:
    """The first `kept` classes stay as they are, and the others start at zero."""
    *body, head = network.layers
    weights, bias = (
        np.concatenate([array[:kept], np.zeros((classes - kept, *array.shape[1:]), np.float32)])
        for array in head.arrays
    )
    return replace(network, layers=(*body, replace(head, weights=weights, bias=bias)))


def two_headed(wide: Network, slim: Network) -> Network:
    """One body under both heads. Its output is the wide head's logits, and then the slim one's."""
    last = len(wide.layers)
    return replace(wide, layers=(*wide.layers, slim.layers[-1], Layer("concatenate", (last, last + 1))))


def one_headed(both: Network) -> tuple[Network, Network]:
    """The wide and the slim network of a `two_headed` one."""
    *wide, head, _ = both.layers
    return replace(both, layers=tuple(wide)), replace(both, layers=(*wide[: head.inputs[0]], head))
