"""Every miss comes with changes to the fleet file, and a run with any one of them is met."""

import json

import pytest

from bitfleet.simulator import InlineExecutor, Simulation, load_fleet
from bitfleet.simulator.wording import remedy_lines, troubles

SHORT = {"corruptions": "clean", "frames": 100}
HEAT = {"after": "20 ms", "for": "30 ms", "slowdown": 40}
MISSES = {
    "rushed": ("drops", {"stream": SHORT | {"fps": 2000}, "count": 2, "faults": {"speed_spread": "5%"}}),
    "hot": ("drops", {"stream": SHORT | {"fps": 100}, "faults": {"throttling": HEAT}}),
    "late": ("latency", {"budget": {"latency": "20 ms"}, "faults": {"throttling": {"slowdown": 20}}}),
    "down": ("downtime", {"faults": {"reboots": {"every": "7 s", "downtime": "6 s"}}}),
    "demanding": ("accuracy", {"budget": {"accuracy": "99%"}, "count": 30, "stream": SHORT | {"frames": 20}}),
    "choosy": ("recall", {"budget": {"recall": {"T-shirt/top": "100%", "Bag": "1%"}}}),
    "cramped": ("failed", {"budget": {"ram": "1 KiB", "flash": "1 KiB"}}),
    "everything": (
        "drops",
        {
            "budget": {"accuracy": "99%"},
            "stream": SHORT | {"fps": 2000},
            "faults": {"reboots": {"every": "30 ms", "downtime": "10 ms"}},
        },
    ),
}


def simulate(supernet, groups, folder):
    folder.mkdir()
    lines = [
        f"supernet: {json.dumps(str(supernet))}",
        "search: {simulations: 2, runs: 1, finalists: 1}",
        "groups:",
    ]
    for keys in groups:
        lines += [
            "  -",
            *(f"    {key}: {json.dumps(value)}" for key, value in keys.items() if key != "pasted"),
        ]
        lines += [f"    {line}" for line in keys.get("pasted", ())]
    (folder / "fleet.yaml").write_text("\n".join(lines))
    outcome = Simulation(load_fleet(folder / "fleet.yaml"), folder / "out").run(InlineExecutor())
    return {group["name"]: group for group in outcome.overview["groups"]}


def group(name, **keys):
    return {"name": name, "profile": "esp32-s3", "stream": SHORT} | keys


def edited(typed, remedy):
    kept = {key: value for key, value in typed.items() if key not in remedy["changes"]}
    return kept | {"pasted": remedy_lines(remedy)}


def check_remedies(supernet, typed, found, folder):
    assert all(found[each["name"]]["remedies"] for each in typed)
    for number in range(max(len(each["remedies"]) for each in found.values())):
        remedies = [(each, found[each["name"]]["remedies"][number:][:1]) for each in typed]
        groups = [edited(each, remedy) for each, some in remedies for remedy in some]
        after = simulate(supernet, groups, folder / f"remedy{number}")
        assert {name: each["missed"] for name, each in after.items() if each["missed"]} == {}


@pytest.fixture(scope="module")
def troubled(tiny_supernet, tmp_path_factory):
    typed = [group(name, **keys) for name, (_, keys) in MISSES.items()]
    return typed, simulate(tiny_supernet, typed, tmp_path_factory.mktemp("troubled") / "run")


def test_each_remedy_is_met_once_it_is_typed_in(troubled, tiny_supernet, tmp_path):
    typed, found = troubled
    assert all(reason in found[name]["missed"] for name, (reason, _) in MISSES.items())
    check_remedies(tiny_supernet, typed, found, tmp_path)


def test_a_remedy_is_tried_on_the_whole_group(troubled):
    assert {remedy["devices_tried"] for remedy in troubled[1]["demanding"]["remedies"]} == {30}


def test_a_method_that_trains_too_slowly_is_offered_the_default(tiny_supernet, tmp_path):
    typed = [group("slow", method="tent", stream=SHORT | {"fps": 150})]
    remedies = simulate(tiny_supernet, typed, tmp_path / "run")["slow"]["remedies"]
    assert {"method": "prior-norm"} in [remedy["changes"] for remedy in remedies]


def test_the_frame_rate_offered_is_close_to_the_highest_that_works(troubled):
    rushed = troubled[1]["rushed"]
    highest = 1000 / rushed["frame_ms"]["worst"] / 1.05
    assert 0.88 * highest < float(rushed["remedies"][0]["changes"]["stream.fps"]) <= highest * 1.1


def test_the_cause_named_is_the_real_one(troubled):
    said = {name: " ".join(troubles(found)) for name, found in troubled[1].items()}
    assert "cannot keep up with 2000 fps" in said["rushed"] and "hrottl" not in said["rushed"]
    assert "Throttling is the cause" in said["hot"] and "fps" not in said["hot"]
    assert "count as wrong" in said["down"]
    causes = {
        name: found["worst_devices"][0]["worst_moment"]["cause"]
        for name, found in troubled[1].items()
        if found["worst_devices"]
    }
    assert (causes["rushed"], causes["hot"], causes["down"]) == ("drops", "throttling", "reboot")


@pytest.mark.slow
def test_update_spikes_and_torchs_memory_have_remedies_too(tiny_supernet, tmp_path):
    pytest.importorskip("torch")
    spiky = {"corruptions": "fog", "frames": 300, "fps": 100}
    typed = [
        group("spiky", profile="stm32h747", method="ebar", stream=spiky),
        group("heavy", method="cotta", stream=SHORT | {"frames": 60}),
    ]
    found = simulate(tiny_supernet, typed, tmp_path / "run")
    assert "drops" in found["spiky"]["missed"] and "ram" in found["heavy"]["missed"]
    check_remedies(tiny_supernet, typed, found, tmp_path)
