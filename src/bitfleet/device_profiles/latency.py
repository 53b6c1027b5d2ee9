"""Latency from counts of work and a profile's time for each unit, layer by layer."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.device_profiles.profile import Costs, DeviceProfile, Rates
from bitfleet.device_profiles.work import FLASH_BYTE, Counts, FrameParts, Plan, frame_parts
from bitfleet.method_reference import Passes
from bitfleet.model import Architecture

# Rough counts of the arithmetic in each unit, for profiles that give only the two main rates.
DEFAULT_COSTS_IN_FLOAT_MACS = {
    "frame": 5000,
    "input_value": 10,
    "stem_value": 2,
    "layer": 2000,
    "packed_value": 2,
    "output_value": 5,
    "narrow_mac": 0,
    "unpaired_mac": 0,
    "table_value": 1,
    "head_mac": 2,
    "observed_value": 2,
    "adapted_channel": 30,
    "mapped_channel": 100,
    "backward_value": 20,
    "backward_weight": 0.5,
    "backward_idle_mac": 0,
    "logit": 100,
    "trained_parameter": 60,
    "augmented_value": 100,
}


Latency = FrameParts[float]
"""The milliseconds of each part of a frame."""


def unit_times_ms(profile: DeviceProfile) -> dict[str, float]:
    """The time of every unit of work, with defaults for those that the profile leaves out."""
    return _unit_times_ms(profile.rates, profile.costs, profile.bandwidth, profile.flash_bandwidth)


@functools.lru_cache(maxsize=64)
def _unit_times_ms(
    rates: Rates, costs: Costs, bandwidth: float | None, flash_bandwidth: float | None
) -> dict[str, float]:
    float_mac = 1000 / rates.float_macs
    times = {name: macs * float_mac for name, macs in DEFAULT_COSTS_IN_FLOAT_MACS.items()}
    times["weight"] = 1000 / 8 / bandwidth if bandwidth else 0.0
    times[FLASH_BYTE] = 1000 / flash_bandwidth if flash_bandwidth else 0.0
    times |= {name: 1000 / rate if rate else float_mac for name, rate in rates}
    return times | {name: time for name, time in costs if time is not None}


def predict_latency(architecture: Architecture, profile: DeviceProfile, method: str, plan: Plan) -> Latency:
    times = unit_times_ms(profile)

    def price(counts: Counts) -> float:
        total = 0.0
        for unit, count in counts.items():
            total += times[unit] * count
        return total

    layers, *others = frame_parts(architecture, method, plan)
    return FrameParts(tuple(map(price, layers)), *map(price, others))


def frame_ms(latency: Latency, passes: Passes) -> Any:
    """One frame's time or, from arrays of passes, each frame's."""
    return sum([repeats * time for repeats, time in latency.repeated(passes)])


def frame_latencies_ms(latency: Latency, work: NDArray[np.void]) -> NDArray[np.float64]:
    """Each frame's time, from the `work` that `Runtime.run` recorded for it."""
    return frame_ms(latency, Passes(*(work[name].astype(np.float64) for name in Passes._fields)))
