import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet import BitfleetError, Runtime, __version__, families
from bitfleet.cli.app import app
from bitfleet.device_profiles.random_networks import random_network, untrained_model
from bitfleet.model import SearchSpace, random_model, random_supernet, save_supernet
from bitfleet.model.model_file import save_model
from bitfleet.model.report_file import decode_report
from bitfleet.runtime import plan_memory


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, model, frames):
    monkeypatch.chdir(tmp_path)
    save_model(model, "model.bfm")
    (tmp_path / "photos").mkdir()
    for index, frame in enumerate(frames[:12]):
        Image.fromarray(frame).save(f"photos/frame{index}.png")
    (tmp_path / "photos/.DS_Store").write_text("stray")


def bitfleet(*arguments):
    return CliRunner().invoke(app, arguments)


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def refusal(*arguments):
    result = bitfleet(*arguments)
    assert isinstance(result.exception, BitfleetError) and not result.stdout
    return str(result.exception)


@pytest.mark.parametrize(("options", "method"), [((), "prior-norm"), (("--method", "EMA-norm"), "ema-norm")])
def test_run_prints_the_runtimes_predictions_in_natural_order(model, frames, options, method):
    table, logits = (
        rows(bitfleet("run", "model.bfm", "photos", *options)),
        Runtime(model, method).run(frames[:12]),
    )
    assert [row["file"] for row in table] == [f"frame{index}.png" for index in range(12)]
    assert [row["label"] for row in table] == [model.labels[top] for top in logits.argmax(1)]
    confidence = np.exp(logits).max(1) / np.exp(logits).sum(1)
    np.testing.assert_allclose([float(row["confidence"]) for row in table], confidence, atol=1e-4)


def test_run_resumes_a_saved_state_with_its_method(model, frames, tmp_path):
    bitfleet("run", "model.bfm", "photos", "--method", "ema-norm", "--save-state", "a.bfstate")
    bitfleet("run", "model.bfm", "photos/frame3.png", "--state", "a.bfstate", "--save-state", "a.bfstate")
    runtime = Runtime(model, "ema-norm")
    runtime.run(frames[[*range(12), 3]])
    assert (tmp_path / "a.bfstate").read_bytes() == runtime.state_bytes()


@pytest.mark.parametrize(("bias", "word"), [(1e3, "true"), (-1e3, "false")])
def test_run_says_whether_a_frame_is_recognised(model, bias, word):
    save_model(
        replace(model, recogniser=replace(model.recogniser, presence_bias=bias, least_lead=0)), "model.bfm"
    )
    table = rows(bitfleet("run", "model.bfm", "photos"))
    assert list(table[0]) == ["file", "label", "confidence", "recognised"]
    assert {row["recognised"] for row in table} == {word}


def test_run_gives_every_frame_of_a_clip_a_row(frames):
    first, *rest = map(Image.fromarray, frames[:5])
    first.save("clip.gif", save_all=True, append_images=rest)
    assert len({row["file"] for row in rows(bitfleet("run", "model.bfm", "clip.gif"))}) == 5


@pytest.mark.parametrize("family", ["binary", "ordinary"])
def test_run_writes_a_state_and_a_report_that_inspect_ties_to_the_model(family, tmp_path):
    if family == "ordinary":
        network = random_network("mobilenet-v2", 32, 3, np.random.default_rng(0), scale=0.3)
        families.save_model(untrained_model("tiny", network), "model.bfm")
    for _ in range(2):
        result = bitfleet("run", "model.bfm", "photos", "--save-state", "a", "--save-report", "door.bfr")
        assert len(rows(result)) == 12 and result.exit_code == 0
    facts, state, report = (
        json.loads(bitfleet("inspect", name, "--json").stdout) for name in ("model.bfm", "a", "door.bfr")
    )
    assert facts["family"] == family
    assert facts["fingerprint"] == state["model_fingerprint"] == report["model_fingerprint"]
    assert (report["device"], report["frames"]) == ("door", 24)
    assert not decode_report((tmp_path / "door.bfr").read_bytes()).named


def test_another_models_state_is_replaced_only_when_asked(model, tmp_path):
    other = Runtime(random_model(model.architecture, seed=7))
    other.save_state("a.bfstate")
    command = "run", "model.bfm", "photos", "--save-state", "a.bfstate"
    assert "not a state of this model" in refusal(*command)
    assert "not a bitfleet report" in refusal(*command[:3], "--save-report", "a.bfstate")
    assert "different files" in refusal(*command, "--save-report", "a.bfstate", "--overwrite")
    assert (tmp_path / "a.bfstate").read_bytes() == other.state_bytes()
    bitfleet(*command, "--overwrite")
    assert Runtime.from_state(model, "a.bfstate").tally().totals[0] == 12


def test_a_saved_state_is_resumed_and_never_thrown_away(model, frames, tmp_path):
    command = "run", "model.bfm", "photos", "--save-state", "a.bfstate"
    bitfleet(*command, "--method", "ema-norm")
    assert "Resuming" in bitfleet(*command).stderr
    runtime = Runtime(model, "ema-norm")
    runtime.run(frames[[*range(12)] * 2])
    Runtime(model, "ema-norm").save_state("b.bfstate")
    assert "saved by the method ema-norm" in refusal(*command, "--method", "source")
    assert "would be lost" in refusal(*command, "--state", "b.bfstate")
    assert (tmp_path / "a.bfstate").read_bytes() == runtime.state_bytes()


