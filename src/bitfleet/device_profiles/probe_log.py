"""The probe's output, whether it came from a pipe or was captured from a serial port.

Each line is ``bitfleet-probe KIND FIELDS *CRC``. The checksum lets a log carry other text, time
stamps and line noise: whatever fails it is left out, and never read as a wrong number.
"""

import re
import statistics
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bitfleet.config.units import SIZE
from bitfleet.device_profiles.int8_profiler import Int8Timing
from bitfleet.device_profiles.probe_plan import Case
from bitfleet.device_profiles.work import Plan
from bitfleet.errors import BitfleetError, quoted
from bitfleet.method_reference import Passes

PROTOCOL_VERSION = "2"
MAX_LOG_BYTES = 16 * 1024 * 1024
MAX_LINE_LENGTH = 1000
_MARK = "bitfleet-probe "
_RECORD = re.compile(r"(.*) \*([0-9a-f]{8})")


@dataclass
class Timing:
    """One network under one method."""

    case: Case
    ram_bytes: int
    plan: Plan
    frames: int
    passes: Passes
    """The mean of the timed frames."""
    samples_ms: list[float] = field(default_factory=list)
    """A frame's mean time in each round."""

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples_ms)


@dataclass
class ProbeLog:
    kernels: str
    workspace_bytes: int
    by_index: dict[int, Timing] = field(default_factory=dict)
    int8: dict[int, Int8Timing] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)
    bandwidths: list[float] = field(default_factory=list)
    damaged_lines: int = 0

    @property
    def timings(self) -> list[Timing]:
        return [timing for timing in self.by_index.values() if timing.samples_ms]

    def add(self, kind: str, text: str) -> None:
        if kind == "fact":
            topic, _, fact = text.partition(" ")
            self.facts.append((topic, fact))
            return
        first, *numbers = map(int, text.split())
        if kind == "case":
            ram_bytes, trained_blocks, table_pixels, frames, *rest = numbers
            work, case = rest[: len(Passes._fields)], Case.decode(rest[len(Passes._fields) :])
            passes = Passes(*(total / frames for total in work))
            plan = Plan(trained_blocks, table_pixels if self.kernels == "scalar" else None)
            self.by_index[first] = Timing(case, ram_bytes, plan, frames, passes)
        elif kind == "int8":
            self.int8[first] = Int8Timing.decode(numbers)
        elif (
            kind == "time" and (timing := self.by_index.get(first) or self.int8.get(first)) and numbers[0] > 0
        ):
            timing.samples_ms.append(numbers[0] / timing.frames / 1e6)
        elif kind == "copy" and numbers[0] > 0:
            self.bandwidths.append(1e9 * first / numbers[0])


def read_log_file(path: Path) -> ProbeLog:
    with open(path, "rb") as file:
        content = file.read(MAX_LOG_BYTES + 1)
    if len(content) > MAX_LOG_BYTES:
        raise BitfleetError(f"{path}: larger than the limit of {SIZE.format(MAX_LOG_BYTES)}")
    # The probe prints ASCII alone, so dropping zero bytes also reads UTF-16, as PowerShell saves it.
    return parse_log(content.replace(b"\0", b"").decode("latin-1").splitlines(), str(path))


def parse_log(lines: Iterable[str], name: str) -> ProbeLog:
    """The last complete run in `lines`. Errors call their source `name`."""
    running: ProbeLog | None = None
    complete: ProbeLog | None = None
    problem = "has no 'bitfleet-probe begin' line: the probe did not start, or the capture began late"
    last_other_line = ""
    for line in lines:
        if _MARK not in line:
            last_other_line = line.strip() or last_other_line
            continue
        kind, _, text = _checked_record(line).partition(" ")
        try:
            if kind == "begin":
                running = _begin(text, name)
                problem = "stops before the probe's last line: the board dropped out, or the capture ended"
            elif kind == "error":
                running, problem = None, f"reports that {text}"
            elif running and kind == "end":
                running, complete = None, running
            elif running and kind:
                running.add(kind, text)
            elif running:
                running.damaged_lines += 1
        except (ArithmeticError, IndexError, TypeError, ValueError):
            raise BitfleetError(f"{name} has a '{kind}' line that no bitfleet probe prints") from None
    if complete is None:
        hint = f". Its last other line is {quoted(last_other_line)}" if last_other_line else ""
        raise BitfleetError(f"{name} {problem}{hint}")
    return complete


def _checked_record(line: str) -> str:
    """What lies between the mark and a correct checksum, or else nothing."""
    match = _RECORD.match(line.rpartition(_MARK)[2][:MAX_LINE_LENGTH])
    return match[1] if match and zlib.crc32(match[1].encode()) == int(match[2], 16) else ""


def _begin(text: str, name: str) -> ProbeLog:
    version, *fields = text.split()
    if version != PROTOCOL_VERSION:
        raise BitfleetError(f"{name} is from another version of the probe; export and run it again")
    kernels, workspace_bytes = fields
    return ProbeLog(kernels, int(workspace_bytes))
