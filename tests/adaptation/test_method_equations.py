"""Each method against its published rule, worked out here the long way."""

import copy
import math

import pytest
import torch

from bitfleet.adaptation import adapt
from bitfleet.adaptation.adapter_losses import LOSSES, register_loss
from bitfleet.adaptation.augmentation import augment
from bitfleet.adaptation.network import Output


def moved(method):
    return not torch.equal(method.learner.values, method.learner.source)


def test_windowed_tent_is_batch_tent_with_torch_adam(classifiers, frames):
    images = frames(24)[0]
    method = adapt(classifiers["batch"], "tent", statistics="window", window=8, anchor=0, learning_rate=0.01)
    streamed = method.step(images)

    model = copy.deepcopy(classifiers["batch"]).train()
    parameters = [*model[1].parameters(), *model[4].parameters()]
    optimiser = torch.optim.Adam(parameters, lr=0.01)
    for start in range(0, 24, 8):
        logits = model(images[start : start + 8])
        torch.testing.assert_close(streamed[start + 7], logits[-1], atol=1e-4, rtol=1e-4)
        optimiser.zero_grad()
        torch.distributions.Categorical(logits=logits).entropy().mean().backward()
        optimiser.step()
    torch.testing.assert_close(method.learner.values, torch.cat(parameters), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["eta", "sar", "cotta", "roid", "rdumb"])
def test_batches_learn_what_the_window_does(name, classifiers, frames):
    images = frames(16)[0]
    windowed, batched = (adapt(classifiers["batch"], name, window=8) for _ in range(2))
    logits = torch.cat([batched.step_batch(batch) for batch in images.split(8)])
    torch.testing.assert_close(windowed.step(images)[7::8], logits[7::8])
    assert moved(batched) and torch.equal(batched.learner.values, windowed.learner.values)


def test_anchor_bounds_the_drift(classifiers, frames):
    method = adapt(classifiers["group"], "tent", window=1, learning_rate=0.01, anchor=0.2)
    method.step(frames(1)[0].expand(60, -1, -1, -1))
    assert 0.02 < (method.learner.values - method.learner.source).abs().max() < 0.05


# With less contrast still, most of these stripes pass for empty scenes, and teach prior-norm nothing.
@pytest.mark.parametrize("name", ["ema-norm", "prior-norm"])
def test_statistics_undo_a_shift(name, classifiers, frames):
    images, labels = frames(500)
    shifted = images * 0.4 + 0.5
    method = adapt(classifiers["batch"], name, source=iter([frames(64, seed=1)]), rate=1 / 64)

    def accuracy():
        return (method.predict(shifted).argmax(1) == labels).float().mean()

    assert accuracy() < 0.6
    method.step(shifted)
    assert accuracy() > 0.95


def test_ebar_losses(classifiers):
    generator = torch.Generator().manual_seed(0)
    plain, view = (Output(*torch.randn(2, 3, 4, generator=generator).double()) for _ in range(2))
    y, other = plain.logits.softmax(1).tolist(), view.logits.softmax(1).tolist()
    low = high = 0
    for n in range(3):
        uncertainty = -sum(p * math.log(q) + q * math.log(p) for p, q in zip(y[n], other[n], strict=True))
        low += -sum(p * math.log(p / (1 - p + 0.01)) for p in y[n]) + 2 * uncertainty / 2
        scores = (torch.cosine_similarity(plain.features[n, None], view.features) / 0.05).exp()
        weight = math.exp(min(6.2 * math.log(4) / math.log(1000) - uncertainty, 0))
        high += -weight * math.log(scores[n] / scores.sum())
    method = adapt(classifiers["batch"], "ebar", symmetric_entropy=2)
    assert method._low_loss(plain, view) == pytest.approx(low / 3)
    assert method._high_loss(plain, view) == pytest.approx(high / 3)


@pytest.mark.parametrize(("threshold", "buffer", "capacity"), [(1000, "low", 2), (0, "high", 8)])
def test_ebar_releases_a_full_buffer_when_the_next_frame_comes(
    threshold, buffer, capacity, classifiers, frames
):
    images = frames(capacity + 1)[0]
    method = adapt(classifiers["batch"], "ebar", threshold=threshold)
    method.step(images[:-1])
    assert len(method.state[f"buffers.{buffer}"]) == capacity and not moved(method)
    method.step(images[-1])
    assert len(method.state[f"buffers.{buffer}"]) == 1 and moved(method)


@pytest.mark.parametrize("loss", ["likelihood_ratio", "symmetric_entropy", "contrastive", None])
def test_each_ebar_loss_works_alone(loss, classifiers, frames):
    weights = {name: name == loss for name in ("likelihood_ratio", "symmetric_entropy", "contrastive")}
    method = adapt(classifiers["batch"], "ebar", threshold=0 if loss == "contrastive" else 1000, **weights)
    method.step(frames(10)[0])
    assert moved(method) == (loss is not None)


