"""Finds what to change in each group that missed, by making the change and running its devices again."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter

from pydantic import ValidationError

from bitfleet.simulator.changes import Changes, changed, proposals
from bitfleet.simulator.deployment import Deployment, run_devices
from bitfleet.simulator.entries import device_entries
from bitfleet.simulator.group import Group
from bitfleet.simulator.planning import plan_groups
from bitfleet.simulator.session import Session
from bitfleet.simulator.tally import Record
from bitfleet.simulator.totals import Totals

ALTERNATIVES = 4
MOST_STEPS = 8  # a change cures one miss, and may bring out the next
TRIED_DEVICES = 24  # that must run and keep up under a change, before the whole group is run
OF_ANSWERS = {"harm", "accuracy", "baseline", "recall"}  # misses that the worst devices alone cannot judge


@dataclass(frozen=True)
class Attempt:
    """A group's devices after `changes`, and how they did."""

    changes: Changes
    deployment: Deployment
    figures: Record


def find_remedies(session: Session, missing: Sequence[tuple[Deployment, Record]]) -> dict[int, list[Record]]:
    """From each group's deployment and entry: by its index, the changes under which it missed nothing."""
    originals = {each.index: replace(each, numbers=_likeliest_to_miss(each)) for each, _ in missing}
    remedies: dict[int, list[Record]] = {index: [] for index in originals}
    unmet = [Attempt({}, originals[each.index], entry) for each, entry in missing]
    for step in range(MOST_STEPS):
        steps = [
            (originals[attempt.deployment.index], changes, group)
            for attempt in unmet
            for changes, group in _next_steps(attempt, 1 if step else ALTERNATIVES)
            if not _is_needless(changes, remedies[attempt.deployment.index])
        ]
        if not steps:
            break
        stage = f"Trying remedies, step {step + 1}"
        plans = plan_groups(session, f"{stage}: searching", [group for _, _, group in steps])
        deployments = [
            # Where the search gives the same model again, so would each round of reflux.
            replace(original, group=group, plans=original.plans if plan == original.plans[0] else (plan,))
            for (original, _, group), plan in zip(steps, plans, strict=True)
        ]
        changes_made = [changes for _, changes, _ in steps]
        screened = _attempts(session, stage, changes_made, deployments)
        deployments = [
            replace(each, numbers=each.group.numbers)
            if attempt.figures["missed"].keys() <= OF_ANSWERS
            else each
            for each, attempt in zip(deployments, screened, strict=True)
        ]
        attempts = _attempts(session, f"{stage}: whole groups", changes_made, deployments)
        unmet = [attempt for attempt in attempts if attempt.figures["missed"]]
        for attempt in attempts:
            found = remedies[attempt.deployment.index]
            if not attempt.figures["missed"] and not _is_needless(attempt.changes, found):
                found.append(_entry(attempt))
    return remedies


def _likeliest_to_miss(deployment: Deployment) -> list[int]:
    """All of a small group. Of a large one, the slowest units, the least accurate, and some that missed."""
    if len(deployment.numbers) <= TRIED_DEVICES:
        return list(deployment.numbers)
    ranks = [
        (number, -(device["slowdown"] or 0), device["accuracy"] or 0, -len(device["missed"]))
        for number, device in zip(deployment.numbers, device_entries(deployment), strict=True)
    ]
    worst = (heapq.nsmallest(TRIED_DEVICES // 3, ranks, key=itemgetter(column)) for column in (1, 2, 3))
    return sorted({rank[0] for some in worst for rank in some})


def _attempts(
    session: Session, stage: str, changes_made: list[Changes], deployments: list[Deployment]
) -> list[Attempt]:
    run_devices(session, stage, deployments)
    return [
        Attempt(changes, each, Totals(each.group, device_entries(each)).figures())
        for changes, each in zip(changes_made, deployments, strict=True)
    ]


def _next_steps(attempt: Attempt, count: int) -> list[tuple[Changes, Group]]:
    deployment, steps = attempt.deployment, []
    space = deployment.session.fleet.supernet.space
    for proposal in proposals(
        deployment.group, deployment.plans[0].method, attempt.figures, space, not attempt.changes
    ):
        # The fleet file may refuse a change, such as a frame rate too low for the schedule's periods.
        with suppress(ValidationError):
            if not proposal.items() <= attempt.changes.items():
                steps.append((attempt.changes | proposal, changed(deployment.group, proposal)))
        if len(steps) == count:
            break
    return steps


def _is_needless(changes: Changes, remedies: list[Record]) -> bool:
    return any(changes == found["changes"] or changes.keys() > found["changes"].keys() for found in remedies)


def _entry(attempt: Attempt) -> Record:
    plan = attempt.deployment.plans[-1]
    return {
        "changes": attempt.changes,
        "devices_tried": len(attempt.deployment.numbers),
        "architecture": plan.found["architecture"],
        "method": plan.method,
        **{key: attempt.figures[key] for key in ("accuracy", "latency_ms")},
    }
