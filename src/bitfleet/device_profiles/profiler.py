"""A device profile from one run of the probe."""

import datetime
import platform
import statistics
from typing import NamedTuple, get_args

from bitfleet.device_profiles.budget import Budget
from bitfleet.device_profiles.fit import Check, check_profile, fit_unit_times, summarise, timing_spread
from bitfleet.device_profiles.int8_profiler import fit_int8_rates
from bitfleet.device_profiles.probe_log import ProbeLog
from bitfleet.device_profiles.profile import DeviceProfile, Kernels, Measurement, Provenance
from bitfleet.device_profiles.system_facts import read_facts
from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.method_reference import DEFAULT_METHOD


class Profiled(NamedTuple):
    profile: DeviceProfile
    checks: list[Check]


def local_facts() -> list[tuple[str, str]]:
    """What psutil knows of this machine on any system, in the form of the probe's facts."""
    import psutil

    return [
        ("ram", str(psutil.virtual_memory().total)),
        ("storage", str(psutil.disk_usage(".").free)),
        ("cores", str(psutil.cpu_count())),
        ("cpuinfo", f"model name: {platform.processor() or platform.machine()}"),
    ]


def profile_from_log(log: ProbeLog, name: str, how: str, like: DeviceProfile | None = None) -> Profiled:
    """`how` ends the sentence "Timed by bitfleet profile ...". `like` lends what a probe cannot see."""
    if log.kernels not in get_args(Kernels):
        raise unknown_name("kernel set", log.kernels, get_args(Kernels))
    rates, costs = fit_unit_times(log.timings)
    facts = read_facts(log.facts)
    browser = dict(log.facts).get("browser")
    how = how if browser is None else "in a browser"
    timed = ["rates", "costs", *["bandwidth"] * bool(log.bandwidths)]
    provenance = [
        Provenance(figures=tuple(timed), origin="measured", source=f"Timed by bitfleet profile {how}.")
    ]
    int8, verdict = fit_int8_rates(list(log.int8.values()), log.kernels) or (None, "")
    if int8:
        source = f"Timed by bitfleet profile {how}; {verdict}."
        provenance.append(Provenance(figures=("int8",), origin="measured", source=source))

    def size(figure: str, reported: int | None) -> int:
        if reported:
            provenance.append(
                Provenance(figures=(figure,), origin="measured", source="The device reported it.")
            )
            return reported
        if like:
            provenance.append(_borrowed(like, figure))
            return getattr(like, f"{figure}_bytes")
        source = "The probe's workspace, as the device did not report it. Replace it with the real size."
        provenance.append(Provenance(figures=(figure,), origin="estimated", source=source))
        return log.workspace_bytes

    hardware = Budget(ram_bytes=size("ram", facts.ram_bytes), flash_bytes=size("flash", facts.storage_bytes))
    if facts.cpu.cores:
        provenance.append(Provenance(figures=("cpu",), origin="measured", source="The device reported it."))
    if like and like.power:
        provenance += [_borrowed(like, "power.active"), _borrowed(like, "power.idle")]
    flash_bandwidth = like.flash_bandwidth if like and log.kernels == "scalar" else None
    if like and flash_bandwidth:
        provenance.append(_borrowed(like, "flash_bandwidth"))
    profile = DeviceProfile.model_validate(
        {
            "name": name,
            "description": "" if browser is None else f"A browser, in WebAssembly: {browser}",
            "kernels": log.kernels,
            "cpu": facts.cpu,
            "ram": hardware.ram_bytes,
            "flash": hardware.flash_bytes,
            "bandwidth": statistics.median(log.bandwidths) if log.bandwidths else None,
            "flash_bandwidth": flash_bandwidth,
            "budget": hardware.tightened(like.budget if like else None),
            "rates": rates,
            "costs": costs,
            "int8": int8,
            "power": like.power if like else None,
            "provenance": provenance,
        }
    )
    checks = check_profile(profile, log.timings)
    return Profiled(profile.model_copy(update={"measurement": _measurement(log, checks)}), checks)


def _borrowed(like: DeviceProfile, figure: str) -> Provenance:
    entry = like.provenance_of(figure)
    return entry.model_copy(update={"figures": (figure,), "source": f"As for {like.name}: {entry.source}"})


def _measurement(log: ProbeLog, checks: list[Check]) -> Measurement:
    default_method = [check for check in checks if check.timing.case.method == DEFAULT_METHOD]
    if not default_method:
        raise BitfleetError(
            "no subnet to check the profile with was timed; give the probe a larger workspace"
        )
    summary = summarise(default_method)
    return Measurement(
        date=datetime.date.today().isoformat(),
        spread=round(timing_spread(log.timings), 3),
        checked_subnets=summary.subnets,
        within_10_percent=round(summary.within_tolerance / summary.subnets, 3),
        median_error=round(summary.median_error, 3),
        worst_error=round(summary.worst_error, 3),
    )
