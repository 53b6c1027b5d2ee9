"""Profiles as tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from bitfleet.config.units import MAC_RATE, MILLISECONDS, SIZE
from bitfleet.config.yaml_output import as_typed
from bitfleet.device_profiles.fit import Check, summarise
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.runtime import METHODS

_NOT_FIGURES = ("version", "name", "description", "kernels", "measurement", "provenance")


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that a user's brackets are not markup
    return table


def overview_table(profiles: Iterable[DeviceProfile]) -> Table:
    """One row a device."""
    rows = [
        (
            profile.name,
            profile.kernels,
            SIZE.format(profile.ram_bytes),
            MAC_RATE.format(profile.rates.binary_macs),
            profile.latency_origin,
            _budget_text(profile),
        )
        for profile in sorted(profiles, key=lambda profile: profile.rates.binary_macs)
    ]
    return _table(("device", "kernels", "RAM", "binary rate", "speed is", "budget"), rows)


def _budget_text(profile: DeviceProfile) -> str:
    latency, ram = profile.budget.latency_ms, profile.budget.ram_bytes
    return ", ".join([*([MILLISECONDS.format(latency)] if latency else []), SIZE.format(ram or 0)])


def figures_table(profile: DeviceProfile) -> Table:
    """Every figure of one device, with its origin and source."""
    rows, previous_source = [], None
    for figure, value in _figures(profile):
        entry = profile.provenance_of(figure)
        origin, source = ("chosen", "") if figure.startswith("budget") else (entry.origin, entry.source)
        rows.append((figure, value, origin, source if source != previous_source else ""))
        previous_source = source
    return _table(("figure", "value", "origin", "source"), rows)


def _figures(profile: DeviceProfile) -> Iterator[tuple[str, str]]:
    for key, section in as_typed(profile).items():
        if key in _NOT_FIGURES:
            continue
        for inner, value in section.items() if isinstance(section, dict) else [("", section)]:
            yield f"{key}.{inner}".rstrip("."), " ".join(value) if isinstance(value, list) else str(value)


def describe_result(profile: DeviceProfile, damaged_lines: int) -> str:
    """What a measured profile found, and anything that should make its user doubt it."""
    assert profile.measurement
    cpu, measurement = profile.cpu, profile.measurement
    temperature = cpu.temperature_celsius
    about = [cpu.model, f"{profile.kernels} kernels", f"{SIZE.format(profile.ram_bytes)} of RAM"]
    about += [f"governor {cpu.governor}"] if cpu.governor else []
    about += [f"{temperature:g} degrees C"] if temperature else []
    lines = [
        ", ".join(filter(None, about)),
        f"Binary convolutions: {MAC_RATE.format(profile.rates.binary_macs)}. "
        f"Float stem: {MAC_RATE.format(profile.rates.float_macs)}.",
        f"Timings spread by {measurement.spread:.1%} (90th percentile over median).",
    ]
    if profile.int8:
        verdict = profile.provenance_of("int8").source.rpartition("; ")[2]
        lines.append(f"int8 convolutions: {MAC_RATE.format(profile.int8.dense_macs)}; {verdict}")
    else:
        lines.append("Too few int8 networks were timed, so their speed is estimated from the float stem's.")
    if measurement.within_10_percent < 0.9:
        lines.append(
            "Predictions are rough. Stop other work on the device, or raise --seconds, and run again."
        )
    if (
        profile.provenance_of("ram").origin == "estimated"
        or profile.provenance_of("flash").origin == "estimated"
    ):
        lines.append("The device did not report its RAM and flash. Check them in the file, or use --like.")
    if not profile.prices_every_unit:
        lines.append(
            "Too few networks fitted in the workspace to time tent, lora and ebar; they are estimated."
        )
    if profile.kernels == "scalar" and not profile.flash_bandwidth:
        lines.append("The probe holds weights in RAM. If flash is slower, use --like or set flash_bandwidth.")
    if damaged_lines:
        lines.append(f"Damaged lines left out: {damaged_lines}.")
    return "\n".join(lines)


def checks_table(checks: Sequence[Check]) -> Table:
    """The error on subnets that the profile was not fitted on, by method."""
    by_method: dict[str, list[Check]] = {method: [] for method in METHODS}
    for check in checks:
        by_method[check.timing.case.method].append(check)
    summaries = {method: summarise(group) for method, group in by_method.items() if group}
    rows = [
        (
            method,
            f"{summary.within_tolerance} of {summary.subnets}",
            f"{summary.median_error:.1%}",
            f"{summary.worst_error:.1%}",
            f"{summary.exact_memory} of {summary.subnets}",
        )
        for method, summary in summaries.items()
    ]
    return _table(("unseen subnets", "within 10%", "median error", "worst error", "memory exact"), rows)
