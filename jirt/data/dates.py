"""A column of dates, however it is held or spelt."""

import re
import warnings
from typing import Any, NamedTuple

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
_UNGUESSED = (
    *("%d%b%Y", "%d%b%Y:%H:%M:%S", "%d-%b-%y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    *(f"{day}/%Y %I:%M{seconds} %p" for day in ("%m/%d", "%d/%m") for seconds in ("", ":%S")),
)
_DATE_NAME = re.compile(r"dat(e|um)|dtc?$|fecha", re.IGNORECASE)
_UNIT_NAME = re.compile(r"time|sec|min|hour|day|week|age|^t$", re.IGNORECASE)


class Dates(NamedTuple):
    days: Floats  # since 1970, with NaN for nothing
    form: str = "any"


def as_dates(column: "pd.Series[Any]", what: str, known: str | None = None) -> Dates | None:
    """None if the column holds no dates. The `known` format settles a doubt; if it is "", numbers are no dates."""
    if column.dtype.kind == "M":
        return Dates(_days(pd.to_datetime(column, utc=True)))
    if pd.api.types.is_numeric_dtype(column):
        return None if known == "" else _from_numbers(column, what, bool(known))
    places, texts = distinct_texts(column)
    given = pd.Series([None if text in NOTHING else text for text in texts], dtype=object)
    if not (filled := given.dropna().tolist()) or not (formats := _formats(filled)):
        return None
    readings = [_days(pd.to_datetime(given, format=form, errors="coerce", utc=True)) for form in formats]
    if formats == ["ISO8601"]:  # it would take 2024-02 for the first of the month
        readings[0][[not _ISO.match(text) for text in texts]] = np.nan
    failures = [np.isnan(days) & given.notna().to_numpy() for days in readings]
    good = {form: days for form, days, failed in zip(formats, readings, failures, strict=True) if not failed.any()}

    def example(wrong: Any) -> str:
        row = row_name(column.index, int(np.argmax(places == wrong.argmax())))
        return f'{what} has the value "{texts[wrong.argmax()]}" ({row})'

    if not good:
        raise DataError(f"{example(min(failures, key=sum))}, which is not a whole date like the others. {_REMEDY}")
    form = known if known in good else next(iter(good))
    if known not in good and (unlike := (np.abs(np.array(list(good.values())) - good[form]) > 0).any(0)).any():
        raise DataError(f"{example(unlike)}, and no row shows the order of day, month and year. {_REMEDY}")
    return Dates(np.append(good[form], np.nan)[places], form if known in good or len(good) == 1 else "any")


def _from_numbers(column: "pd.Series[Any]", what: str, is_expected: bool) -> Dates | None:
    values = column.to_numpy(float, na_value=np.nan)
    if not (low := np.fmin.reduce(values)) > _SERIALS[0]:
        return None
    is_dated = is_expected or bool(_DATE_NAME.search(str(column.name)))
    if np.nanmax(values) < _SERIALS[1]:
        if not is_dated and not _UNIT_NAME.search(str(column.name)):
            raise DataError(
                f'{what} could hold a spreadsheet\'s serial dates, such as {low:g}. Call it "date" or "time".'
            )
        return Dates(values - _SERIAL_1970) if is_dated else None
    if not (is_dated or 19e6 < np.nanmedian(values) < 21e6):
        return None
    texts = pd.Series(values).map("{:.0f}".format).where((values > 19e6) & (values < 21e6))
    days = _days(pd.to_datetime(texts, format="%Y%m%d", errors="coerce", utc=True))
    if not (wrong := np.isnan(days) & ~np.isnan(values)).any():
        return Dates(days)
    if is_dated or wrong.mean() <= 0.5:
        row = row_name(column.index, int(wrong.argmax()))
        raise DataError(
            f"{what} has the value {values[wrong][0]:.0f} ({row}), which is no date like 20240201. {_REMEDY}"
        )
    return None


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
