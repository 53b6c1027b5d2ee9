"""Changes to a group's keys that may cure what it missed, the likeliest first. `remedies` tries them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from bitfleet import families
from bitfleet.config.units import MILLISECONDS, SECONDS
from bitfleet.config.yaml_input import InputModel
from bitfleet.device_profiles import catalogue_names, load_profile
from bitfleet.device_profiles.budget import QUANTITIES
from bitfleet.method_reference import DEFAULT_METHOD, METHODS, UNADAPTED
from bitfleet.model import SearchSpace
from bitfleet.runtime.memory import USUAL_LESSONS
from bitfleet.search import ImpossibleBudget, check_budget
from bitfleet.simulator.engines import costed_method
from bitfleet.simulator.fleet_file import AUTO
from bitfleet.simulator.group import Group
from bitfleet.simulator.planning import SLACK
from bitfleet.simulator.tally import Record
from bitfleet.simulator.verdicts import TOLERATED_DOWNTIME

Changes = dict[str, Any]  # each key's path in the group, such as stream.fps, and its value as typed
Settings = TypeVar("Settings", bound=InputModel)

# Over the fastest subnet's time, so that the search and the clock both find room.
HEADROOM = SLACK * 1.005
TAUGHT_FRAMES = (5, 20)  # of each class


def changed(group: Group, changes: Changes) -> Group:
    """The group that the fleet file would give after these edits."""
    settings = group.settings
    for path, text in changes.items():
        settings = _with(settings, path.split("."), text)
    profile = load_profile(changes["profile"]) if "profile" in changes else group.profile
    return replace(group, settings=settings, profile=profile)


def _with(settings: Settings, keys: list[str], text: Any) -> Settings:
    name = settings.field_names()[keys[0]]
    value = _with(getattr(settings, name), keys[1:], text) if keys[1:] else text
    given = {field: getattr(settings, field) for field in settings.model_fields_set}
    return settings.model_validate(given | {name: value})


def proposals(
    group: Group, method: str, figures: Record, space: SearchSpace, is_first: bool
) -> Iterator[Changes]:
    """For the most basic of the misses in `figures`: a device must run and keep up before accuracy counts."""
    missed = figures["missed"]
    if "failed" in missed:
        yield from _to_fit(group, space)
    elif "ram" in missed:
        if (usual := USUAL_LESSONS // len(group.labels)) and usual < group.settings.teach:
            yield {"teach": f"{usual}"}
        yield from _other_method(group, DEFAULT_METHOD)
        yield from _whole_profile(group, ["ram_bytes"])
    elif "latency" in missed or "drops" in missed:
        yield from _to_keep_up(group, method, space)
    elif "downtime" in missed and (reboots := group.settings.faults.reboots):
        share = 0.8 * TOLERATED_DOWNTIME
        yield {"faults.reboots.downtime": SECONDS.format(_down(share * reboots.every_seconds))}
        yield {"faults.reboots.every": SECONDS.format(reboots.downtime_seconds / share, 2, round_up=True)}
    elif "harm" in missed:
        yield from _other_method(group, DEFAULT_METHOD)
        yield {"method": UNADAPTED}
    else:
        # Later in a chain, a change that only might help would stay in the remedy even if it did not.
        yield from _to_be_accurate(group) if is_first else ()
        yield from _to_teach(group) if is_first or "baseline" in missed else ()
        yield from _to_settle(group, figures)


def _to_settle(group: Group, figures: Record) -> Iterator[Changes]:
    """Lowers the budget to what was reached. No budget excuses a model that does not beat the baseline."""
    missed, recall = figures["missed"], figures["recall"]
    if "baseline" in missed or not group.least_recall.keys() <= recall.keys():
        return
    if "accuracy" in missed:
        yield {"budget.accuracy": _whole_percent(figures["accuracy_range"][0])}
    elif isinstance(group.settings.budget.recall, dict):
        wanted = group.least_recall.items()
        yield {"budget.recall": {label: _whole_percent(min(least, recall[label])) for label, least in wanted}}
    else:
        yield {"budget.recall": _whole_percent(min(recall.values()))}


def _to_fit(group: Group, space: SearchSpace) -> Iterator[Changes]:
    method = UNADAPTED if group.settings.method == AUTO else costed_method(group.settings.method)
    try:
        check_budget(space, group.profile, group.budget, method)
    except ImpossibleBudget as error:
        with suppress(ImpossibleBudget):
            check_budget(space, group.profile, group.budget, DEFAULT_METHOD)
            yield from _other_method(group, DEFAULT_METHOD)
        allowed = group.profile.budget.limits()
        for remedy in error.remedies:
            if all(QUANTITIES[key].parse(text) <= allowed.get(key, math.inf) for key, text in remedy.items()):
                yield {_budget_key(key): text for key, text in remedy.items()}
        yield from _other_profile(group, method, space)
        yield from _other_method(group, DEFAULT_METHOD)
    else:  # something fits, so its job crashed
        yield from _other_method(group, DEFAULT_METHOD)


def _to_keep_up(group: Group, method: str, space: SearchSpace) -> Iterator[Changes]:
    """The search has taken the fastest subnet already, unless the method's updates are the trouble."""
    fastest = check_budget(space, group.profile, group.budget, costed_method(method))
    slowdown = HEADROOM * group.settings.faults.worst_slowdown
    usual, worst = slowdown * fastest.latency_ms, slowdown * fastest.worst_latency_ms
    throttling, room = group.settings.faults.throttling, min(group.period_ms, group.deadline_ms)
    bearable = throttling.slowdown * room / worst if throttling and worst > room else None
    if bearable and bearable >= 1:
        yield {"faults.throttling.slowdown": f"{_down(bearable, 3):g}"}
    if worst <= (group.profile.budget.latency_ms or math.inf):
        # The queue may absorb an update's spike. Where that was not enough, no frame may outlast its period.
        period = max(usual, worst / (group.settings.queue + 1)) if group.budget.latency_ms else worst
        yield _pace(group, period, worst) or _pace(group, worst, worst, within_period=True)
    if METHODS[costed_method(method)].cost.trains:  # a backward pass on every frame, or in spikes
        yield from _other_method(group, DEFAULT_METHOD)
    yield from _other_profile(group, costed_method(method), space)
    if bearable and bearable < 1:  # not enough alone, but a start
        yield {"faults.throttling.slowdown": "1"}


