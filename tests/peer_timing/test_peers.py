"""`bench --peer`, with peers that name the nearest of three colours, and so need the right input."""

import dataclasses
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from typer.testing import CliRunner

from bitfleet import families
from bitfleet.cli.app import app
from bitfleet.data import CORRUPTIONS, load_dataset
from bitfleet.device_profiles.random_networks import random_network
from bitfleet.errors import BitfleetError
from bitfleet.graphs.tflite_graph import TfliteGraph
from bitfleet.importer.preprocessing import USUAL, Preprocessing
from bitfleet.model import Architecture, Block, Stem, random_model
from bitfleet.peer_timing import timing
from bitfleet.peer_timing.peer_file import PeerFile
from bitfleet.peer_timing.peer_reading import read_peer
from bitfleet.runtime import calibrate
from bitfleet.runtime.ordinary_calibration import calibrated_model

COLOURS = {"10": (90, 40, 30), "9": (190, 140, 130), "b": (30, 40, 90)}  # in the order of `sorted`
SIDE = 16


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for name, colour in COLOURS.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(6):
                pixels = rng.normal(colour, 25, (SIDE, SIDE, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / split / name / f"{split}{number}.png")
    return load_dataset(folder, (SIDE, SIDE, 3))


def nearest_colour(preprocessing, order=(0, 1, 2)):
    centres = preprocessing(np.uint8(list(COLOURS.values())))[list(order)]
    return centres, -(centres**2).sum(1) / 2


def onnx_peer(path, preprocessing, shape=("N", 3, SIDE, SIDE), dtype=TensorProto.FLOAT, order=(0, 1, 2)):
    weights, bias = (
        numpy_helper.from_array(*each)
        for each in zip(nearest_colour(preprocessing, order), "wb", strict=True)
    )
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node(
            "ReduceMean", ["floats"], ["colour"], axes=(2, 3) if shape[1] == 3 else (1, 2), keepdims=0
        ),
        helper.make_node("Gemm", ["colour", "w", "b"], ["scores"], transB=1),
    ]
    ends = (
        [helper.make_tensor_value_info("pixels", dtype, shape)],
        [helper.make_empty_tensor_value_info("scores")],
    )
    graph = helper.make_graph(nodes, "peer", *ends, [weights, bias])
    path.write_bytes(
        helper.make_model(
            graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)]
        ).SerializeToString()
    )
    return path


def int8_peer(path, preprocessing, step, zero_point):
    graph = TfliteGraph()
    shape = (1, SIDE, SIDE, 3)
    graph.file.inputs["in"] = graph.file.quantised(graph.file.tensor(shape, "int8", "in"), step, zero_point)
    image = graph.apply("DEQUANTIZE", shape, [graph.file.inputs["in"]], version=2)
    graph.vector_output("out", graph.dense(graph.spatial_mean(image), *nearest_colour(preprocessing)))
    path.write_bytes(graph.serialise({}))
    return path


def accuracy(path, photos, preprocessing=None, names=None):
    reading = read_peer(PeerFile(path, SIDE), photos, preprocessing, names)
    return np.mean(reading.answers(photos.test.images) == photos.test.labels)


@pytest.mark.parametrize("preprocessing", [*USUAL, Preprocessing(bgr=True)], ids=lambda each: each.options)
def test_a_usual_input_is_found(preprocessing, photos, tmp_path):
    assert accuracy(onnx_peer(tmp_path / "peer", preprocessing), photos) == 1


@pytest.mark.parametrize(
    ("preprocessing", "shape", "dtype"),
    [
        (Preprocessing(255), (1, SIDE, SIDE, 3), TensorProto.UINT8),
        (Preprocessing(255, (128,)), (1, SIDE, SIDE, 3), TensorProto.INT8),
        (Preprocessing(), ("N", 3, "H", "W"), TensorProto.FLOAT16),
    ],
)
def test_layouts_and_types(preprocessing, shape, dtype, photos, tmp_path):
    assert accuracy(onnx_peer(tmp_path / "peer", preprocessing, shape, dtype), photos) == 1


