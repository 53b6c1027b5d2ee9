"""A fleet whose groups get models of different families, and so of different input sizes."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from bitfleet import Runtime
from bitfleet.data import VALIDATION_CORRUPTIONS, load_dataset, load_recording
from bitfleet.data.images import fit_images
from bitfleet.device_profiles import load_profile
from bitfleet.device_profiles.random_networks import random_network
from bitfleet.families.pretrained import graph_of_any_size
from bitfleet.model import SearchSpace, Stage, Stem, load_supernet, random_supernet, save_supernet
from bitfleet.model.supernet import Pretrained
from bitfleet.search import Scorer, SearchSettings, search, trial
from bitfleet.search.judge import Judge
from bitfleet.simulator import ProcessExecutor
from bitfleet.simulator.engines import Engine

LABELS = ("blue", "red")
FLEET = """supernet: both.bfs
data: photos
search: {simulations: 1, finalists: 1}
groups:
  - {name: small, profile: stm32h747, stream: {corruptions: gaussian_noise, frames: 10}}
  - {name: large, profile: raspberry-pi-5, method: source, stream: {folder: photos/test}}
"""


def float_or_binary(judge, finalists, largest):
    """All have random weights, so the test decides that the float network wins where it can run."""
    return next((each for each in finalists if "-float" in str(each.architecture)), finalists[0])


@pytest.fixture
def fleet(tmp_path):
    rng = np.random.default_rng(0)
    for part in ("train", "val", "test"):
        for label in LABELS:
            (tmp_path / "photos" / part / label).mkdir(parents=True)
            for number in range(8):
                pixels = rng.integers(0, 255, (40, 40, 3), np.uint8)
                Image.fromarray(pixels).save(tmp_path / "photos" / part / label / f"{label}{number}.png")
    network = graph_of_any_size(random_network("mobilenet-v2", 32, 2, rng, scale=0.3))
    supernet = replace(
        random_supernet(SearchSpace((16, 16, 3), 2, (Stem(32, 4, 4),), (Stage((32,), 1),))),
        labels=LABELS,
        pretrained=(Pretrained("tiny", network, (32,)),),
        metadata={"training": {"augmentation": "camera"}},
    )
    save_supernet(supernet, tmp_path / "both.bfs")
    (tmp_path / "fleet.yaml").write_text(FLEET)
    return tmp_path / "fleet.yaml"


def test_each_group_streams_at_its_own_models_size(fleet, run_fleet, monkeypatch):
    monkeypatch.setattr(Judge, "winner", float_or_binary)
    results = run_fleet(fleet)
    small, large = results["groups"]
    assert [(group["family"], group["input_shape"]) for group in (small, large)] == [
        ("binary", [16, 16, 3]),
        ("ordinary", [32, 32, 3]),
    ]
    frames = load_recording(fleet.parent / "photos/test", (32, 32, 3), LABELS)
    answers = Runtime(results["folder"] / large["model"], "source").run(frames.images).argmax(1)
    assert large["accuracy"] == pytest.approx(np.mean(answers == frames.labels))
    assert [shlex.split(command)[4] for command in large["models"][0]["export"]] == ["onnx", "tflite"]
    assert "--format c --method prior-norm --ram 256KiB" in small["models"][0]["export"][0]
    (note,) = results["notes"]
    assert "seen in training" in note and "gaussian_noise" in note
    assert note in (results["folder"] / "report.html").read_text()


def test_a_group_meets_the_same_weather_whatever_its_models_size(fleet, run_fleet, monkeypatch):
    seen, real = {}, Engine.run
    monkeypatch.setattr(Judge, "winner", float_or_binary)
    monkeypatch.setattr(
        Engine, "run", lambda self, images: real(self, seen.setdefault(images.shape[1], images))
    )
    monkeypatch.setattr("bitfleet.simulator.simulation.find_remedies", lambda *_: {})
    for method in ("ema-norm", "source"):  # only binary networks run the first
        group = f"name: a, profile: raspberry-pi-5, method: {method}, stream: {{corruptions: fog, frames: 4}}"
        fleet.write_text(FLEET.partition("  - ")[0] + f"  - {{{group}}}")
        run_fleet(fleet)
    np.testing.assert_array_equal(seen[16], fit_images(seen[32], (16, 16, 3)))


def test_finalists_of_every_size_meet_the_same_corrupted_images(fleet, monkeypatch):
    corrupted = []
    monkeypatch.setattr(trial, "corrupt", lambda images, *_: corrupted.append(images.shape[1:]) or images)
    supernet = load_supernet(fleet.parent / "both.bfs")
    scorer = Scorer(supernet, load_dataset(fleet.parent / "photos", (16, 16, 3)))
    result = search(scorer, load_profile("raspberry-pi-5"), settings=SearchSettings(1, finalists=1))
    assert {finalist.architecture.input_shape[0] for finalist in result.finalists} == {16, 32}
    assert corrupted == [(32, 32, 3)] * len(VALIDATION_CORRUPTIONS)


@pytest.mark.slow
def test_worker_processes_get_the_images_of_each_size(fleet, run_fleet):
    devices = run_fleet(fleet, ProcessExecutor(1))["devices"]
    assert devices == run_fleet(fleet)["devices"] and not any(device["error"] for device in devices)
