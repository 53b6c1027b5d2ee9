"""Groups that play a site's labelled photos, and are taught some of them."""

import numpy as np
import pytest
from PIL import Image

from bitfleet.data import load_dataset
from bitfleet.simulator.engines import Engine

SITE = "profile: pixel-1, count: 2, stream: {folder: site, order: shuffled}"


@pytest.fixture(autouse=True)
def site(tmp_path):
    """A camera that is upside down and inverted, so that only labels help."""
    data = load_dataset("fashion-mnist")
    for label in (1, 7, 8):
        (tmp_path / "site" / data.labels[label]).mkdir(parents=True)
        for number, image in enumerate(data.test.images[data.test.labels == label][:40]):
            Image.fromarray(255 - image[::-1, :, 0]).save(
                tmp_path / "site" / data.labels[label] / f"{number}.png"
            )


def test_teaching_is_offered_as_a_remedy_and_shown_beside_adapting(fleet_file, run_fleet):
    untaught, taught = (results := run_fleet(fleet_file(f"name: a, {SITE}", f"name: b, teach: 10, {SITE}")))[
        "groups"
    ]
    assert (untaught["missed"], untaught["untaught_accuracy"]) == ({"baseline": 2}, None)
    assert list(untaught["remedies"][0]["changes"]) == ["teach"]
    assert not taught["missed"] and taught["accuracy"] > taught["untaught_accuracy"] + 0.2
    page = (results["folder"] / "report.html").read_text("utf-8")
    assert "and teaching adds" in page and "Unadapted → adapting → taught" in page
    assert all(f"{taught[key]:.1%}" in page for key in ("source_accuracy", "untaught_accuracy", "accuracy"))
    assert "not fit to deploy" in page.partition("Models not to ship yet")[2]


def test_each_device_has_lessons_of_its_own_that_are_never_scored(fleet_file, run_fleet, monkeypatch):
    lessons, scored, teach, run = [], set(), Engine.teach, Engine.run

    def teaching(engine, stream):
        lessons.append(set(map(bytes, stream.take(np.arange(stream.frames)).images)))
        teach(engine, stream)

    monkeypatch.setattr(Engine, "teach", teaching)
    monkeypatch.setattr(
        Engine, "run", lambda self, images: scored.update(map(bytes, images)) or run(self, images)
    )
    run_fleet(fleet_file(f"name: b, teach: 10, {SITE}"))
    first, second = lessons
    assert (len(first), len(scored)) == (30, 60) and first != second and scored.isdisjoint(first | second)


def test_lessons_beyond_the_planned_room_count_as_ram(fleet_file, run_fleet):
    stream = "profile: stm32h747, budget: {ram: 100 KiB}, stream: {corruptions: fog, frames: 100}"
    few, many = run_fleet(fleet_file(f"name: a, teach: 5, {stream}", f"name: b, teach: 40, {stream}"))[
        "groups"
    ]
    assert "ram" not in few["missed"] and "ram" in many["missed"]
    assert {"teach": "6"} in [remedy["changes"] for remedy in many["remedies"]]
