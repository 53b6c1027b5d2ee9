"""Everything that a budget limits, for one ordinary network and method on one device."""

import math

from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin, int8_cost
from bitfleet.device_profiles.cost import device_memory
from bitfleet.device_profiles.ordinary_rates import OrdinaryRates
from bitfleet.device_profiles.work import FrameParts
from bitfleet.errors import BitfleetError
from bitfleet.method_reference import UNADAPTED, find_method
from bitfleet.ordinary.model import OrdinaryArchitecture
from bitfleet.ordinary.work import Counts
from bitfleet.runtime import flash_bytes

# Rounded from a fit on x86, for profiles that give only the rate.
DEFAULT_COSTS_IN_MACS = {
    "window_mac": 1,
    "edge_mac": 0.5,
    "depthwise_mac": 3,
    "depthwise_edge_mac": 3,
    "stem_mac": 1.2,
    "padding_mac": 0.5,
    "layer": 100_000,
    "weight": 5,
    "input_value": 30,
    "output_value": 5,
    "pooled_value": 10,
    "other_value": 10,
    "adapted_frame": 5_000_000,
    "adapted_value": 20,
    "adapted_channel": 1000,
}


def adapting_work(architecture: OrdinaryArchitecture, method: str) -> Counts:
    if find_method(method, "graph").name == UNADAPTED:
        return {}
    return {
        "adapted_frame": 1,
        "adapted_value": sum(map(math.prod, architecture.tap_shapes)),
        "adapted_channel": sum(channels for _, _, channels in architecture.tap_shapes),
    }


def price_ms(counts: Counts, rates: OrdinaryRates) -> float:
    mac = 1000 / rates.pointwise_macs
    times = {unit: macs * mac for unit, macs in DEFAULT_COSTS_IN_MACS.items()}
    times |= {unit: time for unit, time in rates if time is not None} | {"pointwise_macs": mac}
    return sum(times[unit] * count for unit, count in counts.items())


def estimate_cost(
    architecture: OrdinaryArchitecture, profile: DeviceProfile, method: str, budget: Budget | None = None
) -> Cost:
    if architecture.int8:
        forward, adapting = int8_cost.frame_ms(architecture, profile, method)
    elif profile.ordinary:
        forward = price_ms(dict(architecture.work), profile.ordinary)
        adapting = price_ms(adapting_work(architecture, method), profile.ordinary)
    else:
        raise BitfleetError(
            f"{profile.name} has no rates for a float network such as {architecture}. A microcontroller "
            "runs only binary and int8 models; on a board, `bitfleet profile` measures the rates"
        )
    return Cost(
        memory=device_memory(architecture, profile, method, budget),
        flash_bytes=flash_bytes(architecture),
        parameters=architecture.parameters,
        flops=architecture.flops,
        latency_ms=forward + adapting,
        worst_latency_ms=forward + adapting,
        latency=FrameParts((forward,), adapting, 0.0, 0.0, 0.0),
    )


def latency_origin(architecture: OrdinaryArchitecture, profile: DeviceProfile) -> Origin:
    key, rates = ("int8", profile.int8) if architecture.int8 else ("ordinary", profile.ordinary)
    is_complete = rates is not None and None not in dict(rates).values()
    return profile.provenance_of(key).origin if is_complete else "estimated"
