"""Monte Carlo tree search for the subnet that best fits a device."""

from bitfleet.search.budget_check import ImpossibleBudget, check_architecture, check_budget
from bitfleet.search.scorer import Scorer, deployable_model
from bitfleet.search.searching import Candidate, SearchResult, SearchSettings, search, take

__all__ = [
    "Candidate",
    "ImpossibleBudget",
    "Scorer",
    "SearchResult",
    "SearchSettings",
    "check_architecture",
    "check_budget",
    "deployable_model",
    "search",
    "take",
]
