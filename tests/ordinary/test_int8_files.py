"""Stock runtimes compute from an int8 file what the int8 network does, but for their further roundings."""

import numpy as np
import pytest

from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.int8_lowering import StockNetwork
from bitfleet.graphs.int8_onnx import int8_onnx
from bitfleet.graphs.int8_tflite import int8_tflite
from bitfleet.graphs.tflite_file import TYPES, read_tflite
from bitfleet.ordinary.int8_reference import run_int8


@pytest.mark.parametrize("seed", range(10))
def test_both_formats_give_the_networks_logits(int8_tools, seed):
    network, _ = int8_tools.random_network(seed)
    images = int8_tools.random_images(network.input_shape, 6)
    int8 = int8_tools.plainly_quantised(network, images, headroom=1.2)
    stock, expected = StockNetwork(int8), run_int8(int8, images).logits
    tflite, (scale, zero) = int8_tflite(stock, {}), stock.grids[-1]
    for engine, flip in (LiteRt(tflite), 128), (OnnxRuntime(int8_onnx(stock, {})), 0):
        fed = (images ^ flip).view("i1" if flip else "u1")
        levels = np.concatenate([engine({"image": image[None]})["logits"] for image in fed]).view("u1") ^ flip
        np.testing.assert_allclose((levels - float(zero)) * scale, expected, atol=8 * scale)
    assert {tensor.type for tensor in read_tflite(tflite).subgraphs[0].tensors} == {
        TYPES["int8"],
        TYPES["int32"],
    }
