import shutil
import subprocess

import numpy as np
import pytest

from bitfleet.data import Schedule, Stream, load_dataset
from bitfleet.model import load_supernet
from bitfleet.search import deployable_model


@pytest.fixture(scope="session")
def require():
    def skip_without(*programs):
        if missing := [program for program in programs if not shutil.which(program)]:
            pytest.skip(f"needs {', '.join(missing)}")

    return skip_without


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and returns its output as bytes."""

    def checked(*command, **options):
        result = subprocess.run(list(map(str, command)), capture_output=True, timeout=600, **options)
        assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")[-4000:]
        return result.stdout

    return checked


@pytest.fixture(scope="session")
def fashion():
    return load_dataset("fashion-mnist")


@pytest.fixture(scope="session")
def model(fashion):
    return deployable_model(load_supernet("fashion-mnist"), "32-64k3-128k3g2s2-128k1-128k3s2", fashion)


@pytest.fixture(scope="session")
def noisy_frames(fashion):
    """Enough for every gradient method to take a step."""
    schedule = Schedule.sequence(["gaussian_noise"], 5, 70)
    return Stream(fashion.held_out, schedule, 70).take(np.arange(70)).images
