"""CoTTA (Wang et al., 2022): a mean teacher over all weights, with stochastic restoration."""

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.augmentation import random_word
from bitfleet.adaptation.losses import cross_entropy, symmetric_cross_entropy
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.windowed import WindowedMethod, WindowSettings


class Cotta(WindowedMethod):
    name = "cotta"

    class Settings(WindowSettings):
        teacher_rate: settings.Share = 0.001
        views: settings.Capacity = 32
        # By class count, unless given.
        confidence: settings.Share | None = None
        restore: settings.Share | None = None

    def _trained_parameters(self, source: SourceData) -> list[Tensor]:
        frozen = self.network.norm_parameters(slice(self.settings.frozen_norms))
        frozen_ids = {id(tensor) for tensor in frozen}
        return [tensor for tensor in self.network.module.parameters() if id(tensor) not in frozen_ids]

    def _start(self) -> None:
        super()._start()
        self.state["teacher.parameters"] = self.learner.source.clone()

    def _predict_together(self, images: Tensor, observe: bool = False) -> Tensor:
        with self.learner.using(self.state["teacher.parameters"]):
            return self._logits(images, observe)

    def _update(self, images: Tensor) -> None:
        learner = self.learner
        target = self._target(images)
        classes = target.shape[1]
        # The published code uses the symmetric loss on ImageNet alone.
        loss = symmetric_cross_entropy if classes > 100 else cross_entropy
        learner.step(learner.gradient(lambda: loss(target, self._logits(images)).mean()))
        self.state["teacher.parameters"].lerp_(learner.values, self.settings.teacher_rate)

        share = self.settings.restore
        if share is None:
            share = settings.by_class_count(classes, 0.01, 0.01, 0.001)
        generator = torch.Generator().manual_seed(
            random_word(self.settings.seed, int(self.state["optimiser.steps"]))
        )
        restored = (torch.rand(len(learner.values), generator=generator) < share).to(images.device)
        learner.values[restored] = learner.source[restored]

    def _target(self, images: Tensor) -> Tensor:
        """The teacher's logits, averaged over views where the source model is unsure."""
        with self.learner.using(self.learner.source):
            predictions = self._logits(images).softmax(1)
        least = self.settings.confidence
        if least is None:
            least = settings.by_class_count(predictions.shape[1], 0.92, 0.72, 0.1)
        with self.learner.using(self.state["teacher.parameters"]):
            if predictions.amax(1).mean() >= least:
                return self._logits(images)
            views = [self._logits(self._augment(images)) for _ in range(self.settings.views)]
        return torch.stack(views).mean(0)
