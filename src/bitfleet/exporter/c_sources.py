"""The files of a C export, as text.

No text of the user's reaches C source, CMake or Markdown: labels travel among the model's bytes,
which are written as numbers, and in JSON.
"""

import re
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bitfleet import __version__
from bitfleet.device_profiles.cross_build import portable_probe_files
from bitfleet.exporter.metadata import describe
from bitfleet.method_reference import find_method
from bitfleet.runtime import Memory, Runtime
from bitfleet.runtime.library import STACK_BYTES, library_files
from bitfleet.runtime.native import lib

TEMPLATES = Path(__file__).with_name("c_templates")
KERNEL_CONDITIONS = {
    "neon": "defined(__ARM_NEON) || defined(_M_ARM64)",
    "avx2": "defined(__x86_64__) || defined(_M_X64)",
}
_WORDS_A_LINE = 9


def model_words(model_file: bytes) -> str:
    """The body of a uint32 array. Words compile four times as fast as bytes."""
    words = [
        f"0x{word:08x}," for word in np.frombuffer(model_file + bytes(-len(model_file) % 4), "<u4").tolist()
    ]
    starts = range(0, len(words), _WORDS_A_LINE)
    return "\n".join("    " + " ".join(words[start : start + _WORDS_A_LINE]) for start in starts)


def read_model_file(sources: dict[str, str]) -> bytes:
    """The model file that a compiler would find in these sources."""
    (size,) = re.findall(r"#define BF_MODEL_FILE_BYTES (\d+)", sources["bitfleet_model.h"])
    words = [int(word, 16) for word in re.findall(r"0x([0-9a-f]{8}),", sources["bitfleet_model.c"])]
    return np.array(words, "<u4").tobytes()[: int(size)]


def export_sources(
    model_file: bytes, runtime: Runtime, memory: dict[str, Memory], most_classes: int, spare_bytes: int
) -> dict[str, str]:
    """By path. `runtime` runs `model_file`, and `memory` has a plan for each set of kernels to offer."""
    values = describe(runtime.model) | {
        "version": __version__,
        "method": runtime.method,
        "trains": find_method(runtime.method).cost.trains != "nothing",
        "shape": runtime.input_shape,
        "words": model_words(model_file),
        "model_bytes": len(model_file),
        "state_bytes": len(runtime.state_bytes()),
        "most_state_bytes": lib.bf_most_state_bytes(runtime.handle),
        "stack_bytes": STACK_BYTES,
        "most_classes": most_classes,
        "spare_bytes": spare_bytes,
        "memory": memory,
        "conditions": KERNEL_CONDITIONS,
        "vector_kernels": [kernels for kernels in KERNEL_CONDITIONS if kernels in memory],
    }
    sources = {f"core/{name}": text for name, text in library_files().items()}
    sources |= {f"probe/{name}": text for name, text in portable_probe_files().items()}
    return dict(sorted((sources | rendered(TEMPLATES, values)).items()))


def rendered(folder: Path, values: dict[str, Any]) -> dict[str, str]:
    """A folder's files by path, with `values` filled into those that end in .jinja."""
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    sources = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        name, text = path.relative_to(folder).as_posix(), path.read_text("utf-8")
        is_template = path.suffix == ".jinja"
        sources[name.removesuffix(".jinja")] = (
            environment.from_string(text).render(values) if is_template else text
        )
    return sources
