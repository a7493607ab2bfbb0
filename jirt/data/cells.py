"""What the text in a cell means: nothing, a number, or words."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.names import row_name
from jirt.errors import DataError

NOTHING = ["", ".", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!", "<NA>"]
THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"  # round either mark
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf", re.IGNORECASE)
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'\s])\d{{3}}(?:\1\d{{3}})*([{decimal}]\d+)?")
    for decimal, other in (".,", ",.")
}
NO_ANSWER = re.compile(
    r"(do ?n.?t|do not|can.?t|cannot) (know|say|choose|tell)|refus|declin|prefer not|rather not|no opinion|not sure"
    r"|unsure|unknown|(not |in)applicable|not apply|\bmissing\b|\bskip|omitted|no (answer|response)|invalid"
    r"|not (answered|asked|done|reached|administered|assessed|ascertained)|^(dk|n/?a)\b"
    r"|wei(ß|ss) nicht|keine angabe|ne sai[st] pas|no sabe",
    re.IGNORECASE,
)
_TRUTHS = {"true": 1.0, "false": 0.0}


def as_number(text: str, decimal: str = ".") -> float | None:
    """A mark between thousands is taken where it cannot be a decimal one."""
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if grouped := _GROUPED[decimal].fullmatch(text):
        if not grouped[2] and grouped[1] in ".," and text.count(grouped[1]) == 1:
            return None
        text = text.replace(grouped[1], "")
    text = text.replace(decimal, ".")
    return float(text) if _NUMBER.fullmatch(text) else _TRUTHS.get(text.lower())


def is_number(text: str) -> bool:
    return as_number(text) is not None or as_number(text, ",") is not None


def distinct_texts(column: "pd.Series[Any]") -> tuple[np.ndarray, list[str]]:
    """Each row's place among the column's values as text without padding, or -1 if it has none."""
    places, distinct = pd.factorize(column.array)
    return places, [str(value).strip() for value in distinct.tolist()]


def numbers(
    column: "pd.Series[Any]", what: str, remedy: str, locate: Callable[[int], str] | None = None
) -> "pd.Series[Any]":
    """The column as numbers, with NaN for nothing. Text that is no number is an error."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    places, texts = distinct_texts(column)
    values = [np.nan if text in NOTHING else as_number(text) for text in texts]
    if None in values:
        text, first = texts[values.index(None)], int(np.argmax(places == values.index(None)))
        row = locate(first) if locate else row_name(column.index, first)
        raise DataError(f'{what} has the value "{text}" ({row}), {not_a_number(text, remedy)}')
    return pd.Series(np.array([*values, np.nan], float)[places], column.index, name=column.name)


def not_a_number(text: str, remedy: str) -> str:
    if re.fullmatch(THOUSANDS % "[.,]", text):
        return "whose mark could be a decimal one or one between thousands. Save numbers as 1234.5."
    if is_number(text):
        return "with a decimal comma, which is taken only in a file's column of such numbers. Write 2.5 for 2,5."
    return f"which is not a number. {remedy}"


def tidied(column: "pd.Series[Any]", decimal: str | None, nothing: Collection[str] = NOTHING) -> "pd.Series[Any]":
    """A column of text without padding; with a `decimal` mark, as numbers if all of it is."""
    places, texts = distinct_texts(column)
    values: list[Any] = [None if text in nothing else text for text in texts]
    if (
        decimal
        and all(text in NOTHING or as_number(text, decimal) is not None for text in texts)
        and not (set(texts) <= set(NOTHING) and any(values))
    ):
        parsed = np.array([*(as_number(text, decimal) for text in texts), None], float)[places]
        is_whole = (np.abs(parsed) < 2**53).all() and (parsed == parsed.round()).all()
        return pd.Series(parsed.astype(np.int64) if is_whole else parsed, column.index)
    return pd.Series(pd.Series(values).array.take(places, allow_fill=True), column.index)


def stripped(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """With no padding round its text, and nothing in place of empty text."""
    places, distinct = pd.factorize(column.array)
    bare = [value.strip() or None if isinstance(value, str) else value for value in distinct.tolist()]
    if bare == distinct.tolist():
        return column
    return pd.Series(pd.Series(bare).array.take(places, allow_fill=True), column.index, name=column.name)
