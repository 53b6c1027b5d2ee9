"""A method's settings: keywords in Python, `bf_settings` in the core."""

from collections.abc import Mapping
from typing import Any

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.runtime.native import ffi, lib, method_id, text

_NAMES = tuple(name for name, _ in ffi.typeof("bf_settings").fields)


def default_settings(method: str) -> dict[str, Any]:
    return read_settings(method, lib.bf_default_settings(method_id(method)))


def read_settings(method: str, settings: Any) -> dict[str, Any]:
    """The keywords that would give `method` these settings."""
    return {name: getattr(settings, name) for name in _NAMES}


def write_settings(method: str, keywords: Mapping[str, Any], settings: Any) -> None:
    for name, value in keywords.items():
        if name not in _NAMES:
            raise unknown_name("setting", name, _NAMES)
        try:
            setattr(settings, name, value)
        except (TypeError, OverflowError):
            kind = "a whole number" if isinstance(getattr(settings, name), int) else "a number"
            raise BitfleetError(f"{name} must be {kind} of ordinary size, not {value!r}") from None
    if problem := lib.bf_check_settings(method_id(method), ffi.addressof(settings)):
        raise BitfleetError(text(problem))
