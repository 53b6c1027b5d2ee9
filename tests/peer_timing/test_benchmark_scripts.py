"""The benchmarks take too long to run here, but a renamed part of the package should not break one unseen."""

import runpy
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_benchmark_imports(script):
    if script.stem == "hub_models":
        pytest.importorskip("transformers")
    assert callable(runpy.run_path(str(script))["main"])
