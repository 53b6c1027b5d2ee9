"""Which layers of an int8 network the C library computes at once, with one rounding at the end."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from bitfleet.ordinary.int8_network import image_zero
from bitfleet.ordinary.network import Network

FUSED_ACTIVATIONS = ("clip", "hard_sigmoid", "hard_swish")


@dataclass(frozen=True)
class Step:
    """A layer, then perhaps an `add`, then perhaps an activation. The fields are numbers of tensors."""

    first: int
    last: int
    shortcut: int | None = None  # what is added
    activation: int | None = None
    tap: int | None = None  # it lies before the activation, so its correction comes before the rounding


def steps_of(network: Network, taps: Collection[int]) -> list[Step]:
    """All layers but the head, and but a first one that only centres the image.

    Only each step's `last` tensor is rounded, and that of the last step, the features, is not.
    """
    steps: list[Step] = []
    for number in range(1 if image_zero(network) is None else 2, len(network.layers)):
        layer, tap = network.layers[number - 1], number if number in taps else None
        if steps and (longer := _with_layer(network, steps[-1], tap)):
            steps[-1] = longer
        else:
            steps.append(Step(number, number, layer.inputs[1] if layer.kind == "add" else None, tap=tap))
    return steps


def _with_layer(network: Network, step: Step, tap: int | None) -> Step | None:
    """The step with the layer that follows it, if that can join."""
    layer, number = network.layers[step.last], step.last + 1
    if step.last not in layer.inputs or network.readers[step.last] != 1 or step.activation:
        return None
    if layer.kind == "add" and step.shortcut is None and step.tap is None:
        return replace(step, last=number, shortcut=sum(layer.inputs) - step.last, tap=tap)
    if layer.kind in FUSED_ACTIVATIONS and tap is None:
        return replace(step, last=number, activation=number)
    return None
