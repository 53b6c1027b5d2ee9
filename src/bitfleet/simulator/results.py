"""Writing results.json, devices.csv and the models, one device at a time."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from bitfleet import __version__
from bitfleet.data import GENERATOR_VERSION
from bitfleet.files import replacing, write_atomically
from bitfleet.simulator.deployment import Deployment
from bitfleet.simulator.device import Record
from bitfleet.simulator.entries import (
    COUNTS,
    MEANS,
    GroupTotals,
    device_entries,
    fleet_summary,
    group_entry,
    plans_in_use,
)
from bitfleet.simulator.output_folder import RESULTS, TABLE

FORMAT_VERSION = 1
_PLAIN_COLUMNS = (
    *("name", "group", "profile", "architecture", "model", "method", "engine", "frames"),
    *(*MEANS, *COUNTS, "flash_bytes", "latency_origin"),
)


def write_results(deployment: Deployment, rounds: list[Record], folder: Path) -> Record:
    """Returns what results.json holds apart from `devices`."""
    session = deployment.session
    fleet, groups = session.fleet, []
    for index in range(len(fleet.groups)):
        totals = GroupTotals()
        for device in device_entries(deployment, index):
            totals.add(device)
        groups.append(group_entry(deployment, index, totals))
        for file, plan in plans_in_use(deployment, index, totals).items():
            write_atomically(folder / file, session.model(plan.found["model"]))
    overview = {
        "format": "bitfleet-results",
        "version": FORMAT_VERSION,
        "bitfleet": __version__,
        "fleet": {
            "name": fleet.name,
            "seed": fleet.workspace.seed,
            "supernet": Path(fleet.file.supernet).name,
            "supernet_sha256": fleet.supernet_digest,
            "data": Path(fleet.dataset.name).name,
            "corruption_generator": GENERATOR_VERSION,
        },
        "summary": fleet_summary(groups),
        "groups": groups,
        "rounds": rounds,
    }

    def devices() -> Iterator[Record]:
        return chain.from_iterable(device_entries(deployment, index) for index in range(len(groups)))

    _write_json(folder / RESULTS, overview, devices())
    _write_csv(folder / TABLE, devices())
    return overview


def _write_json(path: Path, overview: Record, devices: Iterable[Record]) -> None:
    """One line a device, so that two runs can be compared with diff."""
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write("{\n")
        for key, value in overview.items():
            file.write(f'"{key}": {json.dumps(value, allow_nan=False)},\n')
        file.write('"devices": [')
        for position, device in enumerate(devices):
            file.write((",\n" if position else "\n") + json.dumps(device, allow_nan=False))
        file.write("\n]\n}\n")


def _write_csv(path: Path, devices: Iterable[Record]) -> None:
    with (
        replacing(path) as temporary,
        open(temporary, "w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for position, row in enumerate(map(_row, devices)):
            if position == 0:
                writer.writerow(row)
            writer.writerow(map(_as_text, row.values()))


def _row(device: Record) -> Record:
    return {key: device[key] for key in _PLAIN_COLUMNS} | {
        "latency_p50_ms": device["latency_ms"]["p50"],
        "latency_p99_ms": device["latency_ms"]["p99"],
        "latency_budget_ms": device["budget"]["latency_ms"],
        "ram_bytes": device["memory"]["total_bytes"],
        "ram_budget_bytes": device["budget"]["ram_bytes"],
        "missed": " ".join(device["missed"]),
        "error": device["error"],
    }


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
