"""Streaming statistics that tell a change of domain from a change in the mix of classes.

Running averages track what each early norm's input looks like, and what it would have looked like
in the source domain, given the classes predicted. The difference is the domain's, and is undone.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.ema_norm import VARIANCE_FLOOR
from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import ClassTables, SourceData
from bitfleet.adaptation.state_file import State
from bitfleet.adaptation.statistics import Statistics, StatisticsMethod


class PriorStatistics(Statistics):
    def __init__(self, network: Network, state: State, settings: Any, source: SourceData) -> None:
        super().__init__(network, state, settings, source)
        # Early layers take the shift; late ones hold the class.
        early = network.spans[: source.early_norms]
        self.span = slice(0, early[-1].stop if early else 0)
        self.source_mean = network.source_mean[self.span]
        self.source_variance = network.source_variance[self.span]
        self.source_square = self.source_variance + self.source_mean**2
        if early and source.has_tables:
            tables = source.class_tables()
            self.tables = ClassTables(*(table[:, self.span].clone() for table in tables))
        else:
            self.tables = ClassTables(self.source_mean[None], self.source_square[None])

    def start(self) -> None:
        for side in ("observed", "expected"):
            self.state[f"statistics.{side}_mean"] = self.source_mean.clone()
            self.state[f"statistics.{side}_square"] = self.source_square.clone()

    def update(self, frame: Tensor, logits: Tensor) -> None:
        network, span, rate = self.network, self.span, self.settings.rate
        row = int(logits.argmax()) if len(self.tables.mean) > 1 else 0
        mean = self.track("statistics.observed_mean", network.observed_mean[span], rate)
        square = self.track("statistics.observed_square", network.observed_square[span], rate)
        expected_mean = self.track("statistics.expected_mean", self.tables.mean[row], rate)
        expected_square = self.track("statistics.expected_square", self.tables.square[row], rate)

        epsilon = network.epsilon[span]
        expected_variance = (expected_square - expected_mean**2).clamp(min=0)
        variance = torch.maximum(square - mean**2, VARIANCE_FLOOR * expected_variance)
        spread = (variance + epsilon) / (expected_variance + epsilon)
        # Mapping the input back to the source and applying the source norm is itself a norm.
        network.mean[span] = mean + (self.source_mean - expected_mean) * spread.sqrt()
        network.variance[span] = (self.source_variance + epsilon) * spread - epsilon

    def constant_bytes(self) -> int:
        return self.tables.mean.nbytes + self.tables.square.nbytes


class PriorNorm(StatisticsMethod):
    name = "prior-norm"
    Rule = PriorStatistics

    class Settings(settings.Settings):
        rate: settings.Share = 1 / 128

    def _prepare(self, source: SourceData) -> None:
        if not self.network.batch_norms:
            warnings.warn("prior-norm changes nothing: the model has no BatchNorm", stacklevel=4)
        elif not source.has_tables:
            warnings.warn(
                "without source= batches, prior-norm takes all classes to look alike in the early "
                "layers, and may mistake a run of one class for a change of domain",
                stacklevel=4,
            )
        super()._prepare(source)
