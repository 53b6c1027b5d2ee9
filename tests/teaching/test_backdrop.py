"""Frames taught as nothing, and visits."""

import csv
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet import BitfleetError, Runtime
from bitfleet.cli.app import app
from bitfleet.data import FrameSource, load_dataset
from bitfleet.data.images import fit_images
from bitfleet.exporter.backdrop import judge_scene as add_scene
from bitfleet.exporter.graph_export import checked_graph
from bitfleet.exporter.graph_state import StateLayout
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.replay import new_graph
from bitfleet.method_reference.backdrop import edges_of, judge_scene, picture_of
from bitfleet.model_files import encode_model, load_model, save_model
from bitfleet.runtime.heads import feature_space_of
from bitfleet.runtime.rule_state import tables_of

MODELS = [Path(__file__).parents[1] / f"released/version-2/{name}.bfm" for name in ("binary", "ordinary")]
either_family = pytest.mark.parametrize("model", MODELS, ids=["binary", "ordinary"])


def room(seed):
    coarse = np.random.default_rng(seed).integers(70, 220, (6, 8, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((160, 120), Image.Resampling.NEAREST))


def visited(scene, left=50):
    frame = scene.copy()
    frame[35:85, left : left + 45] = 15
    frame[50:65, left + 10 : left + 30] = 250
    return frame


def filmed(frames, light=1.0, seed=0):
    frames = np.asarray(frames) * np.reshape(light, (-1, 1, 1, 1))
    return (frames + np.random.default_rng(seed).normal(0, 3, frames.shape)).clip(0, 255).astype(np.uint8)


def taught(model, scene, method=None):
    runtime = Runtime(model, method)
    for frame in filmed([scene] * 5, seed=1):
        runtime.teach(frame, None)
    return runtime


def flags(runtime, frames):
    runtime.run(frames, recognised=(recognised := np.empty(len(frames), bool)))
    return recognised


@either_family
@pytest.mark.parametrize("seed", range(3))
def test_the_backdrop_stays_empty_through_dusk_and_a_parked_object_stays_an_object(model, seed):
    scene, present = room(seed), np.repeat([False, True, False], [20, 200, 20])
    frames = filmed([visited(scene) if shows else scene for shows in present], np.linspace(1, 0.35, 240))
    np.testing.assert_array_equal(flags(taught(model, scene), frames), present)


def test_a_shadow_that_creeps_in_is_followed():
    scene, shade = room(0), np.ones((300, 120, 160, 1))
    shade[:, 30:90, 40:120] = np.linspace(1, 0.4, 300)[:, None, None, None]
    frames = filmed(scene * shade)
    assert not flags(taught(MODELS[0], scene), frames).any()
    assert flags(taught(MODELS[0], scene), frames[-1:]).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_library_judges_as_the_reference_does(seed):
    runtime, rng, scene = Runtime(MODELS[1], "source"), np.random.default_rng(seed), room(seed)
    height, width, _ = runtime.input_shape
    scene = np.array(Image.fromarray(scene).resize((width, height), Image.Resampling.BILINEAR))
    runtime.teach(scene, None)
    assert feature_space_of(runtime.adapted_model()).backdrop == picture_of(scene).tobytes()
    frames = np.repeat(scene[None], 150, 0).astype(float)
    for frame in frames:
        top, left, side = rng.integers([0, 0, 1], [20, 20, 12])
        frame[top : top + side, left : left + side] *= rng.uniform(0.3, 1.3)
    frames, pictures = filmed(frames), [edges_of(picture_of(scene))]
    followed = np.zeros_like(pictures[0])
    scenes = np.array([judge_scene(edges_of(picture_of(frame)), pictures, followed) for frame in frames])
    assert min(np.sum(scenes == "empty"), np.sum(scenes == "occupied")) > 20
    assert np.mean(flags(runtime, frames) == (scenes == "occupied")) > 0.98


def test_empty_frames_teach_the_rule_nothing():
    scene = load_dataset("fashion-mnist").held_out.images[0].repeat(5, 0).repeat(5, 1)
    for runtime, learns in (Runtime(MODELS[0]), True), (taught(MODELS[0], scene), False):
        runtime.run(filmed([scene] * 60, np.linspace(1, 0.6, 60)))
        assert runtime.rule_state().frames.any() == learns


@either_family
def test_a_backdrop_is_saved_goes_into_a_model_and_can_be_taken_back(model):
    scene, blank = room(0), Runtime(model).state_bytes()
    frames, runtime = filmed([scene, visited(scene)] * 5), taught(model, scene)
    before = runtime.state_bytes()
    runtime.teach(visited(scene), None)
    assert not flags(Runtime(model, state=runtime.state_bytes()), frames).any()
    runtime.undo_lesson()
    assert runtime.state_bytes() == before
    carrying = Runtime(encode_model(runtime.with_own_lessons(runtime.model)), lessons=0)
    for each in Runtime(model, state=before), carrying:
        assert flags(each, frames).tolist() == [False, True] * 5
    runtime.forget(None)
    assert runtime.state_bytes() == blank


def test_a_camera_that_has_moved_can_always_be_taught_again():
    runtime = Runtime(MODELS[0])
    for seed in range(7):
        for frame in filmed([scene := room(seed)] * 2):
            runtime.teach(frame, None)
        assert flags(runtime, filmed([scene, visited(scene)])).tolist() == [False, True]


def test_a_camera_that_moves_has_no_backdrop():
    runtime, scenes = Runtime(MODELS[0]), load_dataset("fashion-mnist").held_out.images[:5]
    for count, scene in enumerate(scenes):
        assert bool(feature_space_of(runtime.adapted_model()).backdrop) == (0 < count < 4)
        runtime.teach(scene, None)
    runtime.run(scenes[1:])
    assert runtime.rule_state().frames.any()


@either_family
def test_each_visit_gets_one_answer(model):
    # A flicker, a visit with a short gap in it, and one that lasts to the end.
    present = np.repeat([0, 1, 0, 1, 0, 1, 0, 1], [5, 2, 10, 6, 7, 4, 8, 3])
    frames = filmed([visited(room(0), 30 + at) if shows else room(0) for at, shows in enumerate(present)])
    visits = list(taught(model, room(0)).visits(frames))
    assert [visit[:2] for visit in visits] == [(17, 33), (42, 44)]
    runtime = taught(model, room(0))
    logits = runtime.run(frames)[17:34][present[17:34] == 1]
    mean = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).mean(0)
    assert visits[0][2:] == (runtime.labels[mean.argmax()], pytest.approx(mean.max(), abs=1e-5))
    assert len(list(taught(model, room(0)).visits(frames, least_frames=1, gap=1))) == 4
    with pytest.raises(BitfleetError, match="whole numbers from 1"):
        next(runtime.visits(frames, gap=0))


