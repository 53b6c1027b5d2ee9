"""RDumb (Press et al., 2023): ETA that returns to the source model at a fixed period."""

import torch

from bitfleet.adaptation import settings
from bitfleet.adaptation.eta import Eta


class Rdumb(Eta):
    name = "rdumb"

    class Settings(Eta.Settings):
        period: settings.Period = 64_000  # frames: the published 1,000 batches of 64

    def _after_frame(self) -> None:
        super()._after_frame()
        if self.learned_frames % self.settings.period == 0:
            self.learner.start()
            self.state["average_prediction"] = self._empty_buffer(torch.float32)
