"""Reading a state file, of this release or an earlier one."""

import struct
from typing import Any, NamedTuple

import numpy as np

from bitfleet.files import StrPath
from bitfleet.model.container import decoding, name_of, read_sealed, seal
from bitfleet.ordinary import released_files
from bitfleet.runtime.native import METHODS, check, ffi, lib, method_id
from bitfleet.runtime.settings import read_settings, write_settings

STATE_MAGIC = b"BFST"
STATE_MAGICS = (STATE_MAGIC, released_files.STATE_MAGIC)
_FINGERPRINT = slice(16, 20)
_HEADER, _PART = struct.Struct("<II16sI"), struct.Struct("<32sHHI")
_FIXED_ONE, _FIXED_PARTS = 4096, ("shift", "stretch", "scene", "backdrop")
_SIGNED_PARTS = ("centre", "drift", "shares", "last_logits", "last_means")
_UNSIGNED_PARTS = ("recent", "frames", "size", "change")


class SavedState(NamedTuple):
    content: bytes  # as `bf_load_state` takes it
    fingerprint: int  # of its model
    method: str
    settings: dict[str, Any]


def read_state(source: StrPath | bytes) -> SavedState:
    content, name = read_sealed(source, STATE_MAGICS, "state"), name_of(source, "state")
    if content.startswith(released_files.STATE_MAGIC):
        with decoding(name):
            content = _migrated(content)
    config = ffi.new("bf_config *")
    check(lib.bf_read_state_config(content, len(content), config), name)
    method, fingerprint = METHODS[config.method], int.from_bytes(content[_FINGERPRINT], "little")
    return SavedState(content, fingerprint, method, read_settings(method, config.settings))


def _migrated(content: bytes) -> bytes:
    """An ordinary network's state of release 0.2, as that release would have saved a binary one's."""
    header, old = released_files.read_released(content)
    method, settings = header["method"], ffi.new("bf_settings *")
    settings[0] = lib.bf_default_settings(method_id(method))
    write_settings(method, header["settings"] if "shift" in old else {}, settings[0])
    counts = {"totals": np.append(old["totals"], old["since_distinct"]), "predicted": old["predicted"]}
    parts = []
    if "shift" in old:
        counts["conditions"], old["stretch"] = old["counts"], old["stretch"] + 1
        for name in _FIXED_PARTS:
            fixed = (old[name] * _FIXED_ONE).round().clip(-32768, 32767).astype("<i2")
            parts.append(_part(f"prior.{name}", 2, lib.BF_BYTES, fixed.tobytes()))
        parts += [_part(f"prior.{name}", 2, lib.BF_FINITE, old[name].tobytes()) for name in _SIGNED_PARTS]
        for name in _UNSIGNED_PARTS:
            parts.append(_part(f"prior.{name}", 2, lib.BF_NOT_NEGATIVE, old[name].clip(0).tobytes()))
    for name, values in counts.items():
        parts.append(
            _part(f"tally.{name}", 1, lib.BF_INTEGERS, values.clip(0, 2**31).astype("<u4").tobytes())
        )
    opening = _HEADER.pack(header["fingerprint"], len(parts), method.encode(), ffi.sizeof("bf_settings"))
    return seal(STATE_MAGIC, 2, b"".join([opening, ffi.buffer(settings)[:], *parts]))


def _part(name: str, version: int, kind: int, data: bytes) -> bytes:
    return _PART.pack(name.encode(), version, kind, len(data)) + data + bytes(-len(data) % 4)
