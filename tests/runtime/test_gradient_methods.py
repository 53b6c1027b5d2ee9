"""tent, lora and ebar in the core: memory, state and safety. None of this needs torch."""

import numpy as np
import pytest

from bitfleet.errors import BitfleetError
from bitfleet.model import SearchSpace, random_model
from bitfleet.model.model_file import encode_model
from bitfleet.runtime import WORK, Runtime, available_kernels, plan_memory

# Short periods and long steps, so that a few frames pass through updates and resets that matter.
BUSY = {
    "tent": {"window": 3, "learning_rate": 0.01},
    "lora": {"batch": 3, "learning_rate": 0.05, "entropy": 1, "sar": 1, "rem": 1, "palm": 1},
    "ebar": {"high_capacity": 3, "threshold": 1.5, "reset_period": 15, "learning_rate": 0.01},
}
each_method = pytest.mark.parametrize("method", BUSY)


@each_method
def test_learning_leaves_every_weight_alone(method, model, frames, kernels):
    runtime = Runtime(model, method, kernels=kernels, statistics="source", **BUSY[method])
    before = runtime.predict(frames)
    runtime.run(frames)
    assert not np.array_equal(runtime.predict(frames), before)
    assert runtime._opened.file.tobytes() == encode_model(model)
    # A reset rewrites the trained values alone, so this also covers the kernels' own copy of the weights.
    runtime.reset()
    assert np.array_equal(runtime.predict(frames), before)


@each_method
def test_state_resumes_and_resets_bit_for_bit(method, model, frames):
    runtime = Runtime(model, method, **BUSY[method])
    fresh = runtime.state_bytes()
    expected = runtime.run(frames)
    for cut in (7, 20):
        runtime.reset()
        assert runtime.state_bytes() == fresh
        runtime.run(frames[:cut])
        resumed = Runtime.from_state(model, runtime.state_bytes())
        runtime.predict(frames[:2])
        assert np.array_equal(resumed.run(frames[cut:]), expected[cut:])
        assert np.array_equal(runtime.run(frames[cut:]), expected[cut:])
        assert resumed.state_bytes() == runtime.state_bytes()


@pytest.mark.skipif(len(available_kernels()) < 2, reason="this processor has only the scalar kernels")
@pytest.mark.parametrize("method", ["tent", "ebar"])
@pytest.mark.parametrize(
    ("shape", "blocks", "threads"),
    [((14, 12, 3), "32-64k3-128k3g2s2-128k1-128k3s2", 1), ((64, 66, 1), "32-32k1-64k3s2-192k3g2s2", 2)],
)
def test_fast_kernels_learn_the_same_bits(method, shape, blocks, threads, noise):
    model = random_model(SearchSpace.for_input(shape, 5).parse(blocks))
    images = noise(7, shape)
    scalar = Runtime(model, method, kernels="scalar", **BUSY[method])
    fast = Runtime(model, method, threads=threads, **BUSY[method])
    work = np.empty(len(images), WORK)
    assert np.array_equal(fast.run(images, work=work), scalar.run(images))
    assert work["optimiser_steps"].any() and fast.state_bytes() == scalar.state_bytes()


@pytest.mark.parametrize("method", ["tent", "ebar"])
def test_trains_as_many_blocks_as_fit(method, model, frames, kernels):
    blocks = len(model.architecture.blocks)
    options = {
        "kernels": kernels,
        "lessons": 64,
        **({"window": 1} if method == "tent" else {"threshold": 1000}),
    }
    plans = [plan_memory(model.architecture, method, trained_blocks=k, **options) for k in range(blocks + 1)]
    for count, plan in enumerate(plans):
        runtime = Runtime(model, method, ram_budget=plan.total_bytes, **options)
        assert runtime.memory == plan and sum(plan.items.values()) == plan.total_bytes
        runtime.run(frames[:4])
        trained = [
            not np.array_equal(new.beta, old.beta)
            for new, old in zip(runtime.adapted_model().norms, model.norms, strict=True)
        ]
        assert sum(trained) == 2 * count + 1 + (count == blocks) and trained == sorted(trained)
        if count:
            tighter = plan_memory(model.architecture, method, ram_budget=plan.total_bytes - 1, **options)
            has_smaller_tables = tighter.trained_blocks == count and tighter.table_pixels < plan.table_pixels
            assert tighter.total_bytes < plan.total_bytes
            assert has_smaller_tables or tighter.trained_blocks == count - 1
    least = plan_memory(model.architecture, method, ram_budget=1, **options).total_bytes
    with pytest.raises(BitfleetError, match=f"needs {least:,} bytes"):
        Runtime(model, method, ram_budget=least - 1, **options)


@pytest.mark.parametrize("kernels", ["scalar", "neon", "avx2", "avx512"])
def test_ebar_needs_under_a_megabyte_beyond_the_weights(kernels):
    largest = SearchSpace.for_input((32, 32, 3), 10).largest()
    memory = plan_memory(largest, "ebar", kernels, lessons=64)
    assert memory.trained_blocks == len(largest.blocks)
    assert memory.total_bytes - memory.weights <= 1_000_000


@pytest.mark.parametrize(
    ("method", "settings", "ordinary", "worst"),
    [
        ("tent", {}, (1, 1, 0, 0), (1, 1, 1, 0)),
        ("lora", {}, (1, 0, 0, 0), (1, 0, 1, 0)),
        ("ebar", {"threshold": 1000}, (2, 0, 0, 1), (8, 4, 1, 5)),
        ("ebar", {"threshold": 0}, (2, 0, 0, 1), (26, 16, 1, 17)),
    ],
)
def test_each_frame_reports_its_work(method, settings, ordinary, worst, model, frames):
    work = np.empty(len(frames), WORK)
    Runtime(model, method, **settings).run(frames, work=work)
    assert set(work.tolist()) == {ordinary, worst}


@each_method
@pytest.mark.parametrize("statistics", ["ema-norm", "prior-norm"])
def test_flat_frames_leave_the_state_finite(method, statistics, model, frames):
    runtime = Runtime(model, method, statistics=statistics, rate=0.2, **BUSY[method])
    for level in (0, 255, 128):
        assert np.isfinite(runtime.run(np.full((90, *frames.shape[1:]), level, np.uint8))).all()
        assert np.isfinite(runtime.run(frames[:5])).all()
        runtime.load_state(runtime.state_bytes())  # which refuses values that are not finite


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("ebar", {"learningrate": 1}, "did you mean 'learning_rate'"),
        ("ebar", {"window": 4}, "unknown native ebar setting"),
        ("ebar", {"high_capacity": 0}, "high_capacity must be from 1"),
        ("ebar", {"temperature": float("nan")}, "temperature must be"),
        ("tent", {"statistics": "window"}, "ema-norm"),
        ("lora", {"batch": 2.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(method, settings, message, model):
    with pytest.raises(BitfleetError, match=message):
        Runtime(model, method, **settings)
