import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from bitfleet import BitfleetError, Runtime
from bitfleet.data import Dataset, Split
from bitfleet.model import SearchSpace, random_supernet
from bitfleet.runtime import calibrate
from bitfleet.training import schedule
from bitfleet.training.augmentation import AUGMENTATIONS, augment
from bitfleet.training.elastic import ElasticNet, untrained_supernet
from bitfleet.training.optimiser import orthogonalised
from bitfleet.training.schedule import as_batch
from bitfleet.training.training import TrainingSettings, _batch, train, train_subnet


def stripes(count, seed):
    """Noisy horizontal or vertical stripes."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    lines = rng.integers(0, 200, (count, 8, 1, 1)).repeat(8, 2)
    images = np.where(labels[:, None, None, None], lines, lines.swapaxes(1, 2))
    return Split((images + rng.integers(0, 50, images.shape)).astype(np.uint8), labels)


DATASET = Dataset("stripes", ("down", "across"), (8, 8, 1), stripes(32, 0), stripes(64, 1), stripes(64, 2))


def accuracy(supernet, architecture):
    model = calibrate(supernet.extract(architecture), DATASET.held_out.images, DATASET.held_out.labels)
    return (Runtime(model, "source").predict(DATASET.test.images).argmax(1) == DATASET.test.labels).mean()


def test_training_teaches_both_ends_of_the_space():
    supernet = train(DATASET, TrainingSettings(epochs=30, augmentation="shift"))
    assert accuracy(supernet, supernet.space.largest()) > 0.85
    assert accuracy(supernet, supernet.space.smallest()) > 0.85


def test_a_subnet_learns_on_its_own():
    start = untrained_supernet(SearchSpace.for_input(DATASET.shape, 2), DATASET.labels)
    architecture = start.space.smallest()
    trained = train_subnet(start, architecture, DATASET, TrainingSettings(epochs=50, augmentation="shift"))
    assert accuracy(start, architecture) < 0.7 < 0.85 < accuracy(trained, architecture)


def test_orthogonalising_evens_out_the_singular_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(32, 200), full_matrices=False)
    result = orthogonalised(left * torch.logspace(0, -1.5, 32) @ right)
    spectrum = left.T @ result @ right.T
    assert spectrum.diagonal().min() > 0.6 and spectrum.diagonal().max() < 1.3
    assert spectrum.fill_diagonal_(0).abs().max() < 1e-2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_computes_what_the_cpu_does():
    supernet = random_supernet(SearchSpace.for_input(DATASET.shape, 2))
    images, architecture = as_batch(DATASET.test.images), supernet.space.smallest()
    on_gpu = ElasticNet(supernet).cuda()(images.cuda(), architecture).cpu()
    assert (on_gpu - ElasticNet(supernet)(images, architecture)).abs().median() < 0.05


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # CUDA's sums are not repeatable
    settings, checkpoint = TrainingSettings(epochs=3), tmp_path / "run.checkpoint"

    def interrupt(status):
        if status.epochs == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(DATASET, settings, checkpoint=checkpoint, report=interrupt)
    with pytest.raises(BitfleetError, match="different data"):
        train(replace(DATASET, train=stripes(32, 9)), settings, checkpoint=checkpoint)
    reports = []
    resumed = train(DATASET, settings, checkpoint=checkpoint, report=reports.append)

    assert [status.epochs for status in reports] == [3]
    for name, tensor in train(DATASET, settings).tensors.items():
        np.testing.assert_array_equal(resumed.tensors[name], tensor)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9] + bytes(range(9)))
    with pytest.raises(BitfleetError, match="damaged"):
        train(DATASET, settings, checkpoint=checkpoint)


def test_minutes_end_the_schedule():
    reports = []
    train(DATASET, TrainingSettings(epochs=1e9, minutes=1e-4), report=reports.append)
    assert reports[-1].progress == 1


def test_fine_tuning_keeps_the_body_and_replaces_the_head():
    base = random_supernet(SearchSpace.for_input(DATASET.shape, 7))
    tuned = train(DATASET, TrainingSettings(epochs=1), base)
    assert tuned.labels == DATASET.labels
    assert tuned.tensors["head_weights"].shape == (2, 256)
    before, after = (supernet.tensors["stage1_0_latent"] >= 0 for supernet in (base, tuned))
    assert np.mean(before == after) > 0.9


def test_an_extracted_subnet_computes_its_supernet_path():
    supernet, rng = random_supernet(SearchSpace.for_input(DATASET.shape, 2)), random.Random(0)
    net, split = ElasticNet(supernet), DATASET.held_out
    for name, tensor in net.to_supernet().tensors.items():
        np.testing.assert_array_equal(tensor, supernet.tensors[name], strict=True)
    for architecture in [replace(supernet.space, monotonic=False).sample(rng) for _ in range(6)]:
        model = calibrate(supernet.extract(architecture), split.images, split.labels)
        expected = net(as_batch(split.images), architecture).detach().numpy()
        assert np.median(np.abs(Runtime(model, "source").predict(split.images) - expected)) < 0.02


def test_rare_classes_are_repeated_and_no_image_is_skipped():
    labels = np.array([0] * 400 + [1] * 4)
    order = schedule.epoch_order(labels, seed=0, epoch=0)
    assert set(order) == set(range(404))
    assert np.bincount(labels[order]).tolist() == [400, 40]


@pytest.mark.parametrize("kind", AUGMENTATIONS)
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 33, 20)])
def test_augmentation_keeps_shape_and_range_and_its_input(kind, shape):
    torch.manual_seed(0)
    images = torch.rand(32, *shape)
    before = images.clone()
    augmented = augment(images, kind)
    assert augmented.shape == images.shape and augmented.min() >= 0 and augmented.max() <= 1 + 1e-6
    assert torch.equal(images, before)
    assert torch.equal(augmented, images) == (kind == "none")


def test_a_deeper_supernet_starts_new_classes_in_the_standard_space_and_keeps_its_own():
    standard = SearchSpace.for_input(DATASET.shape, len(DATASET.labels))
    deeper = replace(standard, stages=tuple(each._replace(depth=each.depth + 1) for each in standard.stages))
    base, settings = random_supernet(deeper), TrainingSettings(epochs=0.01)
    tuned = train(DATASET, settings, base)
    assert tuned.space == standard
    assert np.mean((tuned.tensors["stage1_0_latent"] >= 0) == (base.tensors["stage1_0_latent"] >= 0)) > 0.9
    assert train(DATASET, settings, replace(base, labels=DATASET.labels)).space == deeper


def test_a_camera_batch_is_spoiled_as_a_whole_or_nearly_clean():
    grey = Split(np.full((32, 16, 16, 3), 60, np.uint8), np.arange(32) % 2)
    dataset = Dataset("grey", ("a", "b"), (16, 16, 3), grey, grey, grey)
    torch.manual_seed(0)
    batches = [_batch(dataset, np.arange(32), TrainingSettings(augmentation="camera"))[0] for _ in range(100)]
    spoiled = np.array([((x - 60 / 255).abs().flatten(1).amax(1) > 1e-3).float().mean() for x in batches])
    assert np.all((spoiled > 0.9) | (spoiled < 0.25)) and 0.15 < np.mean(spoiled > 0.9) < 0.4
