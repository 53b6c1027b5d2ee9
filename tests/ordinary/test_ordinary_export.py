from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError, Runtime, families
from bitfleet.device_profiles import load_profile
from bitfleet.exporter import export_graph, read_metadata
from bitfleet.exporter.graph_export import encode_graph
from bitfleet.exporter.graph_state import StateLayout
from bitfleet.exporter.self_check import as_input
from bitfleet.families.pretrained import graph_of_any_size
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.tflite_layers import TfliteLayers
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import correction
from bitfleet.model import SearchSpace, random_supernet
from bitfleet.model.supernet import Pretrained
from bitfleet.runtime.state_parts import with_parts

ENGINES = {"onnx": OnnxRuntime, "tflite": LiteRt}


@pytest.fixture(scope="module")
def hazy_state(model, streams):
    runtime = Runtime(model)
    runtime.run(streams.shifted)
    return runtime.state_bytes()


def frozen_answers(content, format, images):
    engine = ENGINES[format](content)
    return np.array([engine({"image": as_input(image[None])})["logits"].argmax() for image in images])


@pytest.mark.parametrize("format", ENGINES)
def test_an_adaptive_file_follows_the_runtime_as_an_app_feeds_it(model, streams, format, tmp_path):
    path, images = tmp_path / f"model.{format}", streams.shifted[:150]
    export_graph(model, path, format, adaptive=True)
    metadata, engine = read_metadata(path), ENGINES[format](path.read_bytes())
    assert metadata["labels"] == list(model.labels)
    state, answers = np.zeros((1, sum(metadata["state"]["parts"].values())), np.float32), []
    for image in images:
        outputs = engine({"image": as_input(image[None]), "state": state})
        state = outputs["state_next"]
        answers.append(outputs["logits"].argmax())
    assert list(outputs) == ["logits", "state_next", "recognised"]
    assert np.mean(answers == Runtime(model).run(images).argmax(1)) >= 0.98
    spoilt = as_input(images[:1])
    spoilt[0, 1, 1] = np.nan
    np.testing.assert_array_equal(engine({"image": spoilt, "state": state})["state_next"], state)


@pytest.mark.slow
def test_a_frozen_file_takes_a_states_statistics_only_when_asked(model, streams, hazy_state):
    plain, _ = families.export_graph(model, "onnx")
    assert families.export_graph(model, "onnx", state=hazy_state)[0] == plain
    baked, _ = families.export_graph(model, "tflite", state=hazy_state, last_condition=True)
    before = np.mean(frozen_answers(plain, "onnx", streams.shifted) == streams.labels)
    assert np.mean(frozen_answers(baked, "tflite", streams.shifted) == streams.labels) > before + 0.25


@pytest.mark.slow
def test_an_adaptive_file_goes_on_from_a_state(model, streams, hazy_state):
    engine = OnnxRuntime(families.export_graph(model, "onnx", adaptive=True, state=hazy_state)[0])
    zeros = np.zeros(engine.session.get_inputs()[1].shape, np.float32)
    found = engine({"image": as_input(streams.shifted[:1]), "state": zeros})["logits"]
    np.testing.assert_allclose(
        found, Runtime.from_state(model, hazy_state).run(streams.shifted[:1]), atol=1e-4
    )


def test_a_wrong_file_fails_its_check(model, monkeypatch):
    monkeypatch.setattr(TfliteLayers, "_clip", lambda self, x, low, high: x)
    with pytest.raises(BitfleetError, match="failed its check"):
        families.export_graph(model, "tflite")


def test_a_supernets_pretrained_network_is_a_candidate_where_it_can_run(model, source):
    pretrained = Pretrained("timm/tiny.in1k", graph_of_any_size(model.network), (40, 24))
    supernet = random_supernet(SearchSpace.for_input((12, 12, 3), 4))
    supernet, board = replace(supernet, pretrained=(pretrained,)), load_profile("raspberry-pi-5")
    small, *listed = families.listed_candidates(supernet, board, "prior-norm")
    assert list(map(str, [small, *listed])) == ["tiny-float@24", "tiny@24", "tiny-float@40", "tiny@40"]
    assert families.parse_architecture(supernet, " Tiny@40") == listed[-1]
    assert not families.listed_candidates(supernet, board, "tent")
    assert families.listed_candidates(supernet, load_profile("stm32h747"), "prior-norm") == listed[::2]
    with pytest.raises(BitfleetError, match=r"Allowed: .*tiny@24"):
        families.parse_architecture(supernet, "tiny@32")
    assert families.prepare(supernet, listed[0], *source).architecture == listed[0]
    prepared = families.prepare(supernet, small, *source)
    assert prepared.architecture == small
    np.testing.assert_allclose(
        *(Runtime(each, "source").predict(source[0][:5]) for each in (prepared, model)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("first", "last", "shares"),
    [
        (1.25, 1, (0, 0)),
        (0.8, 1.1, (0, 0)),
        (1, 0.97, (0.125, 0.125)),
        (0.8, 0.9, (0.25, 0.25)),
        (1.462, 0.9, (0.5, 0.5)),
        (2, 1, (0.75, 0.75)),
        (0.684, 1, (0.125, 0.25)),
        (0.4, 0.9, (0.25, 0.5)),
    ],
)
def test_each_kind_of_fault_has_its_damping_and_a_new_scene_is_left_alone(
    model, streams, first, last, shares
):
    known = replace(model.tables.recogniser, blurred_damping=0.75, noisy_damping=0.25, faint_damping=0.5)
    runtime = Runtime(model := replace(model, tables=replace(model.tables, recogniser=known)))
    state, widths = runtime.rule_state(), model.tables.widths
    state.stretch[0, : widths[0]], state.stretch[0, -widths[-1] :] = first, last
    parts = {"stretch": state.stretch, "shift": state.shift + 1}
    parts = {name: np.rint(rows * RULE.FIXED_ONE).astype("<i2").view("u1") for name, rows in parts.items()}
    parts |= {
        "frames": state.frames + 1000,
        "size": state.size + 5,
        "change": state.change + np.array([1e4, 0]),
    }
    runtime.load_state(with_parts(runtime.state_bytes(), {f"prior.{name}": parts[name] for name in parts}))

    shift, _ = correction(model.tables, runtime.rule_state(), state.centre[0])
    np.testing.assert_allclose(shift[[0, -1]], shares, atol=0.01)
    expected = Runtime(runtime.adapted_model(), "source").predict(streams.clean[:1])
    np.testing.assert_allclose(runtime.predict(streams.clean[:1]), expected, atol=1e-3)
    for format, engine in ENGINES.items():
        zeros = np.zeros((1, StateLayout.of(model.tables).size), np.float32)
        found = engine(encode_graph(runtime, format))({"image": as_input(streams.clean[:1]), "state": zeros})
        np.testing.assert_allclose(found["logits"], expected, atol=1e-3)
