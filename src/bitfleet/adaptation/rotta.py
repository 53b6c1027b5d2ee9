"""RoTTA (Yuan et al., 2023): a class-balanced memory, robust statistics and a mean teacher."""

from collections import Counter

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.gradient_method import GradientMethod, GradientSettings
from bitfleet.adaptation.images import appended, from_bytes
from bitfleet.adaptation.losses import cross_entropy, entropy, entropy_limit

_IMAGES, _LABELS, _ARRIVALS, _DOUBTS = (
    f"buffers.{column}" for column in ("images", "labels", "arrivals", "doubts")
)


class Rotta(GradientMethod):
    """Teacher and student share one set of statistics, which the teacher's update pass moves."""

    name = "rotta"

    class Settings(GradientSettings):
        learning_rate: settings.Share = 1e-3
        capacity: settings.Capacity = 64
        period: settings.Period = 64
        rate: settings.Share = 0.05
        teacher_rate: settings.Share = 0.001

    def _start(self) -> None:
        super()._start()
        self.state["teacher.parameters"] = self.learner.source.clone()
        self.state[_IMAGES] = self._empty_buffer()
        self.state[_LABELS] = torch.empty(0, dtype=torch.int64)
        self.state[_ARRIVALS] = torch.empty(0, dtype=torch.int64)
        self.state[_DOUBTS] = torch.empty(0)

    def _predict(self, images: Tensor) -> Tensor:
        with self.learner.using(self.state["teacher.parameters"]):
            return self.network(images).logits

    def _step(self, frame: Tensor) -> Tensor:
        logits = self._predict(frame)
        if logits.isfinite().all():
            self._remember(frame, logits.cpu())
        if self.frames % self.settings.period == 0 and len(self.state[_IMAGES]):
            self._update()
        return logits

    def _ages(self) -> Tensor:
        """In units of the memory's capacity."""
        return (self.frames - self.state[_ARRIVALS]) / int(self.settings.capacity)

    def _remember(self, frame: Tensor, logits: Tensor) -> None:
        label, doubt = logits.argmax(1), entropy(logits) / entropy_limit(logits, 1)
        rivals = self._rivals(int(label), logits.shape[1])
        if rivals.any():
            badness = self._ages().sigmoid() + self.state[_DOUBTS]
            worst = int(badness.masked_fill(~rivals, -torch.inf).argmax())
            if badness[worst] <= 0.5 + doubt:  # sigmoid(0), for the newcomer's age
                return
            for key in (_IMAGES, _LABELS, _ARRIVALS, _DOUBTS):
                self.state[key] = torch.cat([self.state[key][:worst], self.state[key][worst + 1 :]])
        self.state[_IMAGES] = appended(self.state[_IMAGES], frame)
        for key, value in ((_LABELS, label), (_ARRIVALS, torch.tensor([self.frames])), (_DOUBTS, doubt)):
            self.state[key] = torch.cat([self.state[key], value])

    def _rivals(self, label: int, classes: int) -> Tensor:
        """The stored frames of which one must go to make room for this class; none if there is room."""
        labels = self.state[_LABELS]
        counts = Counter(labels.tolist())
        if counts[label] >= self.settings.capacity / classes:
            return labels == label
        full, most = len(labels) == self.settings.capacity, max(counts.values(), default=0)
        return torch.tensor([full and counts[held] == most for held in labels.tolist()], dtype=torch.bool)

    def _update(self) -> None:
        images, teacher = from_bytes(self.state[_IMAGES]), self.state["teacher.parameters"]
        with self.learner.using(teacher):
            target = self.network(images, blend=self.settings.rate).logits
        views, timeliness = self._augment(images), (-self._ages()).sigmoid().to(images.device)
        self.learner.step(
            self.learner.gradient(
                lambda: (timeliness * cross_entropy(target, self.network(views).logits)).mean()
            )
        )
        teacher.lerp_(self.learner.values, self.settings.teacher_rate)
