"""Every set of kernels, and any number of threads, gives the scalar kernels' bits."""

import os
import random
import threading

import numpy as np
import pytest
from other_engines.probes import kernel_rates, layer_times

from bitfleet.model import Architecture, Block, SearchSpace, Stem, random_model
from bitfleet.model.model_file import encode_model
from bitfleet.runtime import KERNELS, Runtime, available_kernels, plan_memory
from bitfleet.runtime.native import aligned_bytes, ffi, lib


def outcome(model, images, **options):
    runtime = Runtime(model, "ema-norm", **options)
    return runtime.run(images).tobytes(), runtime.features(images[:1]).tobytes(), runtime.state_bytes()


@pytest.mark.parametrize("kernels", [name for name in KERNELS[1:] if name != "simd128"])
def test_vector_kernels_give_the_scalar_bits(kernels, noise, odd_architecture):
    if kernels not in available_kernels():
        pytest.skip(f"this processor cannot run the {kernels} kernels")
    for seed in range(40):
        architecture = odd_architecture(random.Random(seed), 5, 21)
        model, images = encode_model(random_model(architecture, seed)), noise(2, architecture.input_shape)
        assert outcome(model, images, kernels=kernels) == outcome(model, images, kernels="scalar"), (
            architecture
        )


def scalar_sizes(model):
    """Options for each plan that the scalar kernels have for a model, from the largest tables to none."""
    budget, sizes = None, {}
    while 0 not in sizes:
        memory = plan_memory(model.architecture, "ema-norm", "scalar", budget)
        sizes[memory.table_pixels] = {"kernels": "scalar", "ram_budget": budget}
        budget = memory.total_bytes - 1
    return sizes


def test_tables_of_any_size_give_the_bits_of_plain_counting(noise, odd_architecture):
    met = set()
    for seed in range(15):
        architecture = odd_architecture(random.Random(seed), 5, 37)
        model, images = random_model(architecture, seed), noise(1, architecture.input_shape)
        sizes = scalar_sizes(model)
        met |= sizes.keys()
        assert len({outcome(model, images, **options) for options in sizes.values()}) == 1, architecture
    assert met == {32, 16, 8, 0}


@pytest.mark.parametrize("weight", [1, -1])
@pytest.mark.parametrize("sign", [1, -1])
def test_tables_hold_the_most_extreme_sums(weight, sign):
    architecture = Architecture((10, 10, 1), 2, Stem(1280), (Block(32, 5),))
    model = random_model(architecture)
    model.block_weights[0][:] = weight
    model.norms[1].gamma[:], model.norms[1].beta[:] = 0, sign
    images = np.zeros((1, 10, 10, 1), np.uint8)
    assert len({outcome(model, images, **options) for options in scalar_sizes(model).values()}) == 1


def test_a_small_arena_gets_smaller_tables_without_a_budget(model):
    content, opened = encode_model(model), ffi.new("bf_runtime **")
    config = ffi.new("bf_config *", lib.bf_default_config(lib.BF_EMA_NORM))
    config.kernels = lib.BF_KERNELS_SCALAR
    for pixels, options in scalar_sizes(model).items():
        arena = ffi.from_buffer(
            aligned_bytes(plan_memory(model.architecture, "ema-norm", **options).arena_bytes)
        )
        assert lib.bf_open(content, len(content), config, arena, len(arena), opened) == lib.BF_OK
        assert lib.bf_get_memory(opened[0]).table_pixels == pixels


@pytest.mark.parametrize("seed", range(8))
def test_threads_change_no_bit(kernels, noise, odd_architecture, seed):
    architecture = odd_architecture(random.Random(seed), 64, 90)
    model, images = encode_model(random_model(architecture, seed)), noise(2, architecture.input_shape)
    threads = [2, 3, 8, 100][seed % 4]
    assert outcome(model, images, kernels=kernels, threads=threads) == outcome(
        model, images, kernels="scalar"
    )


@pytest.fixture(scope="module")
def large_input_model():
    return random_model(SearchSpace.for_input((64, 64, 3), 10).smallest())


def test_closing_a_runtime_ends_its_threads(large_input_model):
    import psutil

    process = psutil.Process()
    before = {thread.id for thread in process.threads()}
    runtime = Runtime(large_input_model, threads=3)
    started = {thread.id for thread in process.threads()} - before
    assert len(started) == 2
    del runtime
    for _ in range(500):
        if not (left := started & {thread.id for thread in process.threads()}):
            break
        threading.Event().wait(0.01)
    assert not left


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_without_the_pool(large_input_model, noise):
    runtime, images = Runtime(large_input_model, threads=2), noise(3, (64, 64, 3))
    expected = runtime.predict(images)
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(runtime.predict(images), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_probes_name_every_layer_and_step_like_run(model, frames, kernels):
    timed, plain = Runtime(model, kernels=kernels), Runtime(model, kernels=kernels)
    rates, times = kernel_rates(timed, trials=1), layer_times(timed, frames[:3])
    plain.run(frames[:3])
    assert timed.state_bytes() == plain.state_bytes()
    assert list(rates) == ["stem", "1: 64k3", "2: 128k3g2s2", "3: 128k1", "4: 128k3s2"]
    assert list(times) == [*rates, "head", "adaptation"]
    assert min(*rates.values(), times["stem"]) > 0
