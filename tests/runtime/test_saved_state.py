import os
import signal
import struct
import subprocess
import sys
import time
import zlib
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.model.model_file import save_model
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.state_parts import with_parts


def resealed(state):
    return state[:8] + struct.pack("<II", len(state), zlib.crc32(state[16:])) + state[16:]


@pytest.mark.parametrize("method", METHODS)
def test_reset_is_exact(model, frames, method):
    runtime = Runtime(model, method)
    fresh, stream = runtime.state_bytes(), np.tile(frames, (3, 1, 1, 1))
    first = runtime.run(stream)
    runtime.reset()
    assert runtime.state_bytes() == fresh
    np.testing.assert_array_equal(runtime.run(stream), first)


@pytest.mark.parametrize("method", METHODS)
def test_state_resumes_bit_for_bit_on_any_kernels(model, frames, method, kernels, tmp_path):
    original = Runtime(model, method)
    original.run(np.tile(frames, (3, 1, 1, 1))[:101])
    original.save_state(tmp_path / "camera.bfstate")
    resumed = Runtime.from_state(model, tmp_path / "camera.bfstate", kernels=kernels)
    assert resumed.method == method
    np.testing.assert_array_equal(resumed.run(frames), original.run(frames))
    assert resumed.state_bytes() == original.state_bytes()


def test_a_state_carries_its_settings(model):
    assert (
        Runtime.from_state(model, Runtime(model, "ema-norm", rate=0.5).state_bytes()).settings["rate"] == 0.5
    )


@pytest.mark.parametrize("method", METHODS)
def test_constant_frames_leave_the_state_finite(model, frames, method):
    runtime = Runtime(model, method)
    for level in (0, 255, 128):
        runtime.run(np.full((400, *runtime.input_shape), level, np.uint8))
        runtime.load_state(runtime.state_bytes())  # which refuses what is not finite
        assert np.isfinite(runtime.predict(frames)).all()


def test_another_model_or_method_refuses_a_state(model):
    state = Runtime(model).state_bytes()
    weights = model.block_weights[-1].copy()
    weights.flat[-1] *= -1
    with pytest.raises(BitfleetError, match="another model"):
        Runtime(replace(model, block_weights=(*model.block_weights[:-1], weights))).load_state(state)
    with pytest.raises(BitfleetError, match="prior-norm, not ema-norm"):
        Runtime.from_state(model, state, "ema-norm")


def test_new_labels_and_metadata_keep_a_state_valid(model, frames):
    runtime = Runtime(model)
    runtime.run(frames)
    renamed = Runtime.from_state(
        replace(model, labels=tuple("abcde"), metadata={"v": 2}), runtime.state_bytes()
    )
    np.testing.assert_array_equal(renamed.predict(frames), runtime.predict(frames))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: b"", "not a bitfleet state"),
        (lambda state: state[:10], "not a bitfleet file"),
        (lambda state: state[:-1], "cut short"),
        (lambda state: state[:-1] + bytes([state[-1] ^ 1]), "checksum"),
        (lambda state: state[:4] + b"\x09" + state[5:], "another version"),
        (lambda state: resealed(state[:-4]), "length"),
        (lambda state: resealed(state[:20]), "length"),
        (lambda state: with_parts(state, {"ema.mean": np.nan}), "not finite"),
        (lambda state: with_parts(state, {"ema.mean": np.inf}), "not finite"),
        (lambda state: with_parts(state, {"ema.variance": -1}), "out of range"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(model, frames, damage, message):
    runtime = Runtime(model, "ema-norm")
    earlier = runtime.state_bytes()
    runtime.run(frames)
    before = runtime.state_bytes(), runtime.predict(frames).tobytes()
    with pytest.raises(BitfleetError, match=message):
        runtime.load_state(damage(earlier))
    assert (runtime.state_bytes(), runtime.predict(frames).tobytes()) == before


SAVER = """
import sys, numpy
from bitfleet import Runtime
runtime = Runtime(sys.argv[1], "ema-norm")
while True:
    runtime.step(numpy.full(runtime.input_shape, 9, numpy.uint8))
    runtime.save_state(sys.argv[2])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_kill_during_the_write_leaves_a_whole_state(model, tmp_path):
    save_model(model, tmp_path / "model.bfm")
    state = tmp_path / "camera.bfstate"
    with subprocess.Popen([sys.executable, "-c", SAVER, tmp_path / "model.bfm", state]) as saver:
        try:
            # Freeze it until it is caught in the middle of replacing an earlier state.
            while True:
                time.sleep(0.003)
                saver.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(saver.pid, os.WUNTRACED)[1])
                if state.exists() and any(tmp_path.glob(".*.partial")):
                    break
                saver.send_signal(signal.SIGCONT)
        finally:
            saver.kill()
    resumed = Runtime.from_state(model, state)
    assert resumed.state_bytes() == state.read_bytes() != Runtime(model, "ema-norm").state_bytes()
    resumed.save_state(state)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["camera.bfstate", "model.bfm"]
