"""The base of the methods that only keep BatchNorm statistics up to date."""

import warnings
from typing import Any, ClassVar

from torch import Tensor

from bitfleet.adaptation.method import Method
from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.state_file import State
from bitfleet.adaptation.statistics import Statistics
from bitfleet.adaptation.trial import check_statistics


class StatisticsMethod(Method):
    """A method that is nothing but such a rule: one forward pass, no gradient, no stored image."""

    Rule: ClassVar[type[Statistics]]

    @classmethod
    def rule(cls, network: Network, state: State, settings: Any, source: SourceData) -> Statistics:
        return (cls.Rule if cls.Rule.suits(network, source) else Statistics)(network, state, settings, source)

    def _prepare(self, source: SourceData) -> None:
        if not self.network.batch_norms:
            check_statistics(self.network, self.name)
            message = f"{self.name} changes nothing: the model has no BatchNorm with running statistics"
            warnings.warn(message, stacklevel=4)
        self.statistics = self.rule(self.network, self.state, self.settings, source)

    def _check_learning(self, frame: Tensor) -> None:
        check_statistics(self.network, self.name)

    def _step(self, frame: Tensor) -> Tensor:
        logits = self.network(frame, observe=True).logits
        self._learns_from(frame, logits)
        return logits
