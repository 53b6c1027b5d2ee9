"""The C export on an emulated Cortex-M7 with 256 KiB of RAM and read-only flash."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from bitfleet.device_profiles import Budget, estimate_cost, load_profile
from bitfleet.device_profiles.probe_log import parse_log
from bitfleet.device_profiles.profiler import profile_from_log
from bitfleet.exporter.c_check import CheckOutput, write_tree
from bitfleet.exporter.c_export import CExport
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import SearchSpace, random_model
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.library import STACK_BYTES

pytestmark = pytest.mark.slow

RAM_START, RAM_BYTES = 0x20000000, 256 * 1024
LINKED_STACK_BYTES = 8 * 1024
RAM_BUDGET = 240 * 1024


class Board:
    """One build folder for all tests, so that the core is compiled once."""

    def __init__(self, folder, run):
        self.folder, self.run = folder, run

    def build(self, export, program):
        changed = {
            name: text
            for name, text in export.sources.items()
            if not (self.folder / name).exists() or (self.folder / name).read_text() != text
        }
        write_tree(self.folder, changed)
        toolchain = self.folder / "boards/cortex-m7.cmake"
        self.run("cmake", "-B", "build", "--toolchain", toolchain, cwd=self.folder)
        self.run("cmake", "--build", "build", "--target", program, cwd=self.folder)
        return self.folder / "build" / program

    def boot(self, program, *options):
        machine = ["-M", "mps2-an500", "-nographic", "-semihosting", *options]
        return self.run("qemu-system-arm", *machine, "-kernel", program, cwd=self.folder, input=b"").decode()

    def symbols(self, program):
        """Each name's address and size."""
        rows = map(str.split, self.run("arm-none-eabi-nm", "-S", program).decode().splitlines())
        return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}


@pytest.fixture(scope="module")
def board(tmp_path_factory, require, run):
    require("cmake", "arm-none-eabi-gcc", "qemu-system-arm")
    return Board(tmp_path_factory.mktemp("m7"), run)


@pytest.mark.parametrize("method", METHODS)
def test_it_adapts_as_the_host_does_in_the_planned_memory(board, model, noisy_frames, method):
    export = CExport(model, method, RAM_BUDGET)
    program = board.build(export, "check")
    (board.folder / "frames.bin").write_bytes(noisy_frames.tobytes())
    printed = board.boot(program)

    logits = CheckOutput.parse(printed).logits
    np.testing.assert_array_equal(logits, export.runtime.run(noisy_frames))
    assert np.array_equal(logits, Runtime(model, "source").run(noisy_frames)) == (method == "source")
    assert int(re.search(r"stack (\d+)", printed)[1]) <= STACK_BYTES

    symbols, arena_bytes = board.symbols(program), export.memory["scalar"].arena_bytes
    assert not {"malloc", "_malloc_r", "_sbrk"} & symbols.keys()
    assert symbols["bf_model_arena"][1] == arena_bytes
    address, size = symbols["bf_model_file"]
    assert address < RAM_START and 0 <= size - len(export.model_file) < 4
    _, data, zeroed = map(int, board.run("arm-none-eabi-size", program).splitlines()[1].split()[:3])
    planned = arena_bytes + LINKED_STACK_BYTES + math.prod(model.architecture.input_shape) + 4 * 10
    assert 0 <= data + zeroed - planned < 256  # the board's and the C library's own variables
    assert data + zeroed <= RAM_BYTES


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_so_does_an_int8_model_with_the_dsp_instructions(board, int8_tools, seed):
    model, frames = int8_tools.model_and_shifted_frames(seed)
    export = CExport(model, DEFAULT_METHOD, RAM_BUDGET)
    program = board.build(export, "check")
    (board.folder / "frames.bin").write_bytes(frames.tobytes())
    printed = board.boot(program)
    np.testing.assert_array_equal(CheckOutput.parse(printed).logits, export.runtime.run(frames))
    assert int(re.search(r"stack (\d+)", printed)[1]) <= STACK_BYTES
    assert b"smlad" in board.run("arm-none-eabi-objdump", "-d", program)
    assert board.symbols(program)["bf_model_arena"][1] == export.memory["scalar"].arena_bytes


def test_the_probes_serial_output_becomes_a_profile(board, model):
    # With the clock tied to the instruction count, the result does not depend on this machine's load.
    printed = board.boot(board.build(CExport(model), "profile"), "-icount", "shift=6")
    profile, checks = profile_from_log(parse_log(printed.splitlines(), "log"), "m7", "in a test", None)
    assert profile.kernels == "scalar"
    assert "emulated" in profile.cpu.model
    assert len(checks) >= 10
    assert profile.provenance_of("int8").origin == "measured"
    assert all(check.predicted_ram_bytes == check.timing.ram_bytes for check in checks)


def test_the_reference_network_keeps_its_instruction_count_and_the_catalogue_follows(require, tmp_path):
    require("arm-none-eabi-gcc", "qemu-system-arm")
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/cortex_m_instructions.py"))
    architecture = SearchSpace.for_input((32, 32, 3), 10).parse(benchmark["REFERENCE_ARCHITECTURE"])
    count = benchmark["Emulator"](tmp_path).count(random_model(architecture), DEFAULT_METHOD, RAM_BUDGET)
    instructions = count.instructions.sum(1).max()
    assert instructions <= 18e6
    chip = load_profile("stm32h747").model_copy(update={"flash_bandwidth": None})
    cycles = estimate_cost(architecture, chip, budget=Budget()).latency_ms / 1000 * chip.cpu.clock_hz
    assert cycles / instructions == pytest.approx(1.1, rel=0.05)
