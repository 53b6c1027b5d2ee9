import numpy as np
import pytest

from bitfleet.data import Dataset, Split
from bitfleet.model import SearchSpace, Stage, Stem, random_supernet


@pytest.fixture(scope="session")
def small_space():
    """Few enough architectures to visit them all."""
    stages = (Stage((32, 64), 1), Stage((64, 128), 2), Stage((128, 192), 2, kernels=(1, 3)))
    return SearchSpace((12, 12, 1), 3, (Stem(32), Stem(64)), stages)


@pytest.fixture(scope="session")
def every_architecture(small_space):
    def extend(stem, blocks):
        for block in small_space.choices(stem, blocks):
            if block is None:
                yield small_space.architecture(stem, blocks)
            else:
                yield from extend(stem, (*blocks, block))

    return [architecture for stem in small_space.stems for architecture in extend(stem, ())]


@pytest.fixture(scope="session")
def small_supernet(small_space):
    return random_supernet(small_space)


@pytest.fixture(scope="session")
def noise_dataset():
    """Makes a data set in which each class is its own pattern under noise."""

    def make(held_out, train=0, shape=(12, 12, 1), classes=3):
        rng = np.random.default_rng(0)
        patterns = rng.integers(0, 160, (classes, *shape))

        def split(count):
            labels = np.arange(count) % classes
            return Split((patterns[labels] + rng.integers(0, 96, (count, *shape))).astype(np.uint8), labels)

        names = tuple(f"class {index}" for index in range(classes))
        # No test images: a search that reached for one would fail.
        return Dataset("noise", names, shape, split(train) if train else None, split(held_out), None)

    return make
