"""Times contenders in turn, in short bursts, so that a busy moment falls on all of them alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

BURST_SECONDS = 0.02
MIN_ROUNDS = 5


@dataclass
class Contender:
    name: str
    graph: str  # which form of the network this engine was given
    time_frames: Callable[[int], list[float]]  # runs so many frames and returns the seconds of each
    exact: bool = True  # whether its logits are the native runtime's
    min_frames: int = 0  # for a method that updates now and then: enough to meet several updates
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def mean(self) -> float:
        return float(np.mean(self.seconds))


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


def fastest(candidates: Sequence[Contender]) -> Contender:
    """The best of one engine's graphs, by a short trial."""
    if len(candidates) > 1:
        time_interleaved(candidates, seconds=0)
        return min(candidates, key=lambda candidate: np.quantile(candidate.seconds, 0.25))
    return candidates[0]
