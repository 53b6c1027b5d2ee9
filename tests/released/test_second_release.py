"""What the second release wrote opens whole. write_version_2.py made these files with that release."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from bitfleet import Runtime, families
from bitfleet.cli.app import app
from bitfleet.data import load_dataset
from bitfleet.device_profiles import load_profile
from bitfleet.device_profiles.profile_file import profile_text
from bitfleet.model import load_supernet
from bitfleet.model.report_file import decode_report
from bitfleet.simulator.loaded_fleet import load_fleet

FILES = Path(__file__).with_name("version-2")
REFERENCE = dict(np.load(FILES / "reference.npz"))
FACTS = json.loads((FILES / "facts.json").read_text())
FRAMES = runpy.run_path(str(Path(__file__).with_name("frames.py")))
SCORED = FRAMES["SCORED"]
STATES = [(family, method) for family in FACTS for method in FACTS[family]["states"]]


def frames_for(runtime):
    return FRAMES["frames_by_condition"](runtime.input_shape[2])


def bitfleet(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("family", FACTS)
def test_a_model_keeps_its_answers_and_fingerprint_also_when_saved_again(family):
    path = FILES / f"{family}.bfm"
    for source in (path, families.encode_model(families.load_model(path))):
        runtime = Runtime(source, "source")
        assert runtime.fingerprint == FACTS[family]["fingerprint"]
        assert (runtime.labels[0], len(runtime.labels)) == ("T-shirt/top", 10)
        logits = runtime.run(frames_for(runtime)[0]["clean"][:50])
        np.testing.assert_allclose(logits, REFERENCE[f"{family} logits"], atol=1e-4)


@pytest.mark.parametrize(("family", "method"), STATES)
def test_a_state_has_its_accuracy_at_once_under_every_condition(family, method):
    model, released = FILES / f"{family}.bfm", FACTS[family]["states"][method]
    runtime = Runtime.from_state(model, FILES / f"{family}-{method}.bfstate")
    saved_again = Runtime.from_state(model, runtime.state_bytes())
    assert runtime.method == method
    frames, labels = frames_for(runtime)
    for condition, images in frames.items():
        logits = runtime.predict(images[SCORED])
        assert np.mean(logits.argmax(1) == labels[SCORED]) >= released["accuracy"][condition] - 0.02, (
            condition
        )
        np.testing.assert_array_equal(saved_again.predict(images[SCORED][:20]), logits[:20])


@pytest.mark.parametrize("family", FACTS)
def test_the_states_had_something_to_lose(family):
    source, *adapted = (state["accuracy"]["veil"] for state in FACTS[family]["states"].values())
    assert min(adapted) > source + 0.3


@pytest.mark.parametrize("family", FACTS)
def test_a_state_keeps_its_counts(family):
    runtime = Runtime.from_state(FILES / f"{family}.bfm", FILES / f"{family}-prior-norm.bfstate")
    now, then = decode_report(runtime.report_bytes()), decode_report((FILES / f"{family}.bfr").read_bytes())
    assert (now.fingerprint, now.counts, now.predicted) == (then.fingerprint, then.counts, then.predicted)
    assert then.counts.frames == 1000 and then.conditions


@pytest.mark.parametrize("family", FACTS)
def test_a_graphs_state_gives_the_same_report(family, tmp_path):
    name = f"{family}-graph.bfr"
    bitfleet(
        "report", FILES / f"{family}.onnx", FILES / f"{family}-graph-state.bin", "--out", tmp_path / name
    )
    now, then = (decode_report((folder / name).read_bytes()) for folder in (tmp_path, FILES))
    assert (now.fingerprint, now.counts, now.predicted) == (then.fingerprint, then.counts, then.predicted)
    assert len(now.conditions) == len(then.conditions) > 0
    for made, released in zip(now.conditions, then.conditions, strict=True):
        np.testing.assert_array_equal(made.shift, released.shift)


@pytest.mark.parametrize("family", FACTS)
def test_status_reads_the_reports(family, tmp_path):
    (tmp_path / "inbox").mkdir()
    for name in (f"{family}.bfr", f"{family}-graph.bfr"):
        shutil.copy(FILES / name, tmp_path / "inbox")
    options = ("--model", FILES / f"{family}.bfm", "--out", tmp_path / "status.html", "--json")
    printed = bitfleet("status", tmp_path / "inbox", *options)
    assert f'"{family} camera"' in printed and f'"{family}-graph"' in printed


def test_the_supernet_keeps_its_tensors_and_its_pretrained_network():
    supernet = load_supernet(FILES / "supernet.bfs")
    sums = {f"sum of {name}": tensor.astype(np.float64).sum() for name, tensor in supernet.tensors.items()}
    assert sums == pytest.approx(
        {key: float(value) for key, value in REFERENCE.items() if key.startswith("sum of")}
    )
    held_out = load_dataset("fashion-mnist", (28, 28, 3)).held_out[:300]
    architecture = families.parse_architecture(supernet, "tiny@28")
    runtime = Runtime(families.prepare(supernet, architecture, held_out.images, held_out.labels), "source")
    frames, labels = frames_for(runtime)
    accuracy = np.mean(runtime.predict(frames["clean"][SCORED]).argmax(1) == labels[SCORED])
    assert accuracy >= FACTS["ordinary"]["states"]["source"]["accuracy"]["clean"] - 0.02


def test_the_profile_keeps_every_figure():
    written = yaml.safe_load((FILES / "profile.yaml").read_text())
    assert "ordinary" in written
    assert written.items() <= yaml.safe_load(profile_text(load_profile(FILES / "profile.yaml"))).items()


def test_the_fleet_file_and_the_models_of_its_results_open():
    assert [group.name for group in load_fleet(FILES / "fleet.yaml").groups] == ["cameras", "boards"]
    devices = json.loads((FILES / "simulation/results.json").read_text())["devices"]
    assert {device["family"] for device in devices} == {"binary", "ordinary"}
    for device in devices:
        runtime = Runtime(FILES / "simulation" / device["model"], device["method"])
        assert str(runtime.architecture) == device["architecture"]
        assert np.isfinite(runtime.step(np.zeros(runtime.input_shape, np.uint8))).all()
