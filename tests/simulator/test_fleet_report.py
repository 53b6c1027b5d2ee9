import copy
import csv
import html
import json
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
from bitfleet.simulator.report.scenes import Band, domain_bands
from bitfleet.simulator.wording import choice_sentence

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
    write_report(results, load_fleet(path), tmp_path / "measured.html")
    assert not marks.search((tmp_path / "measured.html").read_text())


def test_domains_are_marked_where_they_lie(fleet_file):
    fleet = load_fleet(fleet_file(f"name: a, profile: pixel-1, {STREAM}"))
    assert domain_bands(fleet.groups[0].stream(1, fleet.dataset.test)) == [
        Band("fog", 0, 60),
        Band("snow", 60, 120),
    ]


def test_the_page_names_the_worst_moment_and_marks_the_faults(fleet_file, run_fleet):
    faults = "throttling: {after: 6 s, for: 6 s, slowdown: 2}, reboots: {every: 12 s, downtime: 10 s}"
    results = run_fleet(fleet_file(f"name: مصنع, profile: pixel-1, count: 2, {STREAM}, faults: {{{faults}}}"))
    page = (results["folder"] / "report.html").read_text(encoding="utf-8")
    worst = min(results["devices"], key=lambda device: min(device["timeline"]["accuracy"]))
    assert worst["worst_moment"]["accuracy"] == min(worst["timeline"]["accuracy"])
    assert f"The worst moment: <bdi>{worst['name']}</bdi>" in page and "It was rebooting" in page
    marks = {
        kind: re.findall("left:([^%]*)", lane) for kind, lane in re.findall(r'lane \w+ (\w+)">(.*)', page)
    }
    assert marks["throttled"] == ["25.0", "75.0"] and len(marks["reboots"]) == 4
    assert "Models not to ship yet" in page and "Models to deploy" not in page and "✓ met" not in page
    assert "severity 5" in page


def test_the_page_shows_the_baseline_the_weakest_class_and_the_least_accurate(fleet_file, run_fleet):
    clean = "profile: pixel-1, count: 4, stream: {corruptions: %s, frames: 120}"
    results = run_fleet(fleet_file("name: a, " + clean % "clean", "name: b, " + clean % "fog"))
    page = (results["folder"] / "report.html").read_text()
    for group in results["groups"]:
        assert group["recall"][group["weakest_class"]] == min(group["recall"].values())
        assert (
            f"{group['baseline']['accuracy']:.1%}" in page and f"{min(group['recall'].values()):.1%}" in page
        )
    accuracy = {device["name"]: device["accuracy"] for device in results["devices"]}
    below = sorted(share for share in accuracy.values() if share <= results["summary"]["accuracy"])
    table = page.partition('id="worst"')[2].partition("</table>")[0]
    assert [accuracy[name] for name in re.findall(r'name wide"><bdi>(.*?)<', table)] == below[:5]


@pytest.mark.parametrize(
    ("quick", "said"), [(0.7, "chosen. Because."), (0.9, "had 65.0% in that final, and this one 70.0%.")]
)
def test_a_choice_that_looks_beaten_is_explained(quick, said):
    choice = {"architecture": "a", "accuracy": 0.8, "shifted": 0.6}
    rival = choice | {"architecture": "b", "accuracy": quick}
    group = {"choice": choice, "frontier": [rival, choice], "finalists": [choice, rival | {"accuracy": 0.7}]}
    assert choice_sentence(group | {"reason": "Because."}).endswith(said)


@pytest.fixture
def largest_report(fleet_file, run_fleet, tmp_path):
    """One real group's results, copied to 10,000 devices in as many groups as a fleet may have."""
    path = fleet_file(f"name: a, profile: pixel-1, method: source, count: 2, {STREAM}")
    results, fleet = run_fleet(path), load_fleet(path)
    template = results["groups"][0] | {"missed": {}}
    results["groups"] = [copy.deepcopy(template) | {"name": f"{'long ' * 19}{n}"} for n in range(MAX_GROUPS)]
    results["groups"][-1]["missed"] = {"latency": 3}
    results["summary"] |= {"devices": 10_000, "groups": MAX_GROUPS, "groups_missing_budget": 1}
    write_report(results, replace(fleet, groups=fleet.groups * MAX_GROUPS), tmp_path / "large.html")
    return tmp_path / "large.html"


def test_ten_thousand_devices_stay_under_5_mb_with_trouble_first(largest_report):
    assert largest_report.stat().st_size < 5_000_000
    page = Page(largest_report.read_text())
    assert next(text for text in page.texts if text.startswith("long")).endswith(" 999")


# A headless window cannot be as narrow as a phone, so a frame is, and the page around it measures it.
MEASURING_PAGE = """<iframe style="width:%dpx;height:844px;border:0" srcdoc="%s"></iframe><script>
addEventListener("load", () => {
  const view = frames[0], all = query => [...view.document.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect(), shown = element => box(element).width > 0;
  const labels = all(".bands b, .bands span").filter(shown);
  document.title = JSON.stringify({
    fits: view.document.documentElement.scrollWidth <= view.innerWidth
      && all("td").every(cell => box(cell).right <= view.innerWidth),
    text_height: Math.min(...all(".plot text").map(text => box(text).height)),
    lines: all(".plot polyline.main").filter(shown).length,
    images: all("img").every(image => image.naturalWidth > 0),
    labels: labels.length,
    labels_fit: labels.every(label => box(label).right <= box(label.parentNode).right + 0.5),
    gain_in_view: box(all("#groups tbody td:nth-child(5)")[0]).bottom < view.innerHeight,
    background: Number(view.getComputedStyle(view.document.body).backgroundColor.match(/[0-9]+/)[0]),
  });
});
</script>"""


@pytest.fixture
def six_groups(fleet_file, run_fleet):
    stream = "stream: {frames: 150, idle: 20%}, faults: {throttling: {after: 9 s, slowdown: 2}}"
    names = ["a" * 100, *"bcdef"]
    return run_fleet(fleet_file(*(f"name: {name}, profile: pixel-1, {stream}" for name in names)))["folder"]


def chromium(page, *options):
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1400,1000"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [program, *flags.split(), *options, f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.mark.slow
def test_chromium_shows_it_well_on_a_desk_on_a_dark_phone_and_on_a4(six_groups):
    report, page = six_groups / "report.html", six_groups / "measuring.html"
    for width, dark in ((1280, False), (390, True)):
        page.write_text(MEASURING_PAGE % (width, html.escape(report.read_text("utf-8"))), "utf-8")
        dom = chromium(page, "--dump-dom", f"--blink-settings=preferredColorScheme={int(not dark)}")
        seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
        assert seen["fits"] and seen["images"] and seen["labels_fit"] and seen["gain_in_view"], seen
        assert seen["text_height"] >= 12 and seen["lines"] == 6 and seen["labels"] >= 6 * 15
        assert (seen["background"] < 64) == dark

    page.write_text(report.read_text("utf-8") + "<style>@page { size: A4 }</style>", "utf-8")
    chromium(page, f"--print-to-pdf={six_groups / 'report.pdf'}")
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", (six_groups / "report.pdf").read_bytes())) <= 10
