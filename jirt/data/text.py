"""Delimited text to a data frame."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import NOTHING, THOUSANDS, as_number, is_number, not_a_number, tidied
from jirt.data.header import SPACES, Heading, heading
from jirt.errors import DataError, counted, listing

_LINES, _BYTES = 60, 1 << 17  # that show the layout; that stay in cache
_PLAIN_ID = r"0|[1-9][0-9]{0,17}"


class Hints(NamedTuple):
    """What the user has said of the table."""

    ids: Collection[str | int] = ()  # keep their spelling: 007 and 7 are two subjects
    columns: Collection[str] = ()
    answers: Collection[str] = ()


def as_utf8(raw: bytes, name: str) -> bytes:
    from charset_normalizer import from_bytes

    match = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match)[:_BYTES]:
        raise DataError(f'"{name}" is not text that jirt can read. Save it as "CSV UTF-8", or correct its extension.')
    return raw if match.encoding == "utf_8" and not match.bom else match.output()


def find_heading(text: bytes, name: str, hints: Hints) -> tuple[Heading, int]:
    """And the byte at which the data start."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), _LINES))
    said = ({str(word).strip().casefold() for word in words} for words in ([*hints.ids, *hints.columns], hints.answers))
    try:
        found = heading(lines, *said)
    except csv.Error as error:
        raise DataError(f'Cannot read "{name}" as a table: {error}. Look for a quotation mark left open.') from error
    if found is None:
        raise DataError(f'"{name}" is empty. It needs a header, then a row for each subject or visit.')
    return found, len("".join(lines[: found.lines]).encode())


