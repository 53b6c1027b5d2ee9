"""What the manual names exists: its imports, its links, and the calls of the Python page."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from bitfleet import Runtime

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]}


def anchors(page):
    headings = re.findall(r"^#+ (.+)", PAGES[page], re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_every_import_works():
    pytest.importorskip("torch")
    statements = set(re.findall(r"from bitfleet[\w.]* import \w+(?:, \w+)*", "\n".join(PAGES.values())))
    assert len(statements) > 10
    for statement in statements:
        exec(statement, {})


def test_the_python_page_runs_and_names_real_calls(tmp_path, monkeypatch):
    page = PAGES[ROOT / "docs/python-api.md"]
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/released/version-2/binary.bfm", "model.bfm")
    for _ in range(2):
        exec(
            re.search("```python\n(.*?)```", page, re.DOTALL)[1],
            {"frames": np.zeros((3, 48, 64, 1), np.uint8)},
        )
    runtime = Runtime("model.bfm", state="camera.bfstate")
    assert runtime.tally().totals[0] == 6
    tables = page.partition("## Predicting")[2].partition("## The rest")[0]
    names = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)))
    assert len(names) > 20 and not [name for name in names if not hasattr(runtime, name)]
