"""The int8 networks that the probe times, and a device's rates from those timings."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bitfleet.device_profiles.int8_cost import UNITS, default_costs, frame_work
from bitfleet.device_profiles.int8_rates import Int8Rates
from bitfleet.device_profiles.random_networks import STYLES, random_network, short_network
from bitfleet.device_profiles.unit_times import fit_near_defaults, verdict_on
from bitfleet.device_profiles.work import Counts
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.ordinary import OrdinaryArchitecture
from bitfleet.ordinary.model_file import header_of
from bitfleet.ordinary.taps import choose_taps
from bitfleet.runtime import METHODS

SHORT_NETWORKS, WHOLE_NETWORKS = 28, 12
LEAST_FITTED = len(UNITS) + 2
_EVERY_CHECKED = 4
_CLASSES = 6


class Int8Case(NamedTuple):
    architecture: OrdinaryArchitecture
    method: str
    is_check: bool

    def encode(self) -> list[int]:
        """As a binary `Case` without a stem's kernel. Then come its work, which the probe repeats in its
        output so that a log explains itself, and its layers."""
        assert self.architecture.int8 is not None
        header, (forward, adapting) = header_of(self.architecture), frame_work(self.architecture, self.method)
        head = [int(self.is_check), 0, METHODS.index(self.method), *header.words, len(header.blocks)]
        work = np.array([(forward | adapting).get(unit, 0) for unit in UNITS], "<u4").view("<u2").tolist()
        layers = np.frombuffer(self.architecture.int8.content, "<u2").tolist()
        blocks = (number for block in header.blocks for number in block)
        return [
            *head,
            *blocks,
            header.features,
            *divmod(header.body_bytes, 2**16)[::-1],
            len(work),
            *work,
            len(layers),
            *layers,
        ]


def make_int8_plan(seed: int = 0, *, for_a_board: bool) -> list[Int8Case]:
    """Short networks fit a microcontroller's RAM. Whole ones also show a board's caches."""
    rng = np.random.default_rng(seed % 2**64)
    networks = [short_network(_CLASSES, rng) for _ in range(SHORT_NETWORKS)]
    for number in range(WHOLE_NETWORKS if for_a_board else 0):
        side, scale = int(rng.choice((64, 96, 128, 160))), rng.uniform(0.6, 1.1)
        networks.append(random_network(STYLES[number % 3], side, _CLASSES, rng, scale))
    return [
        Int8Case(
            OrdinaryArchitecture.of("probe", network, choose_taps(network), int8=True),
            UNADAPTED if number % 5 == 0 else DEFAULT_METHOD,
            number % _EVERY_CHECKED == 0,
        )
        for number, network in enumerate(networks)
    ]


@dataclass
class Int8Timing:
    is_check: bool
    frames: int
    counts: Counts
    samples_ms: list[float] = field(default_factory=list)

    @classmethod
    def decode(cls, numbers: Sequence[int]) -> "Int8Timing":
        frames, is_check, *halves = numbers
        counts = (low + (high << 16) for low, high in zip(halves[::2], halves[1::2], strict=True))
        return cls(bool(is_check), frames, dict(zip(UNITS, counts, strict=True)))


def fit_int8_rates(timings: Sequence[Int8Timing], kernels: str) -> tuple[Int8Rates, str] | None:
    """With how well they predict the networks that were not fitted on. None from too few timings."""
    fitted, checked = (
        [
            (each.counts, statistics.median(each.samples_ms))
            for each in timings
            if each.samples_ms and each.is_check == is_check
        ]
        for is_check in (False, True)
    )
    if len(fitted) < LEAST_FITTED or not checked:
        return None
    times = fit_near_defaults(fitted, default_costs(kernels))
    errors = [
        sum(time * counts.get(unit, 0) for unit, time in times.items()) / ms - 1 for counts, ms in checked
    ]
    return Int8Rates(dense_macs=1000 / times.pop("dense_macs"), **times), verdict_on(errors, len(checked))
