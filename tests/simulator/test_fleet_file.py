from pathlib import Path

import pytest

from bitfleet.config.json_schema import schema_text
from bitfleet.config.yaml_input import read_yaml
from bitfleet.errors import BitfleetError
from bitfleet.simulator import load_fleet
from bitfleet.simulator.fleet_file import FleetFile
from bitfleet.simulator.loaded_fleet import fleet_path

ROOT = Path(__file__).parents[2]
PI = "name: a, profile: raspberry-pi-4"


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (
            "name: b, profile: raspbery-pi-4",
            ["groups[1].profile", "did you mean 'raspberry-pi-4'", "stm32h747"],
        ),
        ("name: b, profile: missing.yaml", ["groups[1].profile", "missing.yaml"]),
        ("name: A, profile: pixel-1", ["groups[1].name", "another group is called 'A'"]),
        ('name: "b\\e[31m", profile: pixel-1', ["groups[1].name", "visible text"]),
        ("name: b", ["groups[1]", "'profile' is missing"]),
        ("cuont: 2", ["did you mean 'count'"]),
        ("count: 2, count: 3", ["count"]),
        ("count: 0", ["groups[1].count"]),
        ("count: 100000", ["groups[1].count", "limit of 100,000"]),
        ("method: prior", ["groups[1].method", "did you mean 'prior-norm'", "ebar"]),
        ("budget: {ram: 256}", ["groups[1].budget.ram", "did you mean '256 KiB'"]),
        ("stream: {corruptions: [fog, sno]}", ["stream.corruptions[1]", "did you mean 'snow'", "zoom_blur"]),
        ("stream: {order: random}", ["stream.order", "shuffled, class-runs, still, mixed"]),
        ("stream: {severity: 6}", ["stream.severity", "5"]),
        ("stream: {frames: 1e9}", ["stream.frames", "100000000"]),
        ("stream: {fps: 0}", ["stream.fps"]),
        ("stream: {fps: 1e-9}", ["stream.fps", "10 years"]),
        ("stream: {run_length: 5}", ["stream.run_length", "class-runs and still"]),
        ("stream: {drift: 10}", ["stream.drift", "did you mean '10 s'"]),
        ("stream: {schedule: [{corruption: fog}]}", ["stream.schedule[0]", "'for: 10 min'"]),
        ("stream: {schedule: [{corruption: fog, for: 1 ms}]}", ["schedule[0].for", "shorter than one frame"]),
        ("stream: {corruptions: fog, schedule: [{corruption: fog, frames: 5}]}", ["stream.schedule"]),
        ("stream: {folder: nowhere}", ["stream.folder", "nowhere"]),
        ("stream: {idle: 80}", ["stream.idle", "did you mean '80%'"]),
        ("stream: {idle: 80%, unknown: 20%}", ["stream.unknown", "99.9%"]),
        ("stream: {idle: 80%, idle_kinds: [drak]}", ["idle_kinds[0]", "did you mean 'dark'"]),
        ("stream: {idle_kinds: dark}", ["stream.idle_kinds", "'idle: 80%'"]),
        ("stream: {unknown: 5%, unknown_data: nowhere}", ["stream.unknown_data", "nowhere"]),
        ("stream: {visit: 5}", ["stream.visit", "'idle' or 'unknown'"]),
        ("budget: {accuracy: 85}", ["budget.accuracy", "did you mean '85%'"]),
        ("budget: {recall: 85}", ["budget.recall", "did you mean '85%'"]),
        ("budget: {recall: {Coat: 85}}", ["budget.recall.Coat", "did you mean '85%'"]),
        ("budget: {recall: {Boat: 85%}}", ["budget.recall", "'Boat'", "does not know"]),
        ("teach: 101", ["groups[1].teach", "1,010 lessons"]),
        ("stream.fsp: 3", ["did you mean 'fps'"]),
        ("faults: {offline: 20}", ["faults.offline", "did you mean '20%'"]),
        ("faults: {reboots: {every: 5 s, downtime: 1 min}}", ["reboots.downtime", "shorter"]),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key(fleet_file, group, expected):
    group = group if group.startswith("name") else f"name: b, profile: pixel-1, {group}"
    with pytest.raises(BitfleetError) as raised:
        load_fleet(fleet_file(PI, group))
    for part in ["fleet.yaml, line 5", *expected]:
        assert part in str(raised.value)


def test_a_file_as_people_type_it_is_the_same_fleet(fleet_file):
    clean = fleet_file(
        "name: caf\u00e9, profile: raspberry-pi-4, method: ema-norm, budget: {latency: 20 ms, ram: 500 KB}, "
        "stream: {corruptions: [motion_blur], frames: 1000, fps: 5, order: class-runs}"
    )
    expected = load_fleet(clean).fingerprint()
    typed = fleet_file(
        "Name: cafe\u0301, PROFILE: Raspberry Pi 4, Method: EMA_norm, Budget: {Latency: 20ms, RAM: 0.5 mb}, "
        "stream: {Corruptions: Motion Blur, frames: 1e3, FPS: 5 Hz, order: Class Runs}"
    )
    typed.write_bytes(b"\xef\xbb\xbf" + typed.read_bytes().replace(b"\n", b"\r\n"))
    assert load_fleet(typed).fingerprint() == expected
    assert load_fleet(typed, seed=1).fingerprint() != expected


def test_paths_are_relative_to_the_fleet_file(tmp_path, tiny_supernet, monkeypatch):
    (tmp_path / "plans").mkdir()
    (tmp_path / "net.bfs").write_bytes(tiny_supernet.read_bytes())
    (tmp_path / "plans" / "board.yaml").write_text(
        "{kernels: neon, ram: 1 GB, flash: 1 GB, rates: {binary: 9 GMAC/s, float: 1 GMAC/s}}"
    )
    (tmp_path / "plans" / "f.yaml").write_text(
        "supernet: ../net.bfs\ngroups: [{name: a, profile: board.yaml}]"
    )
    monkeypatch.chdir(tmp_path)
    group = load_fleet("plans/f.yaml").groups[0]
    assert (group.profile.name, group.frames, group.deadline_ms) == ("board", 1000, 200)


def test_schedules_repeat_and_drift_is_gradual(fleet_file):
    fleet = load_fleet(
        fleet_file(
            f"{PI}, stream: {{frames: 8, fps: 2, severity: 3, schedule: "
            "[{corruption: clean, for: 1 s}, {corruption: shot_noise, frames: 1}]}",
            "name: b, profile: pixel-1, "
            "stream: {corruptions: fog, severity: 1, frames: 8, fps: 1, drift: 8 s}",
        )
    )
    days, drift = (group.stream(1, fleet.dataset.test) for group in fleet.groups)
    names = [[stream.domains[n].name for n in next(stream.chunks()).domains] for stream in (days, drift)]
    assert names[0] == (["clean", "clean", "shot_noise 3"] * 3)[:8]
    assert names[1] == ["clean", *(f"fog {severity}" for severity in (0.25, 0.5, 0.75, 1, 0.75, 0.5, 0.25))]


@pytest.mark.parametrize("name", ["mixed", "cifar10"])
def test_an_example_is_found_by_its_name_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fleet_path(name).read_text() == (ROOT / "fleets" / f"{name}.yaml").read_text()
    assert read_yaml(fleet_path(name), FleetFile).value.groups


def test_the_published_schema_is_current():
    assert (ROOT / "schemas" / "fleet.schema.json").read_text() == schema_text(FleetFile)
