"""ETA (Niu et al., 2022): entropy minimisation on confident frames unlike the recent ones."""

import math

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.elastic_reset import ElasticReset, ResetSettings
from bitfleet.adaptation.losses import entropy, entropy_limit
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.windowed import WindowedMethod, WindowSettings

_AVERAGE_RATE = 0.1


class Eta(WindowedMethod):
    name = "eta"

    # Elastic resetting is no part of ETA; EBaR's ablation adds it to this baseline.
    class Settings(WindowSettings, ResetSettings):
        margin: settings.Share = 0.4  # as a share of ln(classes)
        similarity: settings.Positive | None = None  # by class count, unless given
        clock: bool = False
        dynamic_reset: bool = False

    def _prepare(self, source: SourceData) -> None:
        super()._prepare(source)
        self.resetting = ElasticReset(self.learner, self.settings)

    def _start(self) -> None:
        super()._start()
        self.resetting.start()
        self.state["average_prediction"] = self._empty_buffer(torch.float32)

    def _after_frame(self) -> None:
        self.resetting.tick()

    def _update(self, images: Tensor) -> None:
        self.resetting.step(self.learner.gradient(lambda: self._loss(self._logits(images))))

    def _loss(self, logits: Tensor) -> Tensor | None:
        entropies, limit = entropy(logits), entropy_limit(logits, self.settings.margin)
        predictions, average = logits.detach().softmax(1), self.state["average_prediction"]
        kept = entropies < limit
        if len(average):
            most = self.settings.similarity or _similarity_limit(logits.shape[1])
            kept &= torch.cosine_similarity(predictions, average[None]) < most
        if not kept.any():
            return None
        latest = predictions[kept].mean(0)
        self.state["average_prediction"] = average.lerp(latest, _AVERAGE_RATE) if len(average) else latest
        return (entropies[kept] * (limit - entropies[kept].detach()).exp()).mean()


def _similarity_limit(classes: int) -> float:
    # A certain prediction's cosine with the uniform one is 1 / sqrt(classes), and must pass.
    if classes < 10:
        return 0.4 * math.sqrt(10 / classes)
    return max(settings.by_class_count(classes, 0.4, 0.1, 0.05), 1.05 / math.sqrt(classes))
