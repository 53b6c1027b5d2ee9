"""The candidates that a search tries first."""

from collections.abc import Callable, Iterator
from itertools import product

from bitfleet.model import Architecture, SearchSpace
from bitfleet.model.space import slots_of

HEAVY_OPENINGS = 3


def openings(space: SearchSpace, fits: Callable[[Architecture], bool]) -> list[Architecture]:
    """The heaviest cuts of the largest subnet that fit, and the smallest if it does.

    Every training step visits both ends of the space, so they and their near relatives
    are better than their size suggests. Random completions almost never land on them.
    """
    cuts = sorted(filter(fits, _cuts_of_largest(space)), key=lambda cut: -cut.flops)
    return [*cuts[:HEAVY_OPENINGS], *filter(fits, [space.smallest()])]


def _cuts_of_largest(space: SearchSpace) -> Iterator[Architecture]:
    """The largest subnet with each stage ended at any depth."""
    largest = space.largest()
    placed = list(zip(slots_of(largest.blocks), largest.blocks, strict=True))
    for depths in product(*(range(1, stage.depth + 1) for stage in space.stages)):
        blocks = [block for slot, block in placed if slot.position < depths[slot.stage]]
        yield space.architecture(largest.stem, blocks)
