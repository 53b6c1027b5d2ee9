"""Folding a network's layers into its convolutions, which leaves what it computes as it is."""

from dataclasses import replace

import numpy as np

from bitfleet.ordinary.network import Layer, Network, Window

_HARD_SWISH_GATE = (1 / 6, 0.5)
_FLOAT16_ERROR = 5e-4


def simplified(network: Network) -> Network:
    network = _pruned(network)
    layers = list(network.layers)
    for number, layer in network.numbered():
        layer = _as_affine(layer, network.shapes[layer.inputs[0]][2])
        # The layer is offered its producer, if nothing else reads that, for as long as it absorbs one.
        while layer.inputs[0] and network.readers[layer.inputs[0]] == 1:
            producer = layers[layer.inputs[0] - 1]
            if (merged := _merged(producer, layer, network.shapes[producer.inputs[0]][2])) is None:
                break
            layer = merged
        layers[number - 1] = _as_hard_swish(layer, layers)
    return _pruned(_without_identities(replace(network, layers=tuple(layers))))


def _without_identities(network: Network) -> Network:
    same: dict[int, int] = {}
    layers = []
    for number, layer in network.numbered():
        layers.append(replace(layer, inputs=tuple(same.get(index, index) for index in layer.inputs)))
        takes_all = layer.kind == "gather" and layer.channels == list(
            range(network.shapes[layer.inputs[0]][2])
        )
        if takes_all or (layer.kind == "affine" and np.all(layer.weights == 1) and not np.any(layer.bias)):
            same[number] = layers[-1].inputs[0]
    return replace(network, layers=tuple(layers))


def _merged(first: Layer, second: Layer, channels: int) -> Layer | None:
    """The one layer that does both, if there is one. The first reads `channels` channels."""
    match first.kind, second.kind:
        case "convolution" | "affine", "affine":
            (weights, bias), (scale, shift) = first.arrays, second.arrays
            return replace(first, weights=(weights.T * scale).T, bias=bias * scale + shift)
        case "clip", "clip":
            low, high = np.clip(first.numbers, second.numbers[0], second.numbers[1]).tolist()
            return replace(first, numbers=(low, high))
        case "clip", "affine" if first.numbers[0] == 0 and not np.any(second.bias):
            if np.allclose(second.arrays[0] * first.numbers[1], 1, rtol=_FLOAT16_ERROR):  # Keras's gate
                return Layer("hard_sigmoid", first.inputs, numbers=(1 / first.numbers[1], 0.0))
        case "affine", "hard_sigmoid" if not np.ptp(first.arrays, axis=1).any():
            (scale, shift), (slope, intercept) = (array[0].item() for array in first.arrays), second.numbers
            return Layer("hard_sigmoid", first.inputs, numbers=(scale * slope, shift * slope + intercept))
        case "pad", "convolution":
            pads = tuple(np.add(first.window.pads, second.window.pads).tolist())
            return replace(second, inputs=first.inputs, window=second.window._replace(pads=pads))
        case "gather", "gather":
            return replace(first, numbers=tuple(first.numbers[channel] for channel in second.channels))
        case "gather", "convolution" if sorted(first.channels) == list(range(second.arrays[0].shape[3])):
            if len(first.channels) == channels:
                weights = second.arrays[0][..., np.argsort(first.channels)]
                return replace(second, inputs=first.inputs, weights=weights)
    return None


def _as_affine(layer: Layer, channels: int) -> Layer:
    """A 1 x 1 depthwise convolution only scales and shifts, and must not pass for the stem."""
    if (
        layer.kind == "convolution"
        and layer.window == Window()
        and layer.arrays[0].shape[::3] == (channels, 1)
    ):
        return replace(layer, kind="affine", weights=layer.arrays[0].ravel())
    return layer


def _as_hard_swish(layer: Layer, layers: list[Layer]) -> Layer:
    for x, gate in (layer.inputs, layer.inputs[::-1]) if layer.kind == "multiply" else ():
        maker = layers[gate - 1]
        if not gate or maker.kind != "hard_sigmoid":
            continue
        if maker.inputs == (x,) and np.allclose(maker.numbers, _HARD_SWISH_GATE):
            return Layer("hard_swish", (x,))
        before = layers[maker.inputs[0] - 1]  # an equalised network has a slope for each channel
        if (before.kind, before.inputs, maker.numbers) == ("affine", (x,), (1, 0.5)) and not np.any(
            before.bias
        ):
            return Layer("hard_swish", (x,), weights=before.weights)
    return layer


def _pruned(network: Network) -> Network:
    """Without the layers that the logits do not depend on."""
    needed = {len(network.layers)}
    for number, layer in reversed(list(network.numbered())):
        if number in needed:
            needed.update(layer.inputs)
    renumbered = {old: new for new, old in enumerate(sorted(needed))}
    layers = (
        replace(layer, inputs=tuple(renumbered[index] for index in layer.inputs))
        for number, layer in network.numbered()
        if number in needed
    )
    return replace(network, layers=tuple(layers))
