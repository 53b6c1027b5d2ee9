"""Runs the tutorial's commands as they stand, and with them the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_tutorial_ends_with_the_same_visits_in_every_language(tmp_path, monkeypatch):
    if not all(map(shutil.which, ("cc", "node"))):
        pytest.skip("needs cc and node")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    (folder := tmp_path / "practice").mkdir()
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)
    printed = {}
    for line in "".join(blocks).splitlines():
        command = re.sub("^bitfleet", "python -m bitfleet", line)
        if is_server := line.startswith("bitfleet live"):
            command = f"exec {command} --no-browser --port 0"
        with subprocess.Popen(command, shell=True, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            printed[line] = process.stdout.readline() if is_server else process.stdout.read()
            if is_server:
                process.terminate()
        print(f"$ {line}\n{printed[line]}")
        assert printed[line].startswith("Open http") if is_server else process.returncode == 0

    in_c, in_python, in_node = (text for line, text in printed.items() if line.endswith("< belt.rgb"))
    (events,) = (text for line, text in printed.items() if "--events" in line)
    visits = re.findall(r"frames (\d+) to (\d+): (\w+)", in_c)
    assert in_c == in_python == in_node and visits == re.findall(r"0(\d+).png,0(\d+).png,(\w+)", events)
    assert [visit[:2] for visit in visits] == [("10", "15"), ("26", "31"), ("42", "47")]
    assert (
        sum(visit[2] == label for visit, label in zip(visits, ("sneaker", "dress", "bag"), strict=True)) >= 2
    )
