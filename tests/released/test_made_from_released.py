"""What today's commands make of released files, and of damaged ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from bitfleet import BitfleetError
from bitfleet.cli.app import app
from bitfleet.data import own_data
from bitfleet.exporter.graph_state import named_state
from bitfleet.model import load_supernet, save_supernet
from bitfleet.model_files import load_model, save_model

FILES = Path(__file__).with_name("version-2")
GRAPH, STATE = FILES / "binary.onnx", np.fromfile(FILES / "binary-graph-state.bin", "<f4")


def refusal(*arguments):
    error = CliRunner().invoke(app, list(map(str, arguments))).exception
    assert isinstance(error, BitfleetError), repr(error)
    return str(error)


@pytest.mark.parametrize("name", ["binary.bfm", "ordinary.bfm", "supernet.bfs"])
def test_a_saved_file_loses_the_path_of_its_photos_but_finds_them(name, tmp_path):
    load, save = (load_model, save_model) if name.endswith("bfm") else (load_supernet, save_supernet)
    (photos := tmp_path / "alice/photos").mkdir(parents=True)
    save(replace(load(FILES / name), metadata={"data": str(photos)}), tmp_path / name)
    assert b"alice" not in (tmp_path / name).read_bytes()
    assert own_data(load(tmp_path / name).metadata) == str(photos)


def test_an_adaptive_export_refuses_a_state_that_it_would_drop(tmp_path):
    options = "--format", "onnx", "--adaptive", "--state", FILES / "binary-ema-norm.bfstate"
    assert "--last-condition" in refusal(
        "export", FILES / "binary.bfm", *options, "--out", tmp_path / "a.onnx"
    )


@pytest.mark.parametrize("part", ["totals", "predicted", "since_distinct", "counts"])
@pytest.mark.parametrize("value", [1e10, 3e38, -5])
def test_report_refuses_a_count_that_no_graph_gives(part, value, tmp_path):
    places = named_state(GRAPH, np.arange(len(STATE)))[part].astype(int)
    state = STATE.copy()
    state[places] = value
    state.tofile(tmp_path / "state.bin")
    assert "not a state of" in refusal("report", GRAPH, tmp_path / "state.bin", "--out", tmp_path / "a.bfr")


def test_report_refuses_a_cut_array_and_a_huge_graph(tmp_path):
    state, out = tmp_path / "state.npy", ("--out", tmp_path / "a.bfr")
    np.save(state, STATE)
    whole = state.read_bytes()
    with open(tmp_path / "huge.onnx", "wb") as huge:
        huge.truncate(6 << 30)
    assert "2 GiB" in refusal("report", tmp_path / "huge.onnx", state, *out)
    for damaged in (b"", whole[:7], whole[:40], whole[:-9], whole.replace(b"), }", b"    "), b"PK\3\4"):
        state.write_bytes(damaged)
        assert "cut short" in refusal("report", GRAPH, state, *out)
