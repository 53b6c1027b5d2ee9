"""prior-norm on real images, in every order that a camera may see them."""

from dataclasses import replace

import numpy as np
import pytest

from bitfleet.adaptation import adapt_subnet
from bitfleet.data import CLEAN, CORRUPTIONS, Schedule, Stream, load_dataset
from bitfleet.model import load_supernet
from bitfleet.runtime import METHODS, Runtime
from bitfleet.search import deployable_model


@pytest.fixture(scope="module")
def fashion():
    return load_dataset("fashion-mnist")


@pytest.fixture(scope="module")
def trained(fashion):
    return deployable_model(load_supernet("fashion-mnist"), "smallest", fashion)


def stream(dataset, corruptions, each, order="shuffled", run_length=None):
    frames = each * len(corruptions)
    schedule = Schedule.sequence(corruptions, 5, frames)
    return Stream(dataset.held_out, schedule, frames, order, 0, run_length).take(np.arange(frames))


def accuracy(runtime, frames):
    return np.mean(runtime.run(frames.images).argmax(1) == frames.labels)


@pytest.mark.parametrize("corruptions", [[CLEAN] * 15, CORRUPTIONS], ids=["clean", "corrupted"])
@pytest.mark.parametrize(
    ("order", "run_length"),
    [("shuffled", None), ("class-runs", 50), ("class-runs", 450), ("still", 20), ("mixed", None)],
)
def test_it_is_never_much_worse_than_not_adapting(trained, fashion, corruptions, order, run_length):
    frames = stream(fashion, corruptions, 300, order, run_length)
    assert accuracy(Runtime(trained), frames) >= accuracy(Runtime(trained, "source"), frames) - 0.015


def test_it_keeps_up_with_ema_norm_on_shuffled_streams(trained, fashion):
    frames = stream(fashion, CORRUPTIONS, 1000)
    assert accuracy(Runtime(trained), frames) >= accuracy(Runtime(trained, "ema-norm"), frames) - 0.005


@pytest.mark.parametrize("confidence", [1.0, 0.6])
def test_a_run_of_one_class_does_not_outlast_itself(test_data, confidence):
    """Too strong a habit takes the noisy frames that follow for more of that class, for good.

    The habit is counted in logits, so a less confident model falls into it first.
    """
    cifar = load_dataset(test_data)
    model = deployable_model(load_supernet("cifar10"), "largest", cifar)
    model = replace(
        model, head_weights=confidence * model.head_weights, head_bias=confidence * model.head_bias
    )
    frames = stream(cifar, ["impulse_noise"], 1000)
    fresh = accuracy(Runtime(model), frames)
    for label in range(10):
        runtime = Runtime(model)
        runtime.run(cifar.held_out.images[cifar.held_out.labels == label])
        assert accuracy(runtime, frames) >= fresh - 0.08, label


def test_clean_images_leave_the_model_as_it_was(trained, fashion):
    runtime, images = Runtime(trained), fashion.held_out.images[:1000]
    same = (runtime.run(images) == Runtime(trained, "source").run(images)).all(1)
    assert same.mean() > 0.5


def test_a_still_scene_counts_once(trained, fashion):
    frames = stream(fashion, ["fog"], 300, "still", 300).images
    runtime = Runtime(trained)
    runtime.run(frames[:1])
    before = runtime.state_bytes()
    runtime.run(np.repeat(frames[:1], 300, axis=0))
    assert runtime.state_bytes() == before


@pytest.mark.parametrize("method", METHODS[1:])
def test_accuracy_returns_after_flat_frames(trained, fashion, method):
    frames, runtime = stream(fashion, [CLEAN], 800), Runtime(trained, method)
    for level in (0, 255, 77):
        assert np.isfinite(runtime.run(np.full((200, 28, 28, 1), level, np.uint8))).all()
    runtime.load_state(runtime.state_bytes())  # refuses anything that is not finite
    runtime.run(fashion.held_out.images[-300:])
    assert accuracy(runtime, frames) >= accuracy(Runtime(trained, method), frames) - 0.02


@pytest.mark.parametrize("method", ["ema-norm", "prior-norm"])
@pytest.mark.parametrize(("order", "run_length"), [("class-runs", 60), ("still", 4)])
def test_statistics_follow_the_torch_reference(trained, fashion, method, order, run_length):
    pytest.importorskip("torch")
    images = stream(fashion, ["gaussian_noise"], 150, order, run_length).images
    native, reference = Runtime(trained, method), adapt_subnet(trained, method)
    native.run(images), reference.run(images)
    norms = native.adapted_model().norms
    source = np.concatenate([norm.mean for norm in trained.norms])
    deviation = np.sqrt(np.concatenate([norm.variance for norm in trained.norms]))
    moved = (np.concatenate([norm.mean for norm in norms]) - source) / deviation
    assert np.abs(moved).max() > 0.1
    np.testing.assert_allclose(moved, (reference.network.mean.numpy() - source) / deviation, atol=0.02)
    variance = np.concatenate([norm.variance for norm in norms])
    np.testing.assert_allclose(variance, reference.network.variance.numpy(), rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tent", "lora", "ebar"])
def test_a_long_stream_ends_within_a_point_of_the_torch_reference(trained, fashion, method):
    frames = stream(fashion, ["gaussian_noise", "fog", "motion_blur", "brightness"], 500)
    reference = np.asarray(adapt_subnet(trained, method).run(frames.images)).argmax(1) == frames.labels
    assert accuracy(Runtime(trained, method), frames) == pytest.approx(reference.mean(), abs=0.01)
