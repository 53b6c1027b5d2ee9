"""Ways to give torch the same network."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bitfleet.graphs.graph import Affine, Array
from bitfleet.model import Model
from bitfleet.training.layers import normalise_input, shortcut
from other_engines.folding import STEEP, fold_into_filters


def _per_channel(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).reshape(-1, 1, 1)


def _convolution(
    weights: Array, scale: Array, bias: Array, in_width: int, stride: int, padding: int
) -> nn.Conv2d:
    filters, kernel, _, group_width = weights.shape
    layer = nn.Conv2d(in_width, filters, kernel, stride, padding, groups=in_width // group_width)
    folded = weights.transpose(0, 3, 1, 2) * scale.reshape(-1, 1, 1, 1)
    layer.load_state_dict({"weight": torch.tensor(folded), "bias": torch.tensor(bias)})
    return layer


class _FoldedBlock(nn.Module):
    def __init__(self, model: Model, index: int) -> None:
        super().__init__()
        self.block, (_, _, in_width), _ = model.architecture.layers[index]
        self.scale, self.shift = (_per_channel(term * -STEEP) for term in model.norms[1 + 2 * index].folded())
        weights = model.block_weights[index]
        step, bias = fold_into_filters(weights, Affine(*model.norms[2 + 2 * index].folded()))
        self.convolution = _convolution(
            weights, step, bias, in_width, self.block.stride, self.block.kernel // 2
        )
        self.slope = torch.tensor(model.slopes[index])

    def forward(self, x: Tensor) -> Tensor:
        one_if_negative = torch.addcmul(self.shift, x, self.scale).clamp_(0, 1)
        return functional.prelu(self.convolution(one_if_negative).add_(shortcut(x, self.block)), self.slope)


class FoldedModule(nn.Module):
    """The network with its norms folded away, on float [1, H, W, C]."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        architecture, stem = model.architecture, model.architecture.stem
        self.layers = nn.Sequential(
            _convolution(
                model.stem_weights,
                *model.norms[0].folded(),
                architecture.input_shape[2],
                stem.stride,
                stem.padding,
            ),
            *(_FoldedBlock(model, index) for index in range(len(architecture.blocks))),
        )
        scale, shift = model.norms[-1].folded()
        self.head_weights = torch.tensor(model.head_weights * scale)
        self.head_bias = torch.tensor(model.head_weights @ shift + model.head_bias)

    def forward(self, image: Tensor) -> Tensor:
        features = self.layers(normalise_input(image.permute(0, 3, 1, 2))).mean((2, 3))
        return functional.linear(features, self.head_weights, self.head_bias)


def torch_engines(model: Model) -> dict[str, Callable[[dict[str, Any]], dict[str, Any]]]:
    """Eager and frozen forms of the network, called like the engines of `exporter.engines`."""
    torch.set_num_threads(1)
    eager = FoldedModule(model).eval().requires_grad_(False)
    for parameter in eager.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # tracing warns about shapes, and ours never change
        example = torch.from_numpy(np.zeros((1, *model.architecture.input_shape), np.float32))
        frozen = torch.jit.freeze(torch.jit.trace(eager, example))
        optimised = torch.jit.optimize_for_inference(torch.jit.trace(eager, example))

    def engine(module: Any) -> Callable[[dict[str, Any]], dict[str, Any]]:
        @torch.inference_mode()
        def predict(inputs: dict[str, Any]) -> dict[str, Any]:
            return {"logits": module(torch.from_numpy(inputs["image"])).numpy()}

        return predict

    return {"frozen, channels last": engine(frozen), "frozen for oneDNN": engine(optimised)}
