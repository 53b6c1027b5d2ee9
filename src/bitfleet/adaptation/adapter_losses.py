"""The pluggable losses of `lora` (Eq. 10). Add your own with `register_loss`."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from bitfleet.adaptation.images import from_bytes, to_bytes
from bitfleet.adaptation.losses import cross_entropy, entropy, entropy_limit
from bitfleet.adaptation.network import Network, Output
from bitfleet.adaptation.sar import towards_sharpest
from bitfleet.errors import BitfleetError

_CONFIDENCE_MARGIN = 0.4
_SHARPNESS_RADIUS = 0.05
_MASK_GRID = 8
_MASKED_CELLS = (6, 13)  # a tenth and a fifth of the grid


@dataclass(frozen=True)
class Batch:
    """What a loss is given. Gradients reach the adapter through `logits` and `forward`."""

    images: Tensor  # [N, C, H, W] in 0..1
    output: Output  # of the frozen network, without the adapter
    down: Tensor
    up: Tensor
    network: Network
    augment: Callable[[Tensor], Tensor]
    source_logits: tuple[Tensor, Tensor] | None  # mean and deviation on the source data

    @property
    def logits(self) -> Tensor:
        return adapted_logits(self.output, self.down, self.up)

    def forward(self, images: Tensor) -> Tensor:
        return adapted_logits(self.network(images), self.down, self.up)


AdapterLoss = Callable[[Batch], Tensor]
LOSSES: dict[str, AdapterLoss] = {}


def adapted_logits(output: Output, down: Tensor, up: Tensor) -> Tensor:
    """Eq. 5."""
    return output.logits + output.features @ down.T @ up.T


def register_loss(name: str) -> Callable[[AdapterLoss], AdapterLoss]:
    """Make a function from a `Batch` to a scalar a setting of `lora`, whose value is its weight."""

    def register(loss: AdapterLoss) -> AdapterLoss:
        LOSSES[name] = loss
        return loss

    return register


@register_loss("entropy")
def mean_entropy(batch: Batch) -> Tensor:
    return entropy(batch.logits).mean()


@register_loss("alignment")
def norm_alignment(batch: Batch) -> Tensor:
    """How far the batch statistics of the adapted layer's output lie from the source's."""
    assert batch.source_logits is not None
    mean, deviation = batch.source_logits
    logits = (batch.logits - mean) / deviation
    spread = (logits.var(0, correction=0) + 1e-6).sqrt()
    return (logits.mean(0).square() + (spread - 1).square()).mean()


@register_loss("sar")
def sharpness_aware_entropy(batch: Batch) -> Tensor:
    """The entropy of confident frames, at the worst adapter nearby."""
    logits = batch.logits
    parts = torch.autograd.grad(_confident_entropy(logits), [batch.down, batch.up])
    shift = towards_sharpest(torch.cat([part.flatten() for part in parts]), _SHARPNESS_RADIUS)
    down, up = shift.split([part.numel() for part in parts])
    shifted = adapted_logits(
        batch.output, batch.down + down.view_as(batch.down), batch.up + up.view_as(batch.up)
    )
    return _confident_entropy(shifted[_confident(logits)])


@register_loss("rem")
def ranked_entropy(batch: Batch) -> Tensor:
    """Hiding more of the object should keep the prediction, and make it no more certain."""
    views = [batch.forward(batch.images)]
    ranks = _saliency(batch.network).flatten(1).argsort(dim=1, descending=True, stable=True).argsort()
    rows, columns = (
        torch.arange(side, device=ranks.device) * _MASK_GRID // side for side in batch.images.shape[2:]
    )
    ranks = ranks[:, None, rows[:, None] * _MASK_GRID + columns]
    fill = from_bytes(to_bytes(batch.images).sum((2, 3), keepdim=True) // ranks[0].numel())
    views += [batch.forward(torch.where(ranks < cells, fill, batch.images)) for cells in _MASKED_CELLS]
    terms = [
        cross_entropy(less.detach(), more) + (entropy(less) - entropy(more).detach()).relu()
        for less, more in itertools.combinations(views, 2)
    ]
    return torch.stack(terms).sum(0).mean()


@register_loss("palm")
def entropy_with_consistency(batch: Batch) -> Tensor:
    logits = batch.logits
    consistency = cross_entropy(logits, batch.forward(batch.augment(batch.images))).mean()
    return _confident_entropy(logits) + 0.01 * logits.shape[1] * consistency


def _confident(logits: Tensor) -> Tensor:
    return entropy(logits) < entropy_limit(logits, _CONFIDENCE_MARGIN)


def _confident_entropy(logits: Tensor) -> Tensor:
    entropies = entropy(logits)[_confident(logits)]
    return entropies.sum() / max(len(entropies), 1)


def _saliency(network: Network) -> Tensor:
    """Activation strength on the mask grid, from a feature map or a transformer's tokens."""
    found = network.last_map
    if found is None or found.ndim > 4:
        raise BitfleetError("the rem loss needs a norm layer over a feature map or image tokens")
    if found.ndim == 4:
        channels_last = isinstance(network.norms[-1], torch.nn.LayerNorm) and (
            found.shape[-1] == network.norms[-1].normalized_shape[-1]
        )
        strength = found.abs().mean(-1 if channels_last else 1)
    else:
        side = math.isqrt(found.shape[1])
        patches = found[:, -side * side :]
        # A class token's likeness to each patch stands in for its attention.
        query = found[:, :1] if side * side < found.shape[1] else patches.mean(1, keepdim=True)
        strength = (patches * query).sum(-1).view(-1, side, side)
    return interpolate(strength[:, None], _MASK_GRID, mode="nearest-exact")
