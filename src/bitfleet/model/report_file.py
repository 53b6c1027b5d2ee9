"""The report that a device hands over: counts and channel moments, and no image. See docs/reports.md."""

import struct
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.errors import BitfleetError, quoted
from bitfleet.files import StrPath, write_atomically

MAGIC = b"BFRP"
FORMAT_VERSION = 2
MOST_BYTES = 32 * 1024
MOST_CLASSES, MOST_CHANNELS, MOST_CONDITIONS = 256, 960, 7
LEAST_DISTINCT = 32  # frames behind a condition; the moments of fewer would describe single images
NAME_BYTES = 64
USUAL_SPREAD = 0.25  # for a report that does not give its model's

_ENVELOPE = struct.Struct("<4s3I")
_HEADER = struct.Struct(f"<I16s{NAME_BYTES}s11I")
_COUNTS = struct.Struct("<4I")
_HEALTH = struct.Struct("<9IQ")  # ends a report since version 2, after two uint16 for each listed class
_WHOLE = 0xFFFF  # a stored share of 1
_UNITS = 2048  # of a stored shift or stretch, in one
_UNKNOWN = 0xFFFFFFFF
_UNNAMED, _NO_HEALTH = 1, 2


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
    spread: float = USUAL_SPREAD  # how far one source image's shift usually lies from its class's


@dataclass(frozen=True)
class Health:
    """The camera and the answers of late. `recent` covers the last 500 to 1,000 distinct frames."""

    dark_frames: int  # in a row, up to the last one
    frozen_frames: int  # likewise, that repeat an earlier frame exactly
    recent: Counts
    answers: Mapping[int, int]  # by class, on the recent frames that were recognised
    source_shares: Mapping[int, float]  # of those classes, among the images that calibrated the model
    checks: int = 0  # labelled spot checks that still hold
    checks_right: int = 0
    lessons: int = 0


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
    health: Health | None = None
    written_ms: int = 0  # since 1970, or 0 from a device without a clock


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
            (0 if report.named and report.device else _UNNAMED) | (0 if report.health else _NO_HEALTH),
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
    body = b"".join([*parts, _encode_health(report, [label for label, _ in predicted])])
    return _ENVELOPE.pack(MAGIC, FORMAT_VERSION, _ENVELOPE.size + len(body), zlib.crc32(body)) + body


def _encode_health(report: Report, labels: list[int]) -> bytes:
    health = report.health or Health(0, 0, Counts(0, 0, 0, 0), {}, {})
    spread = round(_UNITS * report.conditions[0].spread) if report.conditions else 0
    by_class = [(health.answers.get(at, 0), round(_WHOLE * health.source_shares.get(at, 0))) for at in labels]
    return np.array(by_class, "<u2").tobytes() + _HEALTH.pack(
        *(health.dark_frames, health.frozen_frames, *health.recent[1:]),
        *(health.checks, health.checks_right, health.lessons, spread, report.written_ms),
    )


def _decode_health(content: bytes, labels: list[int]) -> tuple[Health | None, float, int]:
    """`content` is what version 2 added. Also returns the conditions' spread, and when it was written."""
    by_class = dict(zip(labels, struct.iter_unpack("<2H", content[: -_HEALTH.size]), strict=True))
    dark, frozen, distinct, known, sure, checks, right, lessons, spread, when = _HEALTH.unpack(
        content[-_HEALTH.size :]
    )
    answers = {label: count for label, (count, _) in by_class.items() if count}
    _require(max(known, sure) <= distinct and right <= checks and sum(answers.values()) <= known)
    shares = {label: share / _WHOLE for label, (_, share) in by_class.items()}
    recent = Counts(distinct, distinct, known, sure)
    return Health(dark, frozen, recent, answers, shares, checks, right, lessons), spread / _UNITS, when


def with_name(report: Report, path: StrPath, device: str | None) -> Report:
    """As it is saved at `path` now."""
    name, now = device or name_from_file(path), time.time_ns() // 10**6
    return replace(report, device=name, named=bool(device), written_ms=now)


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
    if not 1 <= version <= FORMAT_VERSION:
        raise BitfleetError(f"written in format {version}, which this bitfleet does not read; upgrade")

    fingerprint, method, device, flags, *words = _HEADER.unpack_from(content, _ENVELOPE.size)
    frames, distinct, recognised, distinct_recognised, sure, since, classes, entries, width, slots = words
    start, stride = _ENVELOPE.size + _HEADER.size + 8 * entries, _COUNTS.size + 4 * width
    end = start + slots * stride
    _require(length == end + (4 * entries + _HEALTH.size if version > 1 else 0) and (width > 0 or slots == 0))
    _require(entries <= MOST_CLASSES and width <= MOST_CHANNELS and slots <= MOST_CONDITIONS)
    predicted = dict(struct.iter_unpack("<2I", content[start - 8 * entries : start]))
    _require(len(predicted) == entries)
    health, spread, written_ms = (
        _decode_health(content[end:], list(predicted)) if version > 1 else (None, 0, 0)
    )
    conditions = []
    for offset in range(start, end, stride):
        stored = np.frombuffer(content, "<i2", 2 * width, offset + _COUNTS.size)
        shift, stretch = stored.reshape(2, width) / np.float32(_UNITS)
        own = Counts(*_COUNTS.unpack_from(content, offset))
        conditions.append(Condition(own, shift, stretch, spread or USUAL_SPREAD))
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
        health=None if flags & _NO_HEALTH else health,
        written_ms=written_ms,
    )


def _require(consistent: bool) -> None:
    if not consistent:
        raise BitfleetError("damaged: its counts contradict each other")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
