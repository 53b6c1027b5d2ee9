"""The time of each unit of an ordinary network's work, from timings of whole networks."""

from collections.abc import Mapping, Sequence

import numpy as np

from bitfleet.errors import BitfleetError

TOLERANCE = 0.15
# How hard each time is drawn to its default. Few networks cannot tell some of the units apart.
_PULL_TO_DEFAULTS = 0.03

Timings = Sequence[tuple[Mapping[str, float], float]]  # each network's work, and its milliseconds


def fit_near_defaults(timings: Timings, defaults: dict[str, float]) -> dict[str, float]:
    """Non-negative times with the least relative error. `defaults` are in units of the first."""
    from scipy.optimize import nnls

    # Each unknown is a multiple of its default.
    macs = np.array(
        [[size * counts.get(unit, 0) for unit, size in defaults.items()] for counts, _ in timings]
    )
    measured = np.array([milliseconds for _, milliseconds in timings])
    mac_ms = float(np.median(measured / macs.sum(1)))
    rows = np.vstack([macs * mac_ms / measured[:, None], _PULL_TO_DEFAULTS * np.eye(len(defaults))])
    multiples = nnls(rows, np.r_[np.ones(len(timings)), np.full(len(defaults), _PULL_TO_DEFAULTS)])[0]
    if not multiples[0]:
        raise BitfleetError("the timings are too uneven to fit; stop other work on the device and try again")
    return {
        unit: float(size * by * mac_ms) for (unit, size), by in zip(defaults.items(), multiples, strict=True)
    }


def verdict_on(relative_errors: Sequence[float], networks: int) -> str:
    errors = np.abs(relative_errors)
    return (
        f"{np.sum(errors <= TOLERANCE)} of {len(errors)} timings of {networks} other networks were "
        f"predicted within {TOLERANCE:.0%} (median error {np.median(errors):.1%}, worst {errors.max():.1%})"
    )
