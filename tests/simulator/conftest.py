import json
from dataclasses import replace
from itertools import count

import pytest

from bitfleet.data import load_dataset
from bitfleet.model import SearchSpace, Stage, Stem, random_supernet, save_supernet
from bitfleet.simulator import InlineExecutor, Simulation, load_fleet

HEADER = "supernet: {supernet}\nsearch: {{simulations: 4, runs: 1, finalists: 1}}\n"


@pytest.fixture(scope="session")
def tiny_supernet(tmp_path_factory):
    """Random weights on Fashion-MNIST's images: quick, and enough for all but accuracy itself."""
    space = SearchSpace((28, 28, 1), 10, (Stem(32, 4, 4),), (Stage((32, 64), 1), Stage((64, 128), 2)))
    labels = load_dataset("fashion-mnist").labels
    supernet = replace(random_supernet(space), labels=labels, metadata={"data": "fashion-mnist"})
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
