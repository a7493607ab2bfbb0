"""A column of dates, however it is held or spelt."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from jirt.data.cells import NOTHING, distinct_texts, is_number
from jirt.data.names import row_name
from jirt.errors import DataError
from jirt.numerics.arrays import Floats

_REMEDY = "Write dates as 2024-02-01, or give times as numbers."
_SERIALS, _SERIAL_1970 = (36525, 55000), 25569  # a spreadsheet's numbers for the days of 2000 to 2050, and 1970
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}$")
_UNGUESSED = ("%d%b%Y", "%d-%b-%y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y")


def as_days(column: "pd.Series[Any]", what: str) -> Floats | None:
    """Since 1970, with NaN for nothing; or None if the column holds no dates."""
    if column.dtype.kind == "M":
        return _days(pd.to_datetime(column, utc=True))
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
        if values[0] > _SERIALS[0] and _SERIALS[0] < np.nanmin(values) <= np.nanmax(values) < _SERIALS[1]:
            return values - _SERIAL_1970
        if not (values[0] > 19e6 and np.nanmin(values) > 19e6 and np.nanmax(values) < 21e6):
            return None
        dates = pd.to_datetime(pd.Series(values).map("{:.8g}".format), format="%Y%m%d", errors="coerce", utc=True)
        return _days(dates) if (dates.notna() | np.isnan(values)).all() else None
    places, texts = distinct_texts(column)
    given = pd.Series([None if text in NOTHING else text for text in texts], dtype=object)
    if not (filled := given.dropna().tolist()) or not (formats := _formats(filled)):
        return None
    readings = [_days(pd.to_datetime(given, format=form, errors="coerce", utc=True)) for form in formats]
    if formats == ["ISO8601"]:  # it would take 2024-02 for the first of the month
        readings[0][[not _ISO.match(text) for text in texts]] = np.nan
    failures = [np.isnan(days) & given.notna().to_numpy() for days in readings]
    good = [days for days, failed in zip(readings, failures, strict=True) if not failed.any()]

    def example(wrong: Any) -> str:
        row = row_name(column.index, int(np.argmax(places == wrong.argmax())))
        return f'{what} has the value "{texts[wrong.argmax()]}" ({row})'

    if not good:
        raise DataError(f"{example(min(failures, key=sum))}, which is not a whole date like the others. {_REMEDY}")
    if (unlike := (np.abs(np.array(good) - good[0]) > 0).any(0)).any():
        raise DataError(f"{example(unlike)}, and no row shows whether the day or the month comes first. {_REMEDY}")
    return np.append(good[0], np.nan)[places]


def _formats(texts: list[str]) -> list[str]:
    """Those that the first few could have."""
    first = texts[:5]
    if any(map(_ISO.match, first)):
        return ["ISO8601"]
    if any(map(is_number, first)):
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the day cannot come first
        guesses = [guess_datetime_format(text, dayfirst=day) for text in first for day in (True, False)]
    guesses += [form for form in _UNGUESSED if pd.notna(pd.to_datetime(first[0], format=form, errors="coerce"))]
    # Nobody writes the year, the day and then the month, or the month first between points.
    usual = (form for form in dict.fromkeys(guesses) if form and not re.match(r"%Y.%d|%m\.", form))
    return [form for form in usual if "%d" in form and "%y" in form.lower()]


def _days(dates: "pd.Series[Any]") -> Floats:
    return np.array((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1), float)


def days_between(start: Floats, end: Floats) -> Floats:
    """To the millisecond, so that equal gaps are equal."""
    return np.asarray(np.round((end - start) * 864e5) / 864e5, float)
