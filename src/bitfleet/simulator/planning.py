"""Choosing each group's model and, for `method: auto`, its method."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bitfleet import families
from bitfleet.data import Shape
from bitfleet.device_profiles import Budget, DeviceProfile
from bitfleet.errors import BitfleetError
from bitfleet.exporter.graph_export import formats_of
from bitfleet.method_reference import UNADAPTED, method_names
from bitfleet.model import SearchSpace, Supernet
from bitfleet.search import Candidate, ImpossibleBudget, Scorer, SearchSettings, check_budget, search
from bitfleet.simulator.engines import costed_method
from bitfleet.simulator.fleet_file import AUTO
from bitfleet.simulator.group import Group, digest
from bitfleet.simulator.jobs import TrialJob, try_on_held_out
from bitfleet.simulator.loaded_fleet import Fleet
from bitfleet.simulator.session import Session
from bitfleet.simulator.tally import Record
from bitfleet.simulator.workspace import Workspace

FRONTIER_POINTS = 24
MOST_STUDENTS = 100
# Over the fastest subnet's latency when nothing slower would do, so that rounding cannot exclude it.
SLACK = 1.001


@dataclass(frozen=True)
class Plan:
    """A group's model and method or, if there is none that fits, why not."""

    method: str
    found: Record  # what `run_search` recorded, or only "error"
    round: int = 0
    methods_tried: list[Record] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return self.found.get("error")

    @property
    def shape(self) -> Shape:
        return tuple(self.found["input_shape"])


@dataclass(frozen=True)
class SearchJob:
    key: str
    supernet: Supernet
    supernet_digest: str
    profile: DeviceProfile
    budget: Budget
    method: str
    settings: SearchSettings


def search_budget(group: Group, space: SearchSpace, method: str) -> Budget:
    """The group's budget, with latency lowered so that its slowest unit, throttled, keeps up with the frames.

    Where no subnet is as fast as that, the fastest is taken, and the simulation shows what it misses.
    """
    fastest = check_budget(space, group.profile, group.budget, method)
    # An update spike may last as many frames as the queue can hold.
    spike_frames = min(fastest.worst_latency_ms / fastest.latency_ms, group.settings.queue + 1)
    wanted = min(group.deadline_ms, spike_frames * group.period_ms) / group.settings.faults.worst_slowdown
    return group.budget.tightened(Budget(latency_ms=max(wanted, SLACK * fastest.worst_latency_ms)))


def require_some_fit(fleet: Fleet) -> None:
    """A group that no subnet fits is a finding, and the others go on. If that is all of them, stop here."""
    problems = []
    for group in fleet.groups:
        method = UNADAPTED if group.settings.method == AUTO else costed_method(group.settings.method)
        try:
            check_budget(fleet.supernet.space, group.profile, group.budget, method)
        except ImpossibleBudget as error:
            problems.append(f"{fleet.path}, group {group.name!r}: {error}")
        else:
            return
    raise BitfleetError(problems[0])


