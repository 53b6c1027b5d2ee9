"""What steers a search."""

import math
from dataclasses import dataclass

from bitfleet.errors import BitfleetError

MOST_SIMULATIONS = 100_000


@dataclass(frozen=True)
class SearchSettings:
    simulations: int = 500  # T
    runs: int = 3  # K
    alpha: float = 1.0
    beta: float = 0.01  # the paper's 0.05 gives up 5 points of accuracy to leave a budget unused
    exploration: float = 0.02  # eta; the paper gives no value. Rewards differ by about this much.
    finalists: int = 8  # 1 is the paper's Eq. 4
    width_constraint: bool = True
    warm_start: bool = True  # False starts from random completions alone, as the paper does

    def __post_init__(self) -> None:
        for name in ("simulations", "runs", "finalists"):
            if not 1 <= getattr(self, name) <= MOST_SIMULATIONS:
                raise BitfleetError(f"{name} must be 1 to {MOST_SIMULATIONS:,}, not {getattr(self, name)}")
        for name in ("alpha", "beta", "exploration"):
            if not 0 <= getattr(self, name) < math.inf:
                raise BitfleetError(f"{name} must be zero or more, not {getattr(self, name)}")
