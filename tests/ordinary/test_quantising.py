"""The int8 network answers as the float one does, even where channels differ a thousandfold."""

from dataclasses import replace

import numpy as np
import pytest

from bitfleet.families.pretrained import graph_of_any_size, network_at
from bitfleet.graphs.replay import plain_logits
from bitfleet.model.supernet import Pretrained
from bitfleet.ordinary.int8_network import with_image_centred
from bitfleet.ordinary.int8_reference import run_int8
from bitfleet.ordinary.int8_steps import steps_of
from bitfleet.ordinary.taps import choose_taps
from bitfleet.quantising import quantise
from bitfleet.quantising.equalising import equalised, with_gates_as_clips
from bitfleet.quantising.extents import measure_extents


def float_logits(network, images):
    return plain_logits(network)(images / np.float32(255))


def error_of(int8, network, images):
    expected = float_logits(network, images)
    return (run_int8(int8, images, choose_taps(network)).logits - expected).std() / expected.std(0).mean()


@pytest.mark.parametrize("seed", range(8))
def test_equalising_keeps_the_logits_and_rounding_comes_close(int8_tools, seed):
    network = with_image_centred(int8_tools.random_network(seed, most_side=28)[0])
    images = int8_tools.random_images(network.input_shape, 24)
    clipped = with_gates_as_clips(network)
    even, _ = equalised(clipped, steps_of(clipped, ()), measure_extents(clipped, images))
    np.testing.assert_allclose(float_logits(even, images), float_logits(network, images), atol=1e-4)
    assert error_of(quantise(network, images), network, images) < 0.15


def test_an_equalised_network_keeps_its_layers_in_a_supernet(int8_tools):
    """Reflux stores it there."""
    b = int8_tools.Builder(np.random.default_rng(0), (16, 16, 3))
    b.convolve(b.add("global_mean", b.convolve(b.add("hard_swish", b.convolve(0, 8, (3, 3))), 8)), 4)
    network = quantise(b.network, int8_tools.random_images((16, 16, 3), 8)).network
    stored = network_at(Pretrained("tiny", graph_of_any_size(network), (16,)), 16)
    assert [layer.kind for layer in stored.layers] == [layer.kind for layer in network.layers]
    np.testing.assert_allclose(stored.layers[1].weights, network.layers[1].weights)


@pytest.mark.parametrize("activation", [("clip", (0, np.inf)), ("clip", (0, 6)), ("hard_swish", ())])
def test_faint_channels_with_a_large_gain_behind_them_survive(int8_tools, activation):
    """Pretrained MobileNets have such stems."""
    b, sizes = (
        int8_tools.Builder(np.random.default_rng(0), (36, 36, 3)),
        np.geomspace(0.03, 6, 16, dtype="f4"),
    )
    x = b.add(activation[0], b.convolve(0, 16, (3, 3)), numbers=activation[1])
    b.convolve(b.add("global_mean", b.convolve(b.convolve(x, None, (3, 3), 2), 16)), 4)
    stem, activated, depthwise, *rest = b.network.layers
    stem = replace(stem, weights=(stem.weights.T * sizes).T, bias=stem.bias * sizes)
    depthwise = replace(depthwise, weights=(depthwise.weights.T / sizes).T)
    network = replace(b.network, layers=(stem, activated, depthwise, *rest))
    seen, unseen = (int8_tools.random_images((36, 36, 3), count, count) for count in (64, 16))
    plain = error_of(int8_tools.plainly_quantised(network, seen), network, unseen)
    assert error_of(quantise(network, seen), network, unseen) < min(0.05, plain / 3)