def run_search(workspace: Workspace, job: SearchJob) -> tuple[Record, bytes]:
    # A worker's searches share one scorer's cache. Scores are pure, so that changes no result.
    thread, scorers = threading.get_ident(), workspace.scorers
    if thread not in scorers or scorers[thread][0] != job.supernet_digest:
        at_shape = workspace.datasets.__getitem__
        scorer = Scorer(job.supernet, at_shape(job.supernet.space.input_shape), workspace.seed, at_shape)
        scorers[thread] = job.supernet_digest, scorer
    scorer = scorers[thread][1]
    result = search(scorer, job.profile, job.budget, job.method, job.settings)
    chosen = result.model.architecture
    family = families.family_of(chosen)
    frontier = result.frontier[:: -(-len(result.frontier) // FRONTIER_POINTS)]
    record = {
        "family": family.name,
        "formats": list(formats_of(result.model)),
        "architecture": str(chosen),
        "input_shape": list(chosen.input_shape),
        "latency_origin": families.latency_origin(chosen, job.profile),
        "frame_ms": {
            "usual": round(result.cost.latency_ms, 6),
            "worst": round(result.cost.worst_latency_ms, 6),
        },
        "held_out_accuracy": round(result.accuracy, 6),
        "parameters": result.cost.parameters,
        "flops": result.cost.flops,
        "flash_bytes": result.cost.flash_bytes,
        "frontier": [_point(candidate) for candidate in frontier],
        "finalists": [
            _point(finalist) | {"shifted": round(finalist.shifted or 0, 4)}
            for finalist in result.finalists[:FRONTIER_POINTS]
        ],
        "reason": result.reason,
        "choice": _point(next(c for c in result.candidates if c.architecture == chosen)),
        "most_visited": [str(architecture) for architecture in result.most_visited[:MOST_STUDENTS]],
    }
    return record, families.encode_model(result.model)


def _point(candidate: Candidate) -> Record:
    return {
        "architecture": str(candidate.architecture),
        "accuracy": round(candidate.accuracy, 4),
        "latency_ms": round(candidate.cost.worst_latency_ms, 6),
        "ram_bytes": candidate.cost.ram_bytes,
    }


def plan_groups(session: Session, stage: str, groups: Sequence[Group]) -> list[Plan]:
    """One plan a group, from the fleet's own supernet."""
    fleet = session.fleet
    wanted = [
        (group, method)
        for group in groups
        for method in (method_names("native") if group.settings.method == AUTO else [group.settings.method])
    ]
    options: dict[Group, list[Plan]] = {group: [] for group in groups}
    searched = search_plans(session, stage, fleet.supernet, fleet.supernet_digest, wanted)
    for (group, _), plan in zip(wanted, searched, strict=True):
        options[group].append(plan)
    trials = [
        (group, plan)
        for group, plans in options.items()
        if len(plans) > 1
        for plan in plans
        if not plan.error
    ]
    if trials:
        session.provide((), [(group, plan.shape) for group, plan in trials])
        jobs = (trial_job(session, "held-out", group, plan) for group, plan in trials)
        session.complete("Trying methods", try_on_held_out, jobs, len(trials))
    return [plans[0] if len(plans) == 1 else _best(session, group, plans) for group, plans in options.items()]


def search_plans(
    session: Session,
    stage: str,
    supernet: Supernet,
    supernet_digest: str,
    wanted: Sequence[tuple[Group, str]],
) -> list[Plan]:
    """A plan for each (group, method). Those with the same profile, budget and method share one search."""
    settings = SearchSettings(**session.fleet.file.search.model_dump())
    jobs: dict[str, SearchJob] = {}
    outcomes: list[str | Record] = []
    for group, method in wanted:
        costed = costed_method(method)
        try:
            budget = search_budget(group, supernet.space, costed)
        except ImpossibleBudget as error:
            outcomes.append({"error": str(error)})
            continue
        key = f"search/{digest(supernet_digest, group.profile.model_dump(), budget.limits(), costed)}"
        jobs[key] = SearchJob(key, supernet, supernet_digest, group.profile, budget, costed, settings)
        outcomes.append(key)
    listed = (families.listed_candidates(supernet, job.profile, job.method) for job in jobs.values())
    session.provide(candidate.input_shape for candidates in listed for candidate in candidates)
    # Roomy budgets mean large candidates, so starting with them keeps the workers evenly busy.
    longest_first = sorted(
        jobs.values(), key=lambda job: -(job.budget.latency_ms or 0) * job.profile.rates.binary_macs
    )
    session.complete(stage, run_search, longest_first, len(jobs))
    return [
        Plan(method, session.result(outcome) if isinstance(outcome, str) else outcome)
        for (_, method), outcome in zip(wanted, outcomes, strict=True)
    ]


def trial_key(split: str, group: Group, plan: Plan) -> str:
    return f"{split}/{group.key}/{plan.found['model']}/{plan.method}"


def trial_job(session: Session, split: str, group: Group, plan: Plan) -> TrialJob:
    return TrialJob(trial_key(split, group, plan), group, session.model(plan.found["model"]), plan.method)


def _best(session: Session, group: Group, plans: list[Plan]) -> Plan:
    """The most accurate method that stays within budget. A tie goes to the earlier, which is cheaper."""
    tried = [
        {"method": plan.method}
        | (plan.found if plan.error else session.result(trial_key("held-out", group, plan)))
        for plan in plans
    ]
    ranks = [("error" not in trial, not trial.get("missed"), trial.get("accuracy") or 0) for trial in tried]
    return replace(plans[ranks.index(max(ranks))], methods_tried=tried)
