"""Elastic Edge's low-rank adapter on the final layer (Chu et al., Eq. 5-12)."""

import math

import torch
from pydantic import ConfigDict
from torch import Tensor
from torch.nn.functional import cross_entropy

from bitfleet.adaptation import settings
from bitfleet.adaptation.adapter_losses import LOSSES, Batch, adapted_logits
from bitfleet.adaptation.augmentation import random_word
from bitfleet.adaptation.gradient_method import GradientMethod, GradientSettings, StreamingRule
from bitfleet.adaptation.images import appended, from_bytes
from bitfleet.adaptation.learner import Learner, LearnerSettings
from bitfleet.adaptation.network import Output
from bitfleet.adaptation.private_copy import tensors_of
from bitfleet.adaptation.source_data import SourceData
from bitfleet.errors import BitfleetError

_DEFAULTS = settings.native_defaults("lora")
_LARGE_MODEL = 30_000_000  # parameters, from which the default rank is 4 and not 2
_WARM_UP_STEPS = 100
_WARM_UP = LearnerSettings(learning_rate=1e-3)


class Lora(GradientMethod):
    name = "lora"

    class Settings(GradientSettings):
        statistics: StreamingRule = "auto"
        learning_rate: settings.Share = _DEFAULTS["learning_rate"]
        anchor: settings.Share = _DEFAULTS["anchor"]
        batch: settings.Capacity = _DEFAULTS["batch"]
        smoothing: settings.Share = _DEFAULTS["smoothing"]  # lambda
        rank: settings.Capacity | None = None  # by model size, unless given
        # Every registered loss is a setting too: its weight, gamma, which is 0 unless given.
        model_config = ConfigDict(extra="allow")
        __pydantic_extra__: dict[str, settings.NonNegative]

        @classmethod
        def names(cls) -> list[str]:
            return [*cls.model_fields, *LOSSES]

    def _prepare(self, source: SourceData) -> None:
        self.weights = {name: weight for name, weight in sorted(self.settings.model_extra.items()) if weight}
        if "alignment" in self.weights and not source.has_batches:
            raise BitfleetError("the alignment loss needs source= batches to align with")
        if source.adapter and self.settings.rank in (None, len(source.adapter[0])):
            self.down, self.up = (factor.clone() for factor in source.adapter)
            warm = True
        else:
            self.down, self.up = self._cold_adapter()
            warm = False
        self.source_logits = None
        if source.has_batches:
            output, labels = source.outputs()
            if not warm:
                self._warm_up(output, labels)
            logits = self._logits(output).detach()
            self.source_logits = logits.mean(0), logits.std(0, correction=0) + 1e-3
        super()._prepare(source)

    def _trained_parameters(self, source: SourceData) -> list[Tensor]:
        return [self.down, self.up]

    def _check_gradients(self, frame: Tensor) -> None:
        self._predict(frame)  # the adapter follows the network, so it only has to fit

    def _cold_adapter(self) -> tuple[Tensor, Tensor]:
        """Random `down` and zero `up`, which together change nothing."""
        head, device = self.network.head, self.network.device
        if not isinstance(head, torch.nn.Linear):
            raise BitfleetError("lora adapts the model's final nn.Linear, and it has none")
        size = sum(tensor.numel() for tensor in tensors_of(self.network.module))
        rank = self.settings.rank or (2 if size < _LARGE_MODEL else 4)
        width = head.in_features
        words = [random_word(self.settings.seed, index) for index in range(rank * width)]
        down = (torch.tensor(words, device=device) // 256 / 2**23 - 1).float() / math.sqrt(width)
        return down.view(rank, width), down.new_zeros(head.out_features, rank)

    def _warm_up(self, output: Output, labels: Tensor) -> None:
        learner = Learner([self.down, self.up], {}, _WARM_UP)
        learner.start()
        for _ in range(_WARM_UP_STEPS):
            learner.step(learner.gradient(lambda: cross_entropy(self._logits(output), labels)))

    def _logits(self, output: Output) -> Tensor:
        widths = output.features.shape[1], output.logits.shape[1]
        if widths != (self.down.shape[1], len(self.up)):
            raise BitfleetError("lora adapts the nn.Linear that produces the logits; name it with head=")
        return adapted_logits(output, self.down, self.up)

    def _start(self) -> None:
        super()._start()
        self._clear_batch()

    def _clear_batch(self) -> None:
        self.state["buffers.images"] = self._empty_buffer()
        self.state["buffers.logits"] = self._empty_buffer(torch.float32)
        self.state["buffers.features"] = self._empty_buffer(torch.float32)

    def _predict(self, images: Tensor) -> Tensor:
        return self._logits(self.network(images))

    def _step(self, frame: Tensor) -> Tensor:
        output = self.network(frame, observe=True)
        logits = self._logits(output)
        if not self._learns_from(frame, logits):
            return logits
        state = self.state
        if self.weights:
            state["buffers.images"] = appended(state["buffers.images"], frame)
        state["buffers.logits"] = torch.cat([state["buffers.logits"], output.logits])
        state["buffers.features"] = torch.cat([state["buffers.features"], output.features])
        if len(state["buffers.logits"]) >= self.settings.batch:
            before = self.learner.values.clone()
            self.learner.step(self.learner.gradient(self._loss))
            self.learner.values.lerp_(before, self.settings.smoothing)  # Eq. 8-9
            self._clear_batch()
        return logits

    def _loss(self) -> Tensor:
        """Eq. 7 and 10-12."""
        batch = Batch(
            from_bytes(self.state["buffers.images"]),
            Output(self.state["buffers.logits"], self.state["buffers.features"]),
            self.down,
            self.up,
            self.network,
            self._augment,
            self.source_logits,
        )
        logits = batch.logits
        loss = cross_entropy(logits, logits.argmax(1))
        for name, weight in self.weights.items():
            loss = loss + weight * LOSSES[name](batch)
        return loss
