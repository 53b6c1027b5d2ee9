import importlib
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from bitfleet import BitfleetError, Runtime
from bitfleet.data import Dataset, Split
from bitfleet.graphs.reading import load_onnx, onnx_file, translate
from bitfleet.graphs.replay import add_network, new_graph, plain_logits
from bitfleet.importer import Preprocessing, import_model, importer
from bitfleet.importer.class_names import read_class_names
from bitfleet.importer.diagnosis import better_reading

SORTED = ("Blue", "amber", "green", "grey")
CAFFE = Preprocessing(255, (103.939, 116.779, 123.68), bgr=True)


@pytest.fixture
def run_import(photos, tmp_path):
    command, app = importlib.import_module("bitfleet.cli.import"), typer.Typer()
    app.command(cls=command.Command)(command.import_command)

    def run(graph, *options):
        onnx.save(graph, tmp_path / "net.onnx")
        arguments = [tmp_path / "net.onnx", "--data", photos, "--out", tmp_path / "net.bfm", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output

    return run


@pytest.mark.parametrize(
    ("options", "channels_last"),
    [
        ("--mean 0.485 0.456 0.406 --std [0.229, 0.224, 0.225]", False),
        ("--mean 103.939,116.779,123.68 --bgr", True),
    ],
)
def test_the_model_gives_the_graphs_logits(
    run_import, fitted_graph, source, tools, tmp_path, options, channels_last
):
    preprocessing = CAFFE if "bgr" in options else tools.IMAGENET
    graph = fitted_graph(preprocessing, channels_last=channels_last)
    output = run_import(graph, "--float", *options.split())
    assert re.search(r"accuracy +(9\d|100)\.\d% on \d\d of your images \([^,]*\)\n", output)
    runtime, images = Runtime(tmp_path / "net.bfm", "source"), source[0][::20]
    pixels = preprocessing(images)
    expected = tools.run_onnx(graph, pixels if channels_last else pixels.transpose(0, 3, 1, 2))
    np.testing.assert_allclose(runtime.predict(images), expected, atol=2e-3)
    assert (runtime.labels, runtime.input_shape) == (SORTED, (24, 24, 3))


def test_near_chance_names_the_causes_and_the_cure_and_writes_nothing(run_import, fitted_graph, tmp_path):
    with pytest.raises(BitfleetError, match="near chance") as refusal:
        run_import(fitted_graph(Preprocessing(255)))
    for words in "with --range 255.", "range  ", "mean and deviation", "channel order", "class order":
        assert words in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--range", 1)])
def test_a_clearly_worse_preprocessing_is_refused_though_it_be_stated(run_import, fitted_graph, options):
    with pytest.raises(
        BitfleetError, match=r"scores [45]\d\.\d%.*nothing was written.* with --range 1 --bgr\."
    ):
        run_import(fitted_graph(Preprocessing(bgr=True)), *options)


@pytest.mark.slow
@pytest.mark.parametrize("order", [(1, 2, 3, 0), (0, 1, 3, 2)])
def test_another_class_order_is_found_and_then_taken(run_import, fitted_graph, tmp_path, order):
    graph, names = fitted_graph(Preprocessing(), order), [SORTED[label] for label in order]
    with pytest.raises(BitfleetError, match=f"in the order {', '.join(map(repr, names))}"):
        run_import(graph)
    (tmp_path / "labels.txt").write_text("\n".join(names))
    run_import(graph, "--labels", tmp_path / "labels.txt")
    assert list(Runtime(tmp_path / "net.bfm", "source").labels) == names


def test_two_swapped_classes_are_found_however_the_images_alternate():
    labels = np.arange(100) % 2
    sample = Split(np.zeros((100, 1, 1, 3), np.uint8), labels)
    reading = better_reading(
        lambda _, images: np.zeros(len(images), int), Preprocessing(), 1 - labels, sample, 2
    )
    assert (reading.accuracy, reading.order.tolist()) == (1, [1, 0])


def test_two_small_classes_in_another_order_overrule_a_guess_but_not_a_labels_file():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [480, 8, 8]))
    sample, answers = Split(np.zeros((496, 1, 1, 3), np.uint8), labels), np.array([0, 2, 1])[labels]
    arguments = lambda _, images: np.zeros(len(images), int), Preprocessing(), answers, sample, 3
    assert better_reading(*arguments, is_order_guessed=True).order.tolist() == [0, 2, 1]
    assert better_reading(*arguments) is None


