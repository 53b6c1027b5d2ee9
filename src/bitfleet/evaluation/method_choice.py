"""Methods as they are typed: `ebar`, `ebar@torch`, `ebar:learning_rate=1e-4,clock=false`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.method_reference import METHODS


@dataclass(frozen=True)
class MethodChoice:
    name: str
    force_torch: bool
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        settings = ",".join(f"{key}={json.dumps(value)}" for key, value in self.settings.items())
        return f"{self.name}:{settings}" if settings else self.name


def parse_methods(texts: Sequence[str], everything: Sequence[str] = tuple(METHODS)) -> list[MethodChoice]:
    """Each text is one method with its settings, or a list of methods without any; or `all`."""
    choices = []
    for text in texts:
        head, _, tail = text.lower().partition(":")
        names = head.replace(",", " ").split()
        if not names or (tail and (len(names) > 1 or names[0].startswith("all"))):
            raise BitfleetError(f"{text!r} should name one method before its settings, as in tent:key=value")
        for typed in names:
            name, at, engine = typed.replace("_", "-").partition("@")
            if at and engine != "torch":
                raise unknown_name("engine", engine, ["torch"])
            if name != "all" and name not in METHODS:
                raise unknown_name("method", name, (*METHODS, "all"))
            for chosen in everything if name == "all" else [name]:
                choices.append(MethodChoice(chosen, bool(at), _parse_settings(tail)))
    return choices


def _parse_settings(text: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not (key and equals and value) or key in settings:
            raise BitfleetError(f"settings are key=value, each key once, between commas; not {text!r}")
        settings[key] = _parse_value(value)
    return settings


def _parse_value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)
