from dataclasses import replace

import pytest
from PIL import Image

from bitfleet import Runtime, families
from bitfleet.data import load_dataset
from bitfleet.model import load_supernet
from bitfleet.model.report_file import decode_report
from bitfleet.simulator import load_fleet

pytestmark = pytest.mark.slow

GROUP = "name: a, profile: pixel-1, count: 6, stream: {corruptions: fog, frames: 80}, faults: {offline: %d%%}"


@pytest.fixture
def reflux_calls(monkeypatch):
    """Real training, but the test decides whether an update is kept."""
    pytest.importorskip("torch")
    from bitfleet.fleet import reflux as package

    real = package.reflux

    class Calls(list):
        keep = True

    calls = Calls()

    def deciding(supernet, model, reports, dataset, settings, **options):
        calls.append({"model": model, "reports": reports, "settings": settings} | options)
        result = real(supernet, model, reports, dataset, settings, **options)
        keep = calls.keep and settings.form != "control"
        changed = replace(model, head_weights=-model.head_weights)
        return replace(result, kept=keep, model=changed if keep else model, supernet=supernet)

    monkeypatch.setattr(package, "reflux", deciding)
    return calls


def test_offline_devices_neither_report_nor_get_the_new_model(
    fleet_file, run_fleet, reflux_calls, tiny_supernet
):
    path, original = (
        fleet_file(GROUP % 50, extra="reflux: {steps: 2, teachers: 2}"),
        tiny_supernet.read_bytes(),
    )
    before, after = run_fleet(path), run_fleet(path, rounds=1)
    (record,), fleet, folder = after["rounds"], load_fleet(path), after["folder"]
    online = [fleet.groups[0].is_online(number, 1) for number in fleet.groups[0].numbers]
    assert 0 < record["devices_offline"] == online.count(False) < 5
    for old, new, was_online in zip(before["devices"], after["devices"], online, strict=True):
        assert (folder / new["model"]).is_file()
        assert new["model"] == ("models/01-a-round-1.bfm" if was_online else old["model"])
        assert was_online or new["timeline"] == old["timeline"]

    # Each model's row has the figures of its own devices.
    for model in after["groups"][0]["models"]:
        own = [device for device in after["devices"] if device["model"] == model["file"]]
        assert model["latency_ms"]["p99"] == max(device["latency_ms"]["p99"] for device in own)
        assert model["accuracy"] == pytest.approx(
            sum(device["accuracy"] for device in own) / len(own), abs=1e-5
        )

    taught, control = reflux_calls
    assert (len(taught["reports"]), control["reports"], record["teachers"]) == (2, [], 2)
    assert control["settings"] == replace(taught["settings"], form="control")
    first = online.index(True) + 1
    runtime = Runtime(before["folder"] / "models/01-a.bfm")
    for chunk in fleet.groups[0].stream(first, fleet.dataset.held_out).chunks():
        runtime.run(chunk.images)
    saved = (folder / f"reports/round-1/01-a/{first}.bfr").read_bytes()
    assert saved == runtime.report_bytes(f"a-{first}")
    assert taught["reports"][0].device == decode_report(saved).device

    (row,) = record["groups"]
    assert row["control"] == row["a"] != row["a_star"] and row["a"].keys() == {"clean", "shifted"}
    assert load_supernet(folder / record["supernet"]).space == load_supernet(tiny_supernet).space
    assert tiny_supernet.read_bytes() == original
    page = (folder / "report.html").read_text()
    assert "update kept" in page and "after round 1" in page and "the first model" in page


def test_a_site_is_scored_on_other_photos_than_its_reports_rest_on(
    fleet_file, run_fleet, reflux_calls, tmp_path
):
    data = load_dataset("fashion-mnist")
    for label in (1, 8):
        (tmp_path / "site" / data.labels[label]).mkdir(parents=True)
        for number, image in enumerate(data.test.images[data.test.labels == label][:20]):
            pixels = image[:, :, 0] * (number >= 10)  # the first half is black
            Image.fromarray(pixels).save(tmp_path / "site" / data.labels[label] / f"{number}.png")
    path = fleet_file("name: a, profile: pixel-1, stream: {folder: site}", extra="reflux: {steps: 1}")
    (device,) = run_fleet(path, rounds=1)["devices"]
    assert reflux_calls[0]["reports"][0].recognised == 0
    assert device["frames_scored"] == 20 and device["recognised"]["all"] > 0.5


def test_only_reports_of_the_latest_model_reach_the_next_round(fleet_file, run_fleet, reflux_calls):
    run_fleet(fleet_file(GROUP % 50, extra="reflux: {steps: 1}"), rounds=2)
    first, second = (call for call in reflux_calls if call["reports"])
    assert families.fingerprint(first["model"]) != families.fingerprint(second["model"])
    assert {report.fingerprint for report in second["reports"]} == {families.fingerprint(second["model"])}


def test_a_discarded_update_changes_nothing(fleet_file, run_fleet, reflux_calls):
    reflux_calls.keep = False
    lora = GROUP.replace("count: 6", "count: 2, method: lora") % 0
    path = fleet_file(lora, extra="reflux: {steps: 2, form: paper, students: 1}")
    results = run_fleet(path, rounds=2)
    assert [record["kept"] for record in results["rounds"]] == [False, False]
    assert [(len(call["teachers"]), len(call["students"])) for call in reflux_calls] == [(2, 1)] * 2
    assert results["devices"] == run_fleet(path)["devices"]
    assert not (results["folder"] / "supernets").exists()


def test_a_round_with_everyone_offline_trains_nothing(fleet_file, run_fleet, reflux_calls):
    (record,) = run_fleet(fleet_file(GROUP % 100), rounds=1)["rounds"]
    assert (record["teachers"], record["kept"], reflux_calls) == (0, False, [])
