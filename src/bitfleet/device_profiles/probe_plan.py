"""Which networks the probe times: some to fit a profile on, and others to check it with."""

import random
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bitfleet.device_profiles.int8_profiler import Int8Case, make_int8_plan
from bitfleet.device_profiles.work import learns_by_gradient
from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Architecture, Block, SearchSpace, Stem
from bitfleet.runtime import METHODS, Memory, flash_bytes, memory
from bitfleet.runtime.native import calibrated_shape

CHECKED_SUBNETS = 50
CHECKED_WITH_EACH_OTHER_METHOD = 6
# A microcontroller's probe holds each model in RAM, where few random subnets fit.
CHECKED_SMALL_SUBNETS = 12
SMALL_BYTES = 190 * 1024
MOST_DRAWS = 600
BUNDLED_SPACES = (SearchSpace.for_input((32, 32, 3), 10), SearchSpace.for_input((28, 28, 1), 10))
_FIELDS_BEFORE_BLOCKS = 13


class Case(NamedTuple):
    architecture: Architecture
    method: str
    is_check: bool
    """Checks are timed like the rest, but kept out of the fit."""
    is_update: bool = False
    """Whether to time the first frame with an update, rather than the first few frames."""

    def encode(self) -> list[int]:
        """The numbers that probe.c reads, and repeats in its output."""
        network = self.architecture
        head = [int(self.is_check), int(self.is_update), METHODS.index(self.method), *network.input_shape]
        head += [network.classes, *network.stem, network.adapter_rank, network.prior_norm_count]
        return [*head, len(network.blocks), *(number for block in network.blocks for number in block)]

    @classmethod
    def decode(cls, numbers: Sequence[int]) -> "Case":
        is_check, is_update, method, *shape, _, _, count = numbers[:_FIELDS_BEFORE_BLOCKS]
        height, width, channels, classes, *stem = shape
        fields = numbers[_FIELDS_BEFORE_BLOCKS:]
        blocks = tuple(Block(*fields[4 * index : 4 * index + 4]) for index in range(count))
        architecture = Architecture((height, width, channels), classes, Stem(*stem), blocks)
        return cls(architecture, METHODS[method], bool(is_check), bool(is_update))


ProbePlan = Sequence[Case | Int8Case]


def make_plan(spaces: Sequence[SearchSpace] = BUNDLED_SPACES, seed: int = 0) -> list[Case]:
    """Random subnets of `spaces` to check with, and different networks to fit on, in a random order."""
    rng = random.Random(seed)
    subnets = _distinct_subnets(spaces, rng)
    plan = []
    for method in METHODS:
        learns = learns_by_gradient(method)
        checks = CHECKED_SUBNETS if method == DEFAULT_METHOD else CHECKED_WITH_EACH_OTHER_METHOD
        networks = [next(subnets) for _ in range(checks + (6 if learns else 16))]
        networks += [_lopsided_network(rng) for _ in range(10 if learns else 20)]
        for index, network in enumerate(networks):
            plan.append(Case(network, method, index < checks, learns and index % 2 == 1))
    small = filter(_is_small, (spaces[draw % len(spaces)].sample(rng) for draw in range(MOST_DRAWS)))
    taken = {case.architecture for case in plan}
    for network in list(dict.fromkeys(each for each in small if each not in taken))[:CHECKED_SMALL_SUBNETS]:
        plan.append(Case(network, DEFAULT_METHOD, True))
    checked = {case.architecture for case in plan if case.is_check}
    plan = [case for case in plan if case.is_check or case.architecture not in checked]
    rng.shuffle(plan)
    return plan


def probed_memory(network: Architecture, method: str, kernels: str, ram_budget: int | None = None) -> Memory:
    """The probe's models have nothing for lessons, in their files or in their arenas."""
    config = memory.make_config(method, kernels, ram_budget, 1, None, {}, lessons=0)
    return memory.plan(calibrated_shape(network), config, network)


def _is_small(network: Architecture) -> bool:
    return flash_bytes(network) + probed_memory(network, DEFAULT_METHOD, "scalar").total_bytes <= SMALL_BYTES


def _distinct_subnets(spaces: Sequence[SearchSpace], rng: random.Random) -> Iterator[Architecture]:
    seen: set[Architecture] = set()
    for _ in range(100_000):
        if (subnet := spaces[len(seen) % len(spaces)].sample(rng)) not in seen:
            seen.add(subnet)
            yield subnet
    raise BitfleetError("this supernet has too few subnets to fit on some and check with others")


def _lopsided_network(rng: random.Random) -> Architecture:
    """In a supernet all kinds of work grow together. Here they do not, which tells their times apart."""
    side = rng.choice((14, 16, 24, 28, 32, 48, 64))
    stem = Stem(rng.choice((32, 64)), 4, 2 if side <= 32 else 4)
    width, map_side, blocks = stem.width, stem.output_side(side), []
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        in_width, width = width, rng.choice((width, min(width + 32, 256), min(2 * width, 256)))
        kernel = rng.choice((1, 3))
        stride = 2 if kernel == 3 and map_side > 4 and (width > in_width or rng.random() < 0.3) else 1
        map_side = -(-map_side // stride)
        block = Block(width, kernel, rng.choice((1, 2)), stride)
        blocks.append(block if block.fits(in_width) else block._replace(groups=1))
    return Architecture((side, side, rng.choice((1, 3))), rng.choice((2, 10, 10, 100)), stem, tuple(blocks))


def encode_plan(plan: ProbePlan) -> list[int]:
    return [number for case in plan for number in case.encode()]


def plan_source(plan: ProbePlan | None = None) -> str:
    """The C file that defines `bf_probe_plan`. By default it suits a microcontroller."""
    numbers = encode_plan([*make_plan(), *make_int8_plan(for_a_board=False)] if plan is None else plan)
    rows = textwrap.fill(", ".join(map(str, numbers)), 100, initial_indent="    ", subsequent_indent="    ")
    return (
        '/* Written by bitfleet: the networks that the probe times. */\n#include "probe.h"\n\n'
        f"static const uint16_t numbers[] = {{\n{rows}\n}};\n\n"
        f"const bf_probe_cases bf_probe_plan = {{numbers, {len(numbers)}}};\n"
    )
