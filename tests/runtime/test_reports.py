"""The C library's reports, against the Python writer."""

import time
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.fleet.status.verdicts import device_status
from bitfleet.model import Architecture, Block, Stem, random_model
from bitfleet.model.report_file import LEAST_DISTINCT, MOST_BYTES, decode_report, encode_report
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.native import ffi, lib
from bitfleet.runtime.state_parts import with_parts


@pytest.mark.parametrize("method", METHODS)
def test_a_report_counts_the_frames_and_both_writers_agree(model, frames, method):
    runtime, recognised = Runtime(model, method), np.empty(2 * len(frames), bool)
    tops = runtime.run(np.concatenate([frames, 255 - frames]), recognised=recognised).argmax(1)
    content = runtime.report_bytes("door é")
    report = decode_report(content)
    assert (report.fingerprint, report.method, report.device) == (runtime.fingerprint, method, "door é")
    assert (report.counts.frames, report.recognised) == (80, recognised.sum())
    assert report.predicted == dict(zip(*np.unique(tops[recognised], return_counts=True), strict=True))
    assert encode_report(report) == content
    assert Runtime.from_state(model, runtime.state_bytes()).report_bytes("door é") == content


def test_a_condition_is_reported_only_from_enough_distinct_frames(model, frames, noise):
    runtime = Runtime(model)
    runtime.run(np.repeat(frames[: LEAST_DISTINCT // 2] // 2, 20, 0))
    assert decode_report(runtime.report_bytes()).conditions == ()
    runtime.run(noise(200, runtime.input_shape) // 2)
    state, counts = runtime.rule_state(), runtime.tally().conditions
    shown = np.flatnonzero(counts[:, 1] >= LEAST_DISTINCT)
    assert len(shown)
    for k, condition in zip(shown, decode_report(runtime.report_bytes()).conditions, strict=True):
        assert list(condition.counts) == counts[k].tolist()
        np.testing.assert_allclose(condition.shift, state.shift[k], atol=3e-4)
        np.testing.assert_allclose(condition.stretch, np.log(state.stretch[k]), atol=3e-4)


def test_the_fullest_report_fits_and_lists_the_commonest_classes():
    architecture = Architecture((8, 8, 3), 600, Stem(64), (Block(1024, 1), Block(32, 1)))
    runtime, predicted = Runtime(random_model(architecture)), np.arange(600) // 7
    full = {"tally.predicted": predicted, "tally.conditions": 99, "tally.totals": 10**6}
    runtime.load_state(with_parts(runtime.state_bytes(), full))
    content = runtime.report_bytes()
    report = decode_report(content)
    assert len(content) <= MOST_BYTES and len(report.conditions) == 5
    assert sorted(report.predicted.values()) == predicted[-256:].tolist()


def test_counts_halve_together_before_they_overflow(model, frames):
    runtime = Runtime(model)
    runtime.load_state(with_parts(runtime.state_bytes(), {"tally.totals": 2**31, "tally.predicted": 2**28}))
    runtime.step(frames[0])
    report = decode_report(runtime.report_bytes())
    assert report.counts.frames == 2**30 + 1 and min(report.predicted.values()) == 2**27


def test_a_device_is_named_by_its_owner_or_its_file(model, tmp_path):
    runtime = Runtime(replace(model, labels=tuple("abcde")))
    for device, name in (None, "gate-2"), ("north gate", "north gate"):
        runtime.save_report(tmp_path / "gate-2.bfr", device)
        report = decode_report((tmp_path / "gate-2.bfr").read_bytes())
        assert (report.device, report.named) == (name, bool(device))
    with pytest.raises(BitfleetError, match="at most 64 bytes"):
        runtime.save_report(tmp_path / "gate-2.bfr", "é" * 33)


def health_of(runtime):
    return decode_report(runtime.report_bytes()).health


@pytest.mark.parametrize("method", ["source", "prior-norm"])
@pytest.mark.parametrize("fault", ["black", "covered", "washed out", "hung", "hung on two buffers"])
def test_a_camera_that_fails_is_blind_within_200_frames_and_recovers_at_once(model, frames, method, fault):
    runtime, rng = Runtime(model, method), np.random.default_rng(0)
    shape = (205, *runtime.input_shape)
    faults = {
        "black": np.zeros(shape),
        "covered": rng.normal(25, 2, shape),
        "washed out": rng.integers(252, 256, shape),
        "hung": np.resize(frames[:1], shape),
        "hung on two buffers": np.resize(frames[:2], shape),
    }
    runtime.run(np.tile(frames, (10, 1, 1, 1)))
    runtime.run(faults[fault].astype(np.uint8))
    assert device_status(decode_report(runtime.report_bytes())).verdict == "blind"
    runtime.step(frames[5])
    assert (health_of(runtime).dark_frames, health_of(runtime).frozen_frames) == (0, 0)


def test_a_still_scene_a_plain_wall_and_a_dim_room_are_not_blind(model, frames):
    ramp = np.linspace(2, 30, frames.shape[2])[:, None]
    for scene in frames[0], np.full_like(frames[0], 128), np.broadcast_to(ramp, frames[0].shape):
        runtime, noise = Runtime(model), np.random.default_rng(0).normal(0, 0.5, (300, *scene.shape))
        runtime.run((scene + noise).round().clip(0, 255).astype(np.uint8))
        assert (health_of(runtime).dark_frames, health_of(runtime).frozen_frames) == (0, 0)


def test_spot_checks_are_counted_until_lessons_outdate_them_and_corrections_never_are(model, frames):
    runtime = Runtime(model)
    answers = [runtime.labels[top] for top in runtime.predict(frames).argmax(1)]
    other = next(label for label in runtime.labels if label != answers[0])
    assert [runtime.spot_check(frames[at], answers[at]) for at in range(3)] == [True] * 3
    assert not runtime.spot_check(frames[0], other)
    runtime.teach(frames[0], other)
    report = decode_report(Runtime.from_state(model, runtime.state_bytes()).report_bytes())
    assert (report.health.checks, report.health.checks_right, report.counts.frames) == (4, 3, 0)
    runtime.teach(frames[1], "new")
    assert (health_of(runtime).checks, health_of(runtime).lessons) == (0, 2)
    runtime.spot_check(frames[1], "new")
    assert health_of(runtime).checks == 1
    with pytest.raises(BitfleetError, match="did you mean 'new'"):
        runtime.spot_check(frames[1], "neww")


def test_a_report_takes_a_time(model, tmp_path):
    content = bytearray(Runtime(model).report_bytes())
    assert lib.bf_stamp_report(ffi.from_buffer(content), len(content) - 1, 1) == lib.BF_WRONG_LENGTH
    assert lib.bf_stamp_report(ffi.from_buffer(content), len(content), 2**41) == lib.BF_OK
    assert decode_report(bytes(content)).written_ms == 2**41
    Runtime(model).save_report(tmp_path / "a.bfr")
    assert decode_report((tmp_path / "a.bfr").read_bytes()).written_ms / 1000 == pytest.approx(
        time.time(), abs=60
    )
