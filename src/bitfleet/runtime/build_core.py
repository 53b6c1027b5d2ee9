"""Tells cffi how to build `bitfleet.runtime._core`. setup.py runs this from the project's root."""

import re
import runpy
from graphlib import TopologicalSorter
from pathlib import Path

from cffi import FFI

HOST = Path("src/bitfleet/runtime/host")
library = runpy.run_path("src/bitfleet/runtime/library.py")
headers = {path.name: path.read_text("utf-8") for path in [*library["PUBLIC_HEADERS"], HOST / "host.h"]}
includes = {name: re.findall(r'#include "(.+)"', text) for name, text in headers.items()}


def declarations(header: str) -> str:
    """A header without the guards and includes that cffi cannot read."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ ).*", "", text, flags=re.MULTILINE)


builder = FFI()
builder.cdef("".join(declarations(headers[name]) for name in TopologicalSorter(includes).static_order()))
builder.cdef('extern "Python" bf_status bf_host_forward(void *, bf_runtime *, const uint8_t *, float *);')
builder.set_source(
    "bitfleet.runtime._core",
    "".join(f'#include "{name}"\n' for name in headers),
    **library["extension_options"](HOST.glob("*.c")),
)
