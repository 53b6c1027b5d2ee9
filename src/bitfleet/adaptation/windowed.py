"""The moving window, which lets a method made for batches take one frame at a time."""

from typing import Literal

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.gradient_method import GradientMethod, GradientSettings, StreamingRule
from bitfleet.adaptation.images import Images, appended, from_bytes
from bitfleet.errors import BitfleetError


class WindowSettings(GradientSettings):
    window: settings.Capacity = 32
    statistics: StreamingRule | Literal["window"] = "window"


class WindowedMethod(GradientMethod):
    """Keeps the latest frames, and makes one batch update each time all of them are new.

    With `statistics="window"`, BatchNorm uses the window's own statistics, as in the papers. Every
    prediction then costs a forward pass of the whole window.
    """

    def step_batch(self, images: Images) -> Tensor:
        """The setting that these methods were published for: predict a batch at once, then learn from it."""

        def predict_and_update(batch: Tensor) -> Tensor:
            logits = self._predict_together(batch)
            self._update(batch)
            for _ in batch:
                self.state["frames"] += 1
                self.state["learned_frames"] += 1
                self._after_frame()
            return logits

        if self.settings.statistics != "window":
            raise BitfleetError('step_batch normalises by the batch, so it needs statistics="window"')
        return self._apply(predict_and_update, images)

    def _update(self, images: Tensor) -> None:
        raise NotImplementedError

    def _after_frame(self) -> None:
        """For whatever counts frames rather than updates."""

    def _start(self) -> None:
        super()._start()
        self.state["buffers.window"] = self._empty_buffer()

    def _step(self, frame: Tensor) -> Tensor:
        logits = self._predict_frame(frame, observe=self.settings.statistics != "window")
        if not self._learns_from(frame, logits):
            return logits
        window = appended(self._kept(), frame)
        self.state["buffers.window"] = window
        if self.learned_frames % self.settings.window == 0:
            self._update(from_bytes(window))
        self._after_frame()
        return logits

    def _predict(self, images: Tensor) -> Tensor:
        return torch.cat([self._predict_frame(frame) for frame in images.split(1)])

    def _predict_frame(self, frame: Tensor, observe: bool = False) -> Tensor:
        return self._predict_together(self._in_context(frame), observe)[-1:]

    def _predict_together(self, images: Tensor, observe: bool = False) -> Tensor:
        return self._logits(images, observe)

    def _in_context(self, frame: Tensor) -> Tensor:
        """The frame, after those others that its prediction depends on."""
        kept = self._kept()
        if self.settings.statistics == "window" and self.network.batch_norms and len(kept):
            return torch.cat([from_bytes(kept), frame])
        return frame

    def _kept(self) -> Tensor:
        """The frames that stay when another arrives."""
        window = self.state["buffers.window"]
        return window[1:] if len(window) == self.settings.window else window

    def _logits(self, images: Tensor, observe: bool = False) -> Tensor:
        by_window = self.settings.statistics == "window"
        return self.network(images, observe=observe, batch_statistics=by_window).logits
