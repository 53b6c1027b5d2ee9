import random
from dataclasses import replace
from itertools import pairwise

import pytest

from bitfleet import BitfleetError
from bitfleet.model import Architecture, Block, SearchSpace, Stem

SPACES = [((28, 28, 1), 10), ((32, 32, 3), 100), ((33, 47, 3), 2), ((8, 8, 1), 3), ((224, 224, 3), 1000)]


def widths(architecture):
    return [architecture.stem.width, *(block.width for block in architecture.blocks)]


@pytest.mark.parametrize(("shape", "classes"), SPACES)
def test_samples_keep_the_width_constraint_and_lie_between_the_extremes(shape, classes):
    space, rng = SearchSpace.for_input(shape, classes), random.Random(0)
    smallest, largest = space.smallest(), space.largest()
    assert largest.macs >= 10 * smallest.macs
    for architecture in [smallest, largest, *(space.sample(rng) for _ in range(100))]:
        assert widths(architecture) == sorted(widths(architecture))
        assert smallest.macs <= architecture.macs <= largest.macs
        assert space.parse(str(architecture)) == architecture


def test_every_dimension_is_elastic():
    space, rng = SearchSpace.for_input((32, 32, 3), 10), random.Random(0)
    samples = [space.sample(rng) for _ in range(300)]
    blocks = [block for sample in samples for block in sample.blocks]
    assert {len(sample.blocks) for sample in samples} == {3, 4, 5, 6, 7}
    assert {block.width for block in blocks} == {32, 64, 128, 192, 256}
    assert {(block.kernel, block.groups) for block in blocks} == {(1, 1), (1, 2), (3, 1), (3, 2)}


def test_the_width_constraint_can_be_lifted():
    space, rng = replace(SearchSpace.for_input((32, 32, 3), 10), monotonic=False), random.Random(0)
    assert any(a > b for _ in range(20) for a, b in pairwise(widths(space.sample(rng))))


def test_operation_counts():
    architecture = Architecture((14, 10, 3), 5, Stem(64), (Block(128, 3, 2, 2),))
    assert architecture.layers[0].output_shape == (4, 3, 128)
    assert architecture.binary_macs == 4 * 3 * 128 * 9 * 32
    assert architecture.macs == architecture.binary_macs + 7 * 5 * 64 * 48 + 128 * 5
    assert architecture.parameters == 64 * 48 + 128 * 9 * 32 + 128 + 2 * (64 + 64 + 128 + 128) + 129 * 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("96-96k3-128k3s2-128k3s2", "Allowed widths: 32, 64"),
        ("32-32k5-64k3s2-128k3s2", "32k5 cannot be block 1. Allowed: 32k1, 32k3"),
        ("32-32k3-64k3s2", "the end cannot be block 3"),
        ("32-48k3", "multiple of 32"),
        ("32-32k3g0", "multiple of 32"),
        ("32-32k3s0", "stride must be 1 or 2"),
        ("big", "not an architecture"),
    ],
)
def test_an_architecture_outside_the_space_is_refused(text, message):
    with pytest.raises(BitfleetError, match=message):
        SearchSpace.for_input((32, 32, 3), 10).parse(text)
