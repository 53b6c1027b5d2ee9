"""ROID (Marsden et al., 2024): weighted self-training, weight ensembling and prior correction."""

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.losses import entropy, symmetric_cross_entropy
from bitfleet.adaptation.windowed import WindowedMethod, WindowSettings

_AVERAGE_RATE = 0.1
_GREATEST_PROBABILITY = 0.99


class Roid(WindowedMethod):
    name = "roid"

    class Settings(WindowSettings):
        anchor: settings.Share = 0.01  # the paper's weight ensembling
        temperature: settings.Positive = 1 / 3
        prior_correction: bool = True

    def _start(self) -> None:
        super()._start()
        self.state["average_prediction"] = self._empty_buffer(torch.float32)

    def _predict_together(self, images: Tensor, observe: bool = False) -> Tensor:
        """The class prior is the mean prediction of the frames that are forwarded together."""
        logits = self._logits(images, observe)
        count, classes = logits.shape
        if not self.settings.prior_correction or count == 1:
            return logits
        prior = logits.softmax(1).mean(0)
        smoothing = max(1 / count, 1 / classes) / prior.max()
        return logits * (prior + smoothing) / (1 + smoothing * classes)

    def _update(self, images: Tensor) -> None:
        self.learner.step(self.learner.gradient(lambda: self._loss(images)))

    def _loss(self, images: Tensor) -> Tensor | None:
        logits = self._logits(images)
        if not logits.isfinite().all():
            return None
        predictions, average = logits.detach().softmax(1), self.state["average_prediction"]
        if not len(average):
            average = torch.full_like(predictions[0], 1 / logits.shape[1])
        self.state["average_prediction"] = average.lerp(predictions.mean(0), _AVERAGE_RATE)
        diversity = _spread_out(1 - torch.cosine_similarity(predictions, average[None]))
        certainty = _spread_out(-entropy(logits.detach()))
        weights = (diversity * certainty / self.settings.temperature).exp()
        kept = diversity >= diversity.mean()

        clipped = logits[kept].softmax(1).clamp(max=_GREATEST_PROBABILITY)
        ratio = -(clipped * (clipped / (1 - clipped) + 1e-5).log()).sum(1)
        agreement = symmetric_cross_entropy(logits[kept], self._logits(self._augment(images[kept])))
        loss: Tensor = (weights[kept] * (ratio + agreement)).sum() / len(images)
        return loss


def _spread_out(values: Tensor) -> Tensor:
    """Scaled to 0..1; all zero where the values are all alike."""
    return (values - values.min()) / (values.max() - values.min()).clamp(min=1e-12)
