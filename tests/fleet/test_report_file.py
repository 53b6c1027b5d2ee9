import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from bitfleet.errors import BitfleetError
from bitfleet.model.report_file import (
    Condition,
    Counts,
    Health,
    Report,
    decode_report,
    encode_report,
    write_report,
)


def condition(width=64, distinct=100, seed=0):
    shift, stretch = np.random.default_rng(seed).normal(size=(2, width)).astype(np.float32)
    return Condition(Counts(200, distinct, 20, 10), shift, stretch)


REPORT = Report(
    7, "prior-norm", "dörr 1", Counts(500, 300, 250, 200), 260, 4, 3, {0: 60, 2: 200}, (condition(),)
)


def test_a_report_comes_back_as_it_was_written():
    read = decode_report(encode_report(REPORT))
    assert vars(read) | {"conditions": ()} == vars(REPORT) | {"conditions": ()}
    np.testing.assert_allclose(read.conditions[0].shift, REPORT.conditions[0].shift, atol=1 / 4096)
    np.testing.assert_allclose(read.conditions[0].stretch, REPORT.conditions[0].stretch, atol=1 / 4096)
    assert not decode_report(encode_report(replace(REPORT, knows_sure=False))).knows_sure


def test_a_devices_health_and_the_time_come_back_too():
    health = Health(3, 4, Counts(90, 90, 80, 70), {2: 80}, {0: 1 / 3, 2: 2 / 3}, 20, 15, 6)
    read = decode_report(encode_report(replace(REPORT, health=health, written_ms=2**41)))
    assert (read.health, read.written_ms) == (health, 2**41)
    with pytest.raises(BitfleetError, match="contradict"):
        decode_report(encode_report(replace(REPORT, health=replace(health, checks=14))))


def test_the_largest_model_fits_32_kib_and_thin_conditions_stay_on_the_device():
    conditions = (condition(5000, distinct=31), *(condition(5000, seed=seed) for seed in range(9)))
    predicted = {label: label for label in range(32768)}
    content = encode_report(replace(REPORT, classes=32768, predicted=predicted, conditions=conditions))
    read = decode_report(content)
    assert len(content) <= 32 * 1024 and min(read.predicted) == 32768 - 256
    assert [each.counts.distinct for each in read.conditions] == [100] * 7


def test_a_device_without_a_name_takes_its_files(tmp_path):
    write_report(REPORT, tmp_path / f"{'é' * 40}.bfr")
    read = decode_report(next(tmp_path.iterdir()).read_bytes())
    assert (read.device, read.named) == ("é" * 32, False)
    with pytest.raises(BitfleetError, match="at most 64 bytes"):
        write_report(REPORT, tmp_path / "a.bfr", "x" * 65)


def test_every_cut_and_every_changed_byte_is_refused():
    content = encode_report(REPORT)
    for at in range(len(content)):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]:
            with pytest.raises(BitfleetError):
                decode_report(damaged)


@pytest.mark.parametrize("offset", [108, 112, 116, 120, 132, 136, 140, 144])
def test_impossible_counts_are_refused_under_a_right_checksum(offset):
    content = bytearray(encode_report(REPORT))
    struct.pack_into("<I", content, offset, 2**31)
    struct.pack_into("<I", content, 12, zlib.crc32(content[16:]))
    with pytest.raises(BitfleetError, match="contradict"):
        decode_report(bytes(content))
