"""Exported files against the native runtime, in every engine."""

import random
from itertools import product

import numpy as np
import pytest

from bitfleet.data import Schedule, Stream
from bitfleet.errors import BitfleetError
from bitfleet.exporter.graph_export import checked_graph, encode_graph, reference_runtime
from bitfleet.exporter.self_check import as_input, check_images, matching_logits
from bitfleet.exporter.stream_check import check_adaptive, check_frozen, run_frozen
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.tflite_file import SIGNATURE
from bitfleet.graphs.tflite_graph import TfliteGraph
from bitfleet.method_reference.constants import RULE
from bitfleet.model import Architecture, Block, SearchSpace, Stem, load_supernet, random_model
from bitfleet.model.prior_rule import rule_tables
from bitfleet.runtime import Runtime, calibrate
from bitfleet.search import deployable_model


def undelegated(engine):
    """The operators that XNNPACK did not take. Its partitions come last in the list."""
    operators = engine.interpreter._get_ops_details()
    partitions = [operator for operator in operators if operator["op_name"] == "DELEGATE"]
    provided = {int(index) for partition in partitions for index in partition["outputs"]}
    wanted = {int(index) for partition in partitions for index in partition["inputs"]}
    wanted |= {output["index"] for output in engine.interpreter.get_output_details()}
    return [op["op_name"] for op in operators if set(op["outputs"]) & (wanted - provided)]


@pytest.fixture(scope="module")
def covering_models(fashion):
    """Six random networks that hold every combination of kernel, groups and stride between them."""
    kinds = list(product((1, 3, 5), (1, 2, 4), (1, 2)))
    random.Random(0).shuffle(kinds)
    sample = fashion.held_out[:100]
    models = []
    for seed in range(6):
        blocks = [Block(64, 1, stride=2), Block(128, 1, stride=2)]
        blocks += [Block(128, *kind) for kind in kinds[seed::6]]
        architecture = Architecture(fashion.shape, 10, Stem(32), tuple(blocks))
        models.append(calibrate(random_model(architecture, seed), sample.images, sample.labels))
    return models


@pytest.fixture(scope="module")
def trained_model(fashion):
    return deployable_model(load_supernet("fashion-mnist"), "smallest", fashion)


def test_top_1_agrees_on_real_images(target, covering_models, fashion):
    same = []
    for model, images in zip(covering_models, np.split(fashion.test.images[:600], 6), strict=True):
        native = Runtime(model, "source").predict(images).argmax(1)
        assert len(set(native)) > 2
        same.extend(target.predict(model, images).argmax(1) == native)
    assert np.mean(same) >= 0.995


@pytest.mark.parametrize("seed", range(4))
def test_random_shapes_match(target, seed):
    rng = random.Random(seed)
    shape = (rng.randint(8, 19), rng.randint(8, 19), rng.choice((1, 3)))
    widths = [rng.choice((32, 64, 96, 160)) for _ in range(rng.randint(1, 5))]  # they may shrink
    blocks = tuple(Block(width, rng.choice((1, 3, 5)), 1, rng.choice((1, 2))) for width in widths)
    runtime = Runtime(
        random_model(Architecture(shape, 2 + seed, Stem(32, 4, rng.choice((2, 4))), blocks)), "source"
    )
    engine = target.open(encode_graph(runtime, target.format))
    assert check_frozen(engine, runtime, check_images(shape, 8)).matching >= 7


@pytest.mark.parametrize(
    ("method", "left"), [("source", set()), ("prior-norm", {"EQUAL", "SELECT_V2", "RESHAPE"})]
)
def test_xnnpack_takes_all_but_the_guard_against_faulty_frames(open_target, covering_models, method, left):
    wide = random_model(SearchSpace.for_input((40, 36, 3), 10).smallest())
    for model in [*covering_models[:3], wide]:
        assert set(undelegated(open_target("litert").export(model, method))) <= left


def test_an_operator_left_to_the_slow_path_is_noticed():
    graph = TfliteGraph()
    x = graph.vector_input("image", 8) * 2.0
    graph.vector_output("logits", graph.apply("SIGN", x.shape, [x.key]) + 1.0)
    assert undelegated(LiteRt(graph.serialise({}))) == ["SIGN"]


def test_the_signature_names_inputs_and_outputs(small_model):
    runtime = Runtime(small_model)
    runner = LiteRt(encode_graph(runtime, "tflite")).interpreter.get_signature_runner(SIGNATURE)
    (image,) = check_images(runtime.input_shape, 1)
    state = np.zeros(runner.get_input_details()["state"]["shape"], np.float32)
    outputs = runner(image=as_input(image[None]), state=state)
    assert outputs.keys() == {"logits", "state_next", "recognised"}
    assert outputs["state_next"].shape == state.shape
    np.testing.assert_allclose(outputs["logits"][0], runtime.step(image), atol=1e-4)


