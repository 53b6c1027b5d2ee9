import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.data import load_dataset
from bitfleet.data.images import fit_images
from bitfleet.model import Architecture, Block, Norm, Stem, random_model
from bitfleet.runtime import METHODS, WORK, Runtime, calibrate, calibration
from bitfleet.runtime.frames import fitted_frames
from bitfleet.runtime.native import lib
from bitfleet.runtime.state_parts import state_parts


@pytest.mark.parametrize("method", METHODS)
def test_run_is_steps_and_each_step_predicts_before_it_adapts(model, frames, method):
    stepped, batched = Runtime(model, method), Runtime(model, method)
    work, nanoseconds = np.zeros(len(frames), WORK), np.zeros(len(frames), np.uint64)
    logits = batched.run(frames, work=work, nanoseconds=nanoseconds)
    for frame, expected in zip(frames, logits, strict=True):
        np.testing.assert_array_equal(stepped.predict(frame[None])[0], expected)
        np.testing.assert_array_equal(stepped.step(frame), expected)
    assert stepped.state_bytes() == batched.state_bytes()
    assert work["forward_passes"].min() >= 1 and nanoseconds.min() > 0


def test_a_batch_that_takes_several_calls_gives_the_same(model, frames, monkeypatch):
    def outcome():
        runtime, work = Runtime(model), np.zeros(len(frames), WORK)
        return [array.tobytes() for array in (runtime.run(frames, work=work), work, runtime.features(frames))]

    whole = outcome()
    monkeypatch.setattr("bitfleet.runtime.runtime._BYTES_A_CALL", 6 * frames[0].size)
    assert outcome() == whole


def test_source_ignores_order_and_keeps_only_counts(model, frames):
    runtime = Runtime(model, "source")
    np.testing.assert_array_equal(runtime.run(frames), runtime.run(frames[::-1])[::-1])
    assert set(state_parts(runtime.state_bytes())) == {"tally.totals", "tally.predicted", "health", "lessons"}


def test_features_are_the_heads_input(model, frames):
    runtime = Runtime(model)
    logits = runtime.features(frames) @ model.head_weights.T + model.head_bias
    np.testing.assert_allclose(logits, runtime.predict(frames), atol=1e-4)


def test_ema_norm_follows_the_pooled_statistics(model, frames):
    """Norm 0 sees the stem alone, so calibration on one frame gives that frame's moments."""
    runtime = Runtime(model, "ema-norm", rate=0.25)
    mean, square = model.norms[0].mean, model.norms[0].variance + model.norms[0].mean ** 2
    for frame in frames[:4]:
        runtime.step(frame)
        seen = calibrate(model, frame[None], [0]).norms[0]
        mean, square = 0.75 * mean + 0.25 * seen.mean, 0.75 * square + 0.25 * (seen.variance + seen.mean**2)
    adapted = runtime.adapted_model().norms[0]
    np.testing.assert_allclose(adapted.mean, mean, atol=1e-5)
    np.testing.assert_allclose(adapted.variance, square - mean**2, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_adapted_model_predicts_what_the_runtime_does(model, frames, method):
    runtime, shifted = Runtime(model, method), 255 - frames // 2
    runtime.run(np.tile(shifted, (4, 1, 1, 1)))
    baked = Runtime(runtime.adapted_model(), "source").predict(shifted)
    # A frame that is not typical of the latest condition gets other statistics.
    same = np.isclose(baked, runtime.predict(shifted), atol=1e-4).all(1)
    assert same.mean() >= (1 if method in ("source", "ema-norm") else 0.75)
    assert np.array_equal(baked, Runtime(model, "source").predict(shifted)) == (method == "source")


def test_baking_moves_the_class_tables_with_the_statistics(model, frames):
    runtime = Runtime(model, "ema-norm")
    runtime.run(frames // 3)
    source, baked = model.norms[0], runtime.adapted_model().norms[0]
    assert np.abs(baked.mean - source.mean).max() > 0.1
    (scale, shift), (new_scale, new_shift) = source.folded(), baked.folded()
    np.testing.assert_allclose(
        baked.class_mean * new_scale + new_shift, source.class_mean * scale + shift, atol=1e-4
    )


def test_threads_that_share_a_runtime_take_turns(model, frames):
    shared, alone = Runtime(model, "ema-norm"), Runtime(model, "ema-norm")
    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(lambda _: shared.run(frames[:20]).tobytes(), range(30)))
        seen += pool.map(lambda _: shared.step(frames[0]).tobytes(), range(200))
    expected = [alone.run(frames[:20]).tobytes() for _ in range(30)]
    expected += [alone.step(frames[0]).tobytes() for _ in range(200)]
    assert sorted(seen) == sorted(expected)


def test_views_and_grey_images_without_a_channel_axis_are_taken(model, frames, noise):
    runtime = Runtime(model, "source")
    np.testing.assert_array_equal(runtime.step(frames[0, ::-1]), runtime.step(frames[0, ::-1].copy()))
    assert runtime.run(frames[:0]).shape == (0, 5)
    grey = Runtime(random_model(Architecture((8, 8, 1), 2, Stem(32), (Block(32),))), "source")
    images = noise(2, (8, 8, 1))
    np.testing.assert_array_equal(grey.run(images[..., 0]), grey.run(images))
    np.testing.assert_array_equal(grey.step(images[0, ..., 0]), grey.step(images[0]))


@pytest.mark.parametrize(
    ("call", "found"),
    [
        (lambda runtime, frames: runtime.step(frames[0] / 255), r"not float64 \[14, 12, 3\]"),
        (lambda runtime, frames: runtime.step(frames[0].T), r"not uint8 \[3, 12, 14\]"),
        (lambda runtime, frames: runtime.step(frames[:1]), r"not uint8 \[1, 14, 12, 3\]"),
        (lambda runtime, frames: runtime.step(None), r"not object \[\]"),
        (
            lambda runtime, frames: runtime.run(frames[0]),
            r"takes uint8 \[N, height, .* not uint8 \[14, 12, 3\]",
        ),
        (lambda runtime, frames: runtime.predict(frames.astype(np.int8)), "not int8"),
        (lambda runtime, frames: runtime.run(frames, work=np.empty(2, WORK)), "report on 40 frames"),
    ],
)
def test_wrong_images_are_refused_and_change_nothing(model, frames, call, found):
    runtime = Runtime(model)
    before = runtime.state_bytes()
    with pytest.raises(BitfleetError, match=found):
        call(runtime, frames)
    assert runtime.state_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "prior_norm"}, "did you mean 'prior-norm'"),
        ({"kernels": "sse"}, "Allowed: scalar, neon, avx2"),
        ({"method": "ema-norm", "rat": 0.1}, "did you mean 'rate'"),
        ({"method": "ema-norm", "rate": 2}, "rate"),
        ({"method": "ema-norm", "rate": float("nan")}, "rate"),
        ({"method": "ema-norm", "rate": "fast"}, "rate"),
        ({"threads": 0}, "threads must be"),
        ({"ram_budget": "256 KiB"}, "number of bytes"),
        ({"ram_budget": 0}, r"needs [\d,]+ bytes of RAM"),
    ],
)
def test_wrong_options_are_named(model, options, message):
    with pytest.raises(BitfleetError, match=message):
        Runtime(model, **options)


