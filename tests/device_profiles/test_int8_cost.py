import numpy as np
import pytest

from bitfleet import families
from bitfleet.device_profiles import boards, catalogue_names, load_profile
from bitfleet.device_profiles.int8_cost import UNITS, default_costs, frame_work
from bitfleet.device_profiles.int8_profiler import Int8Timing, fit_int8_rates, make_int8_plan
from bitfleet.device_profiles.probe_log import parse_log
from bitfleet.runtime import plan_memory

PLAN = make_int8_plan(for_a_board=False)


def counts_of(case):
    forward, adapting = frame_work(case.architecture, case.method)
    return {unit: (forward | adapting).get(unit, 0) for unit in UNITS}


def test_every_mac_of_the_body_is_counted_once():
    for case in PLAN:
        head = case.architecture.features * case.architecture.classes
        counted = sum(count for unit, count in counts_of(case).items() if "_mac" in unit)
        assert counted == case.architecture.macs - head


def test_every_device_prices_an_int8_network_with_its_exact_memory():
    architecture = PLAN[0].architecture
    for profile in map(load_profile, catalogue_names()):
        cost = families.estimate_cost(architecture, profile, "prior-norm")
        assert cost.latency_ms > families.estimate_cost(architecture, profile, "source").latency_ms > 0
        assert cost.memory.arena_bytes == plan_memory(architecture, kernels=profile.kernels).arena_bytes
        assert families.latency_origin(architecture, profile) == "estimated"


def test_the_probe_runs_every_network_and_its_log_gives_their_work():
    timings = parse_log(boards.probe_here(PLAN, 1), "the probe's output").int8.values()
    assert [timing.counts for timing in timings] == list(map(counts_of, PLAN))
    assert all(timing.samples_ms for timing in timings)


def test_the_fit_predicts_a_device_that_is_unlike_the_defaults():
    factors = np.random.default_rng(0).uniform(0.4, 2.5, len(UNITS))
    times = np.multiply(list(default_costs("scalar").values()), factors) / 1e6
    timings = [
        Int8Timing(case.is_check, 1, counts_of(case), [times @ list(counts_of(case).values())])
        for case in PLAN
    ]
    rates, verdict = fit_int8_rates(timings, "scalar")
    assert verdict.startswith("7 of 7")
    assert 1000 / rates.dense_macs == pytest.approx(times[0], rel=0.15)
    assert fit_int8_rates(timings[:8], "scalar") is None
