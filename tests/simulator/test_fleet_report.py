import copy
import csv
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from bitfleet.simulator import load_fleet
from bitfleet.simulator.fleet_file import MAX_GROUPS
from bitfleet.simulator.report import write_report
from bitfleet.simulator.report.scale import Scale
from bitfleet.simulator.report.scenes import Band, domain_bands

AWKWARD_NAMES = ["../../up", "<script>alert(1)</script>", "=1+2", "$(touch x) 'q'", "..", "Café/北"]
STREAM = "stream: {corruptions: [fog, snow], frames: 120}"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_a_name_stays_text_everywhere(fleet_file, run_fleet, tmp_path):
    groups = [f'name: "{name}", profile: pixel-1, stream: {{frames: 3}}' for name in AWKWARD_NAMES]
    results = run_fleet(fleet_file(*groups))
    folder = results["folder"]
    assert {path.parent for path in tmp_path.rglob("*.bfm")} == {folder / "models"}
    assert len({device["model"] for device in results["devices"]}) == len(AWKWARD_NAMES)

    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags and set(AWKWARD_NAMES) <= set(page.texts)
    assert page.links and all(link.startswith(("#", "data:")) for link in page.links)
    commands = [shlex.split(text) for text in page.texts if text.startswith("bitfleet export")]
    assert len(commands) == 2 * len(AWKWARD_NAMES)
    assert all((folder / words[2]).is_file() for words in commands)

    with open(folder / "devices.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["group"] for row in rows] == [name.replace("=", "'=") for name in AWKWARD_NAMES]
    assert float(rows[0]["accuracy"]) == results["devices"][0]["accuracy"]


def test_measured_figures_look_different_from_estimates(fleet_file, run_fleet, tmp_path):
    path = fleet_file(f"name: a, profile: pixel-1, {STREAM}")
    results = run_fleet(path)
    marks = re.compile(r'class="hatched|not measured')
    assert marks.search((results["folder"] / "report.html").read_text())
    results["groups"][0]["latency_origin"] = "measured"
    write_report(results, load_fleet(path).workspace, tmp_path / "measured.html")
    assert not marks.search((tmp_path / "measured.html").read_text())


def test_domains_are_marked_where_they_lie(fleet_file):
    fleet = load_fleet(fleet_file(f"name: a, profile: pixel-1, {STREAM}"))
    assert domain_bands(fleet.groups[0].stream(1, fleet.dataset.test)) == [
        Band("fog", 0, 60),
        Band("snow", 60, 120),
    ]


def test_ticks_are_round_and_inside_the_scale():
    assert Scale(0.43, 0.91, 0, 100).ticks() == [0.5, 0.6, 0.7, 0.8, 0.9]
    assert Scale(0, 400, 0, 100).ticks(8) == [0, 50, 100, 150, 200, 250, 300, 350, 400]


@pytest.fixture
def largest_report(fleet_file, run_fleet, tmp_path):
    """One real group's results, copied to 10,000 devices in as many groups as a fleet may have."""
    path = fleet_file(f"name: a, profile: pixel-1, count: 10, {STREAM}")
    results, workspace = run_fleet(path), load_fleet(path).workspace
    template = results["groups"][0]
    results["groups"] = [copy.deepcopy(template) | {"name": f"{'long ' * 19}{n}"} for n in range(MAX_GROUPS)]
    results["groups"][-1]["missed"] = {"latency": 3}
    results["summary"] |= {"devices": 10_000, "groups": MAX_GROUPS, "groups_missing_budget": 1}
    write_report(results, replace(workspace, groups=workspace.groups * MAX_GROUPS), tmp_path / "large.html")
    return tmp_path / "large.html"


def test_ten_thousand_devices_stay_under_5_mb_with_trouble_first(largest_report):
    assert largest_report.stat().st_size < 5_000_000
    page = Page(largest_report.read_text())
    assert next(text for text in page.texts if text.startswith("long")).endswith(" 999")


LAYOUT_CHECK = """<script>
const drawn = query => [...document.querySelectorAll(query)].map(e => e.getBoundingClientRect().width);
addEventListener("load", () => document.title = [
  "checked",
  document.documentElement.scrollWidth <= innerWidth,
  drawn("svg.chart polyline.adapted").every(Boolean) && drawn("svg.chart").length,
  [...document.images].every(image => image.naturalWidth > 0),
  document.querySelector("#groups tr:nth-child(2)").getBoundingClientRect().bottom < innerHeight,
].join(" "));
</script>"""


@pytest.mark.slow
def test_chromium_draws_the_page_with_the_answer_on_the_first_screen(largest_report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    # The page forbids scripts, so the copy that measures itself goes without that rule.
    page = re.sub("<meta http-equiv[^>]*>", "", largest_report.read_text())
    largest_report.write_text(page + LAYOUT_CHECK)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1280,900 --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", largest_report.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search("<title>(.*?)</title>", dom)[1] == "checked true 60 true true"
