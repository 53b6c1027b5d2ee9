import json
from dataclasses import replace

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from bitfleet.cli.simulate import simulate_command
from bitfleet.data import load_dataset
from bitfleet.device_profiles import load_profile
from bitfleet.simulator import InlineExecutor
from bitfleet.simulator.fleet_file import GroupSettings
from bitfleet.simulator.group import Group
from bitfleet.simulator.verdicts import Judge


def group(**keys):
    settings = GroupSettings.model_validate({"name": "a", "profile": "pixel-1"} | keys)
    return Group(settings, load_profile("pixel-1"), 0, {"good": 7500, "defect": 2500})


def record(scored=1000, helped=0, hurt=0, accuracy=0.8, lost=0, **classes):
    return {
        "classes": classes,
        **{"frames_scored": scored, "frames_helped": helped, "frames_hurt": hurt, "accuracy": accuracy},
        **{"frames_answered": scored, "frames_dropped": 0, "frames_lost": lost, "deadline_misses": 0},
        "memory": {"total_bytes": 1},
    }


def misses(group, *records):
    judge = Judge(group, records)
    return [judge.misses(each) for each in records]


@pytest.mark.parametrize(
    ("counts", "missed"),
    [
        ((1000, 20, 80), ["harm"]),
        ((1000, 50, 80), []),
        ((100_000, 0, 1900), []),
        ((10, 0, 2), []),
        ((60, 2, 17), ["harm"]),
    ],
)
def test_harm_is_a_loss_of_over_two_points_beyond_noise(counts, missed):
    assert misses(group(), record(*counts)) == [missed]


def test_short_streams_show_harm_together():
    short, unharmed = record(100, 3, 9), record(100, 5, 5)
    assert misses(group(), short) == [[]]
    assert misses(group(count=31), *[short] * 30, unharmed) == [["harm"]] * 30 + [[]]


def test_repeated_images_are_no_further_evidence():
    assert misses(group(stream={"order": "still"}), record(1000, 0, 200)) == [[]]
    recorded = replace(group(count=30, stream={"folder": "x"}), class_sizes={"good": 100})
    assert not any(misses(recorded, *[record(100, 3, 9)] * 30))


def test_noise_alone_raises_no_alarm_in_a_large_group():
    draws = np.random.default_rng(0).multinomial(300, [0.05, 0.06, 0.89], size=2000).tolist()
    assert not any(misses(group(count=2000), *[record(300, helped, hurt) for helped, hurt, _ in draws]))


def test_each_device_must_reach_the_accuracy_budget():
    demanding = group(count=2, budget={"accuracy": "80%"})
    assert misses(demanding, record(accuracy=0.8), record(accuracy=0.799)) == [[], ["accuracy"]]


@pytest.mark.parametrize(
    ("classes", "missed"),
    [
        ({"good": (90, 111), "defect": (11, 38)}, ["baseline"]),
        ({"good": (111, 111), "defect": (5, 38)}, ["baseline"]),
        ({"good": (105, 111), "defect": (30, 38)}, []),
        ({"good": (90, 100)}, []),
        ({"good": (50, 100)}, ["baseline"]),
    ],
)
def test_a_group_must_clearly_beat_always_answering_the_majority(classes, missed):
    assert misses(group(), record(**classes)) == [missed]


def test_more_devices_on_the_same_few_photos_prove_no_more():
    marginal = [record(good=(111, 111), defect=(5, 38))] * 50
    assert not any(misses(group(count=50), *marginal))
    few = replace(group(count=50), class_sizes={"good": 111, "defect": 38})
    assert misses(few, *marginal) == [["baseline"]] * 50


@pytest.mark.parametrize(
    ("recall", "missed"), [({"Defect": "80%"}, []), ({"defect": "81%"}, ["recall"]), ("81%", ["recall"])]
)
def test_a_budget_may_name_a_least_recall(recall, missed):
    devices = record(good=(300, 300), defect=(70, 100)), record(good=(300, 300), defect=(90, 100))
    assert misses(group(count=2, budget={"recall": recall}), *devices) == [missed] * 2


@pytest.mark.parametrize(("every", "missed"), [("70 s", ["downtime"]), ("1 d", [])])
def test_lost_frames_are_a_miss_unless_the_reboot_is_rare(every, missed):
    assert misses(group(faults={"reboots": {"every": every, "downtime": "1 min"}}), record(lost=300)) == [
        missed
    ]


def test_check_fails_where_adapting_spoils_a_recording(tmp_path, monkeypatch):
    data = load_dataset("fashion-mnist")
    folder = tmp_path / "recorded" / data.labels[1]
    folder.mkdir(parents=True)
    for number, image in enumerate(data.test.images[data.test.labels == 1][:100]):
        Image.fromarray(image[:, :, 0]).save(folder / f"{number}.png")
    (tmp_path / "f.yaml").write_text(
        "supernet: fashion-mnist\nsearch: {simulations: 1, finalists: 1}\n"
        "groups: [{name: a, profile: esp32-s3, "
        "budget: {latency: 20 ms}, method: ema-norm, stream: {folder: recorded, frames: 400}}]"
    )
    monkeypatch.setattr("bitfleet.simulator.ProcessExecutor", lambda workers: InlineExecutor())
    app = typer.Typer()
    app.command()(simulate_command)
    result = CliRunner().invoke(
        app, ["--fleet", str(tmp_path / "f.yaml"), "--out", str(tmp_path / "o"), "--check"]
    )
    (found,) = json.loads((tmp_path / "o" / "results.json").read_text())["groups"]
    assert (result.exit_code, found["missed"]) == (1, {"harm": 1, "baseline": 1})
    assert found["worst_devices"][0]["worst_moment"]["cause"] == "adapting"
    assert "method: source" in result.stdout
    assert all(remedy["accuracy"] > found["source_accuracy"] - 0.1 for remedy in found["remedies"])
