"""Profiles as tables for a terminal."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.table import Table
from rich.text import Text

from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.units import MAC_RATE, MILLISECONDS, SIZE
from bitfleet.yaml_output import as_typed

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
