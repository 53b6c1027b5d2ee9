"""The probe's sources, and a static build of them for another machine with Zig's C compiler."""

import importlib.util
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bitfleet.device_profiles.probe_plan import ProbePlan, plan_source
from bitfleet.errors import BitfleetError, quoted
from bitfleet.runtime.library import COMPILER_ARGUMENTS

PROBE = Path(__file__).with_name("probe")

DESCRIBE_SYSTEM = "echo bitfleet-system $(uname -s) $(uname -m) $(getconf LONG_BIT 2>/dev/null)"
"""A shell command whose output `target_for` reads."""


class Target(NamedTuple):
    triple: str
    cpu: str = "baseline"


_ARMV7 = Target("arm-linux-musleabihf")
_I686 = Target("x86-linux-musl")
TARGETS = {
    "x86_64": Target("x86_64-linux-musl"),
    "aarch64": Target("aarch64-linux-musl"),
    "armv8l": _ARMV7,
    "armv7l": _ARMV7,
    "armv6l": Target("arm-linux-musleabihf", "arm1176jzf_s"),
    "i686": _I686,
    "riscv64": Target("riscv64-linux-musl"),
}
# Where 32-bit programs run on a 64-bit kernel, as in 32-bit Raspberry Pi OS, so will the runtime.
_WITH_32_BIT_PROGRAMS = {"aarch64": _ARMV7, "x86_64": _I686}


def target_for(description: str) -> Target:
    match = re.search(r"bitfleet-system (\S+) (\S+)( 32)?", description)
    if match is None:
        raise BitfleetError(f"the board did not say what it is; `uname` gave {quoted(description)}")
    system, machine, is_32_bit = match.groups()
    if system != "Linux" or machine not in TARGETS:
        raise BitfleetError(
            f"cannot build the probe for {quoted(f'{system} {machine}')}, only for Linux or Android on "
            f"{', '.join(TARGETS)}. Install bitfleet there, or use the C export's probe"
        )
    return _WITH_32_BIT_PROGRAMS.get(machine, TARGETS[machine]) if is_32_bit else TARGETS[machine]


def portable_probe_files() -> dict[str, str]:
    """The probe for firmware, by file name. It needs the core beside it, and neither heap nor OS."""
    files = {name: (PROBE / name).read_text("utf-8") for name in ("probe.h", "probe.c")}
    return files | {"probe_plan.c": plan_source()}


def require_compiler() -> None:
    if importlib.util.find_spec("ziglang") is None:
        raise ModuleNotFoundError("No module named 'ziglang'", name="ziglang")


def build_probe(target: Target, plan: ProbePlan) -> bytes:
    """A static program that runs `plan`. Zig caches what does not change between builds."""
    require_compiler()
    with tempfile.TemporaryDirectory() as folder:
        plan_file, program = Path(folder, "probe_plan.c"), Path(folder, "probe")
        plan_file.write_text(plan_source(plan), "utf-8")
        compiler = [sys.executable, "-P", "-m", "ziglang", "cc", "-target", target.triple]
        command = [*compiler, f"-mcpu={target.cpu}", "-static", "-s", f"-I{PROBE}", *COMPILER_ARGUMENTS]
        sources = [*sorted(PROBE.glob("*.c")), plan_file]
        result = subprocess.run(
            [*command, *map(str, sources), "-o", str(program)],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode:
            raise BitfleetError(
                f"could not build the probe for {target.triple}: {result.stderr[-1000:].strip()}"
            )
        return program.read_bytes()
