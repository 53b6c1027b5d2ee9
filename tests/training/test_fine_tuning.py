"""Fine-tuning a folded network, and the batches that it sees."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from bitfleet.data import Dataset, Split
from bitfleet.families.pretrained import network_at
from bitfleet.ordinary.network import Layer, Network
from bitfleet.ordinary.taps import choose_taps
from bitfleet.training import fine_tuning
from bitfleet.training.augmentation import augment
from bitfleet.training.camera import one_camera
from bitfleet.training.fine_tuning import FineTuner
from bitfleet.training.heads import slimmed, with_classes
from bitfleet.training.linear_probe import with_fitted_heads
from bitfleet.training.pruning import with_narrow_gates
from bitfleet.training.schedule import as_batch
from bitfleet.training.torch_network import TorchNetwork
from bitfleet.training.trainable import TrainableNetwork
from bitfleet.training.training import TrainingSettings

SIDES = (16, 32)
NO_IMAGES = np.zeros((0, 32, 32, 3), np.uint8)  # the test network has no gate to narrow


@pytest.fixture
def start(monkeypatch):
    timm = pytest.importorskip("timm")
    from bitfleet.training.pretrained import PretrainedNet

    torch.manual_seed(0)
    body = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 12), nn.ReLU(), nn.Linear(12, 2)),
    )
    body.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: body)
    return PretrainedNet("resnet18").exported(SIDES)


def tuner(start, split):
    network = network_at(start, SIDES[-1])
    return FineTuner(start.name, SIDES, network, slimmed(network), split)


@pytest.mark.parametrize("faintness", [1, 1e-3])
def test_a_new_class_is_told_apart_before_the_body_moves_however_small_the_features(start, faintness):
    labels = np.arange(48) % 3
    images = np.random.default_rng(0).integers(0, 100, (48, 32, 32, 3), np.uint8)
    images[np.arange(48), ..., labels] += 150
    layers = list((network := with_classes(network_at(start, 32), 3, kept=2)).layers)
    body_end = network.convolutions()[1] - 1
    weights, bias = (faintness * array for array in layers[body_end].arrays)
    layers[body_end] = replace(layers[body_end], weights=weights, bias=bias)
    slim = slimmed(replace(network, layers=tuple(layers)))
    tuning = FineTuner(start.name, SIDES, network, None, split := Split(images, labels))
    for fitted in network_at(tuning.result(NO_IMAGES)[0], 32), *with_fitted_heads([slim], split, SIDES):
        probabilities = TorchNetwork(fitted)(as_batch(images)).softmax(1)
        assert probabilities[np.arange(48), labels].min() > 0.7


def test_the_network_learns_with_and_without_its_wide_layer(start):
    images = np.random.default_rng(0).integers(0, 100, (32, 32, 32, 3), np.uint8)
    images[1::2, ..., 0] += 150
    tuning = tuner(start, split := Split(images, np.arange(32) % 2))
    tuning.train(
        Dataset("reds", ("a", "b"), (32, 32, 3), split, split, split), TrainingSettings(60, None, "none")
    )
    wide, slim = (network_at(each, 32) for each in tuning.result(NO_IMAGES))
    assert (len(wide.convolutions()), len(slim.convolutions())) == (4, 3)
    for network in (wide, slim):
        assert np.array_equal(TorchNetwork(network)(as_batch(images)).argmax(1), split.labels)
        grown = TorchNetwork(with_classes(network, 3, kept=2))(as_batch(images))
        assert torch.allclose(grown[:, :2], TorchNetwork(network)(as_batch(images)), atol=1e-5)


@pytest.mark.parametrize("kind", ["camera", "mix", "shift"])
def test_augmentation_keeps_a_mark_at_the_edge_in_view(kind):
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 48, 48)
    images[:100, :, :3, 20:26] = images[100:, :, -3:, -3:] = 1
    lost = [
        (augment(images, kind, True, 0, keeps).amax((1, 2, 3)) < 0.2).float().mean()
        for keeps in (True, False)
    ]
    assert lost[0] < 0.03 and lost[1] > 0.1


def test_narrowing_a_gate_keeps_its_output():
    rng = np.random.default_rng(0)

    def dense(source, outputs, inputs):
        weights, bias = (
            rng.normal(0, inputs**-0.5, size).astype("f") for size in ((outputs, 1, 1, inputs), outputs)
        )
        return Layer("convolution", (source,), weights=weights, bias=bias)

    gate = (
        Layer("global_mean", (0,)),
        dense(1, 160, 3),
        Layer("clip", (2,), numbers=(0, np.inf)),
        dense(3, 5, 160),
    )
    images = rng.integers(0, 256, (200, 1, 1, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    network = Network((16, 16, 3), gate)
    narrow = with_narrow_gates(network, images[:100], [16])
    before, after = (TorchNetwork(each)(as_batch(images[100:])).detach() for each in (network, narrow))
    assert narrow.shapes[3][2] == 96 and (after - before).std() < 0.02 * before.std(0).mean()


def test_an_interrupted_run_resumes_to_the_same_network(start, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    split = Split(rng.integers(0, 256, (64, 32, 32, 3), np.uint8), np.arange(64) % 2)
    dataset = Dataset("noise", ("a", "b"), shape=(32, 32, 3), train=split, held_out=split, test=split)
    settings = TrainingSettings(epochs=5, augmentation="camera")
    unbroken, resumed = tuner(start, split), tuner(start, split)
    unbroken.train(dataset, settings)

    def interrupt(status):
        if status.progress == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuner(start, split).train(dataset, settings, tmp_path / "checkpoint", interrupt)
    resumed.train(dataset, settings, tmp_path / "checkpoint")
    assert (
        resumed.result(NO_IMAGES)[0].onnx
        == unbroken.result(NO_IMAGES)[0].onnx
        != tuner(start, split).result(NO_IMAGES)[0].onnx
    )

    monkeypatch.setattr(fine_tuning, "ADAPTED_SHARE", 0)
    never_adapted = tuner(start, split)
    never_adapted.train(dataset, settings)
    assert never_adapted.result(NO_IMAGES)[0].onnx != unbroken.result(NO_IMAGES)[0].onnx


@torch.no_grad()
def test_mapping_back_undoes_a_veil_at_each_size(start):
    network = network_at(start, SIDES[-1])
    net = TrainableNetwork(network, choose_taps(network))
    batches = [torch.rand(16, 3, side, side) ** power for side, power in zip(SIDES, (1, 3), strict=True)]
    clean = [net.logits(images, net.remember) for images in batches]
    for images, expected in zip(batches, clean, strict=True):
        assert torch.allclose(net.logits(0.3 * images + 0.6, net.map_back), expected, atol=1e-3)
        assert not torch.allclose(net.logits(0.3 * images + 0.6, lambda _, x: x), expected, atol=1e-2)


@pytest.mark.parametrize("seed", range(20))
def test_one_camera_spoils_every_image_alike(seed):
    torch.manual_seed(seed)
    images = torch.rand(1, 3, 48, 48).repeat(6, 1, 1, 1)
    spoiled = one_camera(images)
    assert spoiled.min() >= 0 and spoiled.max() <= 1 and torch.equal(images[0], images[-1])
    roughness = spoiled.diff(dim=3).abs().mean((1, 2, 3))
    assert not torch.equal(spoiled, images) and roughness.max() < 1.3 * roughness.min()


def test_the_stored_network_adapts_at_the_tensors_that_it_was_trained_to(start):
    split = Split(np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8), np.arange(8) % 2)
    before, after = (
        network_at(each, SIDES[-1]) for each in (start, tuner(start, split).result(NO_IMAGES)[0])
    )
    assert [layer.kind for layer in after.layers] == [layer.kind for layer in before.layers]
    assert choose_taps(after) == choose_taps(before) and after.shapes[choose_taps(after)[0]][2] == 8
