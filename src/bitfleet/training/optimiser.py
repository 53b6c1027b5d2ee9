"""The optimiser of binary networks: Muon for the latent weights, and AdamW for the floats."""

import math

import torch
from torch import Tensor

from bitfleet.training.elastic import ElasticNet

DECAY = 0.03  # keeps latent weights near enough to zero to flip
MOMENTUM = 0.9
STEP_SIZE = 0.2  # the root mean square of a latent step at rate 1, which is about AdamW's
WARM_UP = 0.03
# The quintic Newton-Schulz iteration of Muon (Jordan et al., 2024).
QUINTIC, ITERATIONS = (3.4445, -4.775, 2.0315), 4


def rate_share(progress: float) -> float:
    """The share of the peak learning rate: a short ramp, then a cosine to zero."""
    return min(1, 0.05 + progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values moved towards 1. It iterates on the small Gram matrix."""
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    product = None
    for iteration in range(ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        factor.diagonal().add_(QUINTIC[0])
        product = factor if product is None else factor @ product
        if iteration + 1 < ITERATIONS:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrix


class Optimiser:
    """A binary layer's inputs are strongly correlated, so its plain gradient points a few ways only."""

    def __init__(self, net: ElasticNet) -> None:
        self.net = net
        floats = {name: tensor for name, tensor in net.tensors.items() if not name.endswith("_latent")}
        groups = [
            {
                "params": [tensor for name, tensor in floats.items() if name.endswith("_weights") == decays],
                "weight_decay": DECAY * decays,
            }
            for decays in (True, False)
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._momenta: dict[Tensor, dict[str, Tensor]] = {
            latent: {"momentum": torch.zeros_like(latent)} for latent in net.latent_weights()
        }

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.net.tensors)

    def state_of(self, tensor: Tensor) -> dict[str, Tensor]:
        return self._momenta[tensor] if tensor in self._momenta else self._adam.state[tensor]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients that have been summed, and clear them."""
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for latent, state in self._momenta.items():
            if latent.grad is not None:
                momentum = state["momentum"].lerp_(latent.grad, 1 - MOMENTUM)
                direction = orthogonalised(latent.grad.lerp_(momentum, MOMENTUM).flatten(1))
                size = rate * STEP_SIZE * math.sqrt(max(direction.shape))
                latent.mul_(1 - rate * DECAY).sub_(direction.view_as(latent), alpha=size).clamp_(-1, 1)
        self.net.zero_grad()