@pytest.mark.parametrize(
    ("preprocessing", "step", "zero"), [(Preprocessing(255), 1, -128), (USUAL[1], 0.0186, -14)]
)
def test_a_quantised_input_is_found(preprocessing, step, zero, photos, tmp_path):
    assert accuracy(int8_peer(tmp_path / "peer", preprocessing, step, zero), photos) == 1


def test_an_unusual_peer_is_refused_until_it_is_described(photos, tmp_path):
    odd = Preprocessing(1, (5.0,), (0.1,))
    path, names = onnx_peer(tmp_path / "peer", odd, order=(1, 2, 0)), ("9", "b", "10")
    with pytest.raises(BitfleetError, match=r"near chance.*--peer-mean.*--peer-labels"):
        accuracy(path, photos, odd, tuple(COLOURS))
    with pytest.raises(BitfleetError, match="3 outputs, but --peer-labels has 2"):
        accuracy(path, photos, odd, names[:2])
    assert accuracy(path, photos, odd, names) == 1


def test_two_swapped_classes_do_not_pass_for_a_poor_peer(photos, tmp_path):
    many = dataclasses.replace(photos, held_out=photos.held_out[np.arange(90) % 18])
    with pytest.raises(BitfleetError, match="in the order '10', 'b', '9'"):
        accuracy(onnx_peer(tmp_path / "peer", USUAL[0], order=(0, 2, 1)), many, USUAL[0])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("not a network"), "ONNX Runtime cannot open"),
        (
            lambda path: path.write_bytes(int8_peer(path, USUAL[0], 1, 0).read_bytes()[:99]),
            "LiteRT cannot open",
        ),
        (lambda path: onnx_peer(path, USUAL[0], (8, 3, SIDE, SIDE)), "8 images at once"),
    ],
)
def test_a_file_that_is_no_peer_is_refused(make, cause, tmp_path):
    make(tmp_path / "peer")
    with pytest.raises(BitfleetError, match=cause):
        PeerFile(tmp_path / "peer", SIDE)


@pytest.mark.parametrize("family", ["binary", "ordinary"])
def test_the_command_times_and_scores_both(family, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-4)
    names, train = photos.labels[::-1], photos.train
    if family == "binary":
        model = calibrate(
            random_model(Architecture(photos.shape, 3, Stem(32), (Block(32),))), train.images, train.labels
        )
        model = dataclasses.replace(model, labels=names)
    else:
        network = random_network("mobilenet-v2", SIDE, 3, np.random.default_rng(0), scale=0.3)
        model = calibrated_model("tiny", network, names, train.images, train.labels)
    families.save_model(model, "model.bfm")
    onnx_peer(tmp_path / "peer.onnx", USUAL[1], (1, 3, 12, 12))
    arguments = [
        "bench",
        "model.bfm",
        "--peer",
        "peer.onnx",
        "--data",
        photos.name,
        "--seconds",
        "0",
        "--out",
    ]
    for _ in range(2):  # its own figures may be replaced
        output = CliRunner().invoke(app, [*arguments, "speed.json"], catch_exceptions=False).output
    assert "--peer-mean 0.485,0.456,0.406" in output
    source, _, peer = json.loads((tmp_path / "speed.json").read_text())["model.bfm"]["engines"]
    answers = 2 - families.open_runtime(model, "source").run(photos.test.images).argmax(1)
    assert source["accuracy"]["clean"] == np.mean(answers == photos.test.labels)
    assert peer["accuracy"]["clean"] == 1 > peer["accuracy"]["corrupted"] > 0.5
    assert peer["scored_frames"] == {"clean": 18, "corrupted": 18 * len(CORRUPTIONS)}
    assert peer["median_seconds"] > 0
    with pytest.raises(BitfleetError, match="is an input"):
        CliRunner().invoke(app, [*arguments, "peer.onnx"], catch_exceptions=False)
