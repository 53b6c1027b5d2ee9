from pathlib import Path

import numpy as np
import pytest

from bitfleet.data import Split, load_dataset
from bitfleet.model_files import load_model
from bitfleet.runtime.calibration import ready_for_lessons

RELEASED = Path(__file__).parents[1] / "released" / "version-2"


@pytest.fixture(scope="session", params=["binary", "ordinary"])
def released(request):
    """A small model of Fashion-MNIST from before lessons."""
    return load_model(RELEASED / f"{request.param}.bfm")


@pytest.fixture(scope="session")
def fashion(released):
    return load_dataset("fashion-mnist", released.architecture.input_shape, most=600)


@pytest.fixture(scope="session")
def model(released, fashion):
    return ready_for_lessons(released, fashion.held_out.images)


@pytest.fixture(scope="session")
def site(fashion):
    """A camera that hangs on its side. The classes come in turn."""
    labels = fashion.test.labels
    rows = np.stack([np.flatnonzero(labels == label)[:40] for label in range(10)], 1).ravel()
    return Split(np.ascontiguousarray(np.rot90(fashion.test.images[rows], axes=(1, 2))), labels[rows])
