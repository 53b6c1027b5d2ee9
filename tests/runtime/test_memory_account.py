import random

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.model import Architecture, Block, SearchSpace, Stem, random_model
from bitfleet.model.model_file import encode_model
from bitfleet.runtime import KERNELS, METHODS, Runtime, flash_bytes, plan_memory
from bitfleet.runtime.memory import make_config
from bitfleet.runtime.native import aligned_bytes, ffi, floats, lib

CIFAR = SearchSpace.for_input((32, 32, 3), 10)
GUARD = 4096


@pytest.mark.parametrize("method", METHODS)
def test_the_plan_is_what_a_runtime_holds_to_the_byte(model, frames, kernels, method):
    memory = plan_memory(model.architecture, method, kernels)
    assert Runtime(model, method, kernels=kernels).memory == memory
    assert sum(memory.items.values()) == memory.total_bytes
    in_flash = kernels == "scalar"
    assert memory.total_bytes - memory.arena_bytes == (0 if in_flash else flash_bytes(model.architecture))

    content, config = encode_model(model), make_config(method, kernels, None, 1, None, {})
    buffer, opened = aligned_bytes(GUARD + memory.arena_bytes + GUARD), ffi.new("bf_runtime **")
    buffer[:] = 0xA5
    arena = ffi.from_buffer(buffer[GUARD:])
    least = plan_memory(model.architecture, method, kernels, 1, trained_blocks=memory.trained_blocks)
    status = lib.bf_open(content, len(content), config, arena, least.arena_bytes - 1, opened)
    assert status == lib.BF_BUFFER_TOO_SMALL
    assert lib.bf_open(content, len(content), config, arena, memory.arena_bytes, opened) == lib.BF_OK
    assert lib.bf_get_memory(opened[0]).total_bytes == memory.total_bytes
    logits = np.empty(5, np.float32)
    for frame in [*frames, *frames]:
        lib.bf_step(opened[0], frame.tobytes(), floats(logits))
    assert (buffer[:GUARD] == 0xA5).all() and (buffer[-GUARD:] == 0xA5).all()
    assert content == encode_model(model)


def test_a_budget_one_byte_short_is_refused_with_the_bytes_needed(model):
    needed = Runtime(model, lessons=0).memory.total_bytes
    assert Runtime(model, ram_budget=needed).memory.total_bytes == needed
    with pytest.raises(BitfleetError, match=f"needs {needed:,} bytes"):
        Runtime(model, ram_budget=needed - 1)
    assert plan_memory(model.architecture, ram_budget=needed - 1).total_bytes == needed


def test_the_largest_cifar_subnet_adapts_within_a_microcontrollers_ram():
    memory = plan_memory(CIFAR.largest(), "prior-norm", "scalar")
    assert memory.total_bytes < 240 * 1024  # leaves room for a frame and the stack
    assert memory.activations < 1.3 * 16 * 16 * 64 * 4  # one activation, overwritten in place


def test_kernels_are_charged_for_their_copy_of_the_weights():
    architecture = CIFAR.largest()
    scalar, neon, avx2, avx512, simd128 = (
        plan_memory(architecture, "source", kernels, 1).weights for kernels in KERNELS
    )
    assert neon - scalar == flash_bytes(architecture)
    assert simd128 - neon == sum(layer.weight_count // 8 for layer in architecture.layers)
    assert avx512 - simd128 == sum(2 * layer.block.width for layer in architecture.layers)
    assert avx2 - neon == sum(
        layer.weight_count // 4 + 2 * layer.block.width for layer in architecture.layers
    )


@pytest.mark.parametrize("method", METHODS)
def test_avx512_fits_the_arena_that_an_export_plans_for_avx2(method):
    for architecture in CIFAR.smallest(), *(CIFAR.sample(random.Random(seed)) for seed in range(20)):
        narrow, wide = (plan_memory(architecture, method, name).arena_bytes for name in ("avx2", "avx512"))
        assert wide <= narrow


def test_flash_is_the_file_without_its_text():
    for seed in range(5):
        model = random_model(CIFAR.sample(random.Random(seed)))
        text = "\0".join([*model.labels, "{}"]).encode()
        assert encode_model(model)[flash_bytes(model.architecture) :] == text


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        (Architecture((8, 8, 3), 2, Stem(32), (Block(32),) * 33), "outside what"),
        (Architecture((2000, 8, 3), 2, Stem(32), (Block(32),)), "outside what"),
        (Architecture((8, 8, 3), 2, Stem(2048), (Block(32, 5),)), "outside what"),
        (Architecture((1024, 1024, 3), 2, Stem(4096, 1, 1), (Block(32, 1),)), "1 GiB"),
    ],
)
def test_architectures_beyond_the_limits_are_refused(architecture, message):
    with pytest.raises(BitfleetError, match=message):
        plan_memory(architecture)