def test_each_adaptive_step_matches(stock_target, small_model):
    small_model.norms[1].gamma[:2] = small_model.norms[2].gamma[:2] = -1, 0
    runtime, tables = Runtime(small_model), rule_tables(small_model)
    engine = stock_target.export(small_model, "prior-norm")
    assert check_adaptive(engine, runtime, tables, check_images(runtime.input_shape, 24)).matching >= 22


@pytest.fixture(scope="module")
def stream(fashion):
    schedule = Schedule.sequence(["gaussian_noise", "fog", "motion_blur", "snow"], 5, 1600)
    return Stream(fashion.test, schedule, 1600).take(np.arange(1600))


def accuracy(logits, frames):
    return np.mean(logits.argmax(1) == frames.labels)


def test_a_corrupted_stream_ends_within_a_point_of_native(stock_target, trained_model, stream):
    runtime, recognised = Runtime(trained_model), np.empty(len(stream.labels), bool)
    outputs = stock_target.run_adaptive(
        stock_target.export(trained_model, "prior-norm"), runtime, stream.images
    )
    source = accuracy(runtime.predict(stream.images), stream)
    native = accuracy(runtime.run(stream.images, recognised=recognised), stream)
    assert native > source + 0.04
    assert abs(accuracy(outputs["logits"], stream) - native) <= 0.01
    assert np.mean(outputs["recognised"][:, 0] == recognised) >= 0.98


def test_float16_stays_within_two_points(open_target, trained_model, stream):
    target, runtime = open_target("litert-float16"), Runtime(trained_model)
    outputs = target.run_adaptive(target.export(trained_model, "prior-norm"), runtime, stream.images)
    native = runtime.run(stream.images)
    assert matching_logits(outputs["logits"], native).mean() < 0.2  # or it did not compute in float16
    assert accuracy(outputs["logits"], stream) >= accuracy(native, stream) - 0.02


def test_the_check_notices_a_fault_in_learning(trained_model, monkeypatch):
    monkeypatch.setattr(RULE, "STRETCH_WEIGHT", RULE.STRETCH_WEIGHT * 2)  # which the C library does not see
    with pytest.raises(BitfleetError, match="next states"):
        checked_graph(trained_model, "onnx", adaptive=True)


def test_empty_frames_are_not_recognised(stock_target, trained_model, fashion):
    levels = np.repeat([0, 255, 128], 10)[:, None, None, None]
    empty = np.random.default_rng(0).normal(levels, 2, (30, *fashion.shape)).clip(0, 255).astype(np.uint8)
    frames = np.concatenate([empty, fashion.held_out.images[:30]])
    frozen, adaptive = (stock_target.export(trained_model, method) for method in ("source", "prior-norm"))
    for recognised in (
        np.concatenate([frozen({"image": as_input(frame[None])})["recognised"] for frame in frames]),
        stock_target.run_adaptive(adaptive, Runtime(trained_model), frames)["recognised"],
    ):
        assert recognised[:30].sum() <= 1 and recognised[30:].sum() >= 27


@pytest.fixture(scope="module")
def night(fashion):
    """Dark and noisy."""
    sample = fashion.held_out[:500]
    noise = np.random.default_rng(0).normal(4, 6, sample.images.shape)
    return (sample.images * 0.15 + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("method", ["prior-norm", "ema-norm", "tent"])
def test_the_night_is_not_frozen_into_a_model_for_the_day(open_target, trained_model, fashion, night, method):
    device, day = Runtime(trained_model, method), fashion.test[:300]
    source = accuracy(device.predict(day.images), day)
    device.run(night)

    def by_day(**options):
        content, _ = checked_graph(trained_model, "onnx", state=device.state_bytes(), **options)
        return accuracy(run_frozen(open_target("onnxruntime").open(content), day.images), day)

    assert by_day() >= source - 0.02
    assert by_day(last_condition=True) < source - 0.05


@pytest.mark.parametrize("method", ["prior-norm", "lora", "ebar"])
def test_an_adaptive_file_goes_on_from_the_devices_state(open_target, trained_model, night, method):
    device, target = Runtime(trained_model, method), open_target("onnxruntime")
    unadapted = device.predict(night[:10])
    device.run(night[10:200])
    start = reference_runtime(trained_model, True, device.state_bytes())
    engine = target.open(encode_graph(start, "onnx"))
    logits = np.concatenate(
        [target.run_adaptive(engine, start, image[None])["logits"] for image in night[:10]]
    )
    assert matching_logits(logits, device.predict(night[:10])).sum() >= 8
    assert not matching_logits(logits, unadapted).any()
