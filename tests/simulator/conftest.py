import json
import random
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from bitfleet import Runtime
from bitfleet.data import load_dataset
from bitfleet.model import SearchSpace, Stage, Stem, random_supernet, save_supernet
from bitfleet.runtime import calibrate
from bitfleet.simulator import InlineExecutor, Simulation, load_fleet

HEADER = "supernet: {supernet}\nsearch: {{simulations: 4, runs: 1, finalists: 1}}\n"


def fit_shared_head(supernet, source):
    rng, weights = random.Random(0), supernet.tensors["head_weights"]
    subnets = [*[supernet.space.smallest()] * 4, *(supernet.space.sample(rng) for _ in range(16))]
    rows = []
    for subnet in subnets:
        model = calibrate(supernet.extract(subnet), source.images, source.labels)
        features = Runtime(model, "source").features(source.images)
        rows.append(np.pad(features, [(0, 0), (0, weights.shape[1] - features.shape[1])]))
    features, targets = np.vstack(rows), np.tile(np.eye(10)[source.labels] - 0.1, (len(subnets), 1))
    weights[:] = 8 * np.linalg.lstsq(features, targets, rcond=1e-2)[0].T
    supernet.tensors["head_bias"][:] = -weights @ features.mean(0)


@pytest.fixture(scope="session")
def tiny_supernet(tmp_path_factory):
    """Random weights under a fitted head: quick, and just good enough to beat the baseline."""
    space = SearchSpace((28, 28, 1), 10, (Stem(32, 4, 4),), (Stage((32, 64), 1), Stage((64, 128), 2)))
    data = load_dataset("fashion-mnist")
    supernet = replace(random_supernet(space), labels=data.labels, metadata={"data": "fashion-mnist"})
    fit_shared_head(supernet, data.held_out[:400])
    path = tmp_path_factory.mktemp("supernet") / "tiny.bfs"
    save_supernet(supernet, path)
    return path


@pytest.fixture
def fleet_file(tmp_path, tiny_supernet):
    """Writes a fleet on the tiny supernet. Each argument is the inside of one group, on line 4 and on."""

    def write(*groups, extra=""):
        path = tmp_path / "fleet.yaml"
        lines = "".join(f"  - {{{group}}}\n" for group in groups)
        header = HEADER.format(supernet=json.dumps(str(tiny_supernet)))
        path.write_text(f"{header}groups:\n{lines}{extra}", encoding="utf-8")
        return path

    return write


@pytest.fixture
def run_fleet(tmp_path):
    """Simulates a fleet file in a new folder, and returns results.json with that folder added."""
    numbers = count()

    def run(path, executor=None, progress=None, out=None, seed=None, **options):
        simulation = Simulation(
            load_fleet(path, seed=seed), out or tmp_path / f"out{next(numbers)}", **options
        )
        folder = simulation.run(executor or InlineExecutor(), progress).folder
        return json.loads((folder / "results.json").read_text()) | {"folder": folder}

    return run
