"""Continuously changing corruptions, after CCC (Press, Schneider, Kümmerer and Bethge, 2023)."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from bitfleet.data.corruptions import CLEAN, corruption_name
from bitfleet.data.randomness import derive_seeds
from bitfleet.data.schedules import DRIFT_STEP, Domain, Schedule
from bitfleet.errors import BitfleetError

TOP_LEVEL = 20  # severity 5, in steps of DRIFT_STEP


def ccc_schedule(
    corruptions: Sequence[str],
    frames: int,
    accuracy_of: Callable[[Domain], float],
    target_accuracy: float,
    frames_per_step: int = 1000,
    seed: int = 0,
) -> Schedule:
    """One corruption fades while the next rises, so that the unadapted accuracy stays near a target.

    `accuracy_of` measures the unadapted model in a domain; it is asked only about domains beside
    the path, once each. A longer schedule with the same seed begins with the shorter one.
    """
    names = [name for name in dict.fromkeys(map(corruption_name, corruptions)) if name != CLEAN]
    if len(names) < 2:
        raise BitfleetError("A CCC-style stream needs at least two corruptions to move between.")
    if frames_per_step < 1:
        raise BitfleetError("A step of a CCC-style stream lasts at least one frame.")
    miss = cache(lambda domain: abs(accuracy_of(domain) - target_accuracy))
    starts = range(0, frames, frames_per_step)
    return Schedule(
        (domain, min(frames_per_step, frames - start))
        for start, domain in zip(starts, _walk(names, miss, seed), strict=False)
    )


def _walk(names: list[str], miss: Callable[[Domain], float], seed: int) -> Iterator[Domain]:
    def draw(choices: list[str], turn: int) -> str:
        return choices[int(derive_seeds(seed, "ccc", turn)[0] % np.uint64(len(choices)))]

    def domain(levels: tuple[int, int]) -> Domain:
        return Domain.of(fading, levels[0] * DRIFT_STEP).then(rising, levels[1] * DRIFT_STEP)

    def nearest_target(options: list[tuple[int, int]]) -> tuple[int, int]:
        return options[0] if len(options) == 1 else min(options, key=lambda levels: miss(domain(levels)))

    turn = 0
    fading = rising = draw(names, turn)
    old, new = nearest_target([(level, 0) for level in range(1, TOP_LEVEL + 1)])
    while True:
        turn += 1
        rising = draw([name for name in names if name != fading], turn)
        while old > 0:
            yield domain((old, new))
            lower = [(old - 1, new)] if (old, new) != (1, 0) else []  # never down to clean
            higher = [(old, new + 1)] if new < TOP_LEVEL else []
            old, new = nearest_target(higher + lower)
        fading, old, new = rising, new, 0
