"""The supernet in torch: any of its architectures runs, and learns, on the shared weights."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from bitfleet.model import NORM_EPSILON, Architecture, Layer, SearchSpace, Supernet
from bitfleet.model.space import slots_of
from bitfleet.model.supernet import shared_slices, tensor_shapes
from bitfleet.training import native_block
from bitfleet.training.layers import binary_convolution, normalise_input, shortcut, sign

LATENT_STEPS = 128  # a latent weight in -1..1 is stored as floor(weight * 128)
_BLOCK_PARTS = ("in_gamma", "in_beta", "out_gamma", "out_beta", "slope")


def untrained_supernet(space: SearchSpace, labels: tuple[str, ...], seed: int = 0) -> Supernet:
    rng = np.random.default_rng(seed)
    tensors: dict[str, NDArray[Any]] = {}
    for name, shape in tensor_shapes(space).items():
        if name.endswith("_latent"):
            tensors[name] = rng.integers(-3, 3, shape, np.int8)
        elif name.endswith("_weights"):
            tensors[name] = rng.normal(0, 0.15 if name == "stem_weights" else 0.02, shape).astype(np.float32)
        else:
            # Branches start quiet, so that the float shortcuts carry the signal at first.
            start = (
                0.5
                if name.endswith("out_gamma")
                else {"gamma": 1, "slope": 0.25}.get(name.rpartition("_")[2], 0)
            )
            tensors[name] = np.full(shape, start, np.float32)
    return Supernet(space, labels, tensors)


def _batch_norm(values: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return functional.batch_norm(values, None, None, gamma, beta, training=True, eps=NORM_EPSILON)


def plain_block(layer: Layer, values: Tensor, latent: Tensor, *parameters: Tensor) -> Tensor:
    """One block under the batch's statistics, in torch alone: for CUDA, and for CPUs without AVX2."""
    in_gamma, in_beta, out_gamma, out_beta, slope = parameters
    weights = (torch.where(latent >= 0, 1.0, -1.0) + (latent - latent.detach())).permute(0, 3, 1, 2)
    sums = binary_convolution(sign(_batch_norm(values, in_gamma, in_beta)), weights, layer.block)
    return functional.prelu(_batch_norm(sums, out_gamma, out_beta) + shortcut(values, layer.block), slope)


class ElasticNet(nn.Module):
    """Always normalises with the batch's statistics: those of a subnet are measured once it is chosen."""

    def __init__(self, supernet: Supernet) -> None:
        super().__init__()
        self.source = supernet
        self.tensors = nn.ParameterDict()
        for name, array in supernet.tensors.items():
            tensor = torch.tensor(array).float()
            self.tensors[name] = (tensor + 0.5) / LATENT_STEPS if name.endswith("_latent") else tensor

    def latent_weights(self) -> list[nn.Parameter]:
        return [tensor for name, tensor in self.tensors.items() if name.endswith("_latent")]

    def forward(self, images: Tensor, architecture: Architecture) -> Tensor:
        """Logits for float [N, C, H, W] in 0..1."""
        tensors, stem = self.tensors, architecture.stem
        images = normalise_input(images).contiguous(memory_format=torch.channels_last)
        weights = tensors["stem_weights"][: stem.width].permute(0, 3, 1, 2)
        values = self._norm("stem", functional.conv2d(images, weights, None, stem.stride, stem.padding))
        for slot, layer in zip(slots_of(architecture.blocks), architecture.layers, strict=True):
            widths = [layer.input_shape[2]] * 2 + [layer.block.width] * 3
            parameters = [
                tensors[f"{slot}_{part}"][:width] for part, width in zip(_BLOCK_PARTS, widths, strict=True)
            ]
            block = native_block.NativeBlock.apply if native_block.supports(values, layer) else plain_block
            values = block(layer, values, self._latent(f"{slot}_latent", layer), *parameters)
        features = self._norm("head", values).permute(0, 2, 3, 1).mean((1, 2))
        return functional.linear(
            features, tensors["head_weights"][:, : features.shape[1]], tensors["head_bias"]
        )

    def _norm(self, name: str, values: Tensor) -> Tensor:
        width = values.shape[1]
        return _batch_norm(
            values, self.tensors[f"{name}_gamma"][:width], self.tensors[f"{name}_beta"][:width]
        )

    def _latent(self, name: str, layer: Layer) -> Tensor:
        latent = self.tensors[name]
        if latent.shape == layer.weight_shape:
            return latent
        return torch.cat([latent[part] for part in shared_slices(layer, latent.shape[1])])

    def to_supernet(self) -> Supernet:
        tensors = {}
        for name, tensor in self.tensors.items():
            if name.endswith("_latent"):
                tensor = (tensor * LATENT_STEPS).floor().clamp(-LATENT_STEPS, LATENT_STEPS - 1).to(torch.int8)
            tensors[name] = tensor.detach().cpu().numpy().copy()
        return replace(self.source, tensors=tensors)
