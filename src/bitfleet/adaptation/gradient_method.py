"""What the methods that learn by gradient have in common."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.augmentation import augment
from bitfleet.adaptation.ema_norm import EmaNorm
from bitfleet.adaptation.learner import Learner, LearnerSettings
from bitfleet.adaptation.method import Method
from bitfleet.adaptation.prior_norm import PriorNorm
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.statistics import Statistics, StatisticsMethod

StreamingRule = Literal["auto", "source", "ema-norm", "prior-norm"]

_RULES: dict[str, type[StatisticsMethod]] = {"ema-norm": EmaNorm, "prior-norm": PriorNorm}


class GradientSettings(LearnerSettings):
    # Norm layers, counted from the input, that are not trained. The backward pass stops short of them.
    frozen_norms: Annotated[int, Field(ge=0)] = 0
    rate: settings.Share | None = None  # of the streaming statistics; their own default unless given
    augmentation: settings.Share = 1.0
    seed: Annotated[int, Field(ge=0, lt=2**24)] = 0


class GradientMethod(Method):
    """Trains the norms' scales and shifts on top of streaming statistics.

    The `statistics` setting names the rule; "auto" is `prior-norm` where there are class tables,
    and `ema-norm` where there are none. The statistics are constants to the gradient.
    """

    def _prepare(self, source: SourceData) -> None:
        rule = getattr(self.settings, "statistics", "source")
        if rule == "auto":
            rule = "prior-norm" if source.has_tables else "ema-norm"
        if rule in _RULES:
            chosen = _RULES[rule]
            given = self.settings.model_dump(include={"rate"}, exclude_none=True)
            self.statistics = chosen.Rule(self.network, self.state, chosen.Settings(**given), source)
        else:
            self.statistics = Statistics(self.network, self.state, None, source)
        module = self.network.module
        weights = [*module.parameters(), *module.buffers()]
        self.learner = Learner(self._trained_parameters(source), self.state, self.settings, weights)

    def _trained_parameters(self, source: SourceData) -> list[Tensor]:
        return self.network.norm_parameters(slice(self.settings.frozen_norms, None))

    def _start(self) -> None:
        self.statistics.start()
        self.learner.start()
        self.state["views"] = torch.tensor(0)

    def _augment(self, images: Tensor) -> Tensor:
        first_view = int(self.state["views"])
        self.state["views"] += len(images)
        return augment(images, self.settings.seed, first_view, self.settings.augmentation)

    def _working_bytes(self) -> dict[str, int]:
        return {"statistics": self.statistics.constant_bytes(), **self.learner.working_bytes()}
