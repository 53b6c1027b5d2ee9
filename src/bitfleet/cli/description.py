"""What a model, supernet, state, report or export holds, as JSON values and as text."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.exporter.metadata import is_export, read_metadata
from bitfleet.method_reference import method_names
from bitfleet.model import Architecture, Model, load_supernet, supernet_path
from bitfleet.model import report_file as report
from bitfleet.model.supernet_file import bundled_supernets
from bitfleet.model_files import MODEL_MAGICS, fingerprint, load_model
from bitfleet.ordinary import OrdinaryModel
from bitfleet.outputs.kinds import opening_bytes
from bitfleet.runtime.lessons import SavedLessons
from bitfleet.runtime.memory import flash_bytes, plan_memory
from bitfleet.runtime.native import KERNELS, METHODS
from bitfleet.runtime.state_file import STATE_MAGICS, read_state

Facts = dict[str, Any]
_SAFETENSORS_OPENING = slice(8, 9)
_NOT_SHOWN = ("files", "state")  # of an export: its checksums, and its state's layout
_MOST_ITEMS, _LONGEST_TEXT = 20, 200


def describe(name_or_path: str) -> Facts:
    """The file's content says what it is, whatever its name."""
    path = Path(name_or_path)
    if not path.is_file() and name_or_path.lower() in bundled_supernets():
        return _supernet(supernet_path(name_or_path))
    if (path / "export.json").is_file():
        return _export_folder(path)
    opening = opening_bytes(path)
    if opening.startswith(MODEL_MAGICS):
        return _model(path)
    if opening.startswith(STATE_MAGICS):
        return state_facts(path)
    if opening.startswith(report.MAGIC):
        return _report(path)
    if is_export(path, is_onnx=opening[4:8] != b"TFL3"):
        return _export(read_metadata(path)) | {"file_bytes": path.stat().st_size}
    if opening[_SAFETENSORS_OPENING] == b"{":
        return _supernet(path.absolute())
    raise BitfleetError(f"{path} is not a bitfleet model, supernet, state, report or export")


def _export(description: Facts) -> Facts:
    facts = {"kind": "export"} | {key: value for key, value in description.items() if key not in _NOT_SHOWN}
    if isinstance(number := description.get("fingerprint"), int):
        facts["fingerprint"] = f"{number:08x}"
    return facts


def _export_folder(path: Path) -> Facts:
    try:
        return _export(dict(json.loads((path / "export.json").read_bytes())))
    except (ValueError, TypeError, RecursionError) as error:
        raise BitfleetError(f"{path / 'export.json'} is damaged") from error


def _costs(architecture: Architecture) -> Facts:
    return {
        "architecture": str(architecture),
        "parameters": architecture.parameters,
        "binary_macs": architecture.binary_macs,
        "float_macs": architecture.macs - architecture.binary_macs,
        "flash_bytes": flash_bytes(architecture),
    }


def _model(path: Path) -> Facts:
    model = load_model(path)
    return {
        "kind": "model",
        "family": "binary" if isinstance(model, Model) else "ordinary",
        "file_bytes": path.stat().st_size,
        "fingerprint": f"{fingerprint(model):08x}",
        "input": model.architecture.input_shape,
        "fit": model.fit,
        "labels": model.labels,
        **(_binary_network(model) if isinstance(model, Model) else _ordinary_network(model)),
        "metadata": model.metadata if isinstance(model, Model) else _with_own_training(model.metadata),
    }


def _with_own_training(metadata: Facts) -> Facts:
    """A supernet's record is of its binary training, in which the ordinary network was the `teacher`."""
    training = metadata.get("training")
    if not isinstance(training, dict):
        return metadata
    shared = {key: training[key] for key in ("augmentation", "flip") if key in training}
    teacher = training.get("teacher")
    return metadata | {"training": shared | (teacher if isinstance(teacher, dict) else {})}


def _ordinary_network(model: OrdinaryModel) -> Facts:
    architecture = model.architecture
    engines: dict[str, str | None] = {name: name for name in KERNELS} if model.int8 else {"onnxruntime": None}
    return {
        "architecture": str(architecture),
        "parameters": architecture.parameters,
        "int8_macs" if model.int8 else "float_macs": architecture.macs,
        "flash_bytes": flash_bytes(architecture),
        "adapted_tensors": [
            {"after_layer": tap, "shape": shape}
            for tap, shape in zip(model.taps, architecture.tap_shapes, strict=True)
        ],
        "ram_bytes": [
            {"method": method}
            | {
                name: plan_memory(architecture, method, kernels).total_bytes
                for name, kernels in engines.items()
            }
            for method in method_names("graph")
        ],
    }