def test_a_runtime_refuses_to_be_copied(model):
    with pytest.raises(TypeError, match="from_state"):
        copy.copy(Runtime(model))


def test_prior_norm_needs_a_calibrated_model(model):
    bare = replace(model, norms=tuple(Norm(n.gamma, n.beta, n.mean, n.variance) for n in model.norms))
    with pytest.raises(BitfleetError, match="calibration"):
        Runtime(bare)


def test_classes_without_images_get_the_overall_statistics(model, frames):
    for labels in ([0, 1, 1, 1, 3, 3], [0, 1, 3]):
        norm = calibrate(model, frames[: len(labels)], labels).norms[0]
        np.testing.assert_allclose(norm.class_mean[2], norm.mean, atol=1e-5)
        np.testing.assert_allclose(norm.class_square[4], norm.variance + norm.mean**2, rtol=1e-4)
        assert norm.spread.min() > 0


def test_calibration_in_parts_uses_every_image_for_the_tables(model, noise, monkeypatch):
    images, labels = noise(300, (14, 12, 3)), np.arange(300) % 5
    whole = calibrate(model, images, labels)
    monkeypatch.setattr(calibration, "WORKSPACE_BYTES", 2**21)
    parts = calibrate(model, images, labels)
    np.testing.assert_allclose(parts.norms[0].class_mean, whole.norms[0].class_mean, atol=1e-5)
    np.testing.assert_allclose(parts.norms[0].spread, whole.norms[0].spread, rtol=1e-4)
    for ours, theirs in zip(parts.norms, whole.norms, strict=True):
        assert 0 < np.mean(np.abs(ours.mean - theirs.mean) / np.sqrt(theirs.variance)) < 0.15


@pytest.mark.parametrize("labels", [[], [0], [0, 5], [-1, 0], [0.0, 1.0]])
def test_calibration_refuses_wrong_labels(model, frames, labels):
    with pytest.raises(BitfleetError, match="label"):
        calibrate(model, frames[:2], labels)


@pytest.mark.parametrize("fit", ["whole", "crop"])
@pytest.mark.parametrize("size", [(48, 200, 3), (90, 31, 3), (7, 9, 3), (40, 40, 1)])
def test_a_frame_of_any_size_is_fitted_as_the_models_photos_were(model, noise, fit, size):
    runtime, frames = Runtime(replace(model, fit=fit), "source"), noise(3, size)
    fitted = fitted_frames(frames, lib.bf_get_shape(runtime.handle), batch=True)
    assert np.abs(fitted.astype(int) - fit_images(frames, runtime.input_shape, fit)).max() <= 1
    expected = runtime.predict(fitted)
    np.testing.assert_array_equal(runtime.run(frames), expected)
    np.testing.assert_array_equal(runtime.step(frames[0].squeeze()), expected[0])
    assert runtime.fit == runtime.model.fit == fit
    assert runtime.fingerprint == Runtime(model).fingerprint


def test_each_thread_reads_whether_its_own_frame_was_recognised():
    runtime = Runtime(Path(__file__).parents[1] / "released/version-2/binary.bfm", "source")
    photo = fit_images(load_dataset("fashion-mnist").held_out.images[:1], runtime.input_shape)[0]
    runtime.step(photo)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: runtime.recognised).result()
        other.submit(runtime.step, np.zeros_like(photo)).result()
        assert runtime.recognised
        assert not other.submit(lambda: runtime.recognised).result()
