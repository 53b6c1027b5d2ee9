"""`bitfleet export` as users meet it, and its check against faults put in on purpose."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet import families
from bitfleet.cli.app import app
from bitfleet.data import PREPROCESSING
from bitfleet.device_profiles.random_networks import random_network, untrained_model
from bitfleet.errors import BitfleetError
from bitfleet.exporter import export_graph, network, read_metadata
from bitfleet.exporter.self_check import check_images, require_agreement
from bitfleet.graphs import larq_graph, numpy1
from bitfleet.graphs.onnx_graph import OnnxGraph
from bitfleet.method_reference.constants import RULE
from bitfleet.model import SearchSpace, random_model
from bitfleet.model.model_file import save_model
from bitfleet.runtime import Runtime

LABELS = ("chat noir", 'a "quoted", line\nbreak', "猫", "=1+1")


@pytest.fixture
def folder(tmp_path, monkeypatch, small_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(numpy1.VARIABLE, str(tmp_path / "no environment"))
    save_model(replace(small_model, labels=LABELS), "model.bfm")
    return tmp_path


def export(*arguments):
    return CliRunner().invoke(app, ["export", "model.bfm", *arguments], catch_exceptions=False).output


@pytest.mark.parametrize("options", ["onnx", "TFLite", "larq", "onnx --adaptive", "tflite --adaptive"])
def test_a_file_carries_its_labels_and_preprocessing(folder, options):
    output = export("--out", "new/file", "--format", *options.split())
    assert "Checked against the native runtime" in output
    assert ("standing in for Larq Compute Engine" in output) == (options == "larq")
    metadata = read_metadata("new/file")
    assert tuple(metadata["labels"]) == LABELS
    assert metadata["preprocessing"] == {
        "height": 10,
        "width": 14,
        "colour": "RGB",
        "fit": "crop",
        "steps": PREPROCESSING["crop"],
    }
    assert ("state" in metadata["inputs"]) == ("--adaptive" in options)


@pytest.mark.slow
def test_larq_is_checked_in_the_real_engine_where_it_exists(open_target, tmp_path, small_model):
    open_target("larq")
    assert export_graph(small_model, tmp_path / "file", "larq").checked_in == "Larq Compute Engine"


def test_own_images_are_checked_too(folder):
    (folder / "photos").mkdir()
    for number, image in enumerate(check_images((30, 20, 3), 3)):
        Image.fromarray(image).save(f"photos/{number}.png")
    assert "photos: 3 images" in export("--format", "onnx", "--out", "file", "--images", "photos")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("larq --out new --adaptive", "for onnx and tflite"),
        ("onnx --out old --method ebar", "is for c, android and web"),
        ("onnx --out old --state other.bfstate", "other.bfstate"),
        ("onnx --out old --state model.bfm", "model.bfm"),
        ("onnx --out old --images .", "holds no images"),
        ("onnx --out ./model.bfm", "is an input"),
        ("onnx --out other.bfstate --state other.bfstate", "is an input"),
        ("onnx --out other.bfstate", "not an earlier onnx export"),
        ("tflite --out old", "not an earlier tflite export"),
        ("c --out old", "needs a folder"),
        ("onnx --out .", "is a folder"),
    ],
)
def test_a_refusal_changes_nothing(folder, small_model, options, message):
    (folder / "old").write_bytes(OnnxGraph().serialise({}))
    Runtime(random_model(small_model.architecture, seed=1)).save_state("other.bfstate")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(BitfleetError, match=message):
        export("--format", *options.split())
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_only_an_earlier_export_is_replaced_unasked(folder, format):
    for _ in range(2):
        assert "Wrote" in export("--format", format, "--out", "file")
    theirs = (folder / "file").read_bytes().replace(b"bitfleet", b"somebody")
    (folder / "file").write_bytes(theirs)
    with pytest.raises(BitfleetError, match="--overwrite"):
        export("--format", format, "--out", "file")
    assert (folder / "file").read_bytes() == theirs
    assert "Wrote" in export("--format", format, "--out", "file", "--overwrite")


@pytest.mark.parametrize("format", ["c", "android", "larq"])
def test_an_ordinary_model_is_told_which_formats_it_has(folder, format):
    network = random_network("mobilenet-v2", 32, 3, np.random.default_rng(0), scale=0.3)
    families.save_model(untrained_model("tiny", network), "model.bfm")
    with pytest.raises(BitfleetError, match=f"{format} format is for binary.* is float.*onnx, tflite"):
        export("--format", format, "--out", "new")
    assert not (folder / "new").exists()


def test_other_files_have_no_metadata(folder):
    with pytest.raises(BitfleetError, match="not a file that"):
        read_metadata("model.bfm")


def _one_wrong_weight(patch):
    original = OnnxGraph._unpacked_filters

    def flipped(graph, weights):
        weights = weights.copy()
        weights.flat[0] *= -1
        return original(graph, weights)

    patch.setattr(OnnxGraph, "_unpacked_filters", flipped)


def _reversed_words(patch):
    original = larq_graph.pack_words
    patch.setattr(larq_graph, "pack_words", lambda weights: original(weights).byteswap())


@pytest.mark.parametrize(
    ("format", "adaptive", "fault"),
    [
        ("onnx", False, _one_wrong_weight),
        ("larq", False, _reversed_words),
        ("tflite", False, lambda patch: patch.setattr(network, "MEAN_GAIN", 4.01)),
        ("tflite", False, lambda patch: patch.setattr(network, "MEAN_GAIN", np.nan)),
        ("tflite", True, lambda patch: patch.setattr("bitfleet.exporter.conditions._RECENT_RATE", 0.5)),
        (
            "onnx",
            True,
            lambda patch: patch.setattr(RULE, "VARIANCE_FLOOR", 1.0),
        ),
    ],
)
def test_a_faulty_file_never_replaces_an_older_one(folder, monkeypatch, format, adaptive, fault):
    (folder / "old").write_text("an older export")
    fault(monkeypatch)
    with pytest.raises(BitfleetError, match="failed its check"):
        export_graph("model.bfm", "old", format, adaptive=adaptive, overwrite=True)
    assert (folder / "old").read_text() == "an older export"
    assert {path.name for path in folder.iterdir()} == {"model.bfm", "old"}


def test_near_ties_and_a_few_flipped_signs_raise_no_alarm():
    rng = np.random.default_rng(0)
    native = rng.normal(size=(48, 1)).repeat(2, axis=1)
    logits = native + rng.normal(0, 1e-6, native.shape)
    logits[:5] += 0.5
    agreement = require_agreement(logits, native)
    assert agreement.matching == 43 and agreement.same_class < 40


@pytest.mark.slow
@pytest.mark.parametrize(("format", "adaptive"), [("onnx", False), ("tflite", True)])
def test_the_largest_images_raise_no_alarm(tmp_path, format, adaptive):
    model = random_model(SearchSpace.for_input((512, 500, 3), 1000).smallest())
    assert export_graph(model, tmp_path / "file", format, adaptive=adaptive).generated.matching >= 40
