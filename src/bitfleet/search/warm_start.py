"""The candidates that a search tries first."""

from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest

from bitfleet.model import Architecture, SearchSpace

SUBNETS_A_WIDTH = 4


def warm_start(space: SearchSpace, fits: Callable[[Architecture], bool]) -> list[Architecture]:
    """The heaviest dense subnet of each width that fits, the smallest subnet, then the next heaviest.

    Training visits these far more often than the others, so they are better than their size
    suggests. Random completions almost never land on them.
    """
    by_width = defaultdict(list)
    for subnet in sorted(filter(fits, space.dense_subnets()), key=lambda subnet: -subnet.flops):
        by_width[subnet.feature_width].append(subnet)
    heaviest, *lighter = list(zip_longest(*by_width.values()))[:SUBNETS_A_WIDTH] or [()]
    ordered = [*heaviest, *filter(fits, [space.smallest()]), *(subnet for row in lighter for subnet in row)]
    return list(dict.fromkeys(filter(None, ordered)))
