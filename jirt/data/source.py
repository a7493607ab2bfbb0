"""From a path, a data frame or an array to a pandas data frame with text headers."""

import io
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.entries import MOST_CELLS, is_sparse
from jirt.data.files import Opened, extra, read_file
from jirt.data.text import Hints, as_utf8, read_text
from jirt.errors import DataError

MOST_ITEMS = 200_000


def load(source: Any, ids: Sequence[str | int] = ()) -> pd.DataFrame:
    return opened(source, Hints(ids)).table


def opened(source: Any, hints: Hints, sheet: str | int | None = None) -> Opened:
    if isinstance(source, str | os.PathLike):
        found = read_file(Path(source).expanduser(), hints, sheet)
    elif isinstance(source, io.IOBase):
        raw = source.read()
        found = Opened(
            *read_text(as_utf8(raw.encode() if isinstance(raw, str) else raw, "the file"), "the file", hints)
        )
    elif isinstance(source, pd.DataFrame):
        found = Opened(source)
    elif "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source):
        found = _from_sparse(source)
    else:
        found = Opened(_from_arrays(source))
    table = found.table
    if not len(table):
        raise DataError("The table has no rows. It needs a header, then a row for each subject or visit.")
    given = table.columns.tolist()
    headers = [str(name).strip() for name in given]
    if len(set(headers)) < len(headers):
        raise DataError(f'Two columns are called "{Counter(headers).most_common(1)[0][0]}". Give each its own name.')
    table = table if headers == given else table.set_axis(headers, axis=1)
    if table.index.names != [None]:  # a named index can be the id or the time
        names = [name for name in table.index.names if isinstance(name, str) and name not in headers]
        named = {name: table.index.get_level_values(name) for name in names if name.casefold() in hints.named}
        table = table.assign(**named).rename_axis([None] * table.index.nlevels) if named else table
    return found._replace(table=table)


def refuse_too_large(visits: int, items: int, entries: int | None = None) -> None:
    """A table that is held by its `entries` has no limit on its cells."""
    if items > MOST_ITEMS or (visits * items if entries is None else entries) > MOST_CELLS:
        raise DataError(
            f"The table has {visits:,} visits and {items:,} items, but the limits are {MOST_ITEMS:,} items and "
            f"{MOST_CELLS:,} cells (in a long table, answers). Check id= and item=, or choose fewer with items=."
        )


def array_names(count: int) -> list[str]:
    return [f"item{j + 1}" for j in range(count)]


def _from_arrays(source: Any) -> pd.DataFrame:
    source = source.collect() if type(source).__name__ == "LazyFrame" else source
    is_named = isinstance(source, Mapping) or (isinstance(source, pd.Series) and source.index.inferred_type == "string")
    if is_named and all(np.ndim(value) == 0 for _, value in source.items()):  # one subject's answers
        source = [dict(source.items())]
    try:
        if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
            return extra("pyarrow", "Polars and Arrow tables", "arrow").table(source).to_pandas()
        table = pd.DataFrame(source)
    except DataError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot make a table of this {type(source).__name__} ({error}). Pass a file's path, a data frame, or a "
            "two-dimensional array with a row for each subject or visit."
        ) from error
    if isinstance(table.columns, pd.RangeIndex) and not isinstance(source, Mapping):
        table.columns = pd.Index(array_names(table.shape[1]))
    return table


def _from_sparse(source: Any) -> Opened:
    """The stored entries are the answers."""
    if source.ndim != 2:
        raise DataError("A sparse array needs two dimensions: a row a subject, and a column an item.")
    refuse_too_large(source.shape[0], source.shape[1], source.nnz)
    entries = source.tocoo()
    if len(entries.data) and (entries.data == 1).all() and entries.nnz < source.shape[0] * source.shape[1]:
        raise DataError(
            "The sparse array stores only ones, so a wrong answer cannot be told from none. If all that is not stored "
            "is 0, pass array.toarray(). Otherwise store the zeros too, or pass a long table."
        )
    if (columns := entries.tocsc()).nnz < entries.nnz:
        raise DataError("The sparse array stores two answers for one subject and item. Keep one of each.")
    note = "Entries that the sparse array does not store were taken as not answered. If they are 0, pass toarray()."
    kind, names = np.result_type(entries.dtype, np.float32), array_names(source.shape[1])
    if is_sparse(source.shape[0] * source.shape[1], entries.nnz):
        stored = pd.DataFrame.sparse.from_spmatrix(columns.astype(kind))  # type: ignore[attr-defined]
        arrays = [column.array for _, column in stored.items()]
        for array in arrays:
            array.fill_value = np.nan  # pandas takes the gaps for zeros
        table = pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
    else:
        values = np.full(source.shape[::-1], np.nan, kind)
        values[entries.col, entries.row] = entries.data
        table = pd.DataFrame(values.T, columns=names, copy=False)
    return Opened(table, [note] * bool(entries.data.all()))
