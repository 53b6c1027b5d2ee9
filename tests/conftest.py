import os
from pathlib import Path

import pytest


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
