"""prior-norm on held-out images, in the streams that a camera may see."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from bitfleet.data import CLEAN, VALIDATION_CORRUPTIONS, Schedule, Split, Stream, load_dataset
from bitfleet.data.backdrops import drawn_objects, with_noise
from bitfleet.data.scene import Content, Scene
from bitfleet.model import load_supernet
from bitfleet.runtime import Runtime, calibrate
from bitfleet.search import deployable_model
from bitfleet.search.images import divide

STATISTICS = ("gamma", "beta", "mean", "variance")
BLUR = "gaussian_blur"  # the validation corruption that costs this model most


@pytest.fixture(scope="module")
def fashion():
    return load_dataset("fashion-mnist")


@pytest.fixture(scope="module")
def trained(fashion):
    return deployable_model(load_supernet("fashion-mnist"), "smallest", fashion)


@pytest.fixture(scope="module")
def day(fashion):
    return divide(fashion).scoring[:1200]


def darkened(images):
    return with_noise((images * 0.15).astype(np.float32), 4, np.arange(len(images)))


@pytest.fixture(scope="module")
def night(day):
    return Split(darkened(day.images), day.labels)


def stream(split, corruptions=(CLEAN,), objects=1200, order="shuffled", run_length=None, **scene):
    scene = Scene(**scene)
    frames = round(objects / scene.object_share)
    schedule = Schedule.sequence(corruptions, 5, frames)
    return Stream(split, schedule, frames, order, 0, run_length, scene).take(np.arange(frames))


def accuracy(runtime, frames):
    right = runtime.run(frames.images).argmax(1) == frames.labels
    return 100 * right[frames.contents == Content.OBJECT].mean()


def gain(model, frames, method="prior-norm"):
    objects = frames.contents == Content.OBJECT
    unadapted = Runtime(model, "source").predict(frames.images[objects]).argmax(1) == frames.labels[objects]
    return accuracy(Runtime(model, method), frames) - 100 * unadapted.mean()


def frozen_accuracy(runtime, split):
    return 100 * np.mean(runtime.predict(split.images).argmax(1) == split.labels)


@pytest.fixture(scope="module")
def idle_day(day):
    return stream(day, objects=600, idle_share=0.9)


@pytest.mark.parametrize("corruptions", [[CLEAN], VALIDATION_CORRUPTIONS], ids=["clean", "corrupted"])
@pytest.mark.parametrize(
    ("order", "run_length"),
    [("shuffled", None), ("class-runs", 50), ("class-runs", 450), ("still", 5), ("mixed", None)],
)
def test_it_is_never_much_worse_than_not_adapting(trained, day, corruptions, order, run_length):
    assert gain(trained, stream(day, corruptions, 2000, order, run_length)) >= -1.5


@pytest.mark.slow
def test_long_runs_of_one_class_still_gain_while_the_corruption_changes(test_data):
    cifar = load_dataset(test_data / "cifar-10-batches-bin")
    model = deployable_model(load_supernet("cifar10"), "largest", cifar)
    assert gain(model, stream(divide(cifar).scoring, VALIDATION_CORRUPTIONS, 2000, "class-runs", 450)) >= 1


def test_it_keeps_up_with_ema_norm_on_shuffled_streams(trained, day, night):
    for frames, least in (stream(night, objects=2000), 8), (stream(day, [BLUR], 2000), 3):
        assert gain(trained, frames) >= max(least, gain(trained, frames, "ema-norm") - 2)


def test_clean_images_leave_the_model_as_it_was(trained, day):
    same = (Runtime(trained).run(day.images) == Runtime(trained, "source").run(day.images)).all(1)
    assert same.mean() > 0.97


def test_idle_frames_cost_nothing_and_are_not_recognised(trained, idle_day):
    assert gain(trained, idle_day) >= -0.5
    recognised = np.empty(len(idle_day), bool)
    Runtime(trained).run(idle_day.images, recognised=recognised)
    assert recognised[idle_day.contents == Content.IDLE].mean() <= 0.05
    assert recognised[idle_day.contents == Content.OBJECT].mean() >= 0.95


def test_idle_frames_leave_most_of_the_gain(trained, day):
    busy, idle = (stream(day, objects=600, idle_share=share) for share in (0, 0.9))
    busy, idle = (replace(frames, images=darkened(frames.images)) for frames in (busy, idle))
    assert gain(trained, idle) >= 0.75 * gain(trained, busy) > 4


@pytest.mark.parametrize("method", ["source", "tent", "lora", "ebar"])
def test_other_methods_recognise_too_and_learn_nothing_from_an_empty_scene(trained, day, method):
    runtime = Runtime(trained, method)
    assert not runtime.recognised
    runtime.run(with_noise(np.full((100, 28, 28, 1), 128, np.float32), 3, np.arange(100)))
    assert not runtime.recognised
    np.testing.assert_array_equal(
        runtime.predict(day.images[:20]), Runtime(trained, method).predict(day.images[:20])
    )
    assert sum((runtime.step(image), runtime.recognised)[1] for image in day.images[:20]) >= 18


def test_unknown_objects_cost_little(trained, day):
    assert gain(trained, stream(day, objects=500, unknown_share=0.9)) >= -3


@pytest.mark.parametrize("noise", [0, 3])
def test_a_standing_backdrop_counts_once_even_if_it_looks_like_an_object(trained, day, noise):
    frames = with_noise(np.repeat(day.images[-1:], 1000, 0).astype(np.float32), noise, np.arange(1000))
    frames[4::5] = day.images[:200]
    runtime = Runtime(trained)
    runtime.run(frames)
    assert 180 <= runtime.tally().totals[1] <= 215


def test_a_known_night_is_back_within_five_frames_however_long_the_day(trained, day, night):
    runtime = Runtime(trained)
    runtime.run(night.images[:500])
    before = frozen_accuracy(runtime, night[500:])
    learned = before - frozen_accuracy(Runtime(trained), night[500:])
    assert learned >= 8
    for _ in range(5):
        runtime.run(day.images)
    runtime.run(night.images[:5])
    assert frozen_accuracy(runtime, night[500:]) >= before - learned / 4


def test_the_first_frames_of_the_day_do_not_get_the_nights_statistics(trained, day, night):
    runtime = Runtime(trained)
    runtime.run(night.images)
    assert frozen_accuracy(runtime, day) >= frozen_accuracy(Runtime(trained), day) - 3


@pytest.mark.parametrize("scale", [0.25, 4])
def test_the_scale_of_the_logits_changes_nothing(trained, night, scale):
    scaled = replace(trained, head_weights=scale * trained.head_weights, head_bias=scale * trained.head_bias)
    frames = stream(night, order="class-runs")
    runtimes = Runtime(trained), Runtime(scaled)
    first, second = (accuracy(runtime, frames) for runtime in runtimes)
    assert first == pytest.approx(second, abs=1.5)
    first, second = (runtime.tally().totals for runtime in runtimes)
    np.testing.assert_allclose(first, second, rtol=0.05)


def test_a_model_without_a_recogniser_is_safe_on_idle_frames_and_still_gains(trained, day, idle_day, night):
    """Version 1 has class tables for every norm. Of the odd ones, only the last one's means are read."""
    features = Runtime(trained, "source").features(day.images)
    scale, shift = trained.norms[-1].folded()
    means = np.stack([(features[day.labels == label].mean(0) - shift) / scale for label in range(10)])
    norms = list(trained.norms)
    for index in range(1, len(norms), 2):
        norms[index] = replace(norms[index - 1], **{name: getattr(norms[index], name) for name in STATISTICS})
    norms[-1] = replace(norms[-1], class_mean=means)
    old = replace(trained, norms=tuple(norms), recogniser=None)
    assert gain(old, idle_day) >= -1.5
    assert gain(old, stream(night)) >= 4


