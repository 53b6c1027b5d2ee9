"""The cells of a label table, whether it is CSV, a plain list or JSON."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from bitfleet.errors import BitfleetError

MAX_TABLE_BYTES = 64 << 20
TABLE_NAME = re.compile(
    r"(?!.*submission).*\.(csv|tsv|jsonl)|info\.labels|(labels|metadata)\.json"
    r"|(labels|(train|val|valid|validation|test)([-_](labels|list))?)\.txt",
    re.IGNORECASE,
)
# Where Edge Impulse, Label Studio and Hugging Face keep a label or a photo's place within a record's field.
NESTED_KEYS = ("label", "choices", "result", "value", "image", "path")
CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*m|[\0\u200b\ufeff]")  # unseen, so they would split a class in two

Cells = list[tuple[int, list[str]]]  # for each row that is not empty, its line and its cells


def is_table(path: Path) -> bool:
    return bool(TABLE_NAME.fullmatch(path.name)) and not path.name.startswith("~$")


def read_cells(table: Path) -> Cells:
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise BitfleetError(f"{table} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    suffix = table.suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".labels")
    try:
        text = table.read_text("utf-8-sig")
        rows = _json_cells(text, suffix == ".jsonl") if is_json else _text_cells(text, suffix == ".txt")
    except (ValueError, csv.Error, RecursionError) as error:
        kind = "JSON" if is_json else "CSV"
        raise BitfleetError(f"{table} is not {kind} in UTF-8 ({error}). Save it as such.") from None
    stripped = ((line, [CONTROL_CODES.sub("", cell).strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _text_cells(text: str, may_have_spaces: bool) -> Cells:
    lines = io.StringIO(text).readlines()
    delimiter = max(",;\t|", key=lambda mark: sum(mark in line for line in lines))  # varies by locale
    if may_have_spaces and delimiter not in text:
        return [(number, line.rsplit(maxsplit=1)) for number, line in enumerate(lines, 1)]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    return [(reader.line_num, cells) for cells in reader]


def _json_cells(text: str, has_lines: bool) -> Cells:
    """Records become rows under a heading. A record's `line` is its number."""
    records: Any = (
        [json.loads(line) for line in text.split("\n") if line.strip()] if has_lines else json.loads(text)
    )
    if isinstance(records, dict):
        records = records.get("files") or [{"file": name, "label": label} for name, label in records.items()]
    records = [record for record in records if isinstance(record, dict)] if isinstance(records, list) else []
    keys = list(dict.fromkeys(key for record in records for key in record))[:100]
    rows = ([_json_text(record.get(key)) for key in keys] for record in records)
    return [(0, keys), *enumerate(rows, 1)]


def _json_text(value: Any) -> str:
    if isinstance(value, dict):
        return _json_text(next((value[key] for key in NESTED_KEYS if key in value), None))
    if isinstance(value, list):
        return ", ".join(map(_json_text, value))
    return "" if value is None else str(value)
