"""A folder of reports as it arrives: which of its files count, and why each of the others does not."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bitfleet.data.listing import natural_key
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.model.report_file import MOST_BYTES, Report, decode_report


class LeftOut(NamedTuple):
    file: str
    reason: str


@dataclass(frozen=True)
class Inbox:
    """One report for each device, all of one model."""

    fingerprint: int
    reports: list[Report]
    left_out: list[LeftOut]


def read_reports(folder: StrPath, fingerprint: int | None = None) -> Inbox:
    """The reports of one model, by default of the commonest, from `folder` and the folders in it."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise BitfleetError(f"{folder} is not a folder; give the folder that holds the devices' reports")
    left_out: list[LeftOut] = []
    found = dict(_different_reports(folder, left_out))
    models = Counter(report.fingerprint for report in found.values())
    if not models:
        example = "; {} is {}".format(*left_out[0]) if left_out else ""
        raise BitfleetError(f"{folder} holds no report that can be read{example}")
    if fingerprint is None:
        fingerprint = models.most_common(1)[0][0]
    elif fingerprint not in models:
        others = ", ".join(f"{other:08x}" for other, _ in models.most_common(5))
        raise BitfleetError(
            f"no report in {folder} is from this model, whose fingerprint is {fingerprint:08x}; "
            f"they are from {others}. Give the model that the devices run"
        )

    devices: dict[tuple[bool, str], tuple[str, Report]] = {}
    # A device's counts only grow, so its latest report is the one with the most frames.
    for file, report in sorted(found.items(), key=lambda entry: -entry[1].counts.frames):
        # Every device may have saved its report under one name, so such a name tells none apart.
        key = report.named, report.device if report.named else file
        if report.fingerprint != fingerprint:
            left_out.append(LeftOut(file, f"foreign: from another model, {report.fingerprint:08x}"))
        elif key in devices:
            left_out.append(LeftOut(file, f"repeated: {devices[key][0]} has the same device's name"))
        else:
            name = report.device if report.named else file.removesuffix(".bfr")
            devices[key] = file, replace(report, device=printable(name))
    reports = sorted(
        (report for _, report in devices.values()), key=lambda report: natural_key(report.device)
    )
    return Inbox(fingerprint, reports, sorted(LeftOut(*map(printable, entry)) for entry in left_out))


def printable(text: str) -> str:
    """Names come from devices, and must not steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _different_reports(folder: Path, left_out: list[LeftOut]) -> Iterator[tuple[str, Report]]:
    """Hidden files are passed over. Of identical files, the one with the shortest name stays."""
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    first_with: dict[bytes, str] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        if "/." in f"/{file}":
            continue
        try:
            content = _content(folder / file)
            report = decode_report(content)
        except BitfleetError as error:
            left_out.append(LeftOut(file, str(error)))
            continue
        if (first := first_with.setdefault(hashlib.sha256(content).digest(), file)) == file:
            yield file, report
        else:
            left_out.append(LeftOut(file, f"repeated: a copy of {first}"))


def _content(path: Path) -> bytes:
    if not path.is_file():
        raise BitfleetError("not an ordinary file")
    try:
        with open(path, "rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BitfleetError(f"unreadable: {error.strerror}") from error
