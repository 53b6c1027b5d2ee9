"""A method's settings: keywords in Python, `bf_settings` in the core."""

from collections.abc import Mapping
from typing import Any

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.method_reference import find_method
from bitfleet.runtime.native import METHODS, ffi, lib, method_id, text

# The core holds these as their place in the list.
_CHOICES = {"statistics": METHODS[: lib.BF_PRIOR_NORM + 1], "optimiser": ("adam", "sgd")}


def _names(method: str) -> tuple[str, ...]:
    return find_method(method, "native").settings


def default_settings(method: str) -> dict[str, Any]:
    return read_settings(method, lib.bf_default_settings(method_id(method)))


def read_settings(method: str, settings: Any) -> dict[str, Any]:
    """The keywords that would give `method` these settings."""
    values = {name: getattr(settings, name) for name in _names(method)}
    return {name: _CHOICES[name][value] if name in _CHOICES else value for name, value in values.items()}


def write_settings(method: str, keywords: Mapping[str, Any], settings: Any) -> None:
    for name, value in keywords.items():
        if name not in _names(method):
            raise unknown_name(f"native {method} setting", name, _names(method))
        if name in _CHOICES:
            if value not in _CHOICES[name]:
                raise unknown_name(f"native {name}", str(value), _CHOICES[name])
            value = _CHOICES[name].index(value)
        try:
            setattr(settings, name, value)
        except (TypeError, OverflowError):
            kind = "a whole number" if isinstance(getattr(settings, name), int) else "a number"
            raise BitfleetError(f"{name} must be {kind} of ordinary size, not {value!r}") from None
    if "statistics" in keywords and "rate" not in keywords:
        settings.rate = lib.bf_default_settings(settings.statistics).rate
    if problem := lib.bf_check_settings(method_id(method), ffi.addressof(settings)):
        raise BitfleetError(text(problem))
