"""TENT (Wang et al., 2021): minimise the entropy of the predictions."""

from typing import Literal

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.gradient_method import StreamingRule
from bitfleet.adaptation.losses import entropy
from bitfleet.adaptation.windowed import WindowedMethod, WindowSettings

_DEFAULTS = settings.native_defaults("tent")


class Tent(WindowedMethod):
    """With streaming statistics no image is stored: each frame's gradient is added up as it passes.

    That is the form which runs on the device. `statistics="window", anchor=0` is the published one.
    """

    name = "tent"

    class Settings(WindowSettings):
        statistics: StreamingRule | Literal["window"] = "auto"
        window: settings.Capacity = _DEFAULTS["window"]
        learning_rate: settings.Share = _DEFAULTS["learning_rate"]
        anchor: settings.Share = _DEFAULTS["anchor"]

    def _start(self) -> None:
        super()._start()
        self.state["gradient_sum"] = torch.zeros_like(self.learner.values)

    def _update(self, images: Tensor) -> None:
        self.learner.step(self.learner.gradient(lambda: entropy(self._logits(images)).mean()))

    def _step(self, frame: Tensor) -> Tensor:
        if self.settings.statistics == "window":
            return super()._step(frame)
        predictions = []

        def loss() -> Tensor:
            predictions.append(self._logits(frame, observe=True))
            return entropy(predictions[0]).sum() / int(self.settings.window)

        gradient = self.learner.gradient(loss)
        logits = predictions[0].detach()
        if not self._learns_from(frame, logits):
            return logits
        if gradient is not None:
            self.state["gradient_sum"] += gradient
        if self.learned_frames % self.settings.window == 0:
            self.learner.step(self.state["gradient_sum"])
            self.state["gradient_sum"].zero_()
        return logits
