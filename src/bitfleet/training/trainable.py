"""An ordinary network that learns with its BatchNorm folded, and can adapt to a batch as a device would."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from bitfleet.model import NORM_EPSILON
from bitfleet.ordinary.network import Network
from bitfleet.training.torch_network import Tap, TorchNetwork

CLEAN_MOMENTUM = 0.1


class TrainableNetwork:
    """Folding leaves filters of very different sizes, so each is trained in units of its own."""

    def __init__(self, network: Network, taps: Sequence[int], device: torch.device | str = "cpu") -> None:
        self._net = TorchNetwork(network, taps).to(device)
        tensors = {name: tensor.detach() for name, tensor in self._net.named_parameters()}
        self._units = {name: _filter_sizes(tensor) for name, tensor in tensors.items()}
        self.parameters = {
            name: (tensor / self._units[name]).requires_grad_() for name, tensor in tensors.items()
        }
        self.clean: dict[str, Tensor] = {}  # each adapted tensor's mean and variance, at each input size

    def freeze_depthwise(self) -> None:
        """Their biases too, as torch computes a filter's gradient along with its bias's."""
        for name, tensor in self.parameters.items():
            tensor.requires_grad_(self.parameters[name.replace("biases", "weights")].shape[1] > 1)

    def logits(self, images: Tensor, tap: Tap) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        return functional_call(self._net, self._weights(), (images, tap))

    def remember(self, index: int, values: Tensor, clean_images: int | None = None) -> Tensor:
        """A tap for a batch that is clean, or whose leading images are."""
        clean = values.detach()[:clean_images]
        mean = clean.mean((0, 2, 3))
        now = torch.stack([mean, (clean.square().mean((0, 2, 3)) - mean**2).clamp(min=0)])
        self.clean.setdefault(_key(index, values), now).lerp_(now, CLEAN_MOMENTUM)
        return values

    def map_back(self, index: int, values: Tensor) -> Tensor:
        """A tap for a batch of one condition: it gives the batch the moments of clean images."""
        mean, variance = self.clean[_key(index, values)].clone()
        return torch.batch_norm(
            values, (variance + NORM_EPSILON).sqrt(), mean, None, None, True, 0.0, NORM_EPSILON, False
        )

    def network(self) -> Network:
        """With the present weights."""
        self._net.load_state_dict(self._weights())
        return self._net.network()

    def _weights(self) -> dict[str, Any]:
        return {name: free * self._units[name] for name, free in self.parameters.items()}


def _filter_sizes(tensor: Tensor) -> Tensor | float:
    """Biases are trained as they are."""
    if tensor.ndim == 1:
        return 1.0
    return tensor.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-12


def _key(index: int, values: Tensor) -> str:
    return f"clean.{index}.{values.shape[2]}"
