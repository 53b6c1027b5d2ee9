"""Times contenders in turn, in short bursts, so that a busy moment falls on all of them alike."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

import numpy as np

from bitfleet.graphs.frame_timing import OWN_TIME, seconds_per_call
from bitfleet.method_reference import find_method

FRAMES = 32  # distinct images that a contender cycles through
GRADIENT_FRAMES = 256
BURST_SECONDS = 0.02
MIN_ROUNDS = 5


@dataclass
class Contender:
    name: str
    graph: str  # which form of the network this engine was given
    time_frames: Callable[[int], list[float]]  # runs so many frames and returns the seconds of each
    min_frames: int = 0  # for a method that updates now and then: enough to meet several updates
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def mean(self) -> float:
        return float(np.mean(self.seconds))


def cycling(
    call: Callable[[Any], object], arguments: Sequence[Any], clock: Callable[[], float] = OWN_TIME
) -> Callable[[int], list[float]]:
    endless = cycle(arguments)
    return lambda count: seconds_per_call(call, list(islice(endless, count)), clock)


def stepping(runtime: Any, images: np.ndarray, graph: str, threads: int = 1) -> Contender:
    """A bitfleet runtime of either family, predicting and adapting."""
    return Contender(
        f"bitfleet {runtime.method}" + (f", {threads} threads" if threads > 1 else ""),
        graph,
        cycling(runtime.step, list(images), OWN_TIME if threads == 1 else time.perf_counter),
        min_frames=0 if find_method(runtime.method).cost.trains == "nothing" else GRADIENT_FRAMES,
    )


def time_interleaved(contenders: Sequence[Contender], seconds: float) -> None:
    """Fill each contender's `seconds`, taking about `seconds` in all."""
    frame_seconds = [min(contender.time_frames(3)) for contender in contenders]
    bursts = [max(2, math.ceil(BURST_SECONDS / each)) for each in frame_seconds]
    round_seconds = sum((burst + 1) * each for burst, each in zip(bursts, frame_seconds, strict=True))
    rounds = max(MIN_ROUNDS, round(seconds / round_seconds))
    for contender in contenders:
        contender.seconds = []
    for _ in range(rounds):
        for contender, burst in zip(contenders, bursts, strict=True):
            if contender.min_frames:  # no frame is dropped, since it might be the one that updates
                contender.seconds += contender.time_frames(
                    max(burst, math.ceil(contender.min_frames / rounds))
                )
            else:  # the first frame refills the caches that the last contender used
                contender.seconds += contender.time_frames(burst + 1)[1:]