@pytest.mark.parametrize(("format", "engine"), [("onnx", OnnxRuntime), ("tflite", LiteRt)])
@pytest.mark.parametrize("shape", [(24, 40, 3), (12, 33, 1)])
def test_a_graph_judges_as_the_reference_does(format, engine, shape):
    scenes = [room(seed) for seed in range(3)]
    frames = filmed([show(scene) for scene in scenes for show in (np.copy, visited)], 0.7)
    scenes, frames = (fit_images(np.array(each), shape, "whole") for each in (scenes[:2], frames))
    graph, pictures = new_graph(format), [picture_of(scene) for scene in scenes]
    graph.image_input("image", shape)
    graph.vector_output("scene", graph.concatenate(add_scene(graph, shape, np.array(pictures).tobytes())))
    run, known = engine(graph.serialise({})), list(map(edges_of, pictures))
    found = [run({"image": frame[None].astype("f") / 255})["scene"][0] @ [1, 2] for frame in frames]
    expected = [judge_scene(edges_of(picture_of(frame)), known, 0 * known[0]) for frame in frames]
    assert [("other", "empty", "occupied")[int(each)] for each in found] == expected
    assert expected == ["empty", "occupied"] * 2 + ["other"] * 2


@either_family
@pytest.mark.parametrize(
    ("format", "engine", "adaptive"), [("onnx", OnnxRuntime, True), ("tflite", LiteRt, False)]
)
@pytest.mark.slow
def test_an_exported_graph_has_the_backdrop(model, format, engine, adaptive):
    runtime = taught(replace(load_model(model), fit="whole"), scene := room(0))
    run = engine(checked_graph(runtime.adapted_model(), format, adaptive=adaptive)[0])
    state = {"state": np.zeros((1, StateLayout.of(tables_of(runtime.model)).size), "f")} if adaptive else {}
    frames = fit_images(filmed([scene, visited(scene)], 0.6), runtime.input_shape, "whole").astype("f") / 255
    assert [run({"image": frame[None]} | state)["recognised"].item() for frame in frames] == [0, 1]


def bitfleet(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(result.stdout.splitlines()))


def test_run_prints_a_row_for_each_visit(tmp_path):
    present = np.repeat([0, 1, 0, 1, 0, 1], [5, 1, 9, 4, 8, 3])
    for folder in "empty", "day":
        (tmp_path / folder).mkdir()
    for at, frame in enumerate(filmed([visited(room(0)) if shows else room(0) for shows in present])):
        for folder in ("empty", "day")[at >= 5 :]:
            Image.fromarray(frame).save(tmp_path / folder / f"={at}.png")
    bitfleet("teach", MODELS[0], "--nothing", tmp_path / "empty", "--out", tmp_path / "site.bfm")
    rows = bitfleet("run", tmp_path / "site.bfm", tmp_path / "day", "--events")
    assert list(rows[0]) == ["first", "last", "label", "confidence"]
    assert [(row["first"], row["last"]) for row in rows] == [
        ("./=15.png", "./=18.png"),
        ("./=27.png", "./=29.png"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "firsts"), [("road", [55, 180, 314]), ("room", [58, 226, 502, 745, 919, 1234])]
)
def test_the_visits_in_real_videos_are_found(test_data, tmp_path, name, firsts):
    video, runtime = test_data / f"videos/{name}.mp4", Runtime(replace(load_model(MODELS[0]), fit="whole"))
    for frame in islice(FrameSource(video, runtime.input_shape, fit="whole"), 5):
        runtime.teach(frame.image, None)
    save_model(runtime.adapted_model(), tmp_path / "site.bfm")
    rows = bitfleet("run", tmp_path / "site.bfm", video, "--events")
    assert [int(row["first"]) for row in rows] == pytest.approx(firsts, abs=5)
