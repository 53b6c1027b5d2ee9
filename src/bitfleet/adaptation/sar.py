"""SAR (Niu et al., 2023): sharpness-aware entropy minimisation, with a reset on collapse."""

import math
from typing import Literal

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.losses import entropy, entropy_limit
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.windowed import WindowedMethod, WindowSettings

_AVERAGE_RATE = 0.1


def towards_sharpest(gradient: Tensor, radius: float) -> Tensor:
    return radius * gradient / (gradient.norm() + 1e-12)


class Sar(WindowedMethod):
    name = "sar"

    class Settings(WindowSettings):
        optimiser: Literal["adam", "sgd"] = "sgd"
        learning_rate: settings.Share = 2.5e-4
        radius: settings.NonNegative = 0.05
        # Both as shares of ln(classes).
        margin: settings.Share = 0.4
        collapse: settings.Share = 0.2 / math.log(1000)

    def _trained_parameters(self, source: SourceData) -> list[Tensor]:
        # The top quarter stays frozen, as ResNet's last stage and ViT's last three blocks do.
        count = len(self.network.norms)
        return self.network.norm_parameters(slice(self.settings.frozen_norms, count - count // 4))

    def _start(self) -> None:
        super()._start()
        self.state["average_loss"] = self._empty_buffer(torch.float32)

    def _update(self, images: Tensor) -> None:
        kept = torch.ones(len(images), dtype=torch.bool, device=images.device)
        shares = []

        def confident_entropy() -> Tensor | None:
            logits = self._logits(images)
            entropies = entropy(logits)
            kept.logical_and_(entropies < entropy_limit(logits, self.settings.margin))
            if not kept.any():
                return None
            loss = entropies[kept.clone()].mean()
            shares.append(loss.detach()[None] / entropy_limit(logits, 1))
            return loss

        gradient = self.learner.gradient(confident_entropy)
        if gradient is None:
            return
        sharpest = self.learner.values + towards_sharpest(gradient, self.settings.radius)
        with self.learner.using(sharpest):
            gradient = self.learner.gradient(confident_entropy)
        if gradient is None:
            return
        self.learner.step(gradient)
        average = self.state["average_loss"]
        average = average.lerp(shares[-1], _AVERAGE_RATE) if len(average) else shares[-1]
        if average < self.settings.collapse:
            self.learner.start()
            average = self._empty_buffer(torch.float32)
        self.state["average_loss"] = average