def test_a_run_that_reads_no_frame_saves_nothing(tmp_path):
    saving = "--save-state", "a.bfstate", "--save-report", "door.bfr", "--overwrite"
    bitfleet("run", "model.bfm", "photos", *saving)
    before = [(tmp_path / name).read_bytes() for name in ("a.bfstate", "door.bfr")]
    (tmp_path / "cut.png").write_bytes(b"\x89PNG, cut short")
    assert "nothing was saved" in str(bitfleet("run", "model.bfm", "cut.png", *saving).exception)
    assert [(tmp_path / name).read_bytes() for name in ("a.bfstate", "door.bfr")] == before


def test_a_damaged_image_is_named_and_the_others_are_kept(tmp_path):
    (tmp_path / "photos/frame5.png").write_bytes(b"\x89PNG, cut short")
    result = bitfleet("run", "model.bfm", "photos", "--save-state", "a.bfstate")
    assert len(rows(result)) == 11 and "frame5.png is damaged" in result.stderr
    assert "1 of 12 images" in str(result.exception) and (tmp_path / "a.bfstate").exists()


def test_names_and_labels_stay_text(model, tmp_path):
    save_model(replace(model, labels=('=1+1,"\r',) * 5), "model.bfm")
    (tmp_path / "photos/frame0.png").rename("photos/=é,x.png")
    first = rows(bitfleet("run", "model.bfm", "photos"))[0]
    (tmp_path / "photos/frame1.png").rename("photos/\tx.png")
    assert "./\tx.png" in [row["file"] for row in rows(bitfleet("run", "model.bfm", "photos"))]
    assert (first["file"], first["label"]) == ("./=é,x.png", "'=1+1,\"\r")


def test_run_refuses_before_it_prints_or_overwrites(tmp_path):
    before = (tmp_path / "model.bfm").read_bytes()
    (tmp_path / "empty").mkdir()
    assert "an input of this command" in refusal("run", "model.bfm", "photos", "--save-state", "model.bfm")
    assert "no images" in refusal("run", "model.bfm", "empty")
    assert "not a folder" in refusal("run", "model.bfm", "missing")
    assert "not a bitfleet model" in refusal("run", "photos/frame0.png", "photos")
    assert "did you mean 'source'" in refusal("run", "model.bfm", "photos", "--method", "sorce")
    assert (tmp_path / "model.bfm").read_bytes() == before


def test_inspect_ties_a_state_to_its_model(model):
    Runtime(model, "ema-norm", rate=0.5).save_state("saved")
    facts, state = (json.loads(bitfleet("inspect", name, "--json").stdout) for name in ("model.bfm", "saved"))
    assert facts["architecture"] == "32-64k3-128k3g2s2-128k1-128k3s2"
    assert sum(layer["macs"] for layer in facts["layers"]) == model.architecture.macs
    assert facts["ram_bytes"][0]["scalar"] == plan_memory(model.architecture, "source", "scalar").total_bytes
    assert (state["method"], state["settings"]["rate"]) == ("ema-norm", 0.5)
    assert state["model_fingerprint"] == facts["fingerprint"]


def test_inspect_shows_a_supernet_and_keeps_control_characters_from_the_terminal():
    space = SearchSpace.for_input((8, 8, 1), 2)
    save_supernet(replace(random_supernet(space), labels=("plain", "\x1b[2J")), "net.bfs")
    text = bitfleet("inspect", "net.bfs").stdout
    assert f"architecture: {space.largest()}" in text and "input: 8x8x1" in text
    assert 'labels: plain, "\\u001b[2J"' in text


def test_inspect_shows_an_ordinary_networks_own_training():
    network = random_network("mobilenet-v2", 32, 3, np.random.default_rng(0), scale=0.3)
    training = {"epochs": 90, "augmentation": "camera", "earlier": {}, "teacher": {"epochs": 7}}
    families.save_model(replace(untrained_model("tiny", network), metadata={"training": training}), "a.bfm")
    facts = json.loads(bitfleet("inspect", "a.bfm", "--json").stdout)
    assert facts["metadata"]["training"] == {"augmentation": "camera", "epochs": 7}


@pytest.mark.parametrize("format", ["onnx", "tflite", "c"])
def test_inspect_shows_an_export(model, format, monkeypatch):
    monkeypatch.setattr("bitfleet.exporter.c_check.find_compiler", lambda folder: None)
    bitfleet("export", "model.bfm", "--format", format, "--out", "exported")
    facts = json.loads(bitfleet("inspect", "exported", "--json").stdout)
    assert (facts["kind"], facts["labels"], facts["bitfleet"]) == ("export", list(model.labels), __version__)
    assert f"architecture: {model.architecture}" in bitfleet("inspect", "exported").stdout


def test_inspect_refuses_other_and_damaged_files(tmp_path):
    (tmp_path / "cut.bfm").write_bytes((tmp_path / "model.bfm").read_bytes()[:-9])
    assert "damaged" in refusal("inspect", "cut.bfm")
    assert "not a bitfleet model, supernet, state, report or export" in refusal(
        "inspect", "photos/frame0.png"
    )
