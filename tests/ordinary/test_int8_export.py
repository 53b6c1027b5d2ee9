"""`export --int8`, and the int8 models that `import` makes."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from bitfleet import BitfleetError, Runtime
from bitfleet.data import align_labels, load_dataset
from bitfleet.exporter import export_graph, int8_export, read_metadata
from bitfleet.graphs import numpy1
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.int8_lowering import StockNetwork
from bitfleet.graphs.int8_tflite import int8_tflite
from bitfleet.graphs.tflite_file import operator_names, read_tflite
from bitfleet.importer import import_model, precision
from bitfleet.model_files import fingerprint
from bitfleet.quantising import quantise


@pytest.fixture(scope="module")
def graph_file(fitted_graph, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "colours.onnx"
    onnx.save(fitted_graph(), path)
    return path


@pytest.fixture(scope="module")
def int8_model(graph_file, photos, tools):
    return import_model(graph_file, str(photos), tools.IMAGENET).model


def logits_of(path, images):
    """As an app reads the file, from its metadata alone."""
    is_onnx, grid = path.suffix == ".onnx", read_metadata(path)["logits"]
    engine = (OnnxRuntime if is_onnx else LiteRt)(path.read_bytes())
    pixels = images if is_onnx else (images.astype(int) - 128).astype(np.int8)
    levels = np.concatenate([engine({"image": image[None]})["logits"] for image in pixels])
    assert levels.dtype == pixels.dtype
    return (levels.astype(float) - grid["zero_point"]) * grid["scale"]


def test_import_makes_an_int8_model_that_answers_as_the_float_one(int8_model, model, streams):
    assert int8_model.int8 and not model.int8
    for frames in streams.clean, streams.shifted:
        own, expected = (
            Runtime(each).run(frames).argmax(1) == streams.labels for each in (int8_model, model)
        )
        assert own.mean() >= expected.mean() - 0.02 > 0.8


@pytest.mark.slow
def test_import_stays_float_where_int8_would_lose_and_says_so(graph_file, photos, tools, monkeypatch):
    def coarsely(network, images):
        fine = quantise(network, images)
        return replace(
            fine, grids=(*fine.grids[:2], *(g._replace(scale=g.scale * 120) for g in fine.grids[2:]))
        )

    monkeypatch.setattr(precision, "quantise", coarsely)
    notes = []
    imported = import_model(graph_file, str(photos), tools.IMAGENET, say=notes.append)
    assert imported.model.int8 is None and imported.confusion.accuracy.value > 0.9
    assert re.match(r"The model stays float, because int8 would cost it \d+\.\d points", notes[-1])


@pytest.mark.slow
def test_import_stays_float_with_a_layer_that_the_engine_lacks(fitted_graph, photos, tools, tmp_path):
    graph, notes = fitted_graph(), []
    next(node for node in graph.graph.node if node.op_type == "Relu").op_type = "LeakyRelu"
    onnx.save(graph, tmp_path / "net.onnx")
    assert (
        import_model(tmp_path / "net.onnx", str(photos), tools.IMAGENET, say=notes.append).model.int8 is None
    )
    assert "stays float, because it has a prelu layer" in notes[-1]


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_the_file_knows_a_class_that_was_taught(int8_model, source, tmp_path, format):
    (images, labels), runtime = source, Runtime(int8_model, "source")
    for frame in images[labels == 2][:10]:
        runtime.teach(frame, "lime")
    out = tmp_path / f"net.{format}"
    export_graph(int8_model, out, format, int8=True, state=runtime.state_bytes())
    found, expected = logits_of(out, images), runtime.predict(images)
    assert read_metadata(out)["labels"][4] == "lime" and np.mean(found[labels == 2].argmax(1) == 4) > 0.5
    assert (found - expected).std() < 0.25 * expected.std()  # this head magnifies rounded features 40 times


def test_a_float_model_is_quantised_on_the_given_images(model, source, tmp_path):
    (images, labels), out = source, tmp_path / "net.tflite"
    for options, message in ({}, "needs --images"), ({"adaptive": True}, "is frozen"):
        with pytest.raises(BitfleetError, match=message):
            export_graph(model, out, "tflite", int8=True, **options)
    assert export_graph(model, out, "tflite", int8=True, images=images).given.matching == len(images)
    assert np.mean(logits_of(out, images).argmax(1) == labels) > 0.95


def test_a_wrong_file_fails_its_check(int8_model, tmp_path, monkeypatch):
    integers = StockNetwork.integers
    monkeypatch.setattr(StockNetwork, "integers", lambda *given: (-(own := integers(*given))[0], *own[1:]))
    with pytest.raises(BitfleetError, match="failed its check"):
        int8_export.checked_int8_file(int8_model, "tflite", None)


@pytest.mark.slow
def test_an_int8_model_still_exports_a_float_graph_that_adapts(int8_model, streams, tmp_path):
    device, out = Runtime(int8_model), tmp_path / "net.onnx"
    device.run(streams.shifted[:100])
    export_graph(int8_model, out, "onnx", adaptive=True, state=device.state_bytes())
    assert read_metadata(out)["fingerprint"] == fingerprint(int8_model)
    export_graph(int8_model, out, "onnx", int8=True, state=device.state_bytes(), last_condition=True)
    assert np.mean(logits_of(out, streams.shifted).argmax(1) == streams.labels) > 0.8


@pytest.mark.slow
def test_reflux_gives_an_int8_model_back_in_int8(int8_model, photos, source):
    from bitfleet.fleet.reflux.ordinary_student import OrdinaryStudent

    dataset = align_labels(load_dataset(photos, (24, 24, 3), fit=int8_model.fit), int8_model.labels)
    trained, _ = OrdinaryStudent(int8_model, None, dataset.train).result(dataset)
    assert trained.architecture == int8_model.architecture and trained.int8
    assert np.mean(Runtime(trained, "source").predict(source[0]).argmax(1) == source[1]) > 0.9


@pytest.fixture(scope="module")
def mobilenet(int8_tools):
    """A stock file with MobileNetV3's kinds of layer, its images, and LiteRT's logits."""
    b = int8_tools.Builder(np.random.default_rng(0), (32, 32, 3))
    x = b.add("affine", 0, weights=np.full(3, 4, "f4"), bias=np.full(3, -2, "f4"))
    x = b.add("hard_swish", b.convolve(x, 16, (3, 3), 2))
    y = b.add(
        "clip",
        b.convolve(b.add("clip", b.convolve(x, 24), numbers=(0, 6)), None, (5, 5)),
        numbers=(0, np.inf),
    )
    gate = b.add("hard_sigmoid", b.convolve(b.add("global_mean", y), 24), numbers=(1 / 6, 0.5))
    x = b.add("add", x, b.convolve(b.add("multiply", y, gate), 16))
    b.convolve(b.add("global_mean", b.add("hard_swish", b.convolve(x, 32, (3, 3), 2))), 4)
    images = int8_tools.random_images((32, 32, 3), 8)
    content, pixels = int8_tflite(StockNetwork(quantise(b.network, images)), {}), (images ^ 128).view("i1")
    return content, pixels, [LiteRt(content)({"image": image[None]})["logits"] for image in pixels]


def test_xnnpack_takes_the_file_in_one_piece(mobilenet):
    interpreter = LiteRt(mobilenet[0]).interpreter
    (piece,) = (each for each in interpreter._get_ops_details() if each["op_name"] == "DELEGATE")
    assert interpreter.get_input_details()[0]["index"] in piece["inputs"]
    assert list(piece["outputs"]) == [interpreter.get_output_details()[0]["index"]]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["tflite-micro", "tflite-runtime"])
def test_other_tflite_runtimes_give_the_same_levels(mobilenet, engine):
    if not numpy1.has_package(engine.replace("-", "_")):
        pytest.skip(f"{engine} is missing; {numpy1.HOW_TO_MAKE}")
    content, pixels, expected = mobilenet
    with numpy1.Numpy1Engine(
        engine, content, str(Path(__file__).parents[1] / "exporter/old_engines.py")
    ) as run:
        found = [run({"image": image[None]})["logits"] for image in pixels]
    differences = np.abs(np.array(found, int) - expected)
    assert differences.max() <= 8 and differences.mean() < 2


@pytest.mark.slow
def test_vela_puts_every_operator_on_the_npu(mobilenet, tmp_path):
    pytest.importorskip("ethosu.vela")
    (tmp_path / "net.tflite").write_bytes(mobilenet[0])
    command = [sys.executable, "-m", "ethosu.vela", "net.tflite", "--accelerator-config", "ethos-u55-128"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert operator_names(read_tflite((tmp_path / "output/net_vela.tflite").read_bytes())) == ["ethos-u"]
