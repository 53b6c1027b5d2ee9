import numpy as np
import pytest

from bitfleet.data import load_dataset
from bitfleet.model import load_supernet
from bitfleet.model.report_file import Condition, Counts, Health, Report
from bitfleet.search import deployable_model


@pytest.fixture(scope="session")
def made_up_report():
    """Makes a report with one condition for each kind given. Kind 0 is the source."""

    def make(
        device,
        *kinds,
        frames=1000,
        distinct=800,
        known=700,
        sure=600,
        since=0,
        fingerprint=7,
        width=64,
        **health,
    ):
        noise = np.random.default_rng(list(device.encode()))
        counts = Counts(frames, distinct, known, sure)
        conditions = []
        for kind in kinds:
            moments = np.random.default_rng(kind).normal(0, 0.3 if kind else 0, (2, width))
            moments += noise.normal(0, 0.01, (2, width))
            conditions.append(Condition(counts, *moments.astype(np.float32)))
        answers = health.pop("answers", dict.fromkeys(range(3), known // 3))
        usual = {"dark_frames": 0, "frozen_frames": 0, "source_shares": dict.fromkeys(range(3), 1 / 3)}
        return Report(
            *(fingerprint, "prior-norm", device, counts, known, since, 3, answers, tuple(conditions)),
            health=Health(recent=counts._replace(frames=distinct), answers=answers, **usual | health),
        )

    return make


@pytest.fixture(scope="session")
def clothes():
    return load_dataset("fashion-mnist")


@pytest.fixture(scope="session")
def clothes_supernet():
    return load_supernet("fashion-mnist")


@pytest.fixture(scope="session")
def clothes_model(clothes_supernet, clothes):
    return deployable_model(clothes_supernet, "smallest", clothes)


@pytest.fixture
def few_images(monkeypatch):
    monkeypatch.setattr("bitfleet.fleet.reflux.cloning.fitting_images", lambda pixels: 24)
    monkeypatch.setattr("bitfleet.fleet.reflux.cloning.ROUNDS", 3)
