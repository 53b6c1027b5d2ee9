"""The package as users get it: outside the checkout, and without torch."""

import json
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
CHECK_THE_ENVIRONMENT = """
import importlib.util, sys, bitfleet
assert bitfleet.__file__.startswith(sys.prefix), bitfleet.__file__
assert not importlib.util.find_spec("torch")
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory, require, run):
    """What a commit of the working tree would hold, so that no ignored file can help."""
    require("git")
    folder = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in names.decode().split("\0"):
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture
def programs(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / ("Scripts" if sys.platform == "win32" else "bin")


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("BITFLEET_TEST_DATA", raising=False)


def install_and_simulate(run, programs, *requirements):
    run(programs / "python", "-m", "pip", "install", "--no-compile", *requirements)
    run(programs / "python", "-c", CHECK_THE_ENVIRONMENT)
    run(programs / "simulate", "--fleet", "mixed", "--out", "run", "--check")
    return json.loads(Path("run/results.json").read_text())["devices"]


def test_a_wheel_built_from_the_sdist(repository, programs, run):
    run(sys.executable, "-m", "build", "--outdir", "dist", repository)
    (sdist,), (wheel,) = Path("dist").glob("*.tar.gz"), Path("dist").glob("*abi3*.whl")
    with tarfile.open(sdist) as archive:
        assert not any(name.endswith((".so", ".pyd")) for name in archive.getnames())
    devices = install_and_simulate(run, programs, wheel)

    assert len(devices) >= 24 and len({device["profile"] for device in devices}) >= 6
    assert len({device["architecture"] for device in devices}) >= 3
    assert sum(device["accuracy"] - device["source_accuracy"] for device in devices) / len(devices) >= 0.08
    model = next(Path("run/models").glob("*.bfm"))
    for format in ("onnx", "tflite", "c"):
        run(programs / "bitfleet", "export", model, "--format", format, "--out", f"model.{format}")
    assert Path("model.c/boards/mps2_an500.ld").exists()
    # Zig is not installed here, so the engine must have come with the wheel.
    run(programs / "bitfleet", "export", model, "--format", "web", "--out", "web")
    run(programs / "python", "-c", "from bitfleet.live import site_files; site_files(None, None)")


def test_a_git_url_with_the_lowest_declared_versions(repository, programs, run):
    project = tomllib.loads((repository / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["video"]
    floors = [requirement.replace(">=", "==") for requirement in declared]
    assert len(install_and_simulate(run, programs, f"git+{repository.as_uri()}", *floors)) >= 24
    search = "search --supernet fashion-mnist --device esp32-s3 --simulations 20 --out model.bfm"
    run(programs / "bitfleet", *search.split())
    for format in ("onnx", "tflite"):
        for options in ([], ["--adaptive"]):
            export = f"export model.bfm --format {format} --out model.{format}"
            run(programs / "bitfleet", *export.split(), *options)
