"""The adaptation methods by name, and the default rule's mathematics. Nothing here needs torch."""

from bitfleet.method_reference.registry import (
    DEFAULT_METHOD,
    METHODS,
    UNADAPTED,
    Cost,
    Engine,
    MethodSpec,
    Passes,
    find_method,
    method_names,
)

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "UNADAPTED",
    "Cost",
    "Engine",
    "MethodSpec",
    "Passes",
    "find_method",
    "method_names",
]
