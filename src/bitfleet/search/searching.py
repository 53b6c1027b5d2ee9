"""One device's search (Elastic Edge, Eq. 1-4)."""

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from bitfleet.device_profiles import Budget, Cost, DeviceProfile
from bitfleet.errors import BitfleetError
from bitfleet.model import Architecture, Model
from bitfleet.search.budget_check import check_architecture, fastest_fitting
from bitfleet.search.feasible import FeasibleSpace
from bitfleet.search.meter import Meter
from bitfleet.search.openings import openings
from bitfleet.search.scorer import Scorer
from bitfleet.search.tree import Tree

MOST_SIMULATIONS = 100_000

Progress = Callable[[int, int], None]  # steps done, steps in all


@dataclass(frozen=True)
class SearchSettings:
    simulations: int = 500  # T
    runs: int = 3  # K
    alpha: float = 1.0
    beta: float = 0.05
    exploration: float = 0.02  # eta; the paper gives no value. Rewards differ by about this much.
    finalists: int = 8  # 1 is the paper's Eq. 4
    width_constraint: bool = True
    openings: bool = True  # False starts from random completions alone, as the paper does

    def __post_init__(self) -> None:
        for name in ("simulations", "runs", "finalists"):
            if not 1 <= getattr(self, name) <= MOST_SIMULATIONS:
                raise BitfleetError(f"{name} must be 1 to {MOST_SIMULATIONS:,}, not {getattr(self, name)}")
        for name in ("alpha", "beta", "exploration"):
            if not 0 <= getattr(self, name) < math.inf:
                raise BitfleetError(f"{name} must be zero or more, not {getattr(self, name)}")


class Candidate(NamedTuple):
    architecture: Architecture
    accuracy: float  # on held-out images, 0..1
    cost: Cost
    reward: float


@dataclass(frozen=True)
class SearchResult:
    model: Model
    budget: Budget  # the profile's own, tightened
    finalists: list[Candidate]  # scored on all images; the winner first
    candidates: list[Candidate]  # every architecture met, with its quick score; the best reward first
    most_visited: list[Architecture]

    @property
    def accuracy(self) -> float:
        return self.finalists[0].accuracy

    @property
    def cost(self) -> Cost:
        return self.finalists[0].cost

    @property
    def frontier(self) -> list[Candidate]:
        """The candidates that no faster one matches in accuracy, the fastest first."""
        frontier: list[Candidate] = []
        for candidate in sorted(self.candidates, key=lambda c: (c.cost.worst_latency_ms, -c.accuracy)):
            if not frontier or candidate.accuracy > frontier[-1].accuracy:
                frontier.append(candidate)
        return frontier


class Judge:
    """Eq. 2's reward for one device, where cost is the largest share used of any limit."""

    def __init__(self, scorer: Scorer, meter: Meter, settings: SearchSettings) -> None:
        self._scorer = scorer
        self._meter = meter
        self._settings = settings

    def quick(self, architecture: Architecture) -> Candidate:
        return self._candidate(architecture, self._scorer.score(architecture, self._settings.runs))

    def full(self, architecture: Architecture) -> Candidate:
        return self._candidate(architecture, self._scorer.full_score(architecture))

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Ties, which are common with few images, go to the cheaper subnet."""
        return sorted(candidates, key=lambda c: (-c.reward, c.cost.worst_latency_ms, str(c.architecture)))

    def _candidate(self, architecture: Architecture, accuracy: float) -> Candidate:
        share = max(self._meter.shares(architecture).values(), default=0.0)
        reward = self._settings.alpha * accuracy - self._settings.beta * share
        return Candidate(architecture, accuracy, self._meter.cost(architecture), reward)


def search(
    scorer: Scorer,
    profile: DeviceProfile,
    budget: Budget | None = None,
    method: str = "prior-norm",
    settings: SearchSettings | None = None,
    progress: Progress | None = None,
) -> SearchResult:
    """The best subnet that fits while `method` adapts. `budget` tightens the profile's own."""
    settings = settings or SearchSettings()
    report = progress or (lambda done, total: None)
    meter = Meter.for_device(profile, budget, method)
    space = replace(scorer.supernet.space, monotonic=settings.width_constraint)
    feasible = FeasibleSpace(space, meter.fits, fastest_fitting(space, meter))
    tree = Tree(feasible, settings.exploration, random.Random(scorer.seed))
    judge = Judge(scorer, meter, settings)
    total = settings.simulations + settings.finalists

    first = openings(space, meter.fits) if settings.openings else []
    met: dict[Architecture, Candidate] = {}
    for simulation in range(settings.simulations):
        architecture = first[simulation] if simulation < len(first) else tree.propose()
        met[architecture] = judge.quick(architecture)
        tree.record(architecture, met[architecture].reward)
        report(simulation + 1, total)
    candidates = judge.ranked(met.values())

    # The best of hundreds of quick scores is mostly the luckiest, so the leaders are scored again.
    finalists = []
    for candidate in candidates[: settings.finalists]:
        finalists.append(judge.full(candidate.architecture))
        report(settings.simulations + len(finalists), total)
    finalists = judge.ranked(finalists)
    most_visited = sorted((candidate.architecture for candidate in candidates), key=tree.visits, reverse=True)
    model = scorer.deployable(finalists[0].architecture)
    report(total, total)
    return SearchResult(model, meter.budget, finalists, candidates, most_visited)


def take(
    scorer: Scorer,
    architecture: Architecture,
    profile: DeviceProfile,
    budget: Budget | None = None,
    method: str = "prior-norm",
) -> SearchResult:
    """The result of choosing `architecture` without a search. It must still fit."""
    check_architecture(architecture, profile, budget, method)
    meter = Meter.for_device(profile, budget, method)
    chosen = [Judge(scorer, meter, SearchSettings()).full(architecture)]
    return SearchResult(scorer.deployable(architecture), meter.budget, chosen, chosen, [architecture])
