import json
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError, Runtime, families
from bitfleet.cli.description import describe
from bitfleet.data import IDLE_KINDS, Split
from bitfleet.data.backdrops import idle_frames
from bitfleet.device_profiles.random_networks import random_network, untrained_model
from bitfleet.model.container import seal
from bitfleet.model.report_file import decode_report
from bitfleet.ordinary import model_file
from bitfleet.ordinary.head import split_head
from bitfleet.runtime import WORK
from bitfleet.runtime.float_body import FloatBody


def test_the_file_keeps_the_whole_model(model, source, tmp_path):
    path = tmp_path / "model.bfm"
    families.save_model(model, path)
    loaded = families.load_model(path)
    assert families.encode_model(loaded) == path.read_bytes()
    assert (loaded.architecture, loaded.labels, loaded.fit) == (model.architecture, model.labels, model.fit)
    assert loaded.metadata == model.metadata | {"data": loaded.metadata["data"]}  # a file holds no path
    np.testing.assert_array_equal(Runtime(path).run(source[0][:40]), Runtime(model).run(source[0][:40]))
    assert 1 <= model_file.flash_bytes(model.architecture) / path.stat().st_size < 1.1
    assert json.loads(json.dumps(describe(str(path))))["architecture"] == "colours@24"


def test_damage_anywhere_and_a_newer_format_are_refused(model):
    whole, rng = families.encode_model(model), random.Random(0)
    places = [*range(5, 20), *rng.sample(range(20, len(whole)), 30)]
    for content in (
        whole[:10],
        whole[:-1],
        *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places),
    ):
        with pytest.raises(BitfleetError, match=r"damaged|newer"):
            families.load_model(content)
    with pytest.raises(BitfleetError, match="newer bitfleet"):
        families.load_model(whole[:4] + b"\4" + whole[5:])
    with pytest.raises(BitfleetError, match="one label for each class"):
        families.encode_model(replace(model, labels=("one",)))
    with pytest.raises(BitfleetError, match="tables do not match"):
        families.encode_model(replace(model, taps=model.taps[:1]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"[[3, 3], [2, 2]", b"[[3, 3],[1.5,2]"),
        (b'": [24, 24, 3], ', b'":[1e9,24,3],   '),
        (b'"taps": [', b'"taps":[-'),
    ],
)
def test_impossible_sizes_under_a_valid_checksum_are_refused(model, old, new):
    content = families.encode_model(model)[16:]
    at = content.index(old)
    changed = seal(b"BFMD", 3, content[:at] + new + content[at + len(old) :])
    assert len(changed) == len(content) + 16
    with pytest.raises(BitfleetError, match="do not fit together"):
        Runtime(changed)


def test_what_interrupts_the_engine_reaches_the_caller_and_teaches_nothing(model, streams, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    runtime = Runtime(model)
    before = runtime.state_bytes()
    monkeypatch.setattr(FloatBody, "forward", interrupt)
    for call in runtime.run, runtime.predict, lambda images: runtime.step(images[0]):
        with pytest.raises(KeyboardInterrupt):
            call(streams.clean[:3])
    assert runtime.state_bytes() == before


def test_features_and_the_adapted_model_are_those_of_the_runtime(model, streams):
    runtime, (_, weights, bias) = Runtime(model), split_head(model.network)
    runtime.run(streams.shifted)
    logits = runtime.predict(streams.shifted[:40])
    np.testing.assert_allclose(runtime.features(streams.shifted[:40]) @ weights.T + bias, logits, atol=1e-4)
    baked = Runtime(runtime.adapted_model(), "source").predict(streams.shifted[:40])
    assert np.mean(baked.argmax(1) == logits.argmax(1)) >= 0.9


def test_adapting_undoes_a_shift_and_leaves_clean_photos_alone(model, streams):
    def accuracy(method, images):
        return np.mean(Runtime(model, method).run(images).argmax(1) == streams.labels)

    assert accuracy("prior-norm", streams.clean) >= accuracy("source", streams.clean) - 0.01
    assert accuracy("prior-norm", streams.shifted) >= accuracy("source", streams.shifted) + 0.25


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["clean", "shifted"])
def test_idle_frames_cost_neither_accuracy_nor_the_gain(model, streams, condition):
    frames = idle_frames(np.arange(1200), model.network.input_shape, IDLE_KINDS, 0)
    frames[::5], labels = getattr(streams, condition)[:240], streams.labels[:240]
    unadapted = np.mean(Runtime(model, "source").run(frames[::5]).argmax(1) == labels)
    adapted = np.mean(Runtime(model).run(frames)[::5].argmax(1) == labels)
    assert adapted >= unadapted + (0.2 if condition == "shifted" else -0.015)


