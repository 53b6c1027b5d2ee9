"""Builds `bitfleet.training._training`; setup.py runs this from the project's root."""

import sys
from pathlib import Path

from cffi import FFI

NATIVE = Path("src/bitfleet/training/native")

ffi = FFI()
ffi.cdef((NATIVE / "training_block.h").read_text())
ffi.set_source(
    "bitfleet.training._training",
    '#include <stdint.h>\n#include "training_block.h"',
    sources=[path.as_posix() for path in sorted(NATIVE.glob("*.c"))],
    depends=[path.as_posix() for path in NATIVE.glob("*.h")],
    include_dirs=[NATIVE.as_posix()],
    # Without these two, GCC will not vectorise loops that compare or round floats.
    extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-fno-trapping-math", "-fno-wrapv"],
)
