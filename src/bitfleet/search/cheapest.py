"""Finding a space's cheapest architecture, by any measure, without visiting them all."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from bitfleet.model import Architecture, SearchSpace
from bitfleet.search.feasible import Path, architecture_of, deepens, next_steps, path_of

Measure = Callable[[Architecture], tuple[float, ...]]

STARTS = 4


def cheapest(space: SearchSpace, measure: Measure) -> Architecture:
    """Tries every architecture with one block a stage, then improves the best few block by block."""
    starts = sorted(_shallowest(space), key=measure)[:STARTS]
    return min((_descend(space, start, measure) for start in starts), key=measure)


@lru_cache(maxsize=8)
def _shallowest(space: SearchSpace) -> list[Architecture]:
    def extend(path: Path) -> Iterator[Architecture]:
        steps = next_steps(space, path)
        if not steps:
            yield architecture_of(space, path)
        for step in [step for step in steps if not deepens(step)] or steps:
            yield from extend((*path, step))

    return list(extend(()))


def _descend(space: SearchSpace, architecture: Architecture, measure: Measure) -> Architecture:
    while (best := min([architecture, *_neighbours(space, architecture)], key=measure)) != architecture:
        architecture = best
    return architecture


def _neighbours(space: SearchSpace, architecture: Architecture) -> Iterator[Architecture]:
    """The architectures with one step dropped, changed or added."""
    path = path_of(architecture)
    for index in range(len(path)):
        before = path[:index]
        edits = [before + path[index + 1 :]]
        for step in next_steps(space, before):
            edits += [(*before, step, *path[index + 1 :]), (*before, step, *path[index:])]
        for edit in edits:
            in_space = all(edit[at] in next_steps(space, edit[:at]) for at in range(index, len(edit)))
            if in_space and edit[-1] is None:
                yield architecture_of(space, edit)
