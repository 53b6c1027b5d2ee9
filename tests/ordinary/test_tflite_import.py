"""Files from TensorFlow's own converter are read exactly, without TensorFlow."""

from pathlib import Path

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.reading import image_input, load_onnx, translate
from bitfleet.graphs.replay import plain_logits

FILES = Path(__file__).parent / "keras_files"


def network_of(source):
    graph = load_onnx(source)
    return translate(graph, image_input(graph).sides or (14, 22))


@pytest.mark.parametrize("name", ["flattened", "mobilenet-float16", "shuffled", "shuffled-any-size"])
def test_the_network_gives_litert_s_logits(name):
    network, _, logits = network_of(FILES / f"{name}.tflite")
    image = np.random.default_rng(0).uniform(0, 255, (1, *network.input_shape)).astype("f4")
    expected = LiteRt((FILES / f"{name}.tflite").read_bytes(), keeps_tensors=True).tensor(int(logits), image)
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(plain_logits(network)(image), expected, atol=1e-3 * np.abs(expected).max())


def test_keras_s_spelled_out_gates_become_single_layers():
    kinds = [layer.kind for layer in network_of(FILES / "mobilenet-float16.tflite").network.layers]
    assert [kinds.count(kind) for kind in ("hard_sigmoid", "hard_swish", "affine", "pad")] == [1, 2, 1, 0]


def test_a_quantised_file_is_called_that():
    with pytest.raises(BitfleetError, match=r"int8-weights\.tflite is quantised\. Give the float model"):
        load_onnx(FILES / "int8-weights.tflite")


def test_a_damaged_file_is_read_or_refused_in_words():
    content, rng, refused = (FILES / "shuffled.tflite").read_bytes(), np.random.default_rng(0), 0
    for _ in range(30):
        damaged = np.frombuffer(content, "u1").copy()
        damaged[rng.integers(8, len(content), 4)] = rng.integers(0, 256, 4)
        try:
            network_of(damaged.tobytes())
        except BitfleetError:
            refused += 1
    assert refused > 5
    with pytest.raises(BitfleetError, match="damaged TFLite file"):
        load_onnx(content[: len(content) // 2])
