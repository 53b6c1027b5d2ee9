"""The report that a device hands over: counts and channel moments, and no image. See docs/reports.md."""

import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.errors import BitfleetError, quoted
from bitfleet.files import StrPath, write_atomically
from bitfleet.model import NORM_EPSILON

MAGIC = b"BFRP"
FORMAT_VERSION = 1
MOST_BYTES = 32 * 1024
MOST_CLASSES, MOST_CHANNELS, MOST_CONDITIONS = 256, 960, 7
LEAST_DISTINCT = 32  # frames behind a condition; the moments of fewer would describe single images
NAME_BYTES = 64

_ENVELOPE = struct.Struct("<4s3I")
_HEADER = struct.Struct(f"<I16s{NAME_BYTES}s11I")
_COUNTS = struct.Struct("<4I")
_UNITS = 2048  # of a stored shift or stretch, in one
_UNKNOWN = 0xFFFFFFFF
_UNNAMED = 1


class Counts(NamedTuple):
    """A distinct frame is neither empty nor a repeat. A sure one has the model's `sure_margin` or more."""

    frames: int
    distinct: int
    distinct_recognised: int
    distinct_sure: int


@dataclass(frozen=True, eq=False)
class Condition:
    """How each channel differs, under one condition, from what source images of the same classes give."""

    counts: Counts
    shift: NDArray[np.float32]  # of the mean, in source deviations
    stretch: NDArray[np.float32]  # the logarithm of the deviations' ratio


@dataclass(frozen=True, eq=False)
class Report:
    fingerprint: int
    method: str
    device: str
    counts: Counts
    recognised: int
    since_distinct: int
    classes: int
    predicted: Mapping[int, int]  # recognised frames by class
    conditions: tuple[Condition, ...]
    knows_sure: bool = True  # false for a model that was calibrated without a `sure_margin`
    named: bool = True  # false where `device` is only the name that the file was saved under


def condition_from_moments(
    counts: Counts,
    observed_mean: ArrayLike,
    observed_variance: ArrayLike,
    expected_mean: ArrayLike,
    expected_variance: ArrayLike,
    source_variance: ArrayLike,
) -> Condition:
    observed, expected, source = (
        np.maximum(variance, 0) + NORM_EPSILON
        for variance in (observed_variance, expected_variance, source_variance)
    )
    shift = np.subtract(observed_mean, expected_mean) / np.sqrt(source)
    return Condition(counts, shift.astype(np.float32), (np.log(observed / expected) / 2).astype(np.float32))


def device_name_bytes(device: str) -> bytes:
    name = device.encode(errors="replace")
    if len(name) > NAME_BYTES or b"\0" in name:
        raise BitfleetError(f"a device's name is text of at most {NAME_BYTES} bytes, not {quoted(device)}")
    return name


def name_from_file(path: StrPath) -> str:
    """What a report calls a device that was given no name."""
    return Path(path).stem.encode(errors="replace")[:NAME_BYTES].decode(errors="ignore")


def encode_report(report: Report) -> bytes:
    """The file's bytes. Conditions of too few frames, and whatever exceeds a limit, are left out."""
    conditions = [c for c in report.conditions if c.counts.distinct >= LEAST_DISTINCT][:MOST_CONDITIONS]
    width = min(len(conditions[0].shift), MOST_CHANNELS) if conditions else 0
    seen = [(int(label), int(count)) for label, count in report.predicted.items() if count >= 1]
    predicted = sorted(sorted(seen, key=lambda entry: -entry[1])[:MOST_CLASSES])
    frames, distinct, distinct_recognised, sure = map(int, report.counts)
    parts = [
        _HEADER.pack(
            report.fingerprint,
            report.method.encode(),
            device_name_bytes(report.device),
            0 if report.named and report.device else _UNNAMED,
            *(frames, distinct, int(report.recognised), distinct_recognised),
            sure if report.knows_sure else _UNKNOWN,
            *(int(report.since_distinct), report.classes, len(predicted), width, len(conditions)),
        ),
        np.array(predicted, "<u4").tobytes(),
    ]
    for condition in conditions:
        moments = np.nan_to_num([condition.shift[:width], condition.stretch[:width]])
        stored = np.rint(moments.astype(np.float64) * _UNITS).clip(-32767, 32767).astype("<i2")
        parts += [_COUNTS.pack(*map(int, condition.counts)), stored.tobytes()]
    body = b"".join(parts)
    return _ENVELOPE.pack(MAGIC, FORMAT_VERSION, _ENVELOPE.size + len(body), zlib.crc32(body)) + body


def with_name(report: Report, path: StrPath, device: str | None) -> Report:
    return replace(report, device=device or name_from_file(path), named=bool(device))


def write_report(report: Report, path: StrPath, device: str | None = None) -> None:
    write_atomically(path, encode_report(with_name(report, path, device)))


def decode_report(content: bytes) -> Report:
    """A refusal's message is the cause alone, to stand after the file's name."""
    if not content.startswith(MAGIC):
        raise BitfleetError("not a bitfleet report")
    if len(content) < _ENVELOPE.size + _HEADER.size:
        raise BitfleetError("damaged: it is cut short")
    _, version, length, checksum = _ENVELOPE.unpack_from(content)
    if length != len(content) or checksum != zlib.crc32(memoryview(content)[_ENVELOPE.size :]):
        raise BitfleetError("damaged: its length or checksum does not match")
    if version != FORMAT_VERSION:
        raise BitfleetError(f"written in format {version}, which this bitfleet does not read; upgrade")

    fingerprint, method, device, flags, *words = _HEADER.unpack_from(content, _ENVELOPE.size)
    frames, distinct, recognised, distinct_recognised, sure, since, classes, entries, width, slots = words
    start, stride = _ENVELOPE.size + _HEADER.size + 8 * entries, _COUNTS.size + 4 * width
    _require(length == start + slots * stride and (width > 0 or slots == 0))
    _require(entries <= MOST_CLASSES and width <= MOST_CHANNELS and slots <= MOST_CONDITIONS)
    predicted = dict(struct.iter_unpack("<2I", content[start - 8 * entries : start]))
    conditions = []
    for offset in range(start, length, stride):
        stored = np.frombuffer(content, "<i2", 2 * width, offset + _COUNTS.size)
        moments = stored.reshape(2, width) / np.float32(_UNITS)
        conditions.append(Condition(Counts(*_COUNTS.unpack_from(content, offset)), *moments))
    counts = Counts(frames, distinct, distinct_recognised, 0 if sure == _UNKNOWN else sure)
    _require(recognised <= frames and all(label < classes for label in predicted))
    for each in counts, *(condition.counts for condition in conditions):
        _require(max(each.distinct_recognised, each.distinct_sure) <= each.distinct <= each.frames)
    return Report(
        fingerprint,
        _text(method),
        _text(device),
        counts,
        recognised,
        since,
        classes,
        predicted,
        tuple(condition for condition in conditions if condition.counts.distinct),
        knows_sure=sure != _UNKNOWN,
        named=not flags & _UNNAMED,
    )


def _require(consistent: bool) -> None:
    if not consistent:
        raise BitfleetError("damaged: its counts contradict each other")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