@pytest.mark.parametrize(
    ("clock", "dynamic", "frames_to_reset", "kept"),
    [(True, True, 6, 0.5 * 6 / 10), (True, False, 6, 0), (False, True, 10, 0.5), (False, False, 30, 1)],
)
def test_elastic_reset(clock, dynamic, frames_to_reset, kept, classifiers):
    options = {"reset_period": 10, "clock_gain": 9, "reset_strength": 0.5, "optimiser": "sgd", "anchor": 0}
    method = adapt(
        classifiers["batch"], "ebar", clock=clock, dynamic_reset=dynamic, learning_rate=1, **options
    )
    learner = method.learner
    # Tripling the first tensor gives D = 2 / 4, which puts its clock 4.5 frames ahead.
    first = slice(learner.sizes[0])
    gradient = torch.zeros_like(learner.values)
    gradient[first] = -2 * learner.source[first]
    method.resetting.step(gradient)
    for _ in range(frames_to_reset):
        torch.testing.assert_close(learner.values[first], 3 * learner.source[first])
        method.resetting.tick()
    torch.testing.assert_close(learner.values[first], (1 + 2 * kept) * learner.source[first])


@pytest.mark.parametrize("name", ["eta", "sar"])
def test_an_emptied_batch_takes_no_step(name, classifiers, frames):
    method = adapt(classifiers["batch"], name, window=4, margin=0)
    method.step(frames(8)[0])
    assert method.state["optimiser.steps"] == 0


@pytest.mark.parametrize(("name", "options"), [("rdumb", {"period": 16}), ("sar", {"collapse": 1})])
def test_full_resets(name, options, classifiers, frames):
    images = frames(16)[0]
    resetting = adapt(classifiers["batch"], name, window=8, **options)
    lasting = adapt(classifiers["batch"], name, window=8, **({"collapse": 0} if name == "sar" else {}))
    resetting.step(images), lasting.step(images)
    assert moved(lasting) and not moved(resetting)


def test_rotta_keeps_its_memory_balanced(classifiers, frames):
    images, labels = frames(120)
    method = adapt(classifiers["batch"], "rotta", capacity=8, period=1000)
    method.step(images[labels.argsort()])
    assert method.state["buffers.labels"].bincount().tolist() == [2, 2, 2, 2]


def test_cotta_trains_every_weight_and_restores_some(classifiers, frames):
    method = adapt(classifiers["group"], "cotta", window=4, views=2, confidence=1, restore=0.3)
    method.step(frames(4)[0])
    unchanged = method.learner.values == method.learner.source
    assert len(unchanged) == sum(parameter.numel() for parameter in classifiers["group"].parameters())
    assert 0.25 < unchanged.float().mean() < 0.5


def test_lora_warms_up_and_smooths_its_steps(classifiers, frames):
    images, labels = frames(64)
    cold = adapt(classifiers["group"], "lora", batch=4, anchor=0, learning_rate=0.01)
    warm = adapt(classifiers["group"], "lora", source=[(images, labels)])
    torch.testing.assert_close(cold.predict(images), classifiers["group"](images).detach())
    cold_loss, warm_loss = (
        torch.nn.functional.cross_entropy(m.predict(images), labels) for m in (cold, warm)
    )
    assert warm_loss < 0.9 * cold_loss
    cold.step(images[:4])
    # Adam's first step is one learning rate long, and the average takes a tenth of it.
    assert cold.up.detach().abs().max() == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize("loss", ["entropy", "alignment", "sar", "rem", "palm", "mine"])
def test_each_lora_loss_changes_the_gradient(loss, classifiers, frames, monkeypatch):
    monkeypatch.setitem(LOSSES, "mine", None)
    register_loss("mine")(lambda batch: batch.forward(batch.augment(batch.images)).square().mean())
    gradients = []
    for weights in ({}, {loss: 1}, {loss: 2}):
        method = adapt(classifiers["batch"], "lora", source=[frames(32, seed=1)], batch=4, **weights)
        method.step(frames(4)[0])
        gradients.append(method.state["optimiser.first_moment"])
    plain, once, twice = gradients
    assert (once - plain).abs().max() > 1e-4
    torch.testing.assert_close(twice - plain, 2 * (once - plain), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 33, 47)])
def test_augmentation_depends_on_seed_and_view_alone(shape):
    images = torch.randint(256, (3, *shape), generator=torch.Generator().manual_seed(0)) / 255
    views = augment(images, seed=1, first_view=5)
    assert views.shape == images.shape and views.min() >= 0 and views.max() <= 1
    assert torch.equal(views[2:], augment(images[2:], seed=1, first_view=7))
    assert not torch.equal(views, augment(images, seed=2, first_view=5))
    assert torch.equal(augment(images, seed=1, first_view=5, strength=0), images)