@pytest.mark.parametrize("method", ["ema-norm", "prior-norm"])
def test_accuracy_returns_after_flat_frames_and_shapes(trained, day, method):
    frames, runtime = stream(day, objects=600), Runtime(trained, method)
    for level in (0, 255, 77):
        assert np.isfinite(runtime.run(np.full((200, 28, 28, 1), level, np.uint8))).all()
    runtime.run(drawn_objects(np.arange(200), runtime.input_shape))
    runtime.load_state(runtime.state_bytes())  # refuses anything that is not finite
    runtime.run(day.images[-300:])
    assert accuracy(runtime, frames) >= accuracy(Runtime(trained, method), frames) - 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tent", "lora", "ebar"])
def test_a_long_stream_ends_within_a_point_of_the_torch_reference(trained, day, method):
    pytest.importorskip("torch")
    from bitfleet.adaptation import adapt_subnet

    frames = stream(day, VALIDATION_CORRUPTIONS, 1200)
    reference = np.asarray(adapt_subnet(trained, method).run(frames.images)).argmax(1) == frames.labels
    assert accuracy(Runtime(trained, method), frames) == pytest.approx(100 * reference.mean(), abs=1)


def test_a_slow_video_adapts(trained, night):
    """Each frame is 19 parts in 20 the one before."""
    blend = np.linspace(0, 1, 20, endpoint=False)[:, None, None, None]
    video = np.concatenate([(1 - blend) * a + blend * b for a, b in pairwise(night.images[:150])])
    runtime = Runtime(trained)
    runtime.run(video.round().astype(np.uint8))
    assert runtime.tally().totals[1] >= 150
    assert frozen_accuracy(runtime, night[200:]) >= frozen_accuracy(Runtime(trained), night[200:]) + 4


@pytest.mark.slow
def test_objects_at_another_site_are_recognised(test_data):
    """Shop photos have a white backdrop, which those of the other site lack."""
    supernet, shape = load_supernet("cifar10"), (32, 32, 3)
    shop, site = (
        load_dataset(test_data / "sites/office" / name, shape).train for name in ("train", "caltech")
    )
    model = calibrate(supernet.extract(supernet.space.smallest()), shop.images, shop.labels)
    recognised = np.empty(len(site), bool)
    Runtime(model).run(site.images, recognised=recognised)
    assert recognised.mean() >= 0.9
