"""The NEON kernels under qemu-user give the bits of the scalar ones, there and on this computer."""

import functools
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bitfleet.model import random_model
from bitfleet.model_files import save_model
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.library import COMPILER_ARGUMENTS
from bitfleet.runtime.native import lib

pytestmark = pytest.mark.slow


# The 32-bit compiler's default has no NEON, as in Debian and Raspberry Pi OS.
TARGETS = {
    "64-bit": ("aarch64-linux-gnu-gcc", "qemu-aarch64"),
    "32-bit": ("arm-linux-gnueabihf-gcc", "qemu-arm"),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory, require, run):
    @functools.cache
    def built(target):
        require(*TARGETS[target])
        program = tmp_path_factory.mktemp("neon") / "run_model"
        sources = [Path(__file__).with_name("run_model.c"), *COMPILER_ARGUMENTS]
        run(TARGETS[target][0], "-Wall", "-Wextra", "-Werror", "-static", *sources, "-lm", "-o", program)
        return program

    return built


@pytest.fixture(scope="module", params=TARGETS)
def assert_same_bits(request, build, run):
    folder, emulator = build(request.param).parent, TARGETS[request.param][1]

    def compare(model, method, frames):
        save_model(model, folder / "model.bfm")
        here = Runtime(model, method, kernels="scalar")
        expected = here.run(frames).tobytes() + here.state_bytes()
        for kernels in (lib.BF_KERNELS_NEON, lib.BF_KERNELS_SCALAR):
            command = [folder / "run_model", folder / "model.bfm", METHODS.index(method), kernels]
            is_same = run(emulator, *command, input=frames.tobytes()) == expected
            assert is_same, f"{model.architecture} with kernels {kernels}"

    return compare


@pytest.mark.parametrize("seed", range(20))
def test_every_layer_shape(assert_same_bits, odd_architecture, seed):
    architecture = odd_architecture(random.Random(seed), 5, 21)
    frames = np.random.default_rng(seed).integers(256, size=(3, *architecture.input_shape), dtype=np.uint8)
    assert_same_bits(random_model(architecture, seed), "ema-norm", frames)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(assert_same_bits, model, noisy_frames, method):
    assert_same_bits(model, method, noisy_frames[:40])


def test_a_32_bit_processor_without_fused_neon_gets_the_scalar_kernels(build, run, model, noisy_frames):
    program, frames = build("32-bit"), noisy_frames[:2]
    save_model(model, program.with_name("model.bfm"))
    command = ["qemu-arm", "-cpu", "cortex-a9", program, program.with_name("model.bfm"), "0"]
    logits = run(*command, lib.BF_KERNELS_BEST, input=frames.tobytes())
    assert logits.startswith(Runtime(model, METHODS[0]).run(frames).tobytes())
    refused = subprocess.run([*command, str(lib.BF_KERNELS_NEON)], input=b"", capture_output=True)
    assert b"lacks those kernels" in refused.stderr


@pytest.mark.parametrize(
    ("target", "processor"), [("64-bit", "cortex-a53"), ("64-bit", "cortex-a76"), ("32-bit", "cortex-a7")]
)
def test_int8_with_and_without_dot_products(build, run, int8_tools, target, processor):
    program = build(target)
    command = [TARGETS[target][1], "-cpu", processor, program, program.with_name("model.bfm")]
    for seed in range(16):
        model, frames = int8_tools.model_and_shifted_frames(seed)
        save_model(model, command[-1])
        here = Runtime(model, kernels="scalar")
        expected = here.run(frames[:3]).tobytes() + here.state_bytes()
        for kernels in (lib.BF_KERNELS_NEON, lib.BF_KERNELS_SCALAR):
            found = run(*command, METHODS.index(here.method), kernels, input=frames[:3].tobytes())
            assert found == expected, (seed, kernels)