def test_the_figure_leaves_out_near_copies_and_says_what_it_rests_on():
    held_out = Split(np.zeros((60, 1, 1, 3), np.uint8), np.arange(60) % 3)
    held_out.images[:, 0, 0, 0] = np.arange(60)
    dataset = Dataset("photos", ("a", "b", "c"), (1, 1, 3), None, held_out, held_out)
    checked = importer._sample(dataset, 60)
    is_copy = checked.images[:, 0, 0, 0] < 30

    def figure(answers, copies, is_guessed=True):
        marked = replace(dataset, near_copies={"held_out": np.arange(60) < copies})
        confusion, doubt = importer._figure(marked, checked, answers, is_guessed)
        return confusion.accuracy.value, confusion.accuracy.count, doubt

    assert figure(np.where(is_copy, checked.labels, (checked.labels + 1) % 3), 30, False) == (0, 30, "")
    assert figure(checked.labels, 0) == (1, 60, "")
    assert figure(checked.labels, 55)[2].startswith("at most")
    assert "guessed order of the classes is right" in figure(np.minimum(checked.labels, 1), 0)[2]


def test_a_graph_that_takes_int8_pixels_is_called_quantised(run_import, tools):
    s = tools.Sketch([1, 3, 24, 24], dtype=onnx.TensorProto.INT8)
    with pytest.raises(BitfleetError, match=r"is quantised\. Give the float model"):
        run_import(s.model(s.head(s.conv(s("DequantizeLinear", "x", 0.1), 8, 3), 8)))


@pytest.mark.slow
def test_a_tflite_file_gives_the_model_that_its_onnx_twin_does(fitted_graph, photos, source, tmp_path):
    network, graph = translate(fitted_graph(Preprocessing()), (24, 24)).network, new_graph("tflite")
    graph.vector_output("logits", add_network(graph, network, graph.image_input("image", (24, 24, 3))))
    (tmp_path / "net.tflite").write_bytes(graph.serialise({}))
    imported, images = import_model(tmp_path / "net.tflite", str(photos), int8=False), source[0][:5]
    found = Runtime(imported.model, "source").predict(images)
    np.testing.assert_allclose(found, plain_logits(network)(images / np.float32(255)), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("fit", ["whole", "crop"])
def test_the_fit_that_the_graph_was_trained_on_is_taken(fitted_graph, photos, tmp_path, fit):
    """Either bars at the sides mislead a model that sees them, or a crop leaves only a part of the object."""
    for path in photos.glob("*/*.png"):
        photo = Image.open(path)
        wide = photo.resize((240, 24)) if fit == "whole" else Image.new("RGB", (120, 24), (200, 140, 60))
        wide.paste((0, 0, 255) if fit == "whole" else photo, (118, 0, 122, 24) if fit == "whole" else (48, 0))
        (tmp_path / "wide" / path.parent.name).mkdir(parents=True, exist_ok=True)
        wide.save(tmp_path / "wide" / path.parent.name / path.name)
    onnx.save(fitted_graph(Preprocessing()), tmp_path / "net.onnx")
    notes = []
    model = import_model(
        tmp_path / "net.onnx", str(tmp_path / "wide"), Preprocessing(), say=notes.append
    ).model
    assert model.fit == fit and f"so --fit {fit} is taken" in " ".join(notes)


@pytest.mark.slow
def test_a_graph_of_any_size_takes_the_one_given(run_import, fitted_graph):
    assert "net@24:" in run_import(fitted_graph(Preprocessing(), sides=("h", "w")), "--size", 24)
    assert "net@24x23:" in run_import(fitted_graph(Preprocessing(), sides=("h", "w")), "--size", "24X23")
    for size, message in (30, "takes only 24x24"), ("24x", "HEIGHTxWIDTH"):
        with pytest.raises(BitfleetError, match=message):
            run_import(fitted_graph(), "--size", size)


@pytest.mark.slow
def test_one_sigmoid_output_stands_for_two_classes(fitted_graph, photos, tmp_path):
    graph = fitted_graph(Preprocessing())
    for tensor in graph.graph.initializer[-2:]:
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(values[..., 2:3] - values[..., 0:1], tensor.name))
    graph.graph.node.append(onnx.helper.make_node("Sigmoid", [graph.graph.output[0].name], ["p"]))
    graph.graph.output[0].name = "p"
    onnx.save(graph, tmp_path / "net.onnx")
    with pytest.raises(BitfleetError, match="2 outputs, but the data has 4 classes"):
        import_model(tmp_path / "net.onnx", str(photos))
    for name in "Blue", "green":
        (tmp_path / "two" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "two" / name).symlink_to(photos / name)
    assert import_model(tmp_path / "net.onnx", str(tmp_path / "two")).confusion.accuracy.value > 0.95


