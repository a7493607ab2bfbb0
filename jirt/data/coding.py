"""From the user's answer codes to category numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Ints

Level = int | float | str
MISSING = -1
_CELLS_AT_ONCE = 1 << 17


class Answers(NamedTuple):
    codes: Ints  # [item, visit]: the category's place among the item's levels, or MISSING
    levels: list[tuple[Level, ...]]


def plain(level: Any) -> Level:
    """A level as labels spell it: 2, not 2.0."""
    if isinstance(level, str):
        return level.strip()
    return int(level) if float(level).is_integer() else float(level)


def code_type(categories: int) -> type[np.signedinteger[Any]]:
    return np.int8 if categories < 1 << 7 else np.int16 if categories < 1 << 15 else np.int32


def widened(codes: Ints, categories: int) -> Ints:
    """With room for so many categories."""
    return codes.astype(np.promote_types(codes.dtype, code_type(categories)), copy=False)


def code_answers(values: np.ndarray) -> Answers:
    """Number each item's distinct values in rising order. `values` is [item, visit], with NaN for no answer."""
    codes: Ints = np.empty(values.shape, np.int8)
    levels: list[tuple[Level, ...]] = []
    # Many items at once, since a test may have thousands.
    step = max(1, _CELLS_AT_ONCE // values.shape[1])
    for first in range(0, len(values), step):
        part = values[first : first + step]
        symbols, distinct = pd.factorize(part.ravel())
        cells = symbols.reshape(part.shape) + 1 + (len(distinct) + 1) * np.arange(len(part))[:, None]
        seen = np.zeros((len(part), len(distinct) + 1), bool)
        seen.ravel()[cells] = True
        order = np.argsort(distinct)
        ordered = seen[:, 1 + order]
        ranks = ordered.cumsum(1)
        codes = widened(codes, ranks.max(initial=0))
        places = np.full(seen.shape, MISSING, codes.dtype)
        places[:, 1 + order] = ranks - 1
        codes[first : first + step] = places.ravel()[cells]
        known: dict[bytes, tuple[Level, ...]] = {}
        for present in ordered:
            if (key := present.tobytes()) not in known:
                known[key] = tuple(map(plain, distinct[order][present].tolist()))
            levels.append(known[key])
    return Answers(codes, levels)


def recode(item: str, codes: Ints, old: Sequence[Level], new: Sequence[Level], remedy: str) -> Ints:
    """The same answers, numbered by their place in `new`."""
    places = {level: place for place, level in enumerate(new)}
    for place, level in enumerate(old):
        if level not in places and (count := int(np.count_nonzero(codes == place))):
            raise DataError(
                f'Item "{item}" has the value {level} in {counted(count, "row")}, '
                f"but its categories are {listing(new, 12)}. {remedy}"
            )
    return np.array([*(places.get(level, MISSING) for level in old), MISSING], code_type(len(new)))[codes]


def tally(codes: Ints, categories: int) -> Ints:
    """How often each item got each category."""
    if categories > 16:
        return np.stack([np.bincount(row[row >= 0], minlength=categories)[:categories] for row in codes])
    return np.stack([(codes == k).sum(1, dtype=np.int32) for k in range(categories)], axis=1)