def read_text(text: bytes, name: str, hints: Hints, copy: Path | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes. `copy` is a file with the same UTF-8 `text`, which pandas can read on several cores."""
    found, start = find_heading(text, name, hints)
    names = found.names
    if all(map(is_number, names)) and len(set(names)) < len(names):
        raise DataError(f'"{name}" has no header: its first row is {listing(names)}. Add a row that names the columns.')
    if text.find(b"#", start) >= 0:
        text, copy = text[:start] + _without_comments(text[start:], found), None
    wanted = {str(one).strip().casefold() for one in hints.ids}
    ids = {j for j, own in enumerate(names) if own.casefold() in wanted or j in hints.ids}

    def parsed(as_text: set[int]) -> pd.DataFrame:
        is_direct = copy is not None and found.lines == 1
        source = copy if copy and is_direct else io.BytesIO(text[start:])
        return _parsed(source, int(is_direct), found, dict.fromkeys(as_text, str), name)

    decimal = _decimal_mark(found, ids)
    # Text is slow to parse, so ids are read as numbers where the file shows that this loses nothing.
    spelt = {j for j in ids if not all(re.fullmatch(_PLAIN_ID, "".join(row.cells[j : j + 1])) for row in found.body)}
    spelt = ids if ids - spelt and _has_leading_zero(text) else spelt
    table = parsed(spelt)
    kinds = table.dtypes.tolist()
    mixed = {j for j, kind in enumerate(kinds) if kind.kind == "O" and "mixed" in pd.api.types.infer_dtype(table[j])}
    if doubtful := (mixed | {j for j in ids if kinds[j].kind == "f"}) - spelt:
        table = parsed(spelt | doubtful)
    for j in (j for j, kind in enumerate(table.dtypes.tolist()) if kind.kind == "O"):
        table[j] = tidied(table[j], None if j in ids else decimal)
    table = _without_blanks(table.set_axis(table.index + len(found.labels)), names, name)
    for j in ids.intersection(table.columns):
        table[j] = _plain_ids(table[j])
    firsts = listing(f'"{next(filter(None, row.cells))[:30]}"' for row in found.labels)
    notes = [f"Took {counted(len(found.labels), 'row')} below the header for labels, not answers: {firsts}."]
    return table.set_axis([names[j] or f"column {j + 1}" for j in map(int, table.columns)], axis=1), notes * bool(
        found.labels
    )


def _parsed(source: Any, skipped: int, found: Heading, kinds: dict[int, type], name: str) -> pd.DataFrame:
    width = max(len(cells) for cells in [found.names, *(row.cells for row in found.body)])
    options: Any = {"names": range(width), "dtype": kinds, "na_values": NOTHING, "keep_default_na": False}
    separator = r"\s+" if found.separator == SPACES else found.separator
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(source, sep=separator, skiprows=skipped, skipinitialspace=True, **options)
    except pd.errors.ParserError as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        cause = re.sub(r"line (\d+)", lambda line: f"line {int(line[1]) + found.lines - skipped}", cause)
        raise DataError(
            f'Cannot read "{name}" as a table: {cause}. Each row needs as many fields as the header, and each '
            "quotation mark its pair."
        ) from error


def _without_comments(body: bytes, found: Heading) -> bytes:
    """Beside NONMEM's, only lines too short to be rows: an id may start with #."""
    is_nonmem, separator = {"ID", "DV"} <= {name.upper() for name in found.names}, found.separator.encode()

    def kept(line: re.Match[bytes]) -> bytes:
        is_short = line[0].count(separator) + 1 < len(found.names) and not line[0].count(b'"') % 2
        return b"" if is_nonmem or is_short else line[0]

    return re.sub(rb"(?m)^[ \t]*#[^\r\n]*", kept, body)


def _decimal_mark(found: Heading, ids: set[int]) -> str:
    """A comma, unless 1,234 could as well be a thousand and more."""
    cells = [
        (cell, j, k)
        for k, row in enumerate(found.body, 1 + len(found.labels))
        for j, cell in enumerate(row.cells[: len(found.names)])
        if ("," in cell or "." in cell) and j not in ids and is_number(cell)
    ]
    commas = [cell for cell, *_ in cells if as_number(cell) is None]
    if found.separator != ";" and all(re.fullmatch(THOUSANDS % ",", cell) for cell in commas):
        return "."
    for cell, j, k in (one for one in cells if commas and re.fullmatch(THOUSANDS % r"\.", one[0])):
        raise DataError(f'The column "{found.names[j]}" has the value "{cell}" (row {k}), {not_a_number(cell, "")}')
    return "," if commas or not cells else "."


def _has_leading_zero(text: bytes) -> bool:
    """Whether any field starts with 0 and another digit."""
    every = np.frombuffer(text, np.uint8)
    for start in range(0, len(every), _BYTES):
        part = every[start : start + _BYTES + 2] - np.uint8(ord("-"))  # so that -./0123456789 count from 0
        if ((part[:-2] > 12) & (part[1:-1] == 3) & (part[2:] - np.uint8(3) < 10)).any():
            return True
    return False


def _without_blanks(table: pd.DataFrame, names: list[str], name: str) -> pd.DataFrame:
    unnamed = [j for j in range(table.shape[1]) if j >= len(names) or not names[j]]
    empty = [j for j in unnamed if table[j].isna().all()]
    for j in (j for j in unnamed if j >= len(names) and j not in empty):
        raise DataError(
            f'Row {table[j].dropna().index[0] + 1} of "{name}" has more fields than the header, which has '
            f"{len(names)}. Name every column, and put text that holds the separator in quotation marks."
        )
    suspects = np.flatnonzero(table[0].isna())
    blank: Any = table.index[suspects[table.iloc[suspects].isna().to_numpy().all(1)]] if len(suspects) else []
    table = table.drop(index=blank) if len(blank) else table
    return table.drop(columns=empty) if empty else table


def _plain_ids(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """As integers where that loses nothing."""
    if column.dtype.kind != "O":
        return column
    codes, distinct = pd.factorize(column)
    ids = pd.Index(distinct).astype(str)
    if not ids.str.fullmatch(rf"(?:{_PLAIN_ID})(?:\.0+)?").all():
        return column
    whole = ids.str.replace(r"\.0+", "", regex=True).astype("int64" if codes.min(initial=0) >= 0 else "Int64")
    return pd.Series(whole.array.take(codes, allow_fill=True), column.index) if whole.is_unique else column
