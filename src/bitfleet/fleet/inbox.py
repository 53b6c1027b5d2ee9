"""A folder of reports as it arrives: which of its files count, and why each of the others does not."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bitfleet.data.listing import natural_key
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.fleet.newest import Arrival, newest
from bitfleet.model.report_file import MOST_BYTES, Report, decode_report


class LeftOut(NamedTuple):
    file: str
    reason: str

    @property
    def is_repeat(self) -> bool:
        return self.reason.startswith("repeated")


@dataclass(frozen=True)
class Inbox:
    """Each device's newest report, and when it was written, in seconds since 1970."""

    reports: list[Report]
    times: list[float]
    left_out: list[LeftOut]


def read_reports(folder: StrPath, fingerprint: int | None = None) -> Inbox:
    """From `folder` and the folders in it: the reports of every model, or of the one with `fingerprint`."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise BitfleetError(f"{folder} is not a folder; give the folder that holds the devices' reports")
    left_out: list[LeftOut] = []
    arrivals = _different_reports(folder, left_out)
    models = Counter(arrival.report.fingerprint for arrival in arrivals)
    if not models:
        example = "; {} is {}".format(*left_out[0]) if left_out else ""
        raise BitfleetError(f"{folder} holds no report that can be read{example}")
    if fingerprint is not None and fingerprint not in models:
        others = ", ".join(f"{other:08x}" for other, _ in models.most_common(5))
        raise BitfleetError(
            f"no report in {folder} is from this model, whose fingerprint is {fingerprint:08x}; "
            f"they are from {others}. Give the model that the devices run"
        )

    by_device: dict[str, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        if fingerprint in (None, model := arrival.report.fingerprint):
            by_device[arrival.device].append(arrival)
        else:
            left_out.append(LeftOut(arrival.file, f"foreign: from another model, {model:08x}"))
    reports, times = [], []
    for name in sorted(by_device, key=natural_key):
        latest = newest(by_device[name])
        reports.append(replace(latest.report, device=printable(name)))
        times.append(latest.time)
        reason = f"repeated: {latest.file} is this device's newest"
        left_out += [LeftOut(older.file, reason) for older in by_device[name] if older is not latest]
    return Inbox(reports, times, sorted(LeftOut(*map(printable, entry)) for entry in left_out))


def printable(text: str) -> str:
    """Names come from devices, and must not steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _different_reports(folder: Path, left_out: list[LeftOut]) -> list[Arrival]:
    """Hidden files are passed over. Of identical files, the one with the shortest name stays."""
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    by_content: dict[bytes, Arrival] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        if "/." in f"/{file}":
            continue
        try:
            content, time = _content(folder / file)
            arrival = Arrival(file, decode_report(content), time)
        except BitfleetError as error:
            left_out.append(LeftOut(file, str(error)))
            continue
        if (first := by_content.setdefault(key := hashlib.sha256(content).digest(), arrival)) is not arrival:
            by_content[key] = replace(first, file_time=min(time, first.file_time))
            left_out.append(LeftOut(file, f"repeated: a copy of {first.file}"))
    return list(by_content.values())


def _content(path: Path) -> tuple[bytes, float]:
    """With the time when it was last changed."""
    if not path.is_file():
        raise BitfleetError("not an ordinary file")
    try:
        with open(path, "rb") as file:
            return file.read(MOST_BYTES + 1), path.stat().st_mtime
    except OSError as error:
        raise BitfleetError(f"unreadable: {error.strerror}") from error
