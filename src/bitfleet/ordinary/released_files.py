"""Reads the files that release 0.2 wrote for ordinary networks: a JSON header, then float32 arrays."""

import json
import math
import struct
from typing import Any

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.model.container import ENVELOPE, checked_version
from bitfleet.model.network import Floats

MODEL_MAGIC, STATE_MAGIC = b"BFMO", b"BFSO"
_HEADER_LENGTH = struct.Struct("<I")


def read_released(content: bytes) -> tuple[dict[str, Any], dict[str, Floats]]:
    checked_version(content, latest=1)
    start = ENVELOPE.size + _HEADER_LENGTH.size
    offset = start + _HEADER_LENGTH.unpack_from(content, ENVELOPE.size)[0]
    header, arrays = dict(json.loads(content[start:offset])), {}
    for name, shape in dict(header.pop("arrays")).items():
        arrays[name] = np.frombuffer(content, "<f4", math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise BitfleetError("it holds a value that is not finite")
    return header, arrays
