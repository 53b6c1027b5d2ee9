"""Whether any subnet fits a budget and, if none does, the smallest figures that would do."""

import math
from dataclasses import replace
from functools import partial

from bitfleet.device_profiles import Budget, Cost, DeviceProfile
from bitfleet.device_profiles.budget import QUANTITIES, describe
from bitfleet.errors import BitfleetError
from bitfleet.families import AnyArchitecture
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Architecture, SearchSpace
from bitfleet.search.cheapest import cheapest
from bitfleet.search.meter import Meter, limit_name

Remedy = dict[str, str]  # figures to type, by their field in `Budget`; all are needed together


class ImpossibleBudget(BitfleetError):
    """`remedies` holds the alternatives that the message offers."""

    def __init__(self, message: str, remedies: list[Remedy] | None = None) -> None:
        super().__init__(message)
        self.remedies = remedies or []


def check_budget(
    space: SearchSpace, profile: DeviceProfile, budget: Budget | None = None, method: str = DEFAULT_METHOD
) -> Cost:
    """The cost of the fastest subnet that fits. Needs no images; raises `ImpossibleBudget`."""
    meter = Meter.for_device(profile, budget, method)
    return meter.cost(fastest_fitting(space, meter))


def check_architecture(
    architecture: AnyArchitecture,
    profile: DeviceProfile,
    budget: Budget | None = None,
    method: str = DEFAULT_METHOD,
) -> None:
    meter = Meter.for_device(profile, budget, method)
    if not meter.fits(architecture):
        raise _refusal(f"{architecture} does not fit", meter, [_remedy(meter, architecture)])


def fastest_fitting(space: SearchSpace, meter: Meter) -> Architecture:
    def least(key: str, relaxed: str | None, architecture: Architecture) -> tuple[float, ...]:
        shares = meter.shares(architecture)
        excess = sum(math.log(share) for other, share in shares.items() if share > 1 and other != relaxed)
        return excess, meter.cost(architecture).usage[key]

    nearest = cheapest(space, partial(least, "latency_ms", None))
    if meter.fits(nearest):
        return nearest
    # The fastest subnet need not be the smallest, so each limit is minimised with the others in force.
    remedies = []
    for key in meter.budget.limits():
        architecture = cheapest(space, partial(least, key, key))
        if meter.fits(architecture):
            return architecture
        if (remedy := _remedy(meter, architecture)).keys() == {key}:
            remedies.append(remedy)
    raise _refusal("no subnet fits", meter, remedies or [_remedy(meter, nearest)])


def with_figures(budget: Budget, remedy: Remedy) -> Budget:
    return Budget.model_validate(budget.limits() | remedy)


def _remedy(meter: Meter, architecture: AnyArchitecture) -> Remedy:
    usage = meter.cost(architecture).usage
    exceeded = [key for key, share in meter.shares(architecture).items() if share > 1]
    # Spare RAM makes a gradient method train more blocks and take longer, so check the rounded figures.
    for digits in (3, 4, 15):
        remedy = {key: QUANTITIES[key].format(usage[key], digits, round_up=True) for key in exceeded}
        if replace(meter, budget=with_figures(meter.budget, remedy)).fits(architecture):
            break
    return remedy


def _refusal(problem: str, meter: Meter, remedies: list[Remedy]) -> ImpossibleBudget:
    own = meter.profile.budget.limits()

    def beyond_profile(remedy: Remedy) -> list[str]:
        return [key for key in remedy if QUANTITIES[key].parse(remedy[key]) > own.get(key, math.inf)]

    def stated(budget: Budget, keys: list[str]) -> str:
        limits = budget.limits()
        return ", ".join(describe(key, limits[key]) for key in keys)

    remedies = [remedy for remedy in remedies if not beyond_profile(remedy)] or remedies[:1]
    keys = [key for key in QUANTITIES if any(key in remedy for remedy in remedies)]
    offers = [
        " and ".join(f"{limit_name(key)} {figure}" for key, figure in remedy.items()) for remedy in remedies
    ]
    message = (
        f"{problem} {meter.profile.name} with {meter.method} under {stated(meter.budget, keys)}. "
        f"The smallest budget that would do: {', or else '.join(offers)}."
    )
    if beyond := beyond_profile(remedies[0]):
        message += (
            f" The profile itself allows only {stated(meter.profile.budget, beyond)}, and a budget can only "
            "tighten that: choose another method or device, or edit a copy of the profile."
        )
    return ImpossibleBudget(message, remedies)
