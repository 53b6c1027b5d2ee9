"""The C library and the probe as one WebAssembly file, compiled by Zig.

setup.py runs this before bitfleet is installed, so it imports nothing of bitfleet's.
"""

import hashlib
import importlib.util
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

EXPORTER = Path(__file__).resolve().parent
SHIM, PAGE = EXPORTER / "web_shim", EXPORTER / "web_page"
PROBE = EXPORTER.parent / "device_profiles" / "probe"
_LIBRARY = runpy.run_path(str(EXPORTER.parent / "runtime" / "library.py"))
# Without a C library of Zig's, which would take a minute to build. Safari has these features since 16.4.
_TARGET = (
    "-target wasm32-freestanding -mcpu=mvp+simd128+bulk_memory+nontrapping_fptoint+sign_ext "
    "-nostdlib -s -Wl,--no-entry -Wl,-z,stack-size=65536"
)


def _exports() -> list[str]:
    """The functions that the scripts call."""
    scripts = "".join(path.read_text("utf-8") for path in PAGE.glob("*.js"))
    return sorted(set(re.findall(r"\.(bf_\w+)\(", scripts)))


def engine_name() -> str:
    """Tells what it was built from, so that a stale build is never found."""
    digest = hashlib.sha256(" ".join([_TARGET, *_LIBRARY["FLAGS"], *_exports()]).encode())
    for folder in (_LIBRARY["FOLDER"], PROBE, SHIM):
        for path in sorted(folder.rglob("*.[ch]")):
            digest.update(path.read_bytes())
    return f"engine-{digest.hexdigest()[:16]}.wasm"


def find_zig() -> list[str] | None:
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-P", "-m", "ziglang"]
    return ["zig"] if shutil.which("zig") else None


def compile_engine(zig: list[str], out: Path) -> str | None:
    """Returns what the compiler said if it failed."""
    exports = [f"-Wl,--export={name}" for name in _exports()]
    sources = [f"-I{SHIM}", f"-I{PROBE}", str(PROBE / "probe.c"), *map(str, sorted(SHIM.glob("*.c")))]
    command = [*zig, "cc", *_TARGET.split(), *exports, *sources, *_LIBRARY["COMPILER_ARGUMENTS"]]
    result = subprocess.run([*command, "-o", str(out)], capture_output=True, text=True, errors="replace")
    return (result.stderr[-1000:].strip() or f"status {result.returncode}") if result.returncode else None
