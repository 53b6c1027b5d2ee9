"""This machine's rates for ordinary networks, from timing untrained ones in ONNX Runtime."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bitfleet.device_profiles import DeviceProfile
from bitfleet.device_profiles.ordinary_cost import DEFAULT_COSTS_IN_MACS, adapting_work, price_ms
from bitfleet.device_profiles.ordinary_rates import OrdinaryRates
from bitfleet.device_profiles.profile import Provenance
from bitfleet.device_profiles.random_networks import STYLES, random_network, untrained_model
from bitfleet.device_profiles.unit_times import fit_near_defaults, verdict_on
from bitfleet.graphs.frame_timing import seconds_per_call
from bitfleet.method_reference import method_names
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.work import Counts
from bitfleet.runtime import Runtime

METHODS = method_names("graph")
LEAST_NETWORKS, MOST_NETWORKS = 8, 44
CHECKED_SHARE = 0.27
_SIDES = (64, 96, 128, 160, 192, 224)
_CLASSES = 6
_OPEN_AT_ONCE, _LEAST_ROUNDS = 2, 3


class Timing(NamedTuple):
    network: str
    method: str
    counts: Counts
    milliseconds: float

    def error(self, rates: OrdinaryRates) -> float:
        return price_ms(self.counts, rates) / self.milliseconds - 1


def random_models(count: int, seed: int) -> Iterator[OrdinaryModel]:
    rng = np.random.default_rng(seed)
    for number in range(count):
        style = STYLES[number % len(STYLES)]
        side = int(rng.choice(_SIDES))
        # Wide networks on small images show what fetching the weights costs, and are still quick to time.
        scale = rng.uniform(0.5, 1.8 if side < 128 and style != "resnet" else 1.25)
        network = random_network(style, side, _CLASSES, rng, scale)
        yield untrained_model(style, network)


def time_models(models: Iterable[OrdinaryModel], seconds_each: float) -> list[Timing]:
    """A few models at a time take turns with one fixed model, which shows how the machine's speed drifts."""
    fixed = random_network(STYLES[0], _SIDES[2], _CLASSES, np.random.default_rng(0))
    yardstick = _frame_timer(untrained_model("yardstick", fixed), METHODS[0])
    timings, yardstick_seconds, remaining = [], [], iter(models)
    while batch := list(islice(remaining, _OPEN_AT_ONCE)):
        cases = [(model.architecture, method) for model in batch for method in METHODS]
        timers = [yardstick, *(_frame_timer(model, method) for model in batch for method in METHODS)]
        rounds: list[list[float]] = []
        end = time.monotonic() + seconds_each * len(batch)
        while len(rounds) < _LEAST_ROUNDS or time.monotonic() < end:
            rounds.append([timer() for timer in timers])
        del timers
        own, *others = np.median(rounds, 0).tolist()
        yardstick_seconds.append(own)
        for (architecture, method), seconds in zip(cases, others, strict=True):
            counts = dict(architecture.work) | adapting_work(architecture, method)
            timings.append(Timing(str(architecture), method, counts, 1000 * seconds / own))
    usual = float(np.median(yardstick_seconds))
    return [timing._replace(milliseconds=timing.milliseconds * usual) for timing in timings]


def _frame_timer(model: OrdinaryModel, method: str) -> Callable[[], float]:
    runtime = Runtime(model, method)
    frames = list(np.random.default_rng(0).integers(256, size=(5, *runtime.input_shape), dtype=np.uint8))
    # The first frames of a turn bring the weights back into the caches.
    return lambda: min(seconds_per_call(runtime.step, frames)[2:])


def fit_rates(timings: Sequence[Timing]) -> OrdinaryRates:
    defaults = {"pointwise_macs": 1.0} | DEFAULT_COSTS_IN_MACS
    times = fit_near_defaults([(each.counts, each.milliseconds) for each in timings], defaults)
    return OrdinaryRates(pointwise_macs=1000 / times.pop("pointwise_macs"), **times)


def with_measured_rates(profile: DeviceProfile, seconds: float, seed: int) -> tuple[DeviceProfile, str]:
    """The profile with this machine's rates, and a line on how well they predict networks not fitted on."""
    count = min(max(round(2 * seconds), LEAST_NETWORKS), MOST_NETWORKS)
    timings = time_models(random_models(count, seed % 2**64), seconds / count)
    checked_networks = round(CHECKED_SHARE * count)
    split = (count - checked_networks) * len(METHODS)
    rates = fit_rates(timings[:split])
    verdict = verdict_on([timing.error(rates) for timing in timings[split:]], checked_networks)
    source = f"Timed by bitfleet profile in ONNX Runtime; {verdict}."
    origin = Provenance(figures=("ordinary",), origin="measured", source=source)
    return _with_rates(profile, rates, origin), f"Float networks, in ONNX Runtime: {verdict}."


def with_borrowed_rates(profile: DeviceProfile, like: DeviceProfile | None) -> tuple[DeviceProfile, str]:
    """For a device that only the probe has timed, which has no ONNX Runtime."""
    advice = "To time them, run `bitfleet profile` for 2 s or more on a device that has ONNX Runtime."
    if like is None or like.ordinary is None:
        return (
            profile,
            f"Float networks have no rates, so this profile gets only binary and int8 models. {advice}",
        )
    entry = like.provenance_of("ordinary")
    origin = entry.model_copy(
        update={"figures": ("ordinary",), "source": f"As for {like.name}: {entry.source}"}
    )
    return _with_rates(
        profile, like.ordinary, origin
    ), f"Float networks have the rates of {like.name}. {advice}"


def _with_rates(profile: DeviceProfile, rates: OrdinaryRates, origin: Provenance) -> DeviceProfile:
    return profile.model_copy(update={"ordinary": rates, "provenance": (*profile.provenance, origin)})
