"""Damaged model and state files with right checksums, under ASan and UBSan.

BITFLEET_FUZZ_ROUNDS makes the run longer.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from bitfleet.model import Architecture, Block, Stem, random_model
from bitfleet.model_files import save_model
from bitfleet.runtime import calibrate
from bitfleet.runtime.library import COMPILER_ARGUMENTS

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("BITFLEET_FUZZ_ROUNDS", "1500"))
ARCHITECTURES = [
    Architecture((8, 8, 1), 3, Stem(32), (Block(32, 3),)),
    Architecture((9, 8, 3), 2, Stem(64), (Block(64, 1, groups=2), Block(96, 3, stride=2))),
]


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory, require, run):
    require("cc")
    program = tmp_path_factory.mktemp("fuzz") / "fuzz_loaders"
    sanitisers = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    sources = [Path(__file__).with_name("fuzz_loaders.c"), *COMPILER_ARGUMENTS]
    run("cc", *sources, "-O1", "-g1", *sanitisers, "-lm", "-o", program)
    return program


@pytest.mark.parametrize("seed", range(len(ARCHITECTURES)))
def test_a_damaged_file_is_refused_or_runs_safely(fuzzer, run, tmp_path, seed):
    architecture = ARCHITECTURES[seed]
    images = np.random.default_rng(0).integers(256, size=(20, *architecture.input_shape), dtype=np.uint8)
    model = calibrate(random_model(architecture), images, np.arange(20) % architecture.classes)
    save_model(model, tmp_path / "model.bfm")
    for accepted in map(int, run(fuzzer, seed, ROUNDS, tmp_path / "model.bfm").split()):
        assert 0.05 * ROUNDS < accepted < 0.95 * ROUNDS  # so both the checks and what follows them ran


@pytest.mark.parametrize("seed", [1, 2, 3, 5])
def test_so_is_a_damaged_int8_model(fuzzer, run, tmp_path, int8_tools, seed):
    save_model(int8_tools.model_and_shifted_frames(seed, 20)[0], tmp_path / "model.bfm")
    rounds = ROUNDS // 5
    for accepted in map(int, run(fuzzer, seed, rounds, tmp_path / "model.bfm").split()):
        assert 0.05 * rounds < accepted < 0.95 * rounds


@pytest.mark.parametrize("method", ["prior-norm", "ema-norm"])
def test_so_is_a_damaged_file_of_the_first_release(fuzzer, run, method):
    files = Path(__file__).parents[1] / "released/version-1"
    rounds = ROUNDS // 5
    for accepted in map(
        int, run(fuzzer, 0, rounds, files / "model.bfm", files / f"{method}.bfstate").split()
    ):
        assert 0.05 * rounds < accepted < 0.95 * rounds
