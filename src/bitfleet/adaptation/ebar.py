"""EBaR (Ma and Qiao, 2025): two small buffers with their own losses, and elastic resetting."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bitfleet.adaptation import settings
from bitfleet.adaptation.elastic_reset import ElasticReset, ResetSettings
from bitfleet.adaptation.gradient_method import GradientMethod, GradientSettings, StreamingRule
from bitfleet.adaptation.images import appended, from_bytes
from bitfleet.adaptation.losses import entropy_limit, symmetric_cross_entropy
from bitfleet.adaptation.network import Output
from bitfleet.adaptation.source_data import SourceData

_DEFAULTS = settings.native_defaults("ebar")
_LIKELIHOOD_FLOOR = 0.01  # xi


class Ebar(GradientMethod):
    name = "ebar"

    class Settings(GradientSettings, ResetSettings):
        statistics: StreamingRule = "auto"
        learning_rate: settings.Share = _DEFAULTS["learning_rate"]
        low_capacity: settings.Capacity = _DEFAULTS["low_capacity"]  # M
        high_capacity: settings.Capacity = _DEFAULTS["high_capacity"]  # N
        threshold: settings.NonNegative = _DEFAULTS["threshold"]  # epsilon, as a share of ln(classes)
        temperature: settings.Positive = _DEFAULTS["temperature"]  # tau
        # The three losses' weights. A buffer whose losses are all off stores nothing.
        likelihood_ratio: settings.NonNegative = _DEFAULTS["likelihood_ratio"]
        symmetric_entropy: settings.NonNegative = _DEFAULTS["symmetric_entropy"]  # beta
        contrastive: settings.NonNegative = _DEFAULTS["contrastive"]

    def _prepare(self, source: SourceData) -> None:
        super()._prepare(source)
        self.resetting = ElasticReset(self.learner, self.settings)

    def _start(self) -> None:
        super()._start()
        self.resetting.start()
        self.state["buffers.low"] = self._empty_buffer()
        self.state["buffers.high"] = self._empty_buffer()

    def _step(self, frame: Tensor) -> Tensor:
        """Algorithm 1."""
        settings = self.settings
        logits = self.network(frame, observe=True).logits
        if not self._learns_from(frame, logits):
            return logits
        if self._excess_uncertainty(logits, self.network(self._augment(frame)).logits) < 0:
            if settings.likelihood_ratio or settings.symmetric_entropy:
                self._store(frame, "buffers.low", settings.low_capacity, self._low_loss)
        elif settings.contrastive:
            self._store(frame, "buffers.high", settings.high_capacity, self._high_loss)
        self.resetting.tick()
        return logits

    def _store(
        self, frame: Tensor, buffer: str, capacity: int, loss: Callable[[Output, Output], Tensor]
    ) -> None:
        if len(self.state[buffer]) == capacity:
            images = from_bytes(self.state[buffer])
            both = torch.cat([images, self._augment(images)])

            def buffer_loss() -> Tensor:
                logits, features = (part.chunk(2) for part in self.network(both))
                return loss(Output(logits[0], features[0]), Output(logits[1], features[1]))

            self.resetting.step(self.learner.gradient(buffer_loss))
            self.state[buffer] = self._empty_buffer()
        self.state[buffer] = appended(self.state[buffer], frame)

    def _excess_uncertainty(self, logits: Tensor, view_logits: Tensor) -> Tensor:
        """Eq. 1, less the threshold."""
        uncertainty = 2 * symmetric_cross_entropy(logits, view_logits)
        return uncertainty - entropy_limit(logits, self.settings.threshold)

    def _low_loss(self, plain: Output, view: Output) -> Tensor:
        """Eq. 2-4."""
        logs = plain.logits.log_softmax(1)
        odds = logs - (1 - logs.exp() + _LIKELIHOOD_FLOOR).log()
        ratio = -(logs.exp() * odds).sum(1)
        agreement = symmetric_cross_entropy(plain.logits, view.logits)
        loss: Tensor = self.settings.likelihood_ratio * ratio + self.settings.symmetric_entropy * agreement
        return loss.mean()

    def _high_loss(self, plain: Output, view: Output) -> Tensor:
        """Eq. 5-6, read as InfoNCE between each image and its view, weighted by certainty."""
        excess = self._excess_uncertainty(plain.logits, view.logits).detach()
        weights = self.settings.contrastive * (-excess.clamp(min=0)).exp()
        similarity = normalize(plain.features) @ normalize(view.features).T
        loss: Tensor = -weights * (similarity / self.settings.temperature).log_softmax(1).diagonal()
        return loss.mean()
