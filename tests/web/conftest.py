import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

from bitfleet.data import load_dataset
from bitfleet.exporter.web_export import export_web
from bitfleet.model import load_supernet
from bitfleet.model_files import save_model
from bitfleet.search import deployable_model

PRELUDE = """
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { Runtime, measureDevice } from "%s";
"""


@pytest.fixture(scope="session")
def fashion():
    return load_dataset("fashion-mnist")


@pytest.fixture(scope="session")
def model_path(fashion, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "clothes.bfm"
    save_model(
        deployable_model(load_supernet("fashion-mnist"), "32-64k3-128k3g2s2-128k1-128k3s2", fashion), path
    )
    return path


@pytest.fixture(scope="session")
def folder(model_path):
    export_web(model_path, model_path.with_name("site"))
    return model_path.with_name("site")


@pytest.fixture
def node(folder, tmp_path):
    """Runs a script in tmp_path with bitfleet.js imported, and returns the JSON that it prints."""
    if not shutil.which("node"):
        pytest.skip("needs node")

    def run(script):
        (tmp_path / "script.mjs").write_text(PRELUDE % (folder / "bitfleet.js").as_uri() + script, "utf-8")
        result = subprocess.run(["node", "script.mjs"], cwd=tmp_path, capture_output=True, timeout=300)
        assert result.returncode == 0, result.stderr.decode()
        return json.loads(result.stdout or "null")

    return run


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(server):
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        with server:
            try:
                yield server
            finally:
                server.shutdown()

    return serve
