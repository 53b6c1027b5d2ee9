import numpy as np
import pytest

from bitfleet.ordinary.int8_network import lacking, quad_sums, round_weights
from bitfleet.ordinary.int8_reference import run_int8
from bitfleet.ordinary.network import Layer


@pytest.mark.parametrize("seed", range(12))
def test_the_reference_follows_the_float_network_with_its_corrections(seed, int8_tools):
    network, taps = int8_tools.random_network(seed, 24)
    images, rng = int8_tools.random_images(network.input_shape, 4), np.random.default_rng(seed)
    assert lacking(network) is None
    widths = [network.shapes[tap][2] for tap in taps]
    corrections = [(rng.uniform(0.7, 1, n).astype("f4"), rng.normal(0, 0.03, n).astype("f4")) for n in widths]
    corrected = network
    for tap, (scale, shift) in reversed(list(zip(taps, corrections, strict=True))):
        corrected = corrected.with_layer_after(tap, Layer("affine", (tap,), weights=scale, bias=shift))
    int8 = int8_tools.plainly_quantised(network, images, headroom=1.5)
    for given, twin in ((None, network), (corrections, corrected)):
        features = int8_tools.float_tensors(twin, images)[-2]
        error = run_int8(int8, images, taps, given).features - features
        assert np.linalg.norm(error) < 0.08 * np.linalg.norm(features)


def test_narrow_weights_keep_every_quad_within_16_bits():
    weights = np.random.default_rng(0).normal(0.5, 1, (300, 1, 3, 7)).astype("f4")
    rounded, scales = round_weights(weights, narrow=True)
    assert 120 < quad_sums(np.rint(rounded / scales[:, None, None, None])).max() <= 128
    assert quad_sums(np.array([[1, 2, 4, 8, 16, 32, -64, -100]], "i1")).item() == 164


def test_a_network_with_a_grouped_convolution_is_told_so(int8_tools):
    b = int8_tools.Builder(np.random.default_rng(0), (8, 8, 4))
    x = b.add("convolution", 0, weights=b.floats(6, 1, 1, 2), bias=b.floats(6))
    b.convolve(b.add("global_mean", x), 3)
    assert lacking(b.network) == "a grouped convolution"
