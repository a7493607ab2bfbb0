"""Faults in delimited text that a parser would pass over, moving or losing answers."""

import csv
import re
from typing import Any

import pandas as pd

from jirt.data.cells import THOUSANDS, is_number, not_a_number
from jirt.data.header import SPACES, Heading
from jirt.errors import DataError, listing


def header_notes(found: Heading, name: str) -> list[str]:
    """They quote no cell, since they are saved with a fit."""
    if not all(map(is_number, found.names)):
        rows = "row" if len(found.labels) == 1 else f"{len(found.labels)} rows"
        return [f"Took the first {rows} below the header for wordings or units, not answers."] * bool(found.labels)
    if len(set(found.names)) < len(found.names):
        raise DataError(
            f'"{name}" has no header: its first row is {listing(found.names)}. Add a row that names the columns.'
        )
    return ["Took the first row for the items' names, though it holds only numbers."]


def refuse_short_rows(text: bytes, start: int, found: Heading, name: str) -> None:
    """Some programs leave out a row's last empty fields. But spaces cannot show which are empty, and a last row that
    alone is short was cut off.
    """
    width = len(found.names)
    if found.separator == SPACES:
        for number, line in enumerate(text[start:].splitlines(), found.lines + 1):
            if 0 < len(line.split()) < width:
                raise DataError(
                    f'Line {number} of "{name}" has {len(line.split())} fields, but the header has {width}. Where '
                    "spaces separate them, write . for an empty one."
                )
    elif not text.endswith((b"\n", b"\r", b'"')) and all(len(row.cells) >= width for row in found.body[:-1]):
        last = text[max(text.rfind(b"\n"), text.rfind(b"\r", -(1 << 20)), start - 1) + 1 :].decode()
        if '"' not in last and 1 < len(next(csv.reader([last], delimiter=found.separator), [])) < width:
            raise DataError(f'"{name}" seems to be cut off: its last row is short. Copy it again, or fill that row.')


def refuse_swallowed_rows(column: "pd.Series[Any]", found: Heading, name: str) -> None:
    """Two stray quotation marks make one cell of all that lies between them."""
    cells = column.dropna().astype(str)
    for row, cell in cells[cells.str.contains("\n", regex=False)].items():
        for line in cell.splitlines()[1:]:
            if len(fields := line.split(found.separator)) >= len(found.names) > 1 and any(map(is_number, fields)):
                raise DataError(
                    f'In row {int(str(row)) + 1} of "{name}", a quotation mark opens a cell that runs on over other '
                    "rows. Remove it, or put the whole cell in quotation marks and double the one inside."
                )


def refuse_points(column: "pd.Series[Any]", header: str) -> None:
    """In a file with decimal commas."""
    cells = column.dropna().astype(str).str.strip()
    for row, cell in cells[cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}")].items():
        raise DataError(
            f'The column "{header}" has the value "{cell}" (row {int(str(row)) + 1}), {not_a_number(cell, "")}'
        )


def has_decimal_commas(cells: list[str], separator: str) -> bool:
    """Unless 1,234 could as well be a thousand and more."""
    commas = [cell for cell in cells if re.fullmatch(r"[^,]*,\d+(e[-+]?\d+)?", cell, re.I) and is_number(cell)]
    return any(separator == ";" or not re.fullmatch(THOUSANDS % ",", cell) for cell in commas)
