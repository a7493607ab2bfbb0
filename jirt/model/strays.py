"""Refuses values that are unlikely to be categories of an item whose categories nobody declared."""

import json

import numpy as np

from jirt.data.coding import plain
from jirt.data.table import Data
from jirt.errors import DataError, listing
from jirt.numerics.arrays import Floats

_RARE = 0.05
_SHORT_CODES = (-8, -7, -3, -2, -1, 7, 8, 9)  # that often mean "not answered"


def refuse_strays(data: Data, item: int) -> None:
    name, levels = data.items[item], data.levels[item]
    if name in data.declared or isinstance(levels[0], str):
        return
    values = data.level_values(item)
    if (values == values.round()).all() and np.ptp(values) == len(values) - 1:
        return
    counts = data.item_counts(item)
    is_whole, is_rare = values == values.round(), (counts < _RARE * counts.sum()) | (counts == 1)
    whole = values[is_whole & (counts > 0)]
    is_between = np.isin(np.floor(values), whole) & np.isin(np.ceil(values), whole) & ~is_whole & (counts > 0)
    is_odd = is_between & (is_rare | (2 * values != (2 * values).round())) & (counts[is_whole].sum() > counts.sum() / 2)
    if odd := np.flatnonzero(is_odd).tolist():
        raise DataError(
            f'Item "{name}" has the value {levels[odd[0]]} in {data.rows_with(item, odd[0])}, but most of its answers '
            f"are whole numbers. If it was imputed, pass missing={json.dumps({name: [levels[k] for k in odd]})}. If "
            "the item is a mean or a measurement, give it jirt.Continuous(). Steps such as 0.5 go in levels=."
        )
    run = _longest_run(whole)
    if len(run) < 2 or not is_whole.all():
        return
    gaps = np.maximum(run[0] - values, values - run[-1]) * (counts > 0)
    is_code = np.isin(values, _SHORT_CODES) & ((gaps >= 3) | ((values < 0) & (run[0] > 0)))
    if ((is_stray := is_code | ((gaps > 2 * np.ptp(run) + 1) & is_rare)) == (gaps > 0)).all():
        for place in np.flatnonzero(is_stray).tolist():
            raise DataError(
                f'Item "{name}" has the value {levels[place]} in {data.rows_with(item, place)}, apart from its other '
                f'values {listing(map(plain, run), 12)}. If it means "not answered", pass missing=[{levels[place]}]. '
                "If it is a real category, list the categories in levels=. Otherwise correct it."
            )


def _longest_run(values: Floats) -> Floats:
    rising = np.sort(values)
    return max(np.split(rising, np.flatnonzero(np.diff(rising) > 1) + 1), key=len)
