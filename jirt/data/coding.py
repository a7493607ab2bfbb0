"""From the user's answer codes to category numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.entries import MISSING, Codes, code_type
from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Ints

Level = int | float | str
Levels = tuple[Level, ...]
_IN_CACHE = 1 << 16
UNSEEN = "The fit has no parameter for it: correct it, or pass it in missing=."


class Answers(NamedTuple):
    codes: Codes  # [item, visit]: the category's place among the item's levels, or MISSING
    levels: list[tuple[Level, ...]]


def plain(level: Any) -> Level:
    """A level as labels spell it: 2, not 2.0."""
    if isinstance(level, str):
        return level.strip()
    if isinstance(level, int | np.integer):
        return int(level)
    return int(level) if float(level).is_integer() else float(level)


def widened(codes: Ints, categories: int) -> Ints:
    """With room for so many categories."""
    return codes.astype(np.promote_types(codes.dtype, code_type(categories)), copy=False)


def code_answers(values: np.ndarray) -> Answers:
    """Number each item's distinct values in rising order. `values` is [item, visit], with NaN for no answer."""
    if len(values) == 1 and (quick := _code_bytes(values[0])) is not None:
        return quick
    symbols, distinct = pd.factorize(values.ravel())
    cells = symbols.reshape(values.shape) + 1 + (len(distinct) + 1) * np.arange(len(values))[:, None]
    seen = np.zeros((len(values), len(distinct) + 1), bool)
    seen.ravel()[cells] = True
    order = np.argsort(distinct)
    ordered = seen[:, 1 + order]
    ranks = ordered.cumsum(1)
    places = np.full(seen.shape, MISSING, code_type(ranks.max(initial=0)))
    places[:, 1 + order] = ranks - 1
    known: dict[bytes, tuple[Level, ...]] = {}
    for present in ordered:
        if (key := present.tobytes()) not in known:
            known[key] = tuple(map(plain, distinct[order][present].tolist()))
    return Answers(places.ravel()[cells], [known[present.tobytes()] for present in ordered])


@np.errstate(invalid="ignore")
def _code_bytes(values: np.ndarray) -> Answers | None:
    """One long column, with no hashing, if its answers are a run of small whole numbers."""
    codes = np.empty(len(values), np.int8)
    for start in range(0, len(values), _IN_CACHE):
        part, own = values[start : start + _IN_CACHE], codes[start : start + _IN_CACHE]
        own[:] = part
        is_absent = part != part
        if not ((own == part) | is_absent).all() or (own := own * ~is_absent).min() < 0:
            return None
        codes[start : start + _IN_CACHE] = own - is_absent
    as_bytes = codes.tobytes()
    levels = tuple(level for level in range(int(codes.max()) + 1) if level in as_bytes)
    if not levels or levels[-1] - levels[0] >= len(levels):
        return None
    return Answers(np.maximum(codes - np.int8(levels[0]), np.int8(MISSING))[None], [levels])


def recode(codes: Ints, old: Sequence[Level | None], new: Sequence[Level]) -> Ints:
    """The same answers, numbered by their place in `new`. Those that it lacks become missing."""
    places: dict[Level | None, int] = {level: place for place, level in enumerate(new)}
    return np.array([*(places.get(level, MISSING) for level in old), MISSING], code_type(len(new)))[codes]


def refuse_unknown(
    item: str, codes: Ints, old: Sequence[Level | None], new: Sequence[Level], locate: Callable[[int], str], remedy: str
) -> None:
    for place, level in enumerate(old):
        if level is not None and level not in new and len(visits := np.flatnonzero(codes == place)):
            raise DataError(
                f'Item "{item}" has the value {level} in {some_rows(len(visits), locate(int(visits[0])))}, '
                f"but its categories are {listing(new, 12)}. {remedy}"
            )


def some_rows(count: int, first: str) -> str:
    return first if count == 1 else f"{counted(count, 'row')} (first: {first})"
