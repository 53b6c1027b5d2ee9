import numpy as np
import pytest

from bitfleet import BitfleetError, families
from bitfleet.device_profiles import catalogue_names, load_profile, save_profile
from bitfleet.device_profiles import ordinary_profiler as profiler
from bitfleet.device_profiles.ordinary_cost import DEFAULT_COSTS_IN_MACS, adapting_work, price_ms
from bitfleet.device_profiles.ordinary_rates import OrdinaryRates
from bitfleet.device_profiles.random_networks import STYLES, random_network
from bitfleet.ordinary import OrdinaryArchitecture
from bitfleet.ordinary.taps import choose_taps


def test_boards_and_phones_have_marked_rates_and_microcontrollers_none(model):
    for profile in map(load_profile, catalogue_names()):
        if profile.ram_bytes < 2**24:
            with pytest.raises(BitfleetError, match="only binary and int8 models"):
                families.estimate_cost(model.architecture, profile, "source")
        else:
            assert families.estimate_cost(model.architecture, profile, "source").latency_ms > 0
            assert families.latency_origin(model.architecture, profile) == "estimated"
            assert "published" in profile.provenance_of("ordinary").source


def test_the_fit_recovers_a_device_that_is_unlike_the_defaults():
    rng = np.random.default_rng(0)
    times = {unit: 1e-7 * macs * rng.uniform(0.3, 3) for unit, macs in DEFAULT_COSTS_IN_MACS.items()}
    device, timings = OrdinaryRates(pointwise_macs=1e10, **times), []
    for style in STYLES * 10:
        network = random_network(style, int(rng.choice([64, 128, 224])), 6, rng, rng.uniform(0.2, 0.6))
        architecture = OrdinaryArchitecture.of(style, network, choose_taps(network))
        for method in "source", "prior-norm":
            counts = dict(architecture.work) | adapting_work(architecture, method)
            timings.append(
                profiler.Timing(style, method, counts, price_ms(counts, device) * rng.normal(1, 0.02))
            )
    fitted, unfitted = profiler.fit_rates(timings[:56]), OrdinaryRates(pointwise_macs=1e10)
    assert max(abs(timing.error(fitted)) for timing in timings[56:]) < 0.1
    assert max(abs(timing.error(unfitted)) for timing in timings[56:]) > 0.15


def test_a_remote_device_borrows_rates_with_their_origin():
    bare, like = load_profile("stm32h747"), load_profile("raspberry-pi-5")
    assert profiler.with_borrowed_rates(bare, None)[0].ordinary is None
    profile, _ = profiler.with_borrowed_rates(bare, like)
    assert profile.ordinary == like.ordinary
    assert profile.provenance_of("ordinary").source.startswith("As for raspberry-pi-5")


@pytest.mark.slow
def test_measured_rates_are_saved_as_measured(model, tmp_path):
    profile, line = profiler.with_measured_rates(load_profile("stm32h747"), 0.1, 0)
    save_profile(profile, tmp_path / "here.yaml")
    assert families.latency_origin(model.architecture, load_profile(tmp_path / "here.yaml")) == "measured"
    assert "2 other networks" in line
