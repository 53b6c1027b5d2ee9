"""One device's search (Elastic Edge, Eq. 1-4), over both families."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from bitfleet.device_profiles import Budget, Cost, DeviceProfile
from bitfleet.families import AnyArchitecture, AnyModel, listed_candidates
from bitfleet.families.pretrained import FLOAT
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Architecture
from bitfleet.search.budget_check import check_architecture, fastest_fitting
from bitfleet.search.feasible import FeasibleSpace
from bitfleet.search.judge import Candidate, Judge
from bitfleet.search.meter import Meter
from bitfleet.search.scorer import Scorer
from bitfleet.search.settings import SearchSettings
from bitfleet.search.tree import Tree
from bitfleet.search.trial import Trial
from bitfleet.search.warm_start import warm_start

SEEDED_FINALISTS = 2  # the first of the warm start, which an unlucky quick score must not rule out

Progress = Callable[[int, int], None]  # steps done, steps in all


@dataclass(frozen=True)
class SearchResult:
    model: AnyModel
    trial: Trial  # the winner's
    budget: Budget  # the profile's own, tightened
    finalists: list[Candidate]  # scored adapting, on all images; the winner first
    candidates: list[Candidate]  # all that were met, subnets with their quick scores; the best reward first
    most_visited: list[Architecture]

    @property
    def reason(self) -> str:
        """Why the winner won, as a sentence."""
        if any(finalist.reward > self.finalists[0].reward for finalist in self.finalists):
            if isinstance(self.model.architecture, Architecture):
                return (
                    "It is the largest of its family that fits, and no other finalist leads it beyond noise."
                )
            return "No finalist leads it beyond noise, and it is the one to do best at a new site."
        return "For its cost, it is the most accurate finalist while adapting to clean and shifted images."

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


def search(
    scorer: Scorer,
    profile: DeviceProfile,
    budget: Budget | None = None,
    method: str = DEFAULT_METHOD,
    settings: SearchSettings | None = None,
    progress: Progress | None = None,
) -> SearchResult:
    """The best network that fits while `method` adapts. `budget` tightens the profile's own."""
    settings = settings or SearchSettings()
    report = progress or (lambda done, total: None)
    meter = Meter.for_device(profile, budget, method)
    space = replace(scorer.supernet.space, monotonic=settings.width_constraint)
    feasible = FeasibleSpace(space, meter.fits, fastest_fitting(space, meter))
    tree = Tree(feasible, settings.exploration, random.Random(scorer.seed))
    listed = list(filter(meter.fits, listed_candidates(scorer.supernet, profile, method)))
    camera = max(entrant.input_shape for entrant in [space.largest(), *listed])
    judge = Judge(scorer, meter, settings, camera)
    by_network: dict[str, list[AnyArchitecture]] = {}
    for entrant in reversed(listed):
        by_network.setdefault(_network_name(entrant), []).append(entrant)
    in_float = {
        name: by_network.pop(name + FLOAT)[:1] for name in list(by_network) if name + FLOAT in by_network
    }
    total = settings.simulations + settings.finalists + len(by_network) + 1

    first = warm_start(space, meter.fits) if settings.warm_start else []
    met: dict[Architecture, Candidate] = {}
    for simulation in range(settings.simulations):
        architecture = first[simulation] if simulation < len(first) else tree.propose()
        met[architecture] = judge.quick(architecture)
        tree.record(architecture, met[architecture].reward)
        report(simulation + 1, total)

    # The best of hundreds of quick scores is mostly the luckiest, so the leaders are scored again.
    seeded = first[: min(SEEDED_FINALISTS, settings.finalists - 1)]
    leaders = dict.fromkeys([*seeded, *(c.architecture for c in judge.ranked(met.values()))])
    finalists = []
    for entrant in [*list(leaders)[: settings.finalists], *(sizes[0] for sizes in by_network.values())]:
        finalists.append(judge.full(entrant))
        report(settings.simulations + len(finalists), total)
    # Float and smaller inputs seldom win, so only the best network is tried in them.
    if networks := judge.ranked(c for c in finalists if c.architecture in listed):
        before, name = networks[0], _network_name(networks[0].architecture)
        finalists += map(judge.full, in_float.get(name, []))
        for entrant in by_network[name][1:]:
            finalists.append(judge.full(entrant))
            if finalists[-1].reward <= before.reward:
                break
            before = finalists[-1]
    winner = judge.winner(finalists, space.largest())
    model = scorer.deployable(winner.architecture)
    report(total, total)
    return SearchResult(
        model,
        judge.trial(winner.architecture),
        meter.budget,
        [winner, *judge.ranked(finalist for finalist in finalists if finalist is not winner)],
        judge.ranked([*met.values(), *(c for c in finalists if c.architecture in listed)]),
        sorted(met, key=tree.visits, reverse=True),
    )


def _network_name(architecture: AnyArchitecture) -> str:
    return str(architecture).partition("@")[0]


def take(
    scorer: Scorer,
    architecture: AnyArchitecture,
    profile: DeviceProfile,
    budget: Budget | None = None,
    method: str = DEFAULT_METHOD,
) -> SearchResult:
    """The result of choosing `architecture` without a search. It must still fit."""
    check_architecture(architecture, profile, budget, method)
    meter = Meter.for_device(profile, budget, method)
    chosen = [Judge(scorer, meter, SearchSettings()).full(architecture)]
    visited = [architecture] if isinstance(architecture, Architecture) else []
    trial = scorer.trial(architecture, method)
    return SearchResult(scorer.deployable(architecture), trial, meter.budget, chosen, chosen, visited)