@pytest.mark.slow
def test_importing_and_running_need_no_torch(fitted_graph, photos, tmp_path):
    onnx.save(fitted_graph(Preprocessing()), tmp_path / "net.onnx")
    program = "import sys; sys.modules['torch'] = None; from bitfleet.cli.app import main; main()"
    for arguments in (
        ["import", "net.onnx", "--data", photos, "--out", "net.bfm"],
        ["run", "net.bfm", photos / "green"],
    ):
        done = subprocess.run(
            [sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    assert done.stdout.count(",green,") >= 48


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfcat\r\nred fox \r\n\r\n",
        "cat\nred fox\n".encode("utf-16"),
        b"0 cat\n1 red fox\n",
        b"1,red fox\n0,cat",
        *(
            json.dumps(each).encode()
            for each in (["cat", "red fox"], {"1": "red fox", "0": "cat"}, {"red fox": 1, "cat": 0})
        ),
    ],
)
def test_class_names_as_tools_save_them(tmp_path, content):
    (tmp_path / "labels").write_bytes(content)
    assert read_class_names(tmp_path / "labels") == ("cat", "red fox")


@pytest.mark.parametrize(
    "content", [b"cat\nCat\n", b"\xe9t\xe9\nhiver", b'{"0": "cat", "2": "fox"}', b"[[1]]"]
)
def test_class_names_that_are_unclear_are_refused(tmp_path, content):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(BitfleetError, match="labels"):
        read_class_names(tmp_path / "labels")


@pytest.mark.parametrize(
    "options", [(None, "1,2", None), (None, "nan", None), (None, None, "0"), (3, None, None)]
)
def test_impossible_preprocessing_is_refused(options):
    with pytest.raises(BitfleetError, match=r"^--"):
        Preprocessing.from_options(*options, bgr=False)


def test_external_data_is_read_only_from_the_models_folder(fitted_graph, tmp_path):
    path, whole = tmp_path / "model" / "net.onnx", fitted_graph()
    path.parent.mkdir()
    onnx.save(fitted_graph(), path, save_as_external_data=True, location="net.data", size_threshold=0)
    assert [each.raw_data for each in load_onnx(path).graph.initializer] == [
        each.raw_data for each in whole.graph.initializer
    ]

    outside = (path.parent / "net.data").rename(tmp_path / "net.data")
    with pytest.raises(BitfleetError, match="not beside it"):
        load_onnx(path)
    (path.parent / "link.data").symlink_to(outside)
    graph = onnx.load(path, load_external_data=False)
    for location in "../net.data", str(outside), "link.data":
        graph.graph.initializer[0].external_data[0].value = location
        path.write_bytes(graph.SerializeToString())
        with pytest.raises(BitfleetError, match="outside the model's folder"):
            load_onnx(path)


def test_the_size_limit_counts_external_data(fitted_graph, tmp_path, monkeypatch):
    path = tmp_path / "net.onnx"
    onnx.save(fitted_graph(), path, save_as_external_data=True, size_threshold=0)
    for limit, message in (path.stat().st_size + 100, "with its external data"), (100, "the limit is 100"):
        monkeypatch.setattr(onnx_file, "MOST_BYTES", limit)
        with pytest.raises(BitfleetError, match=message):
            load_onnx(path)


@pytest.mark.parametrize(("content", "hint"), [(b"", "damaged"), (b"PK\3\4", "torch")])
def test_other_files_are_named(tmp_path, content, hint):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(BitfleetError, match=f"not an ONNX or TFLite model.*{hint}"):
        load_onnx(tmp_path / "net.onnx")
