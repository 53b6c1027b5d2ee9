"""The core against the torch layers that define the network."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from other_engines.probes import block_sums

from bitfleet.data import load_dataset
from bitfleet.model import Architecture, Block, SearchSpace, Stem, random_model
from bitfleet.runtime import Runtime, calibrate

torch = pytest.importorskip("torch")

from bitfleet.training.layers import binary_convolution, sign  # noqa: E402
from bitfleet.training.subnet_module import SubnetModule  # noqa: E402

SIZES = [(1, 1), (1, 6), (2, 5), (3, 4), (7, 7), (5, 14), (9, 3), (16, 16), (13, 23)]
WIDTHS = [(32, 32, 1), (64, 96, 1), (96, 64, 1), (64, 64, 2), (128, 192, 2), (256, 128, 4), (288, 64, 1)]


def one_block(size, in_width, block, seed=0):
    return random_model(Architecture((*size, 1), 2, Stem(in_width, 1, 1), (block,)), seed)


def torch_sums(model, values):
    block = SubnetModule(model).blocks[0]
    signs = sign(block.norm_in(torch.tensor(values).permute(2, 0, 1)[None]))
    return binary_convolution(signs, block.weights, block.block)[0].permute(1, 2, 0).detach().numpy()


def as_tensor(images):
    return torch.tensor(images).permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize(("kernel", "stride"), list(itertools.product([1, 3, 5], [1, 2])))
def test_integer_sums_equal_torch_for_every_layer_shape(kernels, kernel, stride):
    rng = np.random.default_rng(0)
    for size, (in_width, width, groups) in itertools.product(SIZES, WIDTHS):
        model = one_block(size, in_width, Block(width, kernel, groups, stride))
        # Far enough from each threshold that rounding cannot decide a sign.
        scale, shift = model.norms[1].folded()
        values = ((rng.choice([-1, 1], (*size, in_width)) - shift) / scale).astype(np.float32)
        sums = block_sums(Runtime(model, "source", kernels=kernels), 0, values)
        np.testing.assert_array_equal(sums, torch_sums(model, values), str(model.architecture))


def test_ties_and_negative_and_zero_gamma_follow_torch(kernels):
    model = one_block((5, 6), 64, Block(64))
    gamma = np.resize(np.float32([1, -1, 0, -0.0, 2]), 64)
    beta = np.resize(np.float32([0, 0, -0.0, 1, -1, 0, 0]), 64)
    norm = replace(model.norms[1], gamma=gamma, beta=beta, mean=np.zeros(64, np.float32))
    model = replace(model, norms=(model.norms[0], norm, *model.norms[2:]))
    values = np.random.default_rng(0).choice(np.float32([0, -0.0, 5, -5]), (5, 6, 64))
    sums = block_sums(Runtime(model, "source", kernels=kernels), 0, values)
    np.testing.assert_array_equal(sums, torch_sums(model, values))


@pytest.mark.parametrize("kernel", [1, 3, 5])
@pytest.mark.parametrize(("weight", "value"), list(itertools.product([1, -1], [100, -100])))
def test_the_largest_sums_do_not_overflow(kernels, kernel, weight, value):
    model = one_block((6, 6), 1280, Block(96, kernel))
    norm = replace(model.norms[1], gamma=np.ones(1280, np.float32))
    weights = np.full_like(model.block_weights[0], weight)
    model = replace(model, block_weights=(weights,), norms=(model.norms[0], norm, *model.norms[2:]))
    values = np.full((6, 6, 1280), value, np.float32)
    sums = block_sums(Runtime(model, "source", kernels=kernels), 0, values)
    assert sums[3, 3, 0] == 1280 * kernel**2 * weight * np.sign(value)
    np.testing.assert_array_equal(sums, torch_sums(model, values))


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture((9, 13, 1), 3, Stem(32, 3, 1), (Block(192, 3), Block(64, 5, 2, 2), Block(96, 1))),
        Architecture((17, 10, 4), 7, Stem(32, 5, 2), (Block(224, 3, 1, 2), Block(224, 3, 7, 2))),
        Architecture((8, 8, 2), 2, Stem(96, 4, 4), (Block(32, 1, 1, 2), Block(32, 3, 1, 2))),
        Architecture((70, 66, 3), 11, Stem(32, 4, 4), (Block(64, 3), Block(64, 3, 2, 2), Block(32, 3, 1, 2))),
    ],
    ids=str,
)
def test_logits_follow_torch(kernels, noise, architecture):
    model, images = random_model(architecture), noise(9, architecture.input_shape)
    expected = SubnetModule(model)(as_tensor(images)).detach().numpy()
    errors = np.abs(Runtime(model, "source", kernels=kernels).predict(images) - expected).max(1)
    # Rounding flips a sign now and then, so not every image agrees.
    assert np.sort(errors)[-3] < 1e-4


def test_top_class_agrees_with_torch_on_real_images():
    dataset = load_dataset("fashion-mnist")
    space = SearchSpace.for_input(dataset.shape, len(dataset.labels))
    agreements = []
    for seed in range(4):
        model = random_model(space.sample(random.Random(seed)), seed)
        model = calibrate(model, dataset.held_out.images[:100], dataset.held_out.labels[:100])
        images = dataset.held_out.images[200 * seed :][:200]
        with torch.no_grad():
            expected = SubnetModule(model)(as_tensor(images)).argmax(1).numpy()
        assert len(set(expected)) > 3
        agreements.append(Runtime(model, "source").predict(images).argmax(1) == expected)
    assert np.mean(agreements) >= 0.995


def test_calibration_measures_what_torch_sees(model, noise):
    images, labels = noise(60, (14, 12, 3)), np.arange(60) % 5
    module, inputs = SubnetModule(model), []
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(
                lambda _, values: inputs.append(values[0].detach().double().numpy())
            )
    module(as_tensor(images))
    for index, (norm, values) in enumerate(zip(model.norms, inputs, strict=True)):
        deviation = values.std((0, 2, 3))
        np.testing.assert_allclose((norm.mean - values.mean((0, 2, 3))) / deviation, 0, atol=0.02)
        np.testing.assert_allclose(norm.variance, deviation**2, rtol=0.03)
        assert (norm.class_mean is not None) == (index in range(0, model.architecture.prior_norm_count, 2))
    by_class = np.stack([inputs[0][labels == label] for label in range(5)])
    first = model.norms[0]
    np.testing.assert_allclose(first.class_mean, by_class.mean((1, 3, 4)), atol=1e-5)
    np.testing.assert_allclose(first.class_square, (by_class**2).mean((1, 3, 4)), rtol=1e-4)
    np.testing.assert_allclose(first.spread, by_class.mean((3, 4)).var(1, ddof=1).mean(0), rtol=1e-3)