def _binary_network(model: Model) -> Facts:
    architecture = model.architecture
    layers = [
        {"layer": "stem", "output": architecture.stem_shape, "macs": architecture.stem_macs},
        *(
            {"layer": str(each.block), "output": each.output_shape, "macs": each.macs}
            for each in architecture.layers
        ),
        {"layer": "head", "output": (architecture.classes,), "macs": architecture.head_macs},
    ]
    ram = [
        {"method": method} | {name: plan_memory(architecture, method, name).total_bytes for name in KERNELS}
        for method in METHODS
    ]
    return {
        "calibrated": model.norms[0].class_mean is not None,
        "has_recogniser": model.recogniser is not None,
        **_costs(architecture),
        "layers": layers,
        "ram_bytes": ram,
    }


def _supernet(path: Path) -> Facts:
    supernet = load_supernet(path)
    space = supernet.space
    return {
        "kind": "supernet",
        "file_bytes": path.stat().st_size,
        "input": space.input_shape,
        "labels": supernet.labels,
        "stem_widths": [stem.width for stem in space.stems],
        "stages": [
            {"widths": list(widths), "depth": depth, "kernels": list(kernels), "groups": list(groups)}
            for widths, depth, kernels, groups in space.stages
        ],
        "smallest": _costs(space.smallest()),
        "largest": _costs(space.largest()),
        "fit": supernet.fit,
        "pretrained": [
            {"name": each.name, "slim": each.is_slim, "sizes": list(each.sizes)}
            for each in supernet.pretrained
        ]
        or {},
        "metadata": supernet.metadata,
    }


def state_facts(path: Path) -> Facts:
    state = read_state(path)
    return {
        "kind": "state",
        "file_bytes": path.stat().st_size,
        "model_fingerprint": f"{state.fingerprint:08x}",
        "method": state.method,
        "settings": state.settings,
        "lessons": SavedLessons.in_state(state.content).number,
    }


def _report(path: Path) -> Facts:
    try:
        with open(path, "rb") as file:
            found = report.decode_report(file.read(report.MOST_BYTES + 1))
    except BitfleetError as error:
        raise BitfleetError(f"cannot use {path}: {error}") from None
    return {
        "kind": "report",
        "file_bytes": path.stat().st_size,
        "model_fingerprint": f"{found.fingerprint:08x}",
        "device": found.device,
        "method": found.method,
        "frames": found.counts.frames,
        "distinct_frames": found.counts.distinct,
        "recognised_frames": found.recognised,
        "predicted": [{"class": label, "frames": count} for label, count in found.predicted.items()],
        "conditions": [
            {
                "frames": condition.counts.frames,
                "distinct": condition.counts.distinct,
                "mean_shift": round(float(abs(condition.shift).mean()), 3),
                "mean_log_stretch": round(float(abs(condition.stretch).mean()), 3),
            }
            for condition in found.conditions
        ],
    }


def _text(value: object) -> str:
    if isinstance(value, tuple) and all(isinstance(item, int) for item in value):
        return "x".join(map(str, value))
    if isinstance(value, list | tuple):
        rest = f", ... ({len(value):,} in all)" if len(value) > _MOST_ITEMS else ""
        return ", ".join(map(_text, value[:_MOST_ITEMS])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:g}"
    text = str(value)[:_LONGEST_TEXT]
    # A file's own text must not reach the terminal as control characters.
    return text if text.isprintable() else json.dumps(text)


def _table(rows: list[Facts], indent: str) -> Iterator[str]:
    cells = [list(map(_text, rows[0])), *([_text(row.get(name, "")) for name in rows[0]] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "  ".join([*map(str.ljust, row[:1], widths), *map(str.rjust, row[1:], widths[1:])])


def as_lines(facts: Facts, indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        title = f"{indent}{_text(name).replace('_', ' ')}:"
        if isinstance(value, dict):
            yield from [title, *as_lines(value, indent + "  ")] if value else []
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield from [title, *_table(value, indent + "  ")]
        else:
            yield f"{title} {_text(value)}"
