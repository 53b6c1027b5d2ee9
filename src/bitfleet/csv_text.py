"""CSV in which a user's text stays text."""

import csv
import io
from collections.abc import Iterable


def starts_like_formula(cell: object) -> bool:
    if not isinstance(cell, str):
        return False
    return cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(("=", "+", "-", "@"))


def csv_line(cells: Iterable[object]) -> str:
    """One row, without its line ending. An apostrophe keeps a spreadsheet from running a cell."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{cell}" if starts_like_formula(cell) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")
