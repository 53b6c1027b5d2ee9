"""From the probe's timings to the time of each unit of work, and how well those predict others."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bitfleet.device_profiles import work
from bitfleet.device_profiles.latency import frame_ms, predict_latency
from bitfleet.device_profiles.probe_log import Timing
from bitfleet.device_profiles.probe_plan import probed_memory
from bitfleet.device_profiles.profile import Costs, DeviceProfile, Rates
from bitfleet.errors import BitfleetError

TIMINGS_PER_UNKNOWN = 2
TOLERANCE = 0.1
_OUTLIER_ERROR = 0.03
_REWEIGHTINGS = 5


def frame_counts(timing: Timing) -> work.Counts:
    """All the work in the mean frame of a timing."""
    architecture, method, *_ = timing.case
    counts: Counter[str] = Counter()
    for repeats, part in work.frame_parts(architecture, method, timing.plan).repeated(timing.passes):
        counts.update({unit: repeats * count for unit, count in part.items()})
    return {unit: count for unit, count in counts.items() if count and unit != work.FLASH_BYTE}


def fit_unit_times(timings: Sequence[Timing]) -> tuple[Rates, Costs]:
    """Gradient methods are fitted second, so that their rougher model cannot bend the forward pass."""
    fitted = [timing for timing in timings if not timing.case.is_check]
    plain = [timing for timing in fitted if not work.learns_by_gradient(timing.case.method)]
    times = _solve(plain, known={})
    if not times:
        raise BitfleetError(
            f"only {len(plain)} networks were timed, too few for a profile; "
            "give the probe a larger workspace, or capture its output without losses"
        )
    if not (times["binary_macs"] and times["float_macs"]):
        raise BitfleetError("the timings are too uneven to fit; stop other work on the device and try again")
    times |= _solve([timing for timing in fitted if work.learns_by_gradient(timing.case.method)], times)
    rates = {unit: 1000 / times[unit] for unit in Rates.model_fields if times.get(unit)}
    return Rates(**rates), Costs(**{unit: times.get(unit) for unit in Costs.model_fields})


def _solve(timings: Sequence[Timing], known: dict[str, float]) -> dict[str, float]:
    """Non-negative times of the other units, with the least relative error; none from too few timings."""
    from scipy.optimize import nnls

    rows = [frame_counts(timing) for timing in timings]
    units = sorted({unit for row in rows for unit in row} - set(known))
    if not units or len(rows) < TIMINGS_PER_UNKNOWN * len(units):
        return {}
    measured = np.array([timing.median_ms for timing in timings])
    counts = np.array([[row.get(unit, 0) for unit in units] for row in rows]) / measured[:, None]
    explained = np.array([sum(row.get(unit, 0) * time for unit, time in known.items()) for row in rows])
    remainder = 1 - explained / measured
    scale = np.linalg.norm(counts, axis=0)
    weights = np.ones(len(rows))
    for _ in range(_REWEIGHTINGS):  # Huber's weights: a disturbed timing pulls less than its square
        times = nnls(counts / scale * weights[:, None], remainder * weights)[0] / scale
        weights = np.sqrt(_OUTLIER_ERROR / np.maximum(np.abs(counts @ times - remainder), _OUTLIER_ERROR))
    return dict(zip(units, times.tolist(), strict=True))


class Check(NamedTuple):
    """A prediction beside a timing that the profile was not fitted on."""

    timing: Timing
    predicted_ms: float
    predicted_ram_bytes: int

    @property
    def error(self) -> float:
        return self.predicted_ms / self.timing.median_ms - 1


class Summary(NamedTuple):
    subnets: int
    within_tolerance: int
    median_error: float
    worst_error: float
    exact_memory: int


def check_profile(profile: DeviceProfile, timings: Sequence[Timing]) -> list[Check]:
    """The probe holds its models in RAM, so no flash is priced."""
    profile, checks = profile.model_copy(update={"flash_bandwidth": None}), []
    for timing in timings:
        architecture, method, is_check, _ = timing.case
        if is_check:
            latency = predict_latency(architecture, profile, method, timing.plan)
            memory = probed_memory(architecture, method, profile.kernels, timing.ram_bytes)
            checks.append(Check(timing, frame_ms(latency, timing.passes), memory.total_bytes))
    return checks


def summarise(checks: Sequence[Check]) -> Summary:
    errors = [abs(check.error) for check in checks]
    return Summary(
        len(checks),
        sum(error <= TOLERANCE for error in errors),
        statistics.median(errors),
        max(errors),
        sum(check.predicted_ram_bytes == check.timing.ram_bytes for check in checks),
    )


def timing_spread(timings: Sequence[Timing]) -> float:
    """How far a network's 90th percentile lies above its median, for the median network."""
    return statistics.median(
        float(np.quantile(timing.samples_ms, 0.9)) / timing.median_ms - 1 for timing in timings
    )
