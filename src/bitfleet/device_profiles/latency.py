"""Latency from counts of work and a profile's time for each unit, layer by layer."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.device_profiles import work
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.device_profiles.work import Counts, Passes
from bitfleet.model import Architecture

DEFAULT_COSTS_IN_FLOAT_MACS = {
    "frame": 5000,
    "input_value": 10,
    "stem_value": 2,
    "layer": 2000,
    "packed_value": 2,
    "output_value": 5,
    "head_mac": 2,
    "observed_value": 2,
    "adapted_channel": 40,
    "backward_value": 20,
    "trained_parameter": 60,
}


class Latency(NamedTuple):
    """The milliseconds of each part of a frame."""

    layers_ms: tuple[float, ...]
    """The stem, each block and the head, in one forward pass."""
    statistics_ms: float
    backward_ms: float
    optimiser_ms: float

    def frame_ms(self, passes: Passes) -> Any:
        """One frame's time or, from arrays of passes, each frame's."""
        return (
            self.statistics_ms
            + passes.forward * sum(self.layers_ms)
            + passes.backward * self.backward_ms
            + passes.optimiser_steps * self.optimiser_ms
        )


def unit_times_ms(profile: DeviceProfile) -> dict[str, float]:
    """The time of every unit of work, with defaults for those that the profile leaves out."""
    float_mac = 1000 / profile.rates.float_macs
    times = {name: macs * float_mac for name, macs in DEFAULT_COSTS_IN_FLOAT_MACS.items()}
    times["weight"] = 1000 / 8 / profile.bandwidth if profile.bandwidth else 0.0
    times |= {name: 1000 / rate if rate else float_mac for name, rate in vars(profile.rates).items()}
    return times | {name: time for name, time in vars(profile.costs).items() if time is not None}


def predict_latency(
    architecture: Architecture, profile: DeviceProfile, method: str, trained_blocks: int
) -> Latency:
    times = unit_times_ms(profile)

    def price(counts: Counts) -> float:
        return sum([times[unit] * count for unit, count in counts.items()])

    blocks = map(work.block_counts, architecture.layers)
    layers = (work.stem_counts(architecture), *blocks, work.head_counts(architecture))
    learns = method in work.METHOD_PASSES
    return Latency(
        tuple(map(price, layers)),
        price(work.statistics_counts(architecture, method)),
        price(work.backward_counts(architecture, trained_blocks)) if learns else 0.0,
        price(work.optimiser_counts(architecture, trained_blocks)) if learns else 0.0,
    )


def frame_latencies_ms(latency: Latency, frame_work: NDArray[Any]) -> NDArray[np.float64]:
    """Each frame's time, from the work that `Runtime.run` recorded for it."""
    return np.asarray(latency.frame_ms(Passes(*np.asarray(frame_work, np.float64).T)))