def _pace(group: Group, period_ms: float, latency_ms: float, within_period: bool = False) -> Changes:
    changes = {}
    if group.period_ms < period_ms:
        changes["stream.fps"] = f"{_down(1000 / period_ms):g}"
    if within_period or (group.budget.latency_ms or math.inf) < latency_ms:
        changes["budget.latency"] = MILLISECONDS.format(latency_ms, 3, round_up=True)
    return changes


def _to_be_accurate(group: Group) -> Iterator[Changes]:
    settings = group.settings
    better = {
        key: text for changes in _whole_profile(group, list(QUANTITIES)) for key, text in changes.items()
    }
    if (reboots := settings.faults.reboots) and reboots.state == "lost":
        better["faults.reboots.state"] = "saved"
    yield from _other_method(group, DEFAULT_METHOD)
    if better:
        yield better


def _to_teach(group: Group) -> Iterator[Changes]:
    frames = next((frames for frames in TAUGHT_FRAMES if frames > group.settings.teach), None)
    if frames and not group.cannot_be_taught(frames):
        yield {"teach": f"{frames}"}


def _whole_profile(group: Group, keys: list[str]) -> Iterator[Changes]:
    """Lifts the group's own limits to the profile's."""
    own, allowed = group.settings.budget.limits(), group.profile.budget.limits()
    lifted = [key for key in keys if key in allowed and own.get(key, math.inf) < allowed[key]]
    if lifted:
        yield {_budget_key(key): QUANTITIES[key].format(allowed[key], round_up=True) for key in lifted}


def _other_method(group: Group, method: str) -> Iterator[Changes]:
    if group.settings.method not in (method, AUTO):
        yield {"method": method}


def _other_profile(group: Group, method: str, space: SearchSpace) -> Iterator[Changes]:
    """The slowest device of the catalogue that keeps up within the group's own limits."""
    for name in sorted(catalogue_names(), key=lambda name: load_profile(name).rates.binary_macs):
        other = changed(group, {"profile": name})
        cost = families.estimate_cost(space.smallest(), other.profile, method, other.budget)
        slowest_ms = HEADROOM * group.settings.faults.worst_slowdown * cost.worst_latency_ms
        fits = cost.fits(other.budget) and slowest_ms <= min(other.period_ms, other.deadline_ms)
        if fits and name != group.profile.name:
            yield {"profile": name}
            return


def _budget_key(field: str) -> str:
    return f"budget.{field.partition('_')[0]}"


def _whole_percent(share: float) -> str:
    return f"{math.floor(100 * share + 1e-9)}%"


def _down(value: float, digits: int = 2) -> float:
    """Rounded down to a few significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - digits + 1)
    return float(f"{math.floor(value / step + 1e-9) * step:.{digits}g}")
