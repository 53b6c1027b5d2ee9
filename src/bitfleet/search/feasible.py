"""The part of a search space that fits a budget, walked one layer at a time."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import cast

from bitfleet.model import Architecture, Block, SearchSpace, Stem

Step = Stem | Block | None  # None ends the network
Path = tuple[Step, ...]

DEEPER_CHANCE = 0.6


def path_of(architecture: Architecture) -> Path:
    return architecture.stem, *architecture.blocks, None


@lru_cache(maxsize=4096)
def next_steps(space: SearchSpace, path: Path) -> tuple[Step, ...]:
    if not path:
        return space.stems
    return () if path[-1] is None else tuple(space.choices(*_parts(path)))


def architecture_of(space: SearchSpace, path: Path) -> Architecture:
    return space.architecture(*_parts(path[:-1]))


def deepens(step: Step) -> bool:
    """Whether the step keeps the resolution, instead of opening the next stage or ending."""
    return isinstance(step, Block) and step.stride == 1


def _parts(path: Path) -> tuple[Stem, tuple[Block, ...]]:
    return cast(Stem, path[0]), cast(tuple[Block, ...], path[1:])


class FeasibleSpace:
    """Offers a step only once an architecture that fits is known to begin that way.

    So no walk meets a dead end, and no score is spent on a subnet that is over budget,
    even where one architecture in thousands fits.
    """

    def __init__(self, space: SearchSpace, fits: Callable[[Architecture], bool], known: Architecture) -> None:
        self._space = space
        self._fits = fits
        self._viable: dict[Path, bool] = {}
        self.admit(known)

    def admit(self, fitting: Architecture) -> None:
        path = path_of(fitting)
        self._viable.update({path[:length]: True for length in range(len(path) + 1)})

    def steps(self, path: Path) -> list[Step]:
        return [step for step in next_steps(self._space, path) if self._is_viable((*path, step))]

    def complete(self, path: Path, rng: random.Random) -> Architecture:
        """A random architecture that fits and begins with `path`."""
        while steps := list(next_steps(self._space, path)):
            rng.shuffle(steps)
            # Depth is drawn apart from the rest, or the many kinds of block would crowd out shallow nets.
            steps.sort(key=deepens, reverse=rng.random() < DEEPER_CHANCE)
            path += (next(step for step in steps if self._is_viable((*path, step))),)
        return architecture_of(self._space, path)

    def _is_viable(self, path: Path) -> bool:
        if path not in self._viable:
            self._viable[path] = False
            for whole in self._cheap_completions(path):
                if self._fits(architecture := architecture_of(self._space, whole)):
                    self.admit(architecture)
                    break
        return self._viable[path]

    def _cheap_completions(self, path: Path) -> Iterator[Path]:
        # Groups save weights, but not time with every kernel.
        for groups_sign in (-1, 1):
            whole = path
            while steps := next_steps(self._space, whole):
                onward = [step for step in steps if not deepens(step)] or steps
                whole += (None if None in onward else _narrowest(onward, groups_sign),)
            yield whole
            # A method that trains only the last block saves less for a light one than for a stage's first.
            if whole != path and (tails := [step for step in next_steps(self._space, whole[:-1]) if step]):
                yield *whole[:-1], _narrowest(tails, groups_sign), None


def _narrowest(steps: Sequence[Step], groups_sign: int) -> Block:
    blocks = cast(Sequence[Block], steps)
    return min(blocks, key=lambda block: (block.width, block.kernel, groups_sign * block.groups))
