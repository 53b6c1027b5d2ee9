"""Tells cffi how to build `bitfleet.runtime._core`. setup.py runs this from the project's root."""

import re
import sys
from pathlib import Path

from cffi import FFI

CORE, HOST = Path("src/bitfleet/runtime/core"), Path("src/bitfleet/runtime/host")
HEADERS = [CORE / "settings.h", CORE / "bitfleet.h", CORE / "bitfleet_tools.h", HOST / "host.h"]
# No flag changes a result: they let the compiler vectorise square roots and comparisons.
GCC_FLAGS = ["-std=c11", "-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"]


def declarations(header: Path) -> str:
    """A header without the guards and includes that cffi cannot read."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text(), flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ ).*", "", text, flags=re.MULTILINE)


builder = FFI()
builder.cdef("".join(map(declarations, HEADERS)))
builder.set_source(
    "bitfleet.runtime._core",
    '#include "host.h"',
    sources=[path.as_posix() for folder in (CORE, HOST) for path in sorted(folder.glob("*.c"))],
    depends=[path.as_posix() for folder in (CORE, HOST) for path in sorted(folder.glob("*.h"))],
    include_dirs=[CORE.as_posix(), HOST.as_posix()],
    extra_compile_args=["/std:c11", "/O2"] if sys.platform == "win32" else GCC_FLAGS,
    libraries=[] if sys.platform == "win32" else ["m"],
)
