import json
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from bitfleet import Runtime, families
from bitfleet.cli.app import app
from bitfleet.data import corrupt
from bitfleet.errors import BitfleetError
from bitfleet.fleet.conditions import MOST_GROUPS, group_conditions
from bitfleet.fleet.inbox import read_reports
from bitfleet.fleet.status import fleet_status
from bitfleet.fleet.status.text import headline, status_page
from bitfleet.fleet.status.verdicts import device_status
from bitfleet.model.report_file import Counts, decode_report, encode_report, write_report
from bitfleet.search import deployable_model


def status(*arguments):
    return CliRunner().invoke(app, ["status", *map(str, arguments)], catch_exceptions=False).output


def test_damaged_foreign_and_repeated_files_are_named_and_left_out(tmp_path, made_up_report):
    files = {
        "a.bfr": encode_report(made_up_report("a", 0)),
        "monday/b.bfr": encode_report(made_up_report("b", 0, frames=900)),
        "tuesday/b.bfr": encode_report(made_up_report("b", 1, frames=1900)),
        "a (copy).bfr": encode_report(made_up_report("a", 0)),
        "other.bfr": encode_report(made_up_report("c", 0, fingerprint=8)),
        "cut.bfr": encode_report(made_up_report("d", 0))[:-1],
        "empty.bfr": b"",
        "huge.bfr": b"BFRP" + bytes(10**6),
        ".DS_Store": b"\0",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    inbox = read_reports(tmp_path, 7)
    assert [(report.device, report.counts.frames) for report in inbox.reports] == [("a", 1000), ("b", 1900)]
    assert {file: reason.partition(":")[0] for file, reason in inbox.left_out} == {
        "a (copy).bfr": "repeated",
        "monday/b.bfr": "repeated",
        "other.bfr": "foreign",
        "cut.bfr": "damaged",
        "huge.bfr": "damaged",
        "empty.bfr": "not a bitfleet report",
    }
    assert [report.device for report in read_reports(tmp_path, 8).reports] == ["c"]
    with pytest.raises(BitfleetError, match="00000009; they are from 00000007, 00000008"):
        read_reports(tmp_path, 9)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_folder_without_reports_is_refused_and_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.bfr")
    with pytest.raises(BitfleetError, match=r"no report.*not an ordinary file"):
        read_reports(tmp_path)
    with pytest.raises(BitfleetError, match="not a folder"):
        read_reports(tmp_path / "missing")


def test_devices_that_all_saved_under_one_file_name_stay_apart(tmp_path, made_up_report):
    for name in "pi-1", "pi-2":
        write_report(made_up_report(name, 0), tmp_path / "report.bfr")
        shutil.move(tmp_path / "report.bfr", tmp_path / f"{name}.bfr")
    assert [report.device for report in read_reports(tmp_path).reports] == ["pi-1", "pi-2"]


def deliver(folder, name, report, days_ago=0):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(encode_report(report))
    os.utime(folder / name, (time.time() - 86400 * days_ago,) * 2)


@pytest.mark.parametrize(
    ("older", "newer", "evidence"),
    [
        ("b.bfr", "a.bfr", "clock"),
        ("b.bfr", "a.bfr", "file time"),
        ("2026-09-30/door.bfr", "2026-10-01/door.bfr", "path"),
        ("2026/09/30/door.bfr", "2026/10/01/door.bfr", "path"),
        ("door_20260930T2300.bfr", "door_20261001T0100.bfr", "path"),
        ("day9/door.bfr", "day10/door.bfr", "path"),
    ],
)
def test_the_newest_report_counts_after_a_restart_or_an_update(
    tmp_path, made_up_report, older, newer, evidence
):
    old, new = (
        made_up_report("door", 0, frames=5000),
        made_up_report("door", 0, dark_frames=900, fingerprint=8),
    )
    if evidence == "clock":
        old, new = replace(old, written_ms=1_700_000_000_000), replace(new, written_ms=1_700_000_000_001)
    if evidence == "path":
        old, new = (replace(report, named=False) for report in (old, new))
    # Copying may give the older report the later file time.
    deliver(tmp_path, newer, new, days_ago=1)
    deliver(tmp_path, older, old, days_ago=2 if evidence == "file time" else 0)
    if old.named:
        deliver(tmp_path, "0", old)
    (device,) = fleet_status(read_reports(tmp_path)).devices
    assert (device.name, device.verdict, device.model) == ("door", "blind", "00000008")


def test_of_reports_copied_together_the_one_that_goes_on_from_the_other_counts(tmp_path, made_up_report):
    deliver(tmp_path, "a.bfr", made_up_report("door", 0, frames=2000), days_ago=1e-4)
    deliver(tmp_path, "b.bfr", made_up_report("door", 0))
    assert [report.counts.frames for report in read_reports(tmp_path).reports] == [2000]


def test_devices_without_names_are_told_apart_by_their_paths_less_the_dates(tmp_path, made_up_report):
    names = ["monday/pi-1/report.bfr", "tuesday/pi-1/report.bfr", "monday/pi-2/report.bfr", "20260001.bfr"]
    for index, name in enumerate(names):
        deliver(tmp_path, name, replace(made_up_report(f"{index}", 0), named=False))
    assert [r.device for r in read_reports(tmp_path).reports] == ["20260001", "pi-1/report", "pi-2/report"]


def test_every_model_is_judged_and_the_headline_claims_no_more(tmp_path, made_up_report):
    def now():
        return headline(fleet_status(read_reports(tmp_path)))

    for name in "abc":
        deliver(tmp_path, f"{name}.bfr", made_up_report(name, 0))
    assert now() == "No trouble found in 3 devices"
    (tmp_path / "cut.bfr").write_bytes(b"BFRP")
    assert now() == "3 of 3 devices are steady; 1 file could not be used"
    deliver(tmp_path, "cut.bfr", made_up_report("gone", 0), days_ago=30)
    assert now() == "3 of 4 devices are steady; 1 device could not be judged"
    deliver(tmp_path, "e.bfr", made_up_report("e", 0, fingerprint=8, frozen_frames=200))
    assert now() == "1 of 5 devices needs attention; 1 device could not be judged"
    found = fleet_status(read_reports(tmp_path))
    assert [model.devices for model in found.models] == [["a", "b", "c", "gone"], ["e"]]
    assert found.accuracy is None and all(d.remedy for d in found.devices if d.verdict != "steady")


def test_only_drifted_devices_are_named_under_conditions_and_none_is_folded_away(tmp_path, made_up_report):
    for number in range(40):
        deliver(tmp_path, f"{number}.bfr", made_up_report(f"camera {number}", number % 2))
    found = fleet_status(read_reports(tmp_path))
    assert [group.devices for group in found.models[0].groups] == [[f"camera {n}" for n in range(1, 40, 2)]]
    page = status_page(found, "reports").decode()
    assert page.count("<tr><td") == 40 and "<details" not in page


def test_groups_follow_conditions_and_no_device_outvotes_another(made_up_report):
    reports = [made_up_report(f"fog {n}", 1) for n in range(5)] + [made_up_report("day and night", 0, 2)]
    reports += [
        made_up_report("loud", 3, frames=10**9, distinct=10**9, known=10**9),
        made_up_report("day", 0),
    ]
    reports += [made_up_report("background", 4, known=10), made_up_report("other width", 1, width=32)]
    groups = group_conditions(reports)
    assert [group.devices for group in groups] == [[0, 1, 2, 3, 4], [5, 7], [6], [5]]
    assert [group.share for group in groups] == pytest.approx([5 / 8, 1.5 / 8, 1 / 8, 0.5 / 8])


def test_a_common_condition_is_found_among_many_wild_ones(made_up_report):
    reports = [made_up_report(f"wild {n}", 10 + n) for n in range(300)]
    groups = group_conditions(reports + [made_up_report(f"fog {n}", 1) for n in range(20)])
    assert len(groups) == MOST_GROUPS and groups[0].devices == list(range(300, 320))


@pytest.mark.parametrize(
    ("kinds", "counts", "verdict", "accuracy"),
    [
        ([0], {}, "steady", 0.75),
        ([0, 1], {}, "drifted", 0.75),
        ([0], {"frames": 100_000, "since": 5000}, "steady", 0.75),
        ([0], {"frames": 100_000, "since": 60_000}, "idle", None),
        ([0], {"frames": 10**8, "since": 10**6}, "idle", None),
        ([0], {"frames": 5500, "since": 200, "dark_frames": 200}, "blind", None),
        ([0], {"frames": 5500, "since": 200, "frozen_frames": 200}, "blind", None),
        ([], {"distinct": 20, "known": 0, "sure": 0, "since": 3}, "too early", None),
        ([0], {"sure": 400}, "inaccurate", 0.5),
        ([1], {"answers": {0: 450, 1: 150, 2: 100}}, "drifted", None),
        ([0], {"answers": {0: 450, 1: 150, 2: 100}}, "unchecked", None),
        ([0], {"answers": {0: 450, 1: 150, 2: 100}, "sure": 720}, "steady", None),
        ([0], {"sure": 540}, "unchecked", 0.675),
        ([0], {"answers": {0: 650, 1: 50}, "source_shares": {0: 0.75, 1: 0.25}}, "collapsed", None),
        ([0], {"answers": {0: 650, 1: 50}, "source_shares": {0: 0.9, 1: 0.1}}, "steady", 0.75),
        ([1], {"lessons": 15}, "drifted", None),
        ([1], {"answers": {0: 700}, "checks": 50, "checks_right": 48}, "steady", 0.96),
        ([0], {"checks": 50, "checks_right": 15}, "inaccurate", 0.3),
        ([0], {"checks": 10, "checks_right": 6}, "unchecked", 0.6),
        ([1], {"known": 100}, "unknown", None),
        ([1], {"known": 600, "sure": 320}, "unknown", None),
        ([1], {"known": 700, "sure": 320}, "drifted", 0.4),
        ([], {"frames": 10, "distinct": 0, "known": 0, "sure": 0, "since": 10}, "too early", None),
    ],
)
def test_verdicts(made_up_report, kinds, counts, verdict, accuracy):
    found = device_status(made_up_report("a", *kinds, **counts))
    assert (found.verdict, found.accuracy) == (verdict, accuracy)


def test_a_report_without_health_calls_only_a_camera_that_never_saw_anything_blind(made_up_report):
    still = replace(made_up_report("a", 0, since=500), health=None)
    never = replace(still, counts=Counts(1000, 0, 0, 0), recognised=0, conditions=())
    assert [device_status(report).verdict for report in (still, never)] == ["idle", "blind"]


def test_a_model_without_a_sure_margin_gets_no_estimate(made_up_report):
    assert device_status(replace(made_up_report("a", 0), knows_sure=False)).accuracy is None


def test_real_devices_get_their_verdicts_and_estimates(tmp_path, clothes_model, clothes):
    rng, seen = np.random.default_rng(0), clothes.held_out[-500:]
    streams = {
        "steady": seen.images,
        "drifted": corrupt(seen.images, "speckle_noise", 5),
        "blind": rng.integers(8, 12, seen.images.shape, np.uint8),
    }
    accuracy = {}
    for name, frames in streams.items():
        runtime = Runtime(clothes_model)
        accuracy[name] = np.mean(runtime.run(frames).argmax(1) == seen.labels)
        runtime.save_report(tmp_path / f"{name}.bfr")
    devices = fleet_status(read_reports(tmp_path)).devices
    assert {device.name: device.verdict for device in devices} == {name: name for name in streams}
    for device in devices[1:]:
        assert device.interval[0] < accuracy[device.name] < device.interval[1]


def test_a_model_that_knows_its_training_images_by_heart_still_estimates_its_accuracy(
    clothes_supernet, clothes_model, clothes
):
    pool, seen = clothes.held_out[500:], clothes.held_out[:500]
    by_ease = np.argsort(Runtime(clothes_model).predict(pool.images[400:]).max(1))
    easiest = np.concatenate([by_ease[pool.labels[400:][by_ease] == label][-40:] for label in range(10)])
    small = replace(clothes, train=pool[400:][easiest], held_out=pool[:400])
    runtime = Runtime(deployable_model(clothes_supernet, "smallest", small))
    accuracy = np.mean(runtime.run(seen.images).argmax(1) == seen.labels)
    estimate = device_status(decode_report(runtime.report_bytes("a"))).accuracy
    assert estimate == pytest.approx(accuracy, abs=0.05)


def test_the_command_keeps_names_as_text_and_replaces_only_its_own_page(
    tmp_path, made_up_report, clothes_model
):
    fingerprint, page = families.fingerprint(clothes_model), tmp_path / "status.html"
    families.save_model(clothes_model, tmp_path / "model.bfm")
    for index, name in enumerate(["<script>\x1b[2J", "b"]):
        write_report(made_up_report(name, 1, fingerprint=fingerprint), tmp_path / f"in/{index}.bfr", name)
    text = status(tmp_path / "in", "--out", page, "--model", f"{fingerprint:08x}")
    assert "2 drifted" in text and r"<script>\x1b[2J: 100%" in text
    assert "&lt;script&gt;" in page.read_text("utf-8") and "<script" not in page.read_text("utf-8")
    figures = json.loads(status(tmp_path / "in", "--out", page, "--json", "--model", tmp_path / "model.bfm"))
    assert (
        list(figures["models"][0]["predicted"]) == list(clothes_model.labels[:3])
        and figures["accuracy"] == 0.75
    )
    page.write_text("<title>My own page</title>")
    with pytest.raises(BitfleetError, match="not a status page"):
        status(tmp_path / "in", "--out", page)


@pytest.mark.slow
def test_a_graphs_state_converts_to_the_report_of_the_native_runtime(tmp_path, clothes_model, clothes):
    onnxruntime = pytest.importorskip("onnxruntime")
    frames, graph = corrupt(clothes.held_out.images[:80], "gaussian_blur", 5), tmp_path / "model.onnx"
    graph.write_bytes(families.export_graph(clothes_model, "onnx", adaptive=True)[0])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    image_input, state_input = session.get_inputs()
    state = np.zeros(state_input.shape, np.float32)
    for frame in frames:
        image = (frame / np.float32(255)).reshape(image_input.shape)
        (state,) = session.run(["state_next"], {image_input.name: image, state_input.name: state})

    def convert(name):
        arguments = ["report", graph, tmp_path / name, "--out", tmp_path / "door.bfr"]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return decode_report((tmp_path / "door.bfr").read_bytes())

    state.tofile(tmp_path / "state.bin")
    np.save(tmp_path / "state.npy", state)
    runtime = Runtime(clothes_model)
    runtime.run(frames)
    native = decode_report(runtime.report_bytes("door"))
    for report in convert("state.bin"), convert("state.npy"):
        assert (report.device, report.fingerprint, report.counts.frames) == ("door", native.fingerprint, 80)
        assert np.abs(report.conditions[0].stretch - native.conditions[0].stretch).mean() < 0.01
    for content in b"", b"odd", bytes(40):
        for name in "state.bin", "state.npy":
            (tmp_path / name).write_bytes(content)
            with pytest.raises(BitfleetError):
                convert(name)
