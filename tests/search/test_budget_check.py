import random
from dataclasses import replace

import pytest

from bitfleet.device_profiles import Budget, estimate_cost, load_profile
from bitfleet.device_profiles.budget import QUANTITIES
from bitfleet.model import SearchSpace
from bitfleet.search import ImpossibleBudget, check_architecture, check_budget
from bitfleet.search.budget_check import fastest_fitting, with_figures
from bitfleet.search.feasible import FeasibleSpace
from bitfleet.search.meter import Meter, limit_name

CASES = [("stm32h747", "prior-norm"), ("stm32h747", "tent"), ("intel-n100", "ebar"), ("pixel-1", "lora")]
IMPOSSIBLE = {
    "latency_ms": "1 ns",
    "ram_bytes": "1 KiB",
    "flash_bytes": "1 KiB",
    "parameters": "10",
    "flops": "10",
}


def unlimited(device):
    return load_profile(device).model_copy(update={"budget": Budget()})


def refusal(space, profile, budget, method):
    with pytest.raises(ImpossibleBudget) as caught:
        check_budget(space, profile, budget, method)
    return caught.value


@pytest.mark.parametrize(("device", "method"), CASES)
def test_the_offered_figure_is_the_true_minimum_rounded_up(small_space, every_architecture, device, method):
    profile = unlimited(device)
    plans = {
        ram: [estimate_cost(a, profile, method, Budget(ram_bytes=ram)).usage for a in every_architecture]
        for ram in (None, 1024)
    }
    for key, impossible in IMPOSSIBLE.items():
        budget = Budget.model_validate({key: impossible})
        error = refusal(small_space, profile, budget, method)
        (remedy,) = error.remedies
        assert f"would do: {limit_name(key)} {remedy[key]}." in str(error)
        least = min(amounts[key] for amounts in plans[budget.ram_bytes])
        assert least <= QUANTITIES[key].parse(remedy[key]) <= least * 1.01
        check_budget(small_space, profile, Budget.model_validate(remedy), method)


@pytest.mark.parametrize(("device", "method"), CASES)
def test_every_remedy_works_when_typed_back(device, method):
    space, profile = SearchSpace.for_input((32, 32, 3), 10), unlimited(device)
    least = estimate_cost(space.smallest(), profile, method, Budget(ram_bytes=1)).usage
    rng = random.Random(0)
    refused = 0
    for _ in range(5):
        keys = rng.sample(sorted(least), 3)
        limits = {key: type(least[key])(least[key] * rng.uniform(0.6, 1.3)) for key in keys}
        budget = Budget.model_validate(limits)
        try:
            assert check_budget(space, profile, budget, method).fits(budget)
        except ImpossibleBudget as error:
            refused += 1
            for remedy in error.remedies:
                typed = with_figures(budget, remedy)
                assert check_budget(space, profile, typed, method).fits(typed)
    assert refused


def test_limits_that_only_clash_together_are_offered_as_alternatives(small_space, monkeypatch):
    # Here more groups mean fewer weights but more time.
    def slow_groups(architecture, *rest):
        slowness = float(sum(block.groups for block in architecture.blocks))
        return estimate_cost(architecture, *rest)._replace(worst_latency_ms=slowness)

    monkeypatch.setattr("bitfleet.search.meter.estimate_cost", slow_groups)
    profile = unlimited("pixel-1")
    fewest = small_space.smallest().parameters
    check_budget(small_space, profile, Budget(latency_ms=3))
    check_budget(small_space, profile, Budget(parameters=fewest))
    error = refusal(small_space, profile, Budget(latency_ms=3, parameters=fewest), "prior-norm")
    assert [list(remedy) for remedy in error.remedies] == [["latency_ms"], ["parameters"]]
    assert "latency 4 ms, or else parameters" in str(error)


def test_a_figure_beyond_the_profile_says_that_an_option_cannot_give_it():
    space = SearchSpace.for_input((224, 224, 3), 10)
    assert "profile itself allows only" in str(refusal(space, load_profile("stm32h747"), None, "prior-norm"))


def test_a_named_architecture_is_refused_with_what_it_needs(small_space):
    largest, profile = small_space.largest(), load_profile("pixel-1")
    check_architecture(largest, profile, Budget(parameters=largest.parameters))
    with pytest.raises(ImpossibleBudget, match="does not fit") as caught:
        check_architecture(largest, profile, Budget(parameters=largest.parameters - 1))
    check_architecture(largest, profile, Budget.model_validate(caught.value.remedies[0]))


@pytest.mark.parametrize("monotonic", [True, False])
def test_rollouts_stay_in_the_space_and_within_a_tight_budget(monotonic):
    space = replace(SearchSpace.for_input((32, 32, 3), 10), monotonic=monotonic)
    meter = Meter(load_profile("stm32h747"), Budget(flops=int(space.smallest().flops * 1.5)), "prior-norm")
    rng = random.Random(0)
    assert sum(meter.fits(space.sample(rng)) for _ in range(300)) < 10
    feasible = FeasibleSpace(space, meter.fits, fastest_fitting(space, meter))
    drawn = {feasible.complete((), rng) for _ in range(100)}
    assert len(drawn) > 10
    for architecture in drawn:
        space.check(architecture)
        assert meter.fits(architecture)


@pytest.mark.parametrize("key", ["latency_ms", "ram_bytes", "flash_bytes"])
def test_the_walk_reaches_all_that_fits_and_nothing_else(small_space, every_architecture, key):
    profile = unlimited("stm32h747")
    amounts = sorted(estimate_cost(a, profile).usage[key] for a in every_architecture)
    meter = Meter(profile, Budget.model_validate({key: amounts[len(amounts) // 5]}), "prior-norm")
    feasible = FeasibleSpace(small_space, meter.fits, fastest_fitting(small_space, meter))

    def reached(path):
        if path and path[-1] is None:
            return {feasible.complete(path, random.Random(0))}
        return set().union(*(reached((*path, step)) for step in feasible.steps(path)))

    assert reached(()) == set(filter(meter.fits, every_architecture))
