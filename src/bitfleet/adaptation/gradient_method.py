"""What the methods that learn by gradient have in common."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.augmentation import augment
from bitfleet.adaptation.first_release import has_single_average
from bitfleet.adaptation.learner import Learner, LearnerSettings
from bitfleet.adaptation.method import Method
from bitfleet.adaptation.private_copy import tensors_of
from bitfleet.adaptation.registry import method_class
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.state_file import State
from bitfleet.adaptation.statistics import Statistics
from bitfleet.adaptation.statistics_method import StatisticsMethod
from bitfleet.adaptation.trial import check_gradients, check_statistics
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED

StreamingRule = Literal["auto", "source", "ema-norm", "prior-norm"]


class GradientSettings(LearnerSettings):
    # Norm layers, counted from the input, that are not trained. The backward pass stops short of them.
    frozen_norms: Annotated[int, Field(ge=0)] = 0
    rate: settings.Share | None = None  # of the streaming statistics; their own default unless given
    augmentation: settings.Share = 1.0
    seed: Annotated[int, Field(ge=0, lt=2**24)] = 0


class GradientMethod(Method):
    """Trains the norms' scales and shifts on top of streaming statistics.

    The `statistics` setting names the rule; "auto" is `prior-norm` where there are class tables,
    and the source's statistics where there are none. The statistics are constants to the gradient.
    """

    def _prepare(self, source: SourceData) -> None:
        rule = getattr(self.settings, "statistics", "source")
        if rule == "auto":
            rule = DEFAULT_METHOD if source.can_calibrate else UNADAPTED
        self.statistics = self._streaming(rule, source)
        if not self.network.norms:
            check_statistics(self.network, self.name)
        weights = tensors_of(self.network.module)
        self.learner = Learner(self._trained_parameters(source), self.state, self.settings, weights)

    def _streaming(self, rule: str, source: SourceData) -> Statistics:
        chosen = None if rule == "window" else method_class(rule)
        if chosen is None or not issubclass(chosen, StatisticsMethod):
            return Statistics(self.network, self.state, None, source)
        given = self.settings.model_dump(include={"rate"}, exclude_none=True)
        return chosen.rule(self.network, self.state, chosen.Settings(**given), source)

    def _statistics_for(self, saved: State) -> Statistics:
        # Release 0.1 stood on ema-norm where there were no source images, and such a state goes on with it.
        on_ema_norm = "statistics.observed_mean" in saved and not has_single_average(saved)
        if (
            on_ema_norm
            and getattr(self.settings, "statistics", None) == "auto"
            and not self._source.can_calibrate
        ):
            return self._streaming("ema-norm", self._source)
        return super()._statistics_for(saved)

    def _check_learning(self, frame: Tensor) -> None:
        check_statistics(self.network, self.name)
        self._check_gradients(frame)

    def _check_gradients(self, frame: Tensor) -> None:
        check_gradients(self.network, frame, self.learner.parameters, self.name)

    def _trained_parameters(self, source: SourceData) -> list[Tensor]:
        return self.network.norm_parameters(slice(self.settings.frozen_norms, None))

    def _start(self) -> None:
        self.learner.start()
        self.state["views"] = torch.tensor(0)

    def _augment(self, images: Tensor) -> Tensor:
        first_view = int(self.state["views"])
        self.state["views"] += len(images)
        return augment(images, self.settings.seed, first_view, self.settings.augmentation)

    def _working_bytes(self) -> dict[str, int]:
        return self.learner.working_bytes()
