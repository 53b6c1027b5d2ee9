"""Works out which columns of a table hold the file, the label and the part of a split."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bitfleet.data.dataset import label_key, some_of
from bitfleet.data.photo_sets.file_finder import has_image_suffix
from bitfleet.data.photo_sets.part_names import part_called
from bitfleet.data.photo_sets.table_cells import Cells, read_cells
from bitfleet.errors import BitfleetError, quoted

FILE_HEADING = re.compile(
    r"(file|image|img|photo|frame|path)s?(name|path|file|id|url|number)?s?|id|idcode|name"
)
LABEL_HEADING = re.compile(
    r"(label|class|category|target)(s|es|name|id|index|idx)?|choice|species|breed|annotations?"
)
PART_HEADING = re.compile(r"split|set|subset|dataset|partition")
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unlabeled", "unlabelled"})
WITHHELD = "-1"  # as Hugging Face and TFDS mark a test photo's label
MEASUREMENT_HEADING = re.compile(
    r".*(width|height|size|bytes|date|time|stamp|hash|md5|sha\d*|url|licen[cs]e|author|caption)s?"
    r"|w|h|channels|depth|format|exposure|iso|lat|latitude|lon|longitude"
)
TICKS = {"true": True, "x": True, "false": False, "": False}
ROWS_EXAMINED = 200


class Row(NamedTuple):
    line: int
    file: str
    label: str
    part: str | None

    @property
    def has_label(self) -> bool:
        return self.label not in ("", WITHHELD)


def read_label_table(
    table: Path, is_there: Callable[[str], object], may_list_classes: bool = False
) -> list[Row]:
    """The rows; none if the table has no labels, or only lists files or classes. `is_there` finds a file."""
    heading_line, heading, rows = _cut_heading(read_cells(table), is_there)
    width = max(map(len, [heading, *(cells for _, cells in rows[:ROWS_EXAMINED])]))
    heading += [""] * (width - len(heading))
    keys = list(map(_heading_key, heading))
    columns = [["".join(cells[place : place + 1]) for _, cells in rows] for place in range(width)]

    file = _file_column(keys, columns, is_there, may_list_classes) if rows else None
    if file is None:
        headed = [column for key, column in zip(keys, columns, strict=True) if LABEL_HEADING.fullmatch(key)]
        if width > 1 and any(len(set(column)) < len(column) for column in headed):
            raise BitfleetError(
                f"{table} has labels, but none of its columns names the files here. Its first row is "
                f"{some_of(rows[0][1], 5)}. Give each row a file's name, or move the table elsewhere."
            )
        return []
    others = [place for place in range(width) if place != file and any(columns[place])]
    part = _part_column(others, keys, columns, f"{table}, line {heading_line}")
    others = [place for place in others if place != part and (keys[place] or not any(keys))]
    is_measured = all(MEASUREMENT_HEADING.fullmatch(keys[place]) for place in others)
    if is_measured and not any(map(LABEL_HEADING.fullmatch, keys)):
        return []
    if not any(keys):
        labels = columns[next((place for place in others if place > file), others[0])]
    else:
        _refuse_overlong_rows(table, heading, rows)
        labels = _labels(table, heading_line, heading, {place: columns[place] for place in others}, rows)
    parts = [None] * len(rows) if part is None else map(part_called, columns[part])
    return [
        Row(line, name, _plain_label(label), own_part)
        for (line, _), name, label, own_part in zip(rows, columns[file], labels, parts, strict=True)
    ]


def _file_column(
    keys: list[str], columns: list[list[str]], is_there: Callable[[str], object], may_list_classes: bool
) -> int | None:
    """Plain numbers fit numbered files by chance, so they count only if no other column is for files."""
    samples = [set(column[:ROWS_EXAMINED]) - {""} for column in columns]
    found = [sum(bool(is_there(cell)) for cell in sample) for sample in samples]
    named = [2 * sum(map(has_image_suffix, sample)) > len(sample) for sample in samples]
    headed = [bool(FILE_HEADING.fullmatch(key)) for key in keys]
    meant = [named[place] or (headed[place] and key not in ("id", "name")) for place, key in enumerate(keys)]

    def is_possible(place: int) -> bool:
        if named[place] or not found[place] or LABEL_HEADING.fullmatch(keys[place]):
            return named[place]
        if not all(cell.split()[0].isdigit() for cell in samples[place]):
            return True
        rivals = any(named) or (any(meant) and not meant[place]) or (any(headed) and not headed[place])
        # Such as `0,cat` and `1,dog`, which number the classes.
        is_class_list = not meant[place] and all(len(set(column)) == len(column) for column in columns)
        return not rivals and not (is_class_list and may_list_classes)

    return max(
        filter(is_possible, range(len(keys))),
        key=lambda place: (found[place] > 0, named[place], headed[place], found[place]),
        default=None,
    )


def _cut_heading(rows: Cells, is_there: Callable[[str], object]) -> tuple[int, list[str], Cells]:
    """The heading's line and cells, if there is one, and the rows below it. Titles and comments go."""
    rows = [
        (line, cells)
        for line, cells in rows
        if not cells[0].startswith("#") or any(map(is_there, cells)) or _is_heading(cells)
    ]
    top = rows[:ROWS_EXAMINED]
    first = next((n for n, (_, cells) in enumerate(top) if any(map(has_image_suffix, cells))), len(top))
    headings = [n for n in range(first) if _is_heading(top[n][1])]
    if headings:
        place = max(
            headings,
            key=lambda n: (
                any(LABEL_HEADING.fullmatch(_heading_key(c)) for c in top[n][1]),
                sum(map(bool, top[n][1])),
            ),
        )
    else:
        first = min(first, next((n for n, (_, cells) in enumerate(top) if any(map(is_there, cells))), first))
        place = first - 1
        if place < 0 or first == len(top):
            return 0, [], rows
        # A heading in other words shares no cell with the rows; a first row with a mistyped name does.
        cells = set(filter(None, top[place][1]))
        if len(cells) < 2:
            return 0, [], rows[first:]
        if any(cells.intersection(below) for _, below in rows[first:]) and len(cells) == 2:
            return 0, [], rows
    line, heading = rows[place]
    return line, list(heading), [row for row in rows[place + 1 :] if row[1] != heading]


