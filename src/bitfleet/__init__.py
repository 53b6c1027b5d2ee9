"""Search, adapt and ship image classifiers for a fleet of small devices."""

from typing import TYPE_CHECKING, Any

from bitfleet.errors import BitfleetError

if TYPE_CHECKING:
    from bitfleet.runtime import Runtime

__version__ = "0.3.0"
__all__ = ["BitfleetError", "Runtime"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `bitfleet --help` does not pay for numpy.
    if name == "Runtime":
        from bitfleet.runtime import Runtime

        return Runtime
    raise AttributeError(f"module 'bitfleet' has no attribute {name!r}")
