import random
import struct
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError, Runtime
from bitfleet.model import Norm, SearchSpace, random_model
from bitfleet.model.model_file import encode_model, load_model, save_model
from bitfleet.runtime import flash_bytes
from bitfleet.runtime.native import ffi, lib

SPACE = SearchSpace.for_input((12, 10, 3), 3)
MODEL = replace(
    random_model(SPACE.smallest()), labels=("café", "", 'a,"b"\n'), metadata={"data": "é", "held_out": [0.5]}
)
CONTENT = encode_model(MODEL)


def arrays(model):
    parts = [value for owner in (model.adapter, *model.norms) for value in vars(owner).values()]
    return [
        model.stem_weights,
        *model.block_weights,
        *model.slopes,
        model.head_weights,
        model.head_bias,
        *parts,
    ]


def resealed(content):
    return content[:8] + struct.pack("<II", len(content), zlib.crc32(content[16:])) + content[16:]


def patched(offset, kind, *values):
    return resealed(CONTENT[:offset] + struct.pack(kind, *values) + CONTENT[offset + struct.calcsize(kind) :])


def tensor_start(name):
    shape, layout = ffi.new("bf_shape *"), ffi.new("bf_layout *")
    assert lib.bf_read_model(CONTENT, len(CONTENT), shape) == lib.bf_model_layout(shape, layout) == lib.BF_OK
    return getattr(layout, name)


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_model_comes_back_as_it_was_saved(tmp_path, calibrated):
    for seed in range(3):
        model = random_model(SPACE.sample(random.Random(seed)), seed)
        model = replace(model, labels=MODEL.labels, metadata=MODEL.metadata)
        if not calibrated:
            model = replace(
                model, norms=tuple(Norm(n.gamma, n.beta, n.mean, n.variance) for n in model.norms)
            )
        save_model(model, tmp_path / "model.bfm")
        loaded = load_model(tmp_path / "model.bfm")
        assert (loaded.architecture, loaded.labels, loaded.metadata) == (
            model.architecture,
            model.labels,
            model.metadata,
        )
        for ours, theirs in zip(arrays(loaded), arrays(model), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_binary_weight_takes_one_bit():
    weights = sum(layer.weight_count for layer in MODEL.architecture.layers)
    assert 8 * (tensor_start("lessons") - tensor_start("body")) == weights


def test_the_core_reads_the_labels_and_accepts_a_file_without_them():
    runtime = Runtime(CONTENT)
    assert (
        tuple(ffi.string(lib.bf_label(runtime.handle, index)).decode() for index in range(3)) == MODEL.labels
    )
    assert lib.bf_label(runtime.handle, 3) == ffi.NULL
    stripped = Runtime(resealed(CONTENT[: flash_bytes(MODEL.architecture)]))
    assert lib.bf_label(stripped.handle, 0) == ffi.NULL
    assert stripped.labels == ("0", "1", "2")


DAMAGE = {
    "empty": lambda: b"",
    "magic alone": lambda: CONTENT[:4],
    "cut short": lambda: CONTENT[:-1],
    "grown": lambda: CONTENT + b"\n",
    "one bit": lambda: CONTENT[:999] + bytes([CONTENT[999] ^ 4]) + CONTENT[1000:],
    "line endings": lambda: CONTENT.replace(b"\n", b"\r\n"),
    "newer": lambda: patched(4, "<I", 4),
    "no header": lambda: resealed(CONTENT[:40]),
    "no weights": lambda: resealed(CONTENT[:5000]),
    "too few labels": lambda: resealed(CONTENT[: tensor_start("text")] + b"one\0{}"),
    "no height": lambda: patched(48, "<I", 0),
    "many classes": lambda: patched(60, "<I", 2**32 - 1),
    "no stride": lambda: patched(72, "<I", 0),
    "many blocks": lambda: patched(84, "<I", 2**31),
    "no groups": lambda: patched(96, "<I", 0),
    "no such body": lambda: patched(24, "<I", 9),
    "no such fit": lambda: patched(28, "<I", 2),
    "many lessons": lambda: patched(40, "<I", 2**32 - 1),
    "nan": lambda: patched(tensor_start("gamma"), "<f", np.nan),
    "infinite": lambda: patched(tensor_start("spread"), "<f", np.inf),
    "negative variance": lambda: patched(tensor_start("variance"), "<f", -1),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("reader", [load_model, Runtime])
def test_both_readers_refuse_a_damaged_file_by_name(tmp_path, reader, damage):
    (tmp_path / "broken.bfm").write_bytes(DAMAGE[damage]())
    with pytest.raises(BitfleetError, match=r"broken\.bfm"):
        reader(tmp_path / "broken.bfm")


@pytest.mark.parametrize("tensor", ["stem_weights", "gamma", "beta", "mean", "slopes", "head_weights"])
def test_a_model_is_refused_or_its_logits_are_finite(tensor):
    frames = np.random.default_rng(0).integers(0, 256, (4, *MODEL.architecture.input_shape), np.uint8)
    accepted = []
    for size in (1e3, 1e12, 1e25, 1e33, 3e38):
        with suppress(BitfleetError):
            runtime = Runtime(patched(tensor_start(tensor), "<8f", *[size, -size] * 4))
            accepted.append(size)
            assert np.isfinite(runtime.run(frames)).all()
    assert 1e3 in accepted and 3e38 not in accepted


def test_a_changed_header_is_refused_or_runs():
    accepted = 0
    for offset in range(16, 56 + 16 * len(MODEL.architecture.blocks), 4):
        for value in (0, 1, 2, 3, 5, 31, 64, 2**16, 2**31, 2**32 - 1):
            try:
                runtime = Runtime(patched(offset, "<I", value), "ema-norm")
                runtime.step(np.zeros(runtime.input_shape, np.uint8))
                assert runtime.architecture.input_shape == runtime.input_shape
                accepted += 1
            except BitfleetError:
                pass
    assert 10 < accepted < 100


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": ("a", "b")}, "one label for each class"),
        ({"labels": ("a", "b\0", "c")}, "NUL"),
        ({"head_bias": np.zeros(4, np.float32)}, "do not match"),
        ({"block_weights": MODEL.block_weights[::-1]}, "do not match"),
        ({"head_bias": np.float32([0, np.nan, 0])}, "head_bias"),
    ],
)
def test_a_model_that_could_not_be_read_back_is_not_written(tmp_path, changes, message):
    with pytest.raises(BitfleetError, match=message):
        save_model(replace(MODEL, **changes), tmp_path / "model.bfm")
    assert not any(tmp_path.iterdir())
