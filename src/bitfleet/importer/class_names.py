"""The names of a graph's outputs, from a file in any of the usual forms."""

import json
import re
from collections import Counter
from pathlib import Path

from bitfleet.data.dataset import label_key
from bitfleet.errors import BitfleetError, quoted

MOST_BYTES = 4 * 2**20
_NUMBERED = re.compile(r"(\d{1,9})\s*[\s,:]\s*(\S.*)")


def read_class_names(path: Path) -> tuple[str, ...]:
    """One name a line, perhaps after its number; or JSON: a list, or names and numbers either way round."""
    with open(path, "rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise BitfleetError(f"{path} is too large to be a list of classes")
    try:
        text = content.decode(json.detect_encoding(content)).strip()
        names = _from_json(json.loads(text)) if text.startswith(("[", "{")) else _from_lines(text)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise BitfleetError(
            f"{path} is not a list of classes. Save it as UTF-8, with one name a line in the outputs' order"
        ) from error
    for name, count in Counter(map(label_key, names)).items():
        if count > 1:
            raise BitfleetError(f"{path} gives {count} outputs the name {quoted(name)}; tell them apart")
    return tuple(names)


def _from_lines(text: str) -> list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    numbered = {int(match[1]): match[2] for line in lines if (match := _NUMBERED.fullmatch(line))}
    if sorted(numbered) == list(range(len(lines))):
        return [numbered[number] for number in range(len(lines))]
    return lines


def _from_json(value: list[object] | dict[str, object]) -> list[str]:
    if isinstance(value, dict):
        pairs = (pair[::-1] if isinstance(pair[1], int) else pair for pair in value.items())
        by_number = {int(str(number)): name for number, name in pairs}
        value = [by_number[number] for number in range(len(value))]
    if not all(isinstance(name, str | int) for name in value):
        raise ValueError("a name is not text")
    return list(map(str, value))
