"""What a device counts for its report, beside the rule's state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import Verdict


@dataclass(eq=False)
class Tally:
    """A row of counts holds frames, distinct frames, distinct recognised ones and distinct sure ones."""

    totals: NDArray[np.int64]  # [4]
    conditions: NDArray[np.int64]  # [K, 4]: since each was opened
    predicted: NDArray[np.int64]  # [classes]: among the recognised frames
    since_distinct: int = 0

    @classmethod
    def start(cls, classes: int) -> "Tally":
        return cls(
            np.zeros(4, np.int64), np.zeros((RULE.CONDITIONS, 4), np.int64), np.zeros(classes, np.int64)
        )

    def add(self, verdict: Verdict) -> None:
        distinct = verdict.distinct
        counts = np.array([True, distinct, distinct and verdict.recognised, distinct and verdict.sure])
        self.totals += counts
        self.conditions[verdict.condition] *= not verdict.opened
        self.conditions[verdict.condition] += counts
        self.predicted[verdict.top] += verdict.recognised
        self.since_distinct = 0 if distinct else self.since_distinct + 1