@pytest.mark.parametrize("method", ["source", "prior-norm"])
def test_the_calls_agree_with_each_other(model, streams, method, tmp_path):
    images, runtime = streams.shifted[:60], Runtime(model, method)
    assert isinstance(runtime, Runtime)
    recognised, work = np.empty(60, bool), np.empty(60, WORK)
    logits = runtime.run(images, recognised=recognised, work=work)
    assert (work["forward_passes"] == 1).all() and not work["backward_passes"].any()
    runtime.reset()
    for index, image in enumerate(images[:30]):
        np.testing.assert_array_equal(runtime.predict(image[None])[0], logits[index])
        np.testing.assert_array_equal(runtime.step(image), logits[index])
        assert runtime.recognised == recognised[index]
    runtime.save_state(tmp_path / "state")
    resumed = Runtime.from_state(model, tmp_path / "state")
    assert resumed.method == describe(str(tmp_path / "state"))["method"] == method
    np.testing.assert_array_equal(resumed.run(images[30:]), logits[30:])
    assert decode_report(resumed.report_bytes("gate")).counts.frames == 60


@pytest.mark.parametrize("method", ["source", "prior-norm"])
def test_an_empty_scene_is_not_recognised_and_the_report_counts_it(model, streams, method, tmp_path):
    runtime, recognised = Runtime(model, method), np.empty(100, bool)
    runtime.run(streams.clean[:100], recognised=recognised)
    assert recognised.mean() >= 0.9
    for level in 0, 128, 255:
        runtime.step(np.full(runtime.input_shape, level, np.uint8))
        assert runtime.recognised is False
    runtime.save_report(tmp_path / "gate.bfr")
    report = decode_report((tmp_path / "gate.bfr").read_bytes())
    assert (report.device, report.fingerprint, report.method) == ("gate", families.fingerprint(model), method)
    assert (report.counts.frames, report.recognised, report.since_distinct) == (103, recognised.sum(), 3)
    assert bool(report.conditions) == (method == "prior-norm")


def test_a_refused_state_changes_nothing(model, streams):
    runtime = Runtime(model)
    runtime.run(streams.shifted[:20])
    before = runtime.state_bytes()
    other = replace(model, tables=replace(model.tables, spread=model.tables.spread * 2))
    for state, cause in [
        (Runtime(other).state_bytes(), "another model"),
        (Runtime(model, "source").state_bytes(), "by the method source"),
        (before[:-4], "damaged"),
        (b"BFMD" + before[4:], "not a bitfleet state"),
    ]:
        with pytest.raises(BitfleetError, match=cause):
            runtime.load_state(state)
    assert runtime.state_bytes() == before
    Runtime.from_state(replace(model, labels=tuple("abcd"), metadata={}), before)


def test_wrong_requests_get_one_clear_error(model):
    for options, cause in [
        ({"method": "tent"}, "Allowed: source, prior-norm"),
        ({"window": 4}, "unknown native prior-norm setting"),
        ({"rate": 2}, "rate must be"),
        ({"threads": 0}, "threads must be"),
        ({"ram_budget": 10**6}, "bytes of RAM"),
    ]:
        with pytest.raises(BitfleetError, match=cause):
            Runtime(model, **options)
    runtime = Runtime(model, "source")
    with pytest.raises(BitfleetError, match=r"takes uint8 .* not float64 \[24, 24, 3\]"):
        runtime.step(np.zeros((24, 24, 3)))
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(runtime)


MEASURE_MEMORY = """
import sys, numpy, onnx, onnxruntime, psutil
from bitfleet import Runtime
def private():
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared
before = private()
runtime = Runtime(sys.argv[1], sys.argv[2])
runtime.run(numpy.zeros((4, *runtime.input_shape), numpy.uint8))
# The engine's code counts in full. How much of it is mapped just now is up to the kernel.
print((private() - before + 9.5 * 2**20) / runtime.memory.total_bytes)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the account was measured with glibc's allocator")
@pytest.mark.parametrize(
    ("style", "side", "method"),
    [
        ("mobilenet-v4", 160, "prior-norm"),
        ("mobilenet-v2", 224, "source"),
        ("mobilenet-v2", 224, "prior-norm"),
        ("resnet", 224, "source"),
    ],
)
def test_the_memory_account_matches_psutil(style, side, method, tmp_path):
    network = random_network(style, side, 6, np.random.default_rng(0), scale=1.4)
    families.save_model(untrained_model(style, network), tmp_path / "model.bfm")
    command = [sys.executable, "-c", MEASURE_MEMORY, tmp_path / "model.bfm", method]
    assert 0.75 < float(subprocess.run(command, capture_output=True, check=True).stdout) < 1.2


def test_the_sure_margin_is_reached_as_often_as_held_out_answers_are_right(model, source):
    images, labels = source[0][:100], source[1][:100].copy()
    labels[:30] = (labels[:30] + 1) % len(model.labels)
    logits = np.sort(answers := Runtime(model, "source").predict(images), 1)
    margin = families.with_held_out_margin(model, Split(images, labels)).tables.recogniser.sure_margin
    sure, right = logits[:, -1] - logits[:, -2] >= margin, answers.argmax(1) == labels
    assert sure.mean() == pytest.approx(right.mean(), abs=0.02)
