"""The C library builds alone, and its includes and calls run one way."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from bitfleet.model.model_file import save_model
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.library import FOLDER, SOURCES, library_files

# The bodies and the lessons are parts of the engine, and share its control block.
LAYERS = ["include", "model", "frames", "kernels", "engine binary int8 lessons", "methods", "api"]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer.split()}
FILES = {path.name: path.relative_to(FOLDER) for path in FOLDER.rglob("*.[ch]")}
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(application C)
add_subdirectory("{library}" bitfleet)
target_compile_options(bitfleet PRIVATE -Wall -Wextra -Werror)
add_executable(run_model "{program}")
target_link_libraries(run_model bitfleet)
"""


def assert_one_way(uses):
    """`uses` has the files that each file needs. None may lie in a higher layer, or lead back to it."""
    for user, used in uses.items():
        for name in used:
            assert RANKS[FILES[name].parts[0]] <= RANKS[FILES[user].parts[0]], (user, name)
    TopologicalSorter(uses).prepare()


def test_includes_run_one_way():
    files = library_files()
    assert len(FILES) == len(list(FOLDER.rglob("*.[ch]"))), "an export needs each name once"
    assert_one_way({name: re.findall(r'#include "(.+)"', files[name]) for name in FILES})


@pytest.fixture(scope="module")
def built(tmp_path_factory, require, run):
    require("cmake", "nm")
    folder, program = tmp_path_factory.mktemp("library"), Path(__file__).with_name("run_model.c")
    (folder / "CMakeLists.txt").write_text(PROJECT.format(library=FOLDER, program=program))
    run("cmake", "-B", "build", cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    return folder / "build"


@pytest.mark.slow
def test_calls_run_one_way(built, run):
    listing = run("nm", "-A", "-g", built / "bitfleet/libbitfleet.a").decode()
    symbols = re.findall(r":(\w+\.c)\.o:\w* +(\w) (bf_\w+)", listing)
    homes = {symbol: file for file, kind, symbol in symbols if kind != "U"}
    uses = {path.name: set() for path in SOURCES}
    for file, _, symbol in symbols:
        uses[file] |= {homes[symbol]} - {file}
    assert "predict.c" in uses["runtime.c"]
    assert_one_way(uses)


@pytest.mark.slow
def test_the_library_alone_runs_any_model_file(built, run, model, noisy_frames):
    save_model(model, built / "model.bfm")
    here = Runtime(model)
    command = [built / "run_model", built / "model.bfm", METHODS.index(here.method), 0]
    assert (
        run(*command, input=noisy_frames.tobytes()) == here.run(noisy_frames).tobytes() + here.state_bytes()
    )


FUSED_TRIALS = """
#include <math.h>
#include <stdio.h>
#include "kernels/scalar/fused.h"
int main(void) {
    int wrong = 0, rounded_twice = 0;
    for (int i = 1; i < 20000; i++) { /* products just short of half a step of c, of either sign */
        float small = ldexpf((float)(i % 97), -23), a = 1 + small;
        float c = ldexpf(1 + ldexpf((float)i, -23), i % 5);
        float b = ldexpf(i % 2 ? 1 - small : small - 1, i % 5 - 24);
        if (i % 3 == 0) a = -a, c = -c;
        wrong += bf_fused(a, b, c) != fmaf(a, b, c);
        rounded_twice += (float)((double)a * b + c) != fmaf(a, b, c);
    }
    printf("%d %d", wrong, rounded_twice);
}
"""


def test_the_fused_multiply_add_in_software_rounds_once(require, run, tmp_path):
    require("cc")
    (tmp_path / "trials.c").write_text(FUSED_TRIALS)
    run("cc", "-std=c11", f"-I{FOLDER}", "trials.c", "-lm", "-o", "trials", cwd=tmp_path)
    wrong, rounded_twice = map(int, run(tmp_path / "trials").split())
    assert wrong == 0 < rounded_twice
