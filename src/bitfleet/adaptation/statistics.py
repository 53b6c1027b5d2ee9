"""The base of the rules that keep BatchNorm statistics up to date, frame by frame."""

from typing import Any

import torch
from torch import Tensor

from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.state_file import State
from bitfleet.method_reference.prior_norm import Verdict


class Statistics:
    """Leaves the source statistics as they are. Subclasses write `network.mean` and `.variance`."""

    def __init__(self, network: Network, state: State, settings: Any, source: SourceData) -> None:
        self.network = network
        self.state = state
        self.settings = settings
        self.verdict: Verdict | None = None  # on the latest frame, from a rule that gives one
        self.saw_something = True  # False if the rule can tell that the latest frame was empty

    @classmethod
    def suits(cls, network: Network, source: SourceData) -> bool:
        """False if the model has nothing for this rule. Raises if it has, and the rule cannot reach it."""
        return True

    def start(self) -> None:
        """Put the rule's running averages into the state."""

    def migrate(self, saved: State) -> None:
        """Bring any earlier form of this rule's part of a saved state up to date."""

    def resume(self) -> None:
        """The state has been loaded."""

    def update(self, frame: Tensor, logits: Tensor) -> None:
        """Learn from the frame that the network has just observed."""

    def constant_bytes(self) -> int:
        return 0

    def track(self, key: str, observed: Tensor, rate: float) -> Tensor:
        """Move a running average towards `observed`, except where that has overflowed."""
        average = self.state[key]
        return average.lerp_(torch.where(observed.isfinite(), observed, average), rate)
