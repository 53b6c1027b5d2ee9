"""An int8 network's work, and its time on a device."""

import math
from collections import Counter

from bitfleet.device_profiles.int8_rates import Int8Rates
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.device_profiles.work import FLASH_BYTE, Counts
from bitfleet.method_reference import UNADAPTED
from bitfleet.ordinary import OrdinaryArchitecture
from bitfleet.ordinary.int8_file import KINDS, Outline

UNITS = tuple(Int8Rates.model_fields)
# In dense MACs, rounded from fits on AVX2 and on an emulated Cortex-M7.
_VECTOR_COSTS = (1, 3, 2, 5, 14, 14, 10, 1, 30_000, 3000)
_SCALAR_COSTS = (1, 2.5, 2, 1, 20, 6, 10, 0.5, 5000, 250)
_VECTOR_SPEEDUP = 2  # over the float stem, where a profile has no rate: that of NEON without dot products
_SCALAR_PIXELS = 4  # the scalar kernels read a filter once for so many


def default_costs(kernels: str) -> dict[str, float]:
    return dict(zip(UNITS, _SCALAR_COSTS if kernels == "scalar" else _VECTOR_COSTS, strict=True))


def layer_work(outline: Outline) -> dict[int, Counts]:
    """By the number of each step's first layer."""
    records, steps = outline.records, {}
    counts: Counter[str] = Counter()
    for number, record in enumerate(records[:-1]):
        kind, source = KINDS[record["kind"]], records[record["inputs"][0]]
        *sides, channels = record["shape"].tolist()
        pixels, values = math.prod(sides), math.prod(sides) * channels
        if kind == "image":
            continue
        if not record["joins"]:
            counts = steps[number] = Counter(layer=1, output_value=values)
        if kind in ("dense", "depthwise"):
            depth = int(source["shape"][2]) if kind == "dense" else 1
            weights = channels * math.prod(record["kernel"].tolist()) * depth
            unit = "stem_mac" if KINDS[source["kind"]] == "image" else "dense_macs"
            if kind == "depthwise":
                unit, counts["depthwise_value"] = "depthwise_mac", values
            readings = math.ceil(pixels / _SCALAR_PIXELS) if kind == "dense" else 1
            counts.update({unit: pixels * weights, "weight": weights, FLASH_BYTE: readings * weights})
        elif not record["joins"]:
            counts["other_value"] = max(
                math.prod(source["shape"].tolist()), values * int(record["kernel"].prod())
            )
        elif kind in ("hard_swish", "add"):
            counts["swish_value" if kind == "hard_swish" else "other_value"] += values
    return {number: dict(counts) for number, counts in steps.items()}


def frame_work(architecture: OrdinaryArchitecture, method: str) -> tuple[Counts, Counts]:
    """That of predicting, and that of adapting."""
    assert architecture.int8 is not None
    head = architecture.features * architecture.classes  # of floats, each used once
    forward = Counter({"weight": 4 * head, FLASH_BYTE: 4 * head})
    for counts in layer_work(architecture.int8).values():
        forward.update(counts)
    channels = sum(shape[2] for shape in architecture.tap_shapes)
    return dict(forward), {} if method == UNADAPTED else {"adapted_channel": channels}


def unit_times_ms(profile: DeviceProfile) -> dict[str, float]:
    speedup = 1 if profile.kernels == "scalar" else _VECTOR_SPEEDUP
    rates = profile.int8 or Int8Rates(dense_macs=speedup * profile.rates.float_macs)
    mac = 1000 / rates.dense_macs
    times = {unit: macs * mac for unit, macs in default_costs(profile.kernels).items()}
    times |= {unit: time for unit, time in rates if time is not None} | {"dense_macs": mac}
    return times | {FLASH_BYTE: 1000 / profile.flash_bandwidth if profile.flash_bandwidth else 0}


def frame_ms(architecture: OrdinaryArchitecture, profile: DeviceProfile, method: str) -> list[float]:
    """The time of predicting, and that of adapting."""
    times = unit_times_ms(profile)
    return [
        sum(times[unit] * count for unit, count in part.items()) for part in frame_work(architecture, method)
    ]
