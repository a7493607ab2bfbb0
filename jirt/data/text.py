"""Delimited text to a data frame."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from bs4.dammit import UnicodeDammit

from jirt.data import faults
from jirt.data.cells import NOTHING, tidied
from jirt.data.header import SPACES, Heading, heading
from jirt.errors import DataError

_LINES, _BYTES = 60, 1 << 17  # that show the layout; that stay in cache
_PLAIN_ID = r"0|[1-9][0-9]{0,17}"


class Hints(NamedTuple):
    """What the user has said of the table."""

    ids: Collection[str | int] = ()  # of subjects and items, which keep their spelling: 007 and 7 are two
    columns: Collection[str] = ()
    levels: Collection[str] = ()
    missing: Collection[str] = ()

    @property
    def named(self) -> set[str]:
        """All the columns, in lower case."""
        return _folded([*self.ids, *self.columns])


def _folded(words: Iterable[object]) -> set[str]:
    return {str(word).strip().casefold() for word in words}


def as_utf8(raw: bytes, name: str) -> bytes:
    # It goes by the byte-order mark and then this order. Statistical detectors take some UTF-8 for Windows-1252.
    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text[:_BYTES]:
        raise DataError(f'"{name}" is not text that jirt can read. Save it as "CSV UTF-8", or correct its extension.')
    if text.isascii() and len(text) == len(raw):
        return raw
    return raw if (recoded := text.encode()) == raw else recoded


def find_heading(text: bytes, name: str, hints: Hints) -> tuple[Heading, int]:
    """And the byte at which the data start."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), _LINES))
    try:
        found = heading(lines, hints.named, _folded([*hints.levels, *hints.missing]))
    except csv.Error as error:
        raise DataError(f'Cannot read "{name}" as a table: {error}. Look for a quotation mark left open.') from error
    if found is None:
        raise DataError(f'"{name}" is empty. It needs a header, then a row for each subject or visit.')
    return found, len("".join(lines[: found.lines]).encode())


def read_text(text: bytes, name: str, hints: Hints, copy: Path | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes. `copy` is a file with the same UTF-8 `text`, which pandas can read on several cores."""
    found, start = find_heading(text, name, hints)
    names, notes = found.names, faults.header_notes(found, name)
    if text.find(b"#", start) >= 0:
        text, copy = text[:start] + _without_comments(text[start:], found), None
    faults.refuse_short_rows(text, start, found, name)
    wanted = _folded(hints.ids)
    ids = {j for j, own in enumerate(names) if own.casefold() in wanted or j in hints.ids}
    nothing = [word for word in NOTHING if word not in hints.levels]

    def parsed(as_text: set[int]) -> pd.DataFrame:
        is_direct = copy is not None and found.lines == 1
        source = copy if copy and is_direct else io.BytesIO(text[start:])
        table = _parsed(
            source, int(is_direct), found, {"dtype": dict.fromkeys(as_text, str), "na_values": nothing}, name
        )
        return table.set_axis(table.index + len(found.labels))

    # Text is slow to parse, so ids are read as numbers where the file shows that this loses nothing.
    spelt = {j for j in ids if not all(re.fullmatch(_PLAIN_ID, "".join(row.cells[j : j + 1])) for row in found.body)}
    table = parsed(spelt := ids if ids - spelt and _has_leading_zero(text) else spelt)
    kinds = dict(enumerate(kind.kind for kind in table.dtypes.tolist()))
    words = {j: table[j].dropna().unique()[:_LINES] for j, kind in kinds.items() if kind == "O" and j not in ids}
    has_commas = faults.has_decimal_commas([str(one).strip() for own in words.values() for one in own], found.separator)
    pointed = {j for j, kind in kinds.items() if has_commas and kind == "f" and (table[j] % 1 > 0).any()}
    mixed = {j for j, kind in kinds.items() if kind == "O" and "mixed" in pd.api.types.infer_dtype(table[j])}
    if doubtful := (pointed | mixed | {j for j in ids if kinds[j] == "f"}) - spelt:
        table = parsed(spelt | doubtful)
    has_quotes = text.find(b'"', start) >= 0
    for j in (j for j, kind in kinds.items() if kind == "O" or j in doubtful):
        if has_quotes:
            faults.refuse_swallowed_rows(table[j], found, name)
        if has_commas and j not in ids and j < len(names):
            faults.refuse_points(table[j], names[j])
        table[j] = tidied(table[j], None if j in ids else "," if has_commas else ".", nothing)
    table = _without_blanks(table, names, name, text if not hints.ids else None)
    for j in ids.intersection(table.columns):
        table[j] = _plain_ids(table[j])
    return table.set_axis([names[j] or f"column {j + 1}" for j in map(int, table.columns)], axis=1), notes


def _parsed(source: Any, skipped: int, found: Heading, options: dict[str, Any], name: str) -> pd.DataFrame:
    width = max(len(cells) for cells in [found.names, *(row.cells for row in found.body)])
    options = options | {"names": range(width), "keep_default_na": False}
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
        is_short = (
            line[0].count(separator) + 1 < len(found.names)
            and not line[0].count(b'"') % 2
            and not line[0].strip()[1:2].isdigit()
        )
        return b"" if is_nonmem or is_short else line[0]

    return re.sub(rb"(?m)^[ \t]*#[^\r\n]*", kept, body)


def _has_leading_zero(text: bytes) -> bool:
    """Whether any field starts with 0 and another digit."""
    every = np.frombuffer(text, np.uint8)
    for start in range(0, len(every), _BYTES):
        part = every[start : start + _BYTES + 2] - np.uint8(ord("-"))  # so that -./0123456789 count from 0
        if ((part[:-2] > 12) & (part[1:-1] == 3) & (part[2:] - np.uint8(3) < 10)).any():
            return True
    return False


def _without_blanks(table: pd.DataFrame, names: list[str], name: str, text: bytes | None) -> pd.DataFrame:
    """Without ids, the `text` tells a blank row from a subject whose every answer is written as missing."""
    unnamed = [j for j in range(table.shape[1]) if j >= len(names) or not names[j]]
    empty = [j for j in unnamed if table[j].isna().all()]
    for j in (j for j in unnamed if j >= len(names) and j not in empty):
        raise DataError(
            f'Row {table[j].dropna().index[0] + 1} of "{name}" has more fields than the header, which has '
            f"{len(names)}. Name every column, and put text that holds the separator in quotation marks."
        )
    suspects = np.flatnonzero(table[0].isna())
    blank: Any = table.index[suspects[table.iloc[suspects].isna().to_numpy().all(1)]] if len(suspects) else []
    if len(blank) and (text is None or re.search(rb'(?m)^[ "]*[,;|\t][ ",;|\t]*\r?$', text)):
        table = table.drop(index=blank)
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
    return pd.Series(whole.array.take(codes, allow_fill=True), column.index)
