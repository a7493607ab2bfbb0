"""Finds the separator and the header in a file's first lines, among titles, comments and a survey tool's labels."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jirt.data.cells import NO_ANSWER, NOTHING, is_number

SPACES = " "
_MOST_LABEL_ROWS = 3


class Row(NamedTuple):
    cells: list[str]
    end: int  # how many lines there are up to and with it

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_marked(self) -> bool:
        return self.cells[0].startswith(("#", "@"))

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


class Heading(NamedTuple):
    separator: str
    names: list[str]
    labels: list[Row]  # further header rows
    lines: int  # before the first row of data
    body: list[Row]


def heading(lines: Sequence[str], columns: Collection[str], answers: Collection[str]) -> Heading | None:
    """The user has named these `columns`, and said that the text in `answers` is data. Both are in lower case."""
    options = (
        [lines[0][4]] if lines and lines[0].lower().startswith("sep=") and len(lines[0].strip("\r\n")) == 5 else []
    )
    parsed = {mark: _rows(lines, mark)[len(options) :] for mark in options or ",;\t|"}
    separator = max(parsed, key=lambda mark: _support(parsed[mark], columns))
    rows = parsed[separator]
    if not options and 2 * sum(len(row.cells) > 1 for row in rows if not row.is_marked) < sum(
        not row.is_marked for row in rows
    ):
        spaced = _rows(lines, SPACES)
        if spaced and sum(map(is_number, spaced[-1].cells)) > 1:
            separator, rows = SPACES, spaced
    if not rows:
        return None
    place = _header_place(rows, columns)
    first, *names = rows[place].cells
    if first.startswith(("#", "@")) and len(first) > 1 and not (names and names[0].startswith(first[0])):
        first = first[1:].strip()
    body = [row for row in rows[place + 1 :] if not (row.is_marked and len(row.cells) <= len(names))]
    labels = body[: _label_rows(body, answers)]
    return Heading(separator, [first, *names], labels, [rows[place], *labels][-1].end, body[len(labels) :])


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [" ".join(line.split()).replace("# ", "#", 1).replace("@ ", "@", 1) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    return [row for row in rows if row.filled and not " ".join(row.cells[:2]).startswith("TABLE NO.")]


def _named(row: Row, columns: Collection[str]) -> int:
    return len({cell.lstrip("#@ ").casefold() for cell in row.cells}.intersection(columns)) if columns else 0


def _support(rows: list[Row], columns: Collection[str]) -> tuple[int, int, int]:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))
    return max((_named(row, columns) for row in rows if len(row.cells) > 1), default=0), widths.total() + count, width


def _header_place(rows: list[Row], columns: Collection[str]) -> int:
    """The first row that is as full as a header, and names as many of the user's columns as any."""
    plain = [row for row in rows if not row.is_marked] or rows
    widest, named = max(row.filled for row in plain), max(_named(row, columns) for row in rows)
    full = [k for k, row in enumerate(rows) if 2 * row.filled > widest and _named(row, columns) == named]
    # A title, or a row that names groups of columns, has gaps that the header below it fills.
    above = {k for k, row in enumerate(rows[1:]) if rows[k].filled < widest - 1 < row.filled and not row.has_numbers}
    place = next((k for k in full if not rows[k].is_marked and (named or k not in above)), None)
    if place is not None and not rows[place].has_numbers:
        return place
    # A header may be written as a comment.
    width = len((plain[-1] if place is None else rows[place]).cells)
    marked = [k for k in full if (place is None or k < place) and len(rows[k].cells) == width]
    return next((k for k in marked[::-1] if not rows[k].has_numbers), place or 0)


def _label_rows(body: list[Row], answers: Collection[str]) -> int:
    """How many rows at the top hold wordings or units: text that is their own, above columns of numbers."""
    for count in range(min(_MOST_LABEL_ROWS, len(body) - 1), 0, -1):
        if all(cell.startswith('{"ImportId"') for cell in body[count - 1].cells if cell):  # Qualtrics
            return count
        if any(row.has_numbers or row.is_marked for row in body[:count]):
            continue
        below = [_filled(body[count:], k) for k in range(len(body[0].cells))]
        numeric = [k for k, cells in enumerate(below) if cells and all(map(is_number, cells))]
        if all(_are_labels(row, numeric, below, answers) for row in body[:count]):
            return count
    return 0


def _filled(rows: list[Row], column: int) -> set[str]:
    return {row.cells[column] for row in rows if column < len(row.cells)}.difference(NOTHING)


def _are_labels(row: Row, numeric: list[int], below: list[set[str]], answers: Collection[str]) -> bool:
    texts = [text for k in numeric for text in _filled([row], k)]
    recurs = any(cell in cells for cell, cells in zip(row.cells, below, strict=False))
    # A first subject who gave only words is no header.
    is_answer = any(text.casefold() in answers or (len(text) < 20 and NO_ANSWER.search(text)) for text in texts)
    is_one_answer = len(set(texts)) == 1 and bool(row.cells[0]) and 0 not in numeric
    is_id = 0 not in numeric and _shape(row.cells[0]) in map(_shape, below[0])
    return bool(texts) and not (recurs or is_answer or is_one_answer or is_id)


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]", "a", text))
