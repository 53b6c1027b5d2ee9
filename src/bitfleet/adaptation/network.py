"""A private copy of the user's model, with handles on what the methods read and change."""

import copy
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from bitfleet.errors import BitfleetError

Preprocess = Callable[[Tensor], Tensor]

_NORMS = (_BatchNorm, nn.GroupNorm, nn.LayerNorm)


class Output(NamedTuple):
    logits: Tensor
    features: Tensor  # what enters the final linear layer, or the logits if there is none


class Network:
    """The running statistics of all BatchNorm layers lie end to end in `mean` and `variance`.

    The layers hold views of these two, so writing to them changes how the network normalises.
    """

    def __init__(
        self,
        model: nn.Module,
        preprocess: Preprocess | None = None,
        head: str | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise BitfleetError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
        self.module = copy.deepcopy(model).float().eval().requires_grad_(False)
        tensors = [*self.module.parameters(), *self.module.buffers()]
        self.device = torch.device(device or (tensors[0].device if tensors else "cpu"))
        self.module.to(self.device)
        self.preprocess = preprocess
        self.checksum = _checksum(self.module)
        self.norms = [layer for layer in self.module.modules() if isinstance(layer, _NORMS)]
        self.head = _find_head(self.module, head)
        self.peak_activation_bytes = 0
        self.last_map: Tensor | None = None  # the deepest norm output that still has positions
        self._features: Tensor | None = None
        self._observing = self._batch_statistics = False
        self._blend = 0.0
        self._share_statistics()
        for norm in self.norms:
            norm.register_forward_hook(self._after_norm)
        if self.head is not None:
            self.head.register_forward_pre_hook(self._before_head)

    def __call__(
        self,
        images: Tensor,
        *,
        observe: bool = False,
        batch_statistics: bool = False,
        blend: float = 0.0,
    ) -> Output:
        """Run the model.

        `observe` leaves each BatchNorm input's moments in `observed_mean` and `observed_square`.
        `batch_statistics` normalises by the batch's own moments, and differentiates through them.
        `blend` moves the running statistics that far towards the batch's before using them.
        """
        self._observing, self._batch_statistics, self._blend = observe, batch_statistics, blend
        self._features = None
        result = self.module(self.preprocess(images) if self.preprocess else images)
        logits = _logits_of(result, len(images))
        features, self._features = self._features, None
        return Output(logits, logits if features is None else features)

    def norm_parameters(self, norms: slice = slice(None)) -> list[Tensor]:
        pairs = [(norm.weight, norm.bias) for norm in self.norms[norms]]
        return [parameter for pair in pairs for parameter in pair if parameter is not None]

    def _share_statistics(self) -> None:
        self.batch_norms = [
            norm for norm in self.norms if isinstance(norm, _BatchNorm) and norm.track_running_stats
        ]
        channels = sum(norm.num_features for norm in self.batch_norms)
        self.mean, self.variance, self.epsilon = (torch.empty(channels, device=self.device) for _ in range(3))
        self.spans: list[slice] = []
        for norm in self.batch_norms:
            start = self.spans[-1].stop if self.spans else 0
            span = slice(start, start + norm.num_features)
            self.spans.append(span)
            assert norm.running_mean is not None and norm.running_var is not None
            norm.running_mean = self.mean[span].copy_(norm.running_mean)
            norm.running_var = self.variance[span].copy_(norm.running_var)
            self.epsilon[span] = norm.eps
            # In eval mode torch still reads the running statistics, but now never writes them.
            norm.track_running_stats = False
            norm.register_forward_pre_hook(partial(self._before_batch_norm, span))
        self.source_mean, self.source_variance = self.mean.clone(), self.variance.clone()
        self.observed_mean = self.mean.clone()
        self.observed_square = self.variance + self.mean**2

    def _before_batch_norm(self, span: slice, norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].detach()
        norm.training = self._batch_statistics and values.numel() > values.shape[1]
        if not (self._observing or self._blend):
            return
        others = [0, *range(2, values.ndim)]
        mean, square = values.mean(others), values.square().mean(others)
        self.observed_mean[span], self.observed_square[span] = mean, square
        if self._blend:
            self.mean[span].lerp_(mean, self._blend)
            self.variance[span].lerp_((square - mean**2).clamp(min=0), self._blend)

    def _after_norm(self, norm: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self.peak_activation_bytes = max(self.peak_activation_bytes, 2 * output.nbytes)
        if output.ndim > 2:
            self.last_map = output.detach()

    def _before_head(self, head: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._features = inputs[0].flatten(1)


def _find_head(module: nn.Module, name: str | None) -> nn.Linear | None:
    linear = {key: layer for key, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    if name is None:
        return next(reversed(linear.values()), None)
    if name not in linear:
        last = ", ".join(list(linear)[-5:]) or "none"
        raise BitfleetError(f"head={name!r} is no nn.Linear of the model; the last ones are: {last}")
    return linear[name]


def _logits_of(result: Any, count: int) -> Tensor:
    logits = getattr(result, "logits", result)
    if isinstance(logits, tuple | list):
        logits = logits[0]
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != count:
        raise BitfleetError("the model must return logits [N, classes], or an object with .logits")
    if logits.shape[1] < 2:
        raise BitfleetError("the model must return one logit a class, for two classes or more")
    return logits


def _checksum(module: nn.Module) -> int:
    checksum = 0
    for name, tensor in module.state_dict().items():
        checksum = zlib.crc32(f"{name}{tuple(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.cpu().contiguous().numpy().data, checksum)
    return checksum
