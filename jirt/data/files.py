"""Files by their extension, each through the library that knows the format."""

import gzip
import importlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

from jirt.data.names import spelling
from jirt.data.text import Hints, as_utf8, find_heading, read_text
from jirt.errors import DataError, JirtError, listing

ValueLabels = Mapping[str, Mapping[Any, str]]  # by column, then by code
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READSTAT = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".xpt": "xport", ".sas7bdat": "sas7bdat"}


class Opened(NamedTuple):
    table: pd.DataFrame
    notes: list[str] = []
    labels: ValueLabels = {}


def extra(module: str, what: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.replace("_", "-")
        raise DataError(f'Reading {what} needs the "{name}" extra. Run: pip install {package}') from error


def read_file(path: Path, hints: Hints, sheet: str | int | None) -> Opened:
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in _EXCEL:
        raise DataError(f'sheet= is for Excel files, but "{path}" is none. Leave it out.')
    try:
        if not (suffix in (".parquet", ".pq") and path.is_dir()):
            path.open("rb").close()
    except OSError as error:
        raise DataError(f'Cannot open "{path}": {error.strerror}. Check the path.') from error
    if suffix in _EXCEL:
        return _excel(path, hints, sheet)
    if suffix in _READSTAT:
        return _readstat(path, _READSTAT[suffix])
    if suffix in (".parquet", ".pq", ".feather", ".arrow"):
        extra("pyarrow", "Parquet and Arrow files", "arrow")
        with _as_format(path, Exception):
            return Opened(pd.read_parquet(path) if suffix.startswith(".p") else pd.read_feather(path))
    with _as_format(path, OSError, EOFError, zlib.error):
        raw = gzip.decompress(path.read_bytes()) if suffix == ".gz" else path.read_bytes()
    text = as_utf8(raw, str(path))
    return Opened(*read_text(text, str(path), hints, path if text is raw and suffix != ".gz" else None))


@contextmanager
def _as_format(path: Path, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except JirtError, MemoryError:
        raise
    except faults as error:
        raise DataError(
            f'Cannot read "{path}" as a {path.suffix} file ({error}). It may be damaged, or have the wrong extension.'
        ) from error


def _excel(path: Path, hints: Hints, sheet: str | int | None) -> Opened:
    """A sheet is read as the text that it would be saved as, since people lay the two out alike."""
    extra("python_calamine", "Excel files", "excel")
    with _as_format(path, Exception):
        grids = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="calamine")
    texts = {name: b"sep=,\n" + grid.to_csv(header=False, index=False).encode() for name, grid in grids.items()}
    if sheet is None:
        named = [name for name in (*hints.ids, *hints.columns) if isinstance(name, str)]
        chosen = [name for name, grid in grids.items() if grid.size]
        fitting = [name for name in chosen if _has_columns(texts[name], hints, named)]
        chosen = fitting or chosen
    else:
        chosen = [name for k, name in enumerate(texts) if name == spelling(sheet, texts) or k == sheet]
    if len(chosen) != 1:
        cause = "has several tables" if chosen else "is empty" if sheet is None else f"has no sheet {sheet!r}"
        raise DataError(f'"{path}" {cause}. Its sheets are {listing(texts, 12)}: name one in sheet=.')
    return Opened(*read_text(texts[chosen[0]], f"{path} ({chosen[0]})", hints))


def _has_columns(text: bytes, hints: Hints, named: list[str]) -> bool:
    found = find_heading(text, "", hints)[0]
    return len(found.names) > 1 and bool(found.body) and all(spelling(name, found.names) for name in named)


def _readstat(path: Path, kind: str) -> Opened:
    """Codes that the file declares missing come as missing."""
    reader = getattr(extra("pyreadstat", "SPSS, Stata and SAS files", "readstat"), f"read_{kind}")
    with _as_format(path, Exception):
        # A transport file does not state its encoding, and SAS on Windows writes this one.
        table, about = reader(path, dates_as_pandas_datetime=True, encoding="WINDOWS-1252" if kind == "xport" else None)
    return Opened(table, [], {name: own for name, own in about.variable_value_labels.items() if name in table})
