"""The error that users see as one line, and its usual wording."""

from collections.abc import Iterable
from difflib import get_close_matches


class BitfleetError(Exception):
    """Bad input or an impossible request. The message says what to change."""


def unknown_name(kind: str, name: str, allowed: Iterable[str]) -> BitfleetError:
    """An error that offers the nearest allowed name and lists the rest."""
    names = list(allowed)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return BitfleetError(f"unknown {kind} {name!r}.{hint} Allowed: {', '.join(names)}")
