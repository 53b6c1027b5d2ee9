"""Tells cffi how to build `bitfleet.device_profiles._probe`. setup.py runs this from the project's root."""

import runpy
import sys
from pathlib import Path

from cffi import FFI

PROBE = Path("src/bitfleet/device_profiles/probe")
core = runpy.run_path("src/bitfleet/runtime/build_core.py")

builder = FFI()
builder.cdef("int bf_probe_hosted(const uint16_t *numbers, size_t count, uint32_t milliseconds);")
sources = [*sorted(core["CORE"].glob("*.c")), *sorted(set(PROBE.glob("*.c")) - {PROBE / "main.c"})]
builder.set_source(
    "bitfleet.device_profiles._probe",
    '#include "probe_hosted.h"',
    sources=[path.as_posix() for path in sources],
    include_dirs=[core["CORE"].as_posix(), PROBE.as_posix()],
    # The runtime's own flags, or the probe would time other code than users run.
    extra_compile_args=["/std:c11", "/O2"] if sys.platform == "win32" else core["GCC_FLAGS"],
    libraries=[] if sys.platform == "win32" else ["m"],
)
