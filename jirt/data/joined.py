"""Tables of different subjects as one, with one coding."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.coding import Levels, plain, recode
from jirt.data.doses import Dosing, together
from jirt.data.entries import Entries, given, of_items
from jirt.data.names import natural_order
from jirt.data.rows import numbered
from jirt.data.table import Data
from jirt.errors import DataError, listing


def joined(parts: Sequence[Data]) -> Data:
    """The parts were read with the same options. Weights are left out, since they are scaled for the whole."""
    first = parts[0]
    for part in parts:
        if differing := set(part.visits.columns) ^ set(first.visits.columns):
            raise DataError(f"Only some parts have {listing(sorted(differing))}. Give them all the same columns.")
    items = list(dict.fromkeys(item for part in parts for item in part.items))
    if first.recipe.item is not None and any(part.items != first.items for part in parts):
        items.sort(key=natural_order)
    places = [{item: j for j, item in enumerate(part.items)} for part in parts]
    rows, subjects = (
        [0, *accumulate(sizes)] for sizes in zip(*((len(one.subject), one.n_subjects) for one in parts), strict=True)
    )
    levels = [
        _levels(item, first, [part.levels[own[item]] for part, own in zip(parts, places, strict=True) if item in own])
        for item in items
    ]

    def answers(item: str, new: Levels) -> tuple[Any, Any]:
        visits, codes = [], []
        for part, own, start in zip(parts, places, rows, strict=False):
            if item in own:
                where, old = given(part.codes, own[item])
                visits.append(start + where)
                codes.append(recode(old, part.levels[own[item]], new))
        return np.concatenate(visits), np.concatenate(codes)

    is_sparse = any(isinstance(part.codes, Entries) for part in parts)
    visits = _stacked([part.visits for part in parts])
    subject = np.concatenate([part.subject + start for part, start in zip(parts, subjects, strict=False)])
    whole = replace(
        first,
        items=tuple(items),
        levels=tuple(levels),
        codes=of_items(map(answers, items, levels, strict=True), levels, rows[-1], is_sparse),
        visits=visits,
        subject=subject,
        input_rows=None,
        weights=None,
        dosing=_doses(parts, subjects),
        declared=frozenset().union(*(part.declared for part in parts)),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
    if first.id and (is_again := numbered(visits, list(first.id)) != subject).any():
        name = whole.subject_name(subject[is_again.argmax()])
        raise DataError(f"Subject {name} is in two parts. Put each subject's rows in one, with an id of their own.")
    return whole


def _levels(item: str, first: Data, found: list[Levels]) -> Levels:
    if len(distinct := set(filter(None, found))) < 2:
        return next(iter(distinct), ())
    if item in first.declared or any(isinstance(level, str) for own in distinct for level in own):
        raise DataError(f'The parts have different categories for item "{item}". List them in levels=.')
    return tuple(sorted(set().union(*distinct), reverse=item in first.reverse))


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Factors keep the order of their levels."""
    whole = pd.concat(tables, ignore_index=True)
    for name in whole:
        is_number = [pd.api.types.is_numeric_dtype(table[name]) for table in tables if table[name].notna().any()]
        if any(is_number) and not all(is_number):  # in one file, they would all have been text
            whole[name] = whole[name].map(lambda value: str(plain(value)), na_action="ignore")
        elif all(isinstance(table[name].dtype, pd.CategoricalDtype) for table in tables):
            orders = sorted((table[name].cat.categories for table in tables), key=len, reverse=True)
            levels = list(dict.fromkeys(level for order in orders for level in order))
            whole[name] = pd.Categorical(whole[name], levels, tables[0][name].cat.ordered)
    return whole


def _doses(parts: Sequence[Data], firsts: list[int]) -> Dosing | str | None:
    for fault in (part.dosing for part in parts if isinstance(part.dosing, str)):
        return fault
    doses = [
        part.dosing.of(np.arange(part.n_subjects) + first)
        for part, first in zip(parts, firsts, strict=False)
        if isinstance(part.dosing, Dosing)
    ]
    return together(doses) if doses else None
