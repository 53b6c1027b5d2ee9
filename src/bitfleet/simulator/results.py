"""Writing results.json, devices.csv and the models, one device at a time."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from bitfleet import __version__
from bitfleet.csv_text import starts_like_formula
from bitfleet.data import GENERATOR_VERSION, seen_in_training_note
from bitfleet.files import replacing, write_atomically
from bitfleet.simulator.deployment import Deployment
from bitfleet.simulator.entries import device_entries, fleet_summary, plans_by_file
from bitfleet.simulator.loaded_fleet import Fleet
from bitfleet.simulator.output_folder import FORMAT, RESULTS, TABLE
from bitfleet.simulator.tally import Record
from bitfleet.simulator.totals import COUNTS, MEANS

FORMAT_VERSION = 1
_PLAIN_COLUMNS = (
    *("name", "group", "profile", "architecture", "model", "method", "engine", "frames"),
    *(*MEANS[:-1], *COUNTS, "flash_bytes", "latency_origin"),
)


def write_results(
    deployments: list[Deployment], groups: list[Record], rounds: list[Record], folder: Path
) -> Record:
    """Returns what results.json holds apart from `devices`."""
    session = deployments[0].session
    fleet = session.fleet
    for deployment, group in zip(deployments, groups, strict=True):
        for file in (model["file"] for model in group["models"]):
            write_atomically(folder / file, session.model(plans_by_file(deployment)[file].found["model"]))
    overview = {
        "format": FORMAT,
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
        "notes": _notes(fleet),
        "summary": fleet_summary(groups),
        "groups": groups,
        "rounds": rounds,
    }

    def devices() -> Iterator[Record]:
        return chain.from_iterable(map(device_entries, deployments))

    _write_json(folder / RESULTS, overview, devices())
    _write_csv(folder / TABLE, devices())
    return overview


def _notes(fleet: Fleet) -> list[str]:
    """What a reader must know to weigh the figures."""
    corruptions = (domain.corruption for group in fleet.groups for domain in group.schedule.domains)
    seen = seen_in_training_note(fleet.supernet.metadata, corruptions)
    return list(dict.fromkeys([*fleet.sources.notes, *filter(None, [seen])]))


def _write_json(path: Path, overview: Record, devices: Iterable[Record]) -> None:
    """One line a device, so that two runs can be compared with diff."""
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write("{\n")
        for key, value in overview.items():
            file.write(f'"{key}": {json.dumps(value, allow_nan=False)},\n')
        file.write('"devices": [')
        for position, device in enumerate(devices):
            del device["classes"]  # a group's `recall` sums them up, and a model may have thousands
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
        "recognised": device["recognised"].get("all"),
        "worst_moment_accuracy": (device["worst_moment"] or {}).get("accuracy"),
        "untaught_accuracy": device["untaught_accuracy"],
    }


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if starts_like_formula(cell) else cell
