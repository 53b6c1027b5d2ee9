"""Checks a C export against the native runtime: by compiling and running it, where that can be done."""

import importlib.util
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.exporter.c_sources import read_model_file
from bitfleet.exporter.self_check import check_images, object_images, require_agreement
from bitfleet.graphs.graph import Array
from bitfleet.runtime import Memory, Runtime

MOST_FRAMES = 160  # enough for every gradient method to take a step
FEWEST_FRAMES = 8
MOST_MACS = 5e9


class CheckOutput(NamedTuple):
    """What programs/check.c prints."""

    kernels: str
    arena_bytes: int
    logits: Array

    @classmethod
    def parse(cls, text: str) -> "CheckOutput":
        (_, kernels, arena_bytes), *lines = map(str.split, text.splitlines())
        bits = [[int(word, 16) for word in words] for kind, *words in lines if kind == "logits"]
        return cls(kernels, int(arena_bytes), np.array(bits, np.uint32).view(np.float32))


def write_tree(folder: Path, sources: dict[str, str]) -> None:
    """Fill a scratch folder."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def failure(reason: str) -> BitfleetError:
    return BitfleetError(f"the export failed its check, so nothing was written: {reason}")


def _run(command: list[str], folder: Path, given: bytes = b"") -> str:
    result = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    if result.returncode:
        said = " ".join((result.stderr or result.stdout).decode(errors="replace").split())[-400:]
        raise failure(f"{Path(command[0]).name} ended with status {result.returncode}. {said}")
    return result.stdout.decode(errors="replace")


def find_compiler(folder: Path) -> tuple[str, list[str]] | None:
    """The name and command of one whose programs run here. Firmware builds often set CC to another kind."""
    names = [*filter(None, [os.environ.get("CC")]), "cc", "gcc", "clang"]
    commands = {name: shlex.split(name, posix=os.name == "posix") for name in names}
    if importlib.util.find_spec("ziglang"):
        commands["zig cc"] = [sys.executable, "-P", "-m", "ziglang", "cc"]
    (folder / "trial.c").write_text('#include <stdio.h>\nint main(void) { return puts("runs") < 0; }\n')
    for name, command in commands.items():
        try:
            _run([*command, "-std=c11", "trial.c", "-lm", "-o", "trial.exe"], folder)
            if _run([str(folder / "trial.exe")], folder).strip() == "runs":
                return name, command
        except (OSError, BitfleetError):
            continue
    return None


def _compile_and_run(compiler: list[str], folder: Path, frames: Array) -> list[CheckOutput]:
    """As a microcontroller would build it, and as this computer would."""
    compiler = [*compiler, "-std=c11", "-O1"]
    core = sorted(path.name for path in (folder / "core").glob("*.c"))
    _run([*compiler, "-c", *core], folder / "core")
    objects = [f"core/{path.name}" for path in (folder / "core").iterdir() if path.suffix in (".o", ".obj")]
    outputs = []
    for flags in (["-DBF_MODEL_SCALAR"], []):
        sources = ["bitfleet_model.c", "programs/check.c", "boards/hosted.c"]
        _run([*compiler, *flags, "-I.", *sources, *objects, "-lm", "-o", "check.exe"], folder)
        outputs.append(CheckOutput.parse(_run([str(folder / "check.exe")], folder, frames.tobytes())))
    return outputs


def check_frames(runtime: Runtime) -> Array:
    count = int(np.clip(MOST_MACS / runtime.architecture.macs, FEWEST_FRAMES, MOST_FRAMES))
    frames = object_images(runtime.input_shape, count)
    frames[::8] = check_images(runtime.input_shape, len(frames[::8]))
    return frames


def check_export(sources: dict[str, str], runtime: Runtime, memory: dict[str, Memory]) -> str:
    """Raise unless `sources` compute what the fresh `runtime` does. Returns what was checked."""
    frames = check_frames(runtime)
    count, native = len(frames), runtime.run(frames)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        found = find_compiler(folder)
        if found is None:
            read_back = Runtime(read_model_file(sources), runtime.method, **runtime.settings)
            require_agreement(read_back.run(frames), native)
            return (
                "Not compiled: no C compiler for this computer was found (tried $CC, cc, gcc, clang and "
                "ziglang). Checked only that the model array, read back from the source, gives the same "
                f"logits in the native runtime on {count} frames."
            )
        write_tree(folder, sources)
        outputs = _compile_and_run(found[1], folder, frames)

    for output in outputs:
        if output.kernels in memory:
            is_planned = output.arena_bytes == memory[output.kernels].arena_bytes
        else:  # AVX-512, in the arena of AVX2
            is_planned = output.arena_bytes <= memory["avx2"].arena_bytes
        if output.logits.shape != native.shape or not is_planned:
            raise failure(f"its {output.kernels} build does not match the plan. This is a fault in bitfleet")
    agreement = min(require_agreement(output.logits, native) for output in outputs)
    is_exact = all(np.array_equal(output.logits, native) for output in outputs)
    kernels = " and ".join(dict.fromkeys(output.kernels for output in outputs))
    outcome = f"{count} frames give its logits bit for bit" if is_exact else str(agreement)
    return f"Compiled with {found[0]} ({kernels} kernels) and run beside the native runtime: {outcome}."
