"""prior-norm on a user's model, and the gradient methods that stand on it."""

import copy
import hashlib
import itertools
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from bitfleet.adaptation import adapt, source_data
from bitfleet.errors import BitfleetError


def at_night(images):
    return images * 0.3 + 0.6


def empty(count):
    return (0.5 + 0.01 * torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(0))).clamp(0, 1)


def accuracy(logits, labels):
    return (logits.argmax(1) == labels).float().mean()


@pytest.fixture
def wrap(classifiers, frames):
    def wrapped(name="prior-norm", model=classifiers["batch"], seed=1, **settings):
        return adapt(model, name, source=[frames(128, seed)], **settings)

    return wrapped


def test_it_gains_at_night_between_empty_frames_and_keeps_the_day(wrap, frames, classifiers):
    images, labels = frames(120)
    stream = empty(360)
    stream[::3] = at_night(images)
    method = wrap()
    assert accuracy(method.predict(at_night(images)), labels) < 0.4
    method.step(stream)
    both = method.predict(torch.cat([at_night(images), images]))  # each image finds its own condition
    assert accuracy(both[:120], labels) > 0.7 and accuracy(both[120:], labels) > 0.98


def test_statistics_from_another_data_set_do_no_harm(wrap, frames, classifiers):
    """As after training a new head alone: the same function, with BatchNorm statistics that fit no image."""
    model = copy.deepcopy(classifiers["batch"])
    for norm in (model[1], model[4]):
        norm.running_mean += 2
        norm.bias.data += 2 * norm.weight.data / (norm.running_var + norm.eps).sqrt()
    images, labels = frames(150)
    assert accuracy(adapt(model, "ema-norm").step(images), labels) < 0.7
    assert accuracy(wrap(model=model).step(images), labels) > 0.98


@pytest.mark.parametrize("name", ["tent", "lora", "ebar", "eta"])
def test_gradient_methods_learn_nothing_from_empty_frames(name, wrap):
    method = wrap(
        name, statistics="prior-norm", **{"tent": {"window": 2}, "lora": {"batch": 2}}.get(name, {})
    )
    method.step(empty(12))
    assert (method.frames, method.learned_frames) == (12, 0)
    assert torch.equal(method.learner.values, method.learner.source)
    assert not any(len(held) for key, held in method.state.items() if key.startswith("buffers."))


@pytest.mark.parametrize("name", ["prior-norm", "tent", "source", "ema-norm"])
def test_objects_are_recognised_and_empty_scenes_are_not(name, wrap, frames):
    method, twin, found = wrap(name), wrap(name), np.empty(20, bool)
    assert not method.recognised
    stream = torch.cat([frames(10)[0], empty(10)])
    method.step(stream[:5])
    assert method.recognised  # where this is what calibrates, it must not disturb the state
    logits = method.run(stream[5:], found[5:])
    assert found[5:].tolist() == [True] * 5 + [False] * 10
    np.testing.assert_array_equal(logits, twin.run(stream)[5:])


def test_recognised_needs_source_images(classifiers, frames):
    with pytest.raises(BitfleetError, match="source="):
        adapt(classifiers["batch"], "tent").run(frames(2)[0], np.empty(2, bool))


def test_a_state_carries_its_tables_to_a_process_with_other_source_images(wrap, frames):
    images = at_night(frames(60)[0])
    method, resumed = wrap(), wrap(seed=2)
    fresh = resumed.state_bytes()
    method.step(images[:40])
    resumed.load_state(method.state_bytes())
    assert torch.equal(resumed.step(images[40:]), method.step(images[40:]))
    resumed.reset()
    assert resumed.state_bytes() == fresh


def test_a_long_sorted_source_of_mixed_sizes_is_sampled_evenly(classifiers, monkeypatch):
    monkeypatch.setattr(source_data, "MOST_IMAGES", 80)
    batches = [(torch.rand(200, 3, 8 + label, 8), [label] * 200) for label in range(4)]
    shares = adapt(classifiers["batch"], source=batches).statistics.tables.recogniser.class_shares
    assert (shares * 80).round().sum() == 80 and shares.min() > 0.12


@pytest.mark.parametrize(("classes", "expected"), [(4, [0, *range(1, 24, 2)]), (40, list(range(13)))])
def test_a_deep_network_adapts_its_first_norm_and_a_dozen_narrow_ones(classes, expected):
    widths = [3, 6, *[2, 5] * 12]
    layers = [
        layer for a, b in itertools.pairwise(widths) for layer in (nn.Conv2d(a, b, 1), nn.BatchNorm2d(b))
    ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(20, classes))
    assert (
        adapt(model, source=[(torch.rand(4, 3, 2, 2), [0, 1, 2, 3])]).statistics.calibration.norms == expected
    )


def test_a_model_whose_only_batch_norm_is_in_its_head_is_refused(wrap):
    model = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(192), nn.Linear(192, 4))
    with pytest.raises(BitfleetError, match="feature map"):
        wrap(model=model)
    assert wrap("tent", model).step(empty(2)).shape == (2, 4)


def as_first_release(method, tensors, **settings):
    """A file in the released form, for what the committed ones of a subnet do not show."""
    saved = json.dumps(method.settings.model_dump() | settings)
    identity = json.dumps(
        {"model": f"{method.network.checksum:08x}", "method": method.name, "settings": saved}
    )
    tensors = {key: value.clone() for key, value in tensors.items() if key != "learned_frames"}
    payload = safetensors.torch.save(
        tensors | {"identity": torch.tensor(list(identity.encode()), dtype=torch.uint8)}
    )
    return b"bitfleet torch state 1\n" + hashlib.sha256(payload).digest() + payload


def test_a_released_state_that_stood_on_ema_norm_goes_on_with_it(classifiers, frames):
    images = at_night(frames(40)[0])
    then, now = (
        adapt(classifiers["batch"], "tent", statistics="ema-norm"),
        adapt(classifiers["batch"], "tent"),
    )
    then.step(images[:20])
    now.load_state(as_first_release(then, then.state, statistics="auto"))
    assert torch.equal(now.step(images[20:]), then.step(images[20:]))
    now.reset()
    now.step(images[:5])
    assert torch.equal(now.network.mean, now.network.source_mean)


def test_a_released_state_without_the_frozen_norms_opens(classifiers):
    model = copy.deepcopy(classifiers["batch"])
    model[1].track_running_stats = False
    method = adapt(model, "ema-norm")
    tensors = {
        key: held[8:] + 1 if key.startswith("statistics.") else held for key, held in method.state.items()
    }
    method.load_state(as_first_release(method, tensors))
    assert torch.equal(method.network.mean, torch.cat([model[1].running_mean, model[4].running_mean + 1]))


def test_a_state_that_does_not_fit_leaves_the_present_one(wrap, classifiers, frames):
    method = wrap("tent")
    method.step(frames(5)[0])
    before = method.state_bytes()
    with pytest.raises(BitfleetError, match="other source data"):
        method.load_state(adapt(classifiers["batch"], "tent").state_bytes())
    assert method.state_bytes() == before
