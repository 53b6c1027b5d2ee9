"""The compiled core, and Python's values in its terms."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.method_reference import find_method
from bitfleet.model import Architecture, model_file
from bitfleet.model_files import AnyArchitecture
from bitfleet.ordinary import model_file as ordinary_file
from bitfleet.runtime._core import ffi, lib

__all__ = ["ffi", "lib"]

CACHE_LINE = 64


def text(pointer: Any) -> str:
    return ffi.string(pointer).decode()


METHODS = tuple(text(lib.bf_method_name(index)) for index in range(lib.BF_METHOD_COUNT))
_KERNEL_IDS = {text(lib.bf_kernels_name(index)): index for index in range(1, lib.BF_KERNELS_COUNT)}
KERNELS = tuple(_KERNEL_IDS)


@cache
def available_kernels() -> tuple[str, ...]:
    """The kernels that this processor can run, the fastest last."""
    return tuple(name for name, index in _KERNEL_IDS.items() if lib.bf_kernels_available(index))


def method_id(method: str) -> int:
    return METHODS.index(find_method(method, "native").name)


def kernels_id(kernels: str) -> int:
    if kernels not in _KERNEL_IDS:
        raise unknown_name("kernels", str(kernels), KERNELS)
    return _KERNEL_IDS[kernels]


def check(status: int, subject: object) -> None:
    if status != lib.BF_OK:
        raise BitfleetError(f"cannot use {subject}: {text(lib.bf_status_text(status))}")


def calibrated_shape(architecture: AnyArchitecture) -> Any:
    """The `bf_shape` of a calibrated model."""
    if isinstance(architecture, Architecture):
        header = model_file.header_of(architecture, architecture.adapter_rank, architecture.prior_norm_count)
    else:
        header = ordinary_file.header_of(architecture)
    if len(header.blocks) > lib.BF_MAX_BLOCKS:
        check(lib.BF_BAD_SHAPE, architecture)
    shape = ffi.new("bf_shape *", [*header.words, len(header.blocks), header.blocks])
    shape.body, shape.features, shape.body_bytes = header.body, header.features, header.body_bytes
    if not isinstance(architecture, Architecture) and architecture.int8:
        check(lib.bf_measure_int8_body(architecture.int8.content, shape), architecture)
    return shape


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Memory that starts at a cache line."""
    padded = np.empty(size + CACHE_LINE, np.uint8)
    start = -padded.ctypes.data % CACHE_LINE
    return padded[start : start + size]


def floats(array: NDArray[np.float32]) -> Any:
    return ffi.from_buffer("float[]", array)
