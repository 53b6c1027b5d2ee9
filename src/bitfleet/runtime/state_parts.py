"""A runtime's state as arrays by name. The C library says where each part lies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.runtime.native import ffi, lib, text

_TYPES = {lib.BF_FINITE: "<f4", lib.BF_NOT_NEGATIVE: "<f4", lib.BF_INTEGERS: "<u4", lib.BF_BYTES: "u1"}


def state_parts(state: bytes | bytearray) -> dict[str, NDArray[Any]]:
    """Flat views of the parts of a state that `Runtime.state_bytes` returned, such as `ema.mean`."""
    start, part = ffi.from_buffer("uint8_t[]", state), ffi.new("bf_saved_part *")
    content, parts = np.frombuffer(state, np.uint8), {}
    while lib.bf_next_state_part(start, len(state), part):
        offset = part.data - start
        parts[text(part.name)] = content[offset : offset + part.bytes].view(_TYPES[part.kind])
    return parts


def with_parts(state: bytes, parts: Mapping[str, ArrayLike]) -> bytes:
    """That state with new values in some parts, ready for `Runtime.load_state`."""
    changed = bytearray(state)
    views = state_parts(changed)
    for name, values in parts.items():
        views[name][:] = np.ravel(values)
    lib.bf_seal(ffi.from_buffer(changed), len(changed), lib.BF_STATE_MAGIC, lib.BF_STATE_VERSION)
    return bytes(changed)
