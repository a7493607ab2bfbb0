"""From a path, a data frame or an array to a data frame, and from users' names to its columns."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jirt.errors import DataError, listing, suggestion

T = TypeVar("T")
Names = str | int | Sequence[str | int]
NOTHING = ["", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]


def as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def load(source: Any, text_columns: Sequence[str | int] = ()) -> pd.DataFrame:
    """The table, with text headers. In a file, `text_columns` keep their spelling: 007 and 7 are two subjects."""
    if isinstance(source, str | os.PathLike):
        table = _read_csv(source, text_columns)
    elif isinstance(source, pd.DataFrame):
        table = source
    else:
        table = _from_arrays(source)
    if not len(table):
        raise DataError("The table has no rows. It needs a header, then a row for each subject or visit.")
    given = table.columns.tolist()
    headers = [str(name).strip() for name in given]
    if len(set(headers)) < len(headers):
        raise DataError(f'Two columns are called "{Counter(headers).most_common(1)[0][0]}". Give each its own name.')
    return table if headers == given else table.set_axis(headers, axis=1)


def _from_arrays(source: Any) -> pd.DataFrame:
    try:
        table = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot make a table of this {type(source).__name__} ({error}). Pass a CSV file's path, a pandas data "
            "frame, or a two-dimensional array with a row for each subject or visit."
        ) from error
    if isinstance(table.columns, pd.RangeIndex) and not isinstance(source, Mapping):
        table.columns = pd.Index([f"item{j + 1}" for j in range(table.shape[1])])
    return table


def read_headers(path: str | os.PathLike[str]) -> list[str]:
    # The second row is read too, since one that is longer than the header is an error only here.
    return [name.strip() for name in _parse(path, header=None, nrows=2, dtype=str).iloc[0]]


def _parse(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig", newline="") as file:
            first_line = next((line for line in file if line.strip()), "")
        separator = max(",;\t", key=lambda mark: len(next(csv.reader([first_line], delimiter=mark), [])))
        table: pd.DataFrame = pd.read_csv(path, sep=separator, skipinitialspace=True, keep_default_na=False, **options)
    except OSError as error:
        raise DataError(f'Cannot open "{path}": {error.strerror}. Check the path.') from error
    except UnicodeDecodeError as error:
        raise DataError(f'"{path}" is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise DataError(
            f'Cannot read "{path}" as a table: {str(error).strip()}. '
            "It needs one header line, then rows of as many fields."
        ) from error
    return table


def _read_csv(path: str | os.PathLike[str], text_columns: Sequence[str | int]) -> pd.DataFrame:
    headers = read_headers(path)
    text = {j: str for j, name in enumerate(headers) if name in text_columns or j in text_columns}
    table = _parse(path, dtype=text, na_values=NOTHING, index_col=False, low_memory=False)
    table = table.set_axis([name or f"column {j + 1}" for j, name in enumerate(headers)], axis=1)
    empty = table.isna().to_numpy()
    unnamed = np.array([not name for name in headers])
    table = table.iloc[np.flatnonzero(~empty.all(1)), np.flatnonzero(~(unnamed & empty.all(0)))]
    ids = [headers[j] for j in text if headers[j] and headers.count(headers[j]) == 1]
    return table.assign(**{name: _plain_ids(table[name]) for name in ids})


def _plain_ids(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Ids without padding, and as integers where that loses nothing."""
    codes, distinct = pd.factorize(column)
    ids = pd.Index(distinct).str.strip()
    if ids.str.fullmatch(r"0|[1-9][0-9]{0,17}").all():
        ids = ids.astype("int64" if codes.min(initial=0) >= 0 else "Int64")
    return pd.Series(ids.array.take(codes, allow_fill=True), index=column.index)


def column_named(table: pd.DataFrame, name: str | int, role: str) -> str:
    """The column with this header or, for an integer that is no header, at this position."""
    if str(name).strip() in table.columns:
        return str(name).strip()
    if isinstance(name, int) and 0 <= name < table.shape[1]:
        return str(table.columns[name])
    raise DataError(f'There is no column "{name}" (given as {role}). {suggestion(name, table.columns, "columns")}')


def matching(patterns: Names | None, names: Sequence[str], role: str) -> list[str]:
    """The names that match, in the order of the patterns. Only * is special."""
    known, found = set(names), []
    for pattern in (str(pattern).strip() for pattern in as_list(patterns)):
        if pattern in known:
            found.append(pattern)
            continue
        hits = list(filter(re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch, names))
        if not hits:
            hint = f"The names are {listing(names, 12)}." if "*" in pattern else suggestion(pattern, names, "names")
            raise DataError(f'Nothing matches "{pattern}" (given as {role}). {hint}')
        found += hits
    return list(dict.fromkeys(found))


def assigned(by_pattern: Mapping[str, T], names: Sequence[str], role: str) -> dict[str, T]:
    """Each name's value. Its own entry beats a pattern, and an earlier pattern beats a later one."""
    chosen: dict[str, T] = {}
    known = set(names)
    for pattern, value in sorted(by_pattern.items(), key=lambda entry: str(entry[0]) not in known):
        for name in matching(pattern, names, role):
            chosen.setdefault(name, value)
    return chosen


def row_name(index: "pd.Index[Any]", position: int) -> str:
    """A row as its owner would look it up: counted from 1 below the header, or by its label."""
    label = index[position]
    return f"row {label + 1}" if pd.api.types.is_integer_dtype(index) else f'row "{label}"'


def numbers(
    column: "pd.Series[Any]", what: str, remedy: str, locate: Callable[[int], str] | None = None
) -> "pd.Series[Any]":
    """The column as numbers, with NaN for nothing. Text that is no number is an error."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype(str).str.strip().where(column.notna(), "")
    values = pd.to_numeric(text.replace({"True": "1", "False": "0"}), errors="coerce")
    wrong = (values.isna() & ~text.isin(NOTHING)).to_numpy()
    if wrong.any():
        first = int(wrong.argmax())
        row = locate(first) if locate else row_name(column.index, first)
        raise DataError(f'{what} has the value "{text.iloc[first]}" ({row}), which is not a number. {remedy}')
    return values
