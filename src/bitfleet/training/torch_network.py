"""An ordinary network as a torch module, so that its folded weights can be trained."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bitfleet.ordinary.network import Layer, Network, Window

Tap = Callable[[int, Tensor], Tensor]


class TorchNetwork(nn.Module):
    """Takes float [N, C, H, W] in 0..1. Its parameters are the convolutions' weights and biases."""

    def __init__(self, network: Network, taps: Sequence[int] = ()) -> None:
        super().__init__()
        self._network, self._taps = network, taps
        self.weights, self.biases = nn.ParameterDict(), nn.ParameterDict()
        for number in network.convolutions():
            weights, bias = map(torch.tensor, network.layers[number - 1].arrays)
            self.weights[str(number)] = nn.Parameter(weights.permute(0, 3, 1, 2))
            self.biases[str(number)] = nn.Parameter(bias)

    def forward(self, image: Tensor, tap: Tap = lambda _, x: x) -> Tensor:
        """The logits. Later layers read `tap(i, x)` in place of the i-th tensor that adapts."""
        network, taps = self._network, self._taps
        tensors = {0: image}
        for (number, layer), live in zip(network.numbered(), network.live_tensors(), strict=True):
            x = self._layer(str(number), layer, *(tensors[index] for index in layer.inputs))
            tensors[number] = tap(taps.index(number), x) if number in taps else x
            tensors = {index: tensors[index] for index in live}
        return tensors[len(network.layers)].flatten(1)

    def _layer(self, key: str, layer: Layer, x: Tensor, *others: Tensor) -> Tensor:
        kernel, strides, (top, left, bottom, right), dilations = layer.window
        margins = left, right, top, bottom
        match layer.kind:
            case "convolution":
                weights, is_even = self.weights[key], (top, left) == (bottom, right)
                x, pads = (x, (top, left)) if is_even else (functional.pad(x, margins), (0, 0))
                groups = x.shape[1] // weights.shape[1]
                if layer.window == Window() and groups == 1:  # on a CPU, a matrix product is faster
                    return functional.linear(x.movedim(1, 3), weights.flatten(1), self.biases[key]).movedim(
                        3, 1
                    )
                return functional.conv2d(x, weights, self.biases[key], strides, pads, dilations, groups)
            case "affine":
                scale, shift = (x.new_tensor(np.array(array))[:, None, None] for array in layer.arrays)
                return x * scale + shift
            case "clip":
                return (
                    x.relu() if layer.numbers == (0, np.inf) else x.clamp(layer.numbers[0], layer.numbers[1])
                )
            case "prelu":
                return functional.prelu(x, x.new_tensor(np.array(layer.weights)))
            case "sigmoid":
                return x.sigmoid()
            case "hard_sigmoid":
                return (x * layer.numbers[0] + layer.numbers[1]).clamp(0, 1)
            case "hard_swish" if layer.weights is not None:
                return x * (x * x.new_tensor(np.array(layer.weights))[:, None, None] + 0.5).clamp(0, 1)
            case "hard_swish":
                return functional.hardswish(x)
            case "add":
                return x + others[0]
            case "multiply":
                return x * others[0]
            case "concatenate":
                return torch.cat([x, *others], 1)
            case "gather":
                return x[:, layer.channels]
            case "pad":
                return functional.pad(x, margins)
            case "max_pool":
                return functional.max_pool2d(functional.pad(x, margins, value=-np.inf), kernel, strides)
            case "average_pool":
                parts = (functional.pad(part, margins) for part in (x, torch.ones_like(x[:1, :1])))
                means, real_share = (functional.avg_pool2d(part, kernel, strides) for part in parts)
                return means / real_share
            case "global_mean":
                return x.mean((2, 3), keepdim=True)

    def network(self) -> Network:
        """With the present weights."""
        layers = list(self._network.layers)
        for key, weights in self.weights.items():
            trained = weights.permute(0, 2, 3, 1), self.biases[key]
            filters, bias = (tensor.detach().cpu().numpy().copy() for tensor in trained)
            layers[int(key) - 1] = replace(layers[int(key) - 1], weights=filters, bias=bias)
        return replace(self._network, layers=tuple(layers))


@torch.no_grad()
def tapped_values(network: Network, taps: Sequence[int], batches: Iterable[Tensor]) -> list[Tensor]:
    """For each of these tensors, a row for each image."""
    module, seen = TorchNetwork(network, taps), [list[Tensor]() for _ in taps]

    def record(index: int, values: Tensor) -> Tensor:
        seen[index].append(values.flatten(1))
        return values

    for batch in batches:
        module(batch, record)
    return [torch.cat(values) for values in seen]