def _is_heading(cells: list[str]) -> bool:
    return any(FILE_HEADING.fullmatch(_heading_key(cell)) for cell in cells)


def _heading_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", label_key(cell))


def _part_column(others: list[int], keys: list[str], columns: list[list[str]], where: str) -> int | None:
    for place in others:
        strangers = sorted(
            {cell for cell in columns[place] if cell and not part_called(cell)} - {"UNASSIGNED"}
        )
        if not strangers and (len(others) > 1 or PART_HEADING.fullmatch(keys[place])):
            return place
        is_mostly_parts = 2 * sum(map(bool, map(part_called, columns[place]))) > len(columns[place])
        if keys[place] == "split" or (is_mostly_parts and PART_HEADING.fullmatch(keys[place])):
            raise BitfleetError(f"{where}: a split is train, val or test, not {some_of(strangers, 3)}.")
    return None


def _refuse_overlong_rows(table: Path, heading: list[str], rows: Cells) -> None:
    """Such as `a.jpg,cat,dog`, or a label with a comma and no quotes."""
    last = max(place for place, cell in enumerate(heading) if cell)
    if LABEL_HEADING.fullmatch(_heading_key(heading[last])):
        for line, cells in rows:
            if any(cells[last + 1 :]):
                raise BitfleetError(f"{table}, line {line}: there are more cells than headings.")


def _labels(
    table: Path, line: int, heading: list[str], columns: dict[int, list[str]], rows: Cells
) -> list[str]:
    """From the column headed as labels, from a column of ticks for each class, or from the only other one."""
    keys = {place: _heading_key(heading[place]) for place in columns}
    headed = [place for place in columns if LABEL_HEADING.fullmatch(keys[place])]
    ticks = {place: column for place, column in columns.items() if _is_of_ticks(column)}
    if headed and not (len(ticks) > 1 and all(place in ticks and keys[place] != "label" for place in headed)):
        chosen = [place for place in headed if keys[place] == "label"][:1] or headed[:1]
        agreeing = [place for place in headed if _group_alike(columns[place], columns[chosen[0]])]
        if len(agreeing) < len(headed) and list(keys.values()).count("label") != 1:
            names = some_of([heading[place] for place in headed])
            raise BitfleetError(
                f"{table}, line {line}: {names} could each be the label. Head just one label."
            )
        return min((columns[place] for place in agreeing), key=lambda column: "".join(column).isdigit())
    if len(ticks) > 1:
        cells_by_row = ({heading[place]: ticks[place][row] for place in ticks} for row in range(len(rows)))
        return [
            _ticked(cells, f"{table}, line {row[0]}") for row, cells in zip(rows, cells_by_row, strict=True)
        ]
    if not columns:
        return [""] * len(rows)
    only, *more = columns.values()
    if more or not 1 < len(set(only)) < len(only):
        headings = ", ".join(quoted(heading[place]) for place in list(columns)[:10])
        raise BitfleetError(
            f"{table}, line {line}: no column is headed label, class or category. Rename one of {headings}."
        )
    return only


def _is_of_ticks(column: list[str]) -> bool:
    filled = list(filter(None, column))
    return 2 * sum(_tick(cell) is not None for cell in filled) > len(filled)


def _ticked(cells: dict[str, str], where: str) -> str:
    """The one class that is ticked among a row's cells, by their headings."""
    for name, cell in cells.items():
        if _tick(cell) is None:
            raise BitfleetError(f"{where}: the column {quoted(name)} holds 0 or 1, not {quoted(cell)}.")
    if len(names := [name for name, cell in cells.items() if _tick(cell)]) > 1:
        raise BitfleetError(f"{where}: a photo has one class, not {some_of(names)}.")
    return "".join(names)


def _tick(cell: str) -> bool | None:
    try:
        return {-1.0: False, 0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return TICKS.get(cell.lower())


def _group_alike(first: list[str], second: list[str]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _plain_label(cell: str) -> str:
    return "" if cell.lower() in NO_LABEL else _whole_number(" ".join(cell.split()).replace("\u2212", "-"))


def _whole_number(cell: str) -> str:
    """pandas writes 1.0 for 1 in a column that has gaps."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)
