import json

import numpy as np
import pytest
import same_network
from other_engines.contenders import CHECKED_FRAMES, STOCK_ENGINES, Field, fastest
from other_engines.int8_peer import Int8Graph
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.errors import BitfleetError
from bitfleet.exporter.network import add_classifier
from bitfleet.exporter.self_check import check_images
from bitfleet.exporter.stream_check import run_frozen
from bitfleet.graphs import numpy1
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.tflite_file import operator_names, read_tflite
from bitfleet.model import Architecture, Block, Stem, random_model
from bitfleet.model.model_file import save_model
from bitfleet.peer_timing import timing
from bitfleet.peer_timing.models import bench_model
from bitfleet.peer_timing.timing import Contender, time_interleaved
from bitfleet.runtime import METHODS, Runtime

GRAPHS = [(engine, kind) for engine, graphs in STOCK_ENGINES.values() for kind in graphs.values()]
ROUNDED = {
    "QuantisedGraph": 0.05,
    "Int8ConvolutionsGraph": 0.05,
    "Int8Graph": 0.12,
}  # which rounds every tensor


def signed_model(*blocks):
    model = random_model(Architecture((14, 10, 3), 5, Stem(64), blocks))
    for norm in model.norms[1:3]:
        norm.gamma[:3] = -1, 0, 1
    return model


@pytest.mark.parametrize(("open_engine", "kind"), GRAPHS, ids=[kind.__name__ for _, kind in GRAPHS])
def test_each_peer_graph_computes_the_network(open_engine, kind):
    # One block, so that 8-bit rounding flips no later sign and stays small.
    model = signed_model(Block(128, 3, groups=2, stride=2))
    images = check_images(model.architecture.input_shape, 8)
    engine = open_engine(add_classifier(kind(), model).serialise({}))
    logits = run_frozen(engine, images)
    error = np.abs(logits - Runtime(model, "source").predict(images)).max()
    assert error < ROUNDED.get(kind.__name__, 1e-4)
    if open_engine is LiteRt:
        operators = engine.interpreter._get_ops_details()
        assert [each["op_name"] for each in operators].count("DELEGATE") == 1  # XNNPACK took it whole


def test_the_int8_peer_converts_once_each_way():
    model = signed_model(Block(64), Block(128, 3, 2, 2), Block(96, 3, 1, 2))
    names = operator_names(read_tflite(add_classifier(Int8Graph(), model).serialise({})))
    assert (names.count("QUANTIZE"), names.count("DEQUANTIZE")) == (1, 1)


def test_a_peer_is_credited_with_the_frames_that_match_and_no_more():
    with Field(signed_model(Block(64))) as field:
        logits = iter(Runtime(field.model, "source").predict(field.images) + (np.arange(32) > 2)[:, None])
        assert field._matching(lambda _: {"logits": next(logits)[None]}) == 3


@pytest.mark.slow
def test_larq_is_timed_in_its_own_environment():
    if not numpy1.has_package("larq_compute_engine"):
        pytest.skip("Larq Compute Engine is missing: run scripts/numpy1_env.py")
    with Field(signed_model(Block(64), Block(128, 3, 2, 2))) as field:
        *_, larq = field.peers()
        assert {(each.name, each.matching, len(each.time_frames(5))) for each in larq} == {
            ("Larq Compute Engine", CHECKED_FRAMES, 5)
        }


def test_contenders_take_turns_and_warm_up_frames_are_dropped():
    turns = []

    def contender(name, seconds, **options):
        def time_frames(count):
            turns.append(name)
            return [9.0] + [seconds] * (count - 1)

        return Contender(name, "", time_frames, **options)

    quick, slow, spiky = (
        contender("quick", 0.001),
        contender("slow", 0.1),
        contender("spiky", 0.1, min_frames=50),
    )
    time_interleaved([quick, slow, spiky], seconds=0)
    assert turns == ["quick", "slow", "spiky"] * (1 + timing.MIN_ROUNDS)
    assert (set(quick.seconds), set(slow.seconds)) == ({0.001}, {0.1})
    assert len(spiky.seconds) == 50 and spiky.mean > spiky.median
    assert fastest([slow, quick]) is quick


@pytest.fixture
def quick_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(numpy1.VARIABLE, str(tmp_path / "no environment"))
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-4)
    monkeypatch.setattr(timing, "GRADIENT_FRAMES", 8)
    save_model(signed_model(Block(64), Block(128, 3, 2, 2)), "model.bfm")
    return "model.bfm"


def test_without_a_peer_the_command_times_every_method(quick_model, tmp_path):
    CliRunner().invoke(app, f"bench {quick_model} --seconds 0 --out speed.json", catch_exceptions=False)
    engines = json.loads((tmp_path / "speed.json").read_text())[quick_model]["engines"]
    assert {each["name"] for each in engines} == {f"bitfleet {method}" for method in METHODS}


def test_the_benchmark_reports_every_engine_and_layer(quick_model, capsys):
    same_network.main([quick_model, "--seconds", "0", "--method", "source"])
    output = capsys.readouterr().out
    rows = {line.split("|")[1].strip(): line for line in output.splitlines() if line.startswith("|")}
    assert all("16 of 16" in rows[name] or "int8" in name for name in STOCK_ENGINES)
    assert rows.keys() >= {"stem", "1: 64k3", "2: 128k3g2s2", "head", "adaptation"}
    assert "Larq Compute Engine is not installed" in output


def test_a_misspelt_preset_is_named():
    with pytest.raises(BitfleetError, match="did you mean 'cifar-large'"):
        bench_model("cifar_large")
