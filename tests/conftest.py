import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bitfleet.model import Architecture, Block, Stem

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))  # as for a script that is run from there


@pytest.fixture(scope="session")
def test_data():
    """The folder with cifar-10-batches-bin/ and corruption-reference/."""
    folder = os.environ.get("BITFLEET_TEST_DATA")
    if not folder:
        pytest.skip("BITFLEET_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BITFLEET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def _odd_architecture(rng, least_side, most_side):
    """Any kernel, group, stride and change of width that the core accepts."""
    shape = (rng.randint(least_side, most_side), rng.randint(least_side, most_side), rng.randint(1, 4))
    kernel = rng.randint(1 if most_side < 30 else 3, 5)
    stem = Stem(rng.choice([32, 64, 96]), kernel, rng.randint(1 if most_side < 30 else 3, kernel))
    blocks, width = [], stem.width
    for _ in range(rng.randint(1, 4)):
        block = Block(
            rng.choice([32, 64, 96, 192]), rng.choice([1, 3, 5]), rng.randint(1, 3), rng.randint(1, 2)
        )
        blocks.append(block if block.fits(width) else block._replace(groups=1))
        width = block.width
    return Architecture(shape, rng.randint(2, 21), stem, tuple(blocks))


@pytest.fixture(scope="session")
def odd_architecture():
    return _odd_architecture


@pytest.fixture(scope="session")
def int8_tools():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("int8_networks.py"))))
