"""Decides what each item's categories are, and refuses values that are unlikely to be answers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.coding import Answers, Level, code_answers, plain, recode, widened
from jirt.data.source import NOTHING, as_list, assigned, numbers
from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Ints

_USUAL_MISSING_CODES = np.array([-9999, -999, -99, -9, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999])
_NOT_A_NUMBER = (
    'If it means "not answered", pass it in missing=. If it is a category, list the categories in order in levels=. '
    "If this is no item, leave it out with items= or exclude=."
)


def code_table(table: pd.DataFrame, levels: Any, missing: Any, locate: Callable[[int, int], str]) -> Answers:
    """Code a table with a column an item. `locate(item, visit)` names a row of the user's input."""
    names, kinds = table.columns.tolist(), table.dtypes.tolist()
    declared = _declared(levels, names)
    by_pattern = missing if isinstance(missing, Mapping) else {"*": missing} if as_list(missing) and names else {}
    absent = assigned({pattern: tuple(as_list(codes)) for pattern, codes in by_pattern.items()}, names, "missing")
    numeric = {kind for kind in set(kinds) if pd.api.types.is_numeric_dtype(kind)}
    words: dict[str, list[Level]] = {}  # text answers pass through the numeric coding as places in these lists
    converted = {}
    for j in (j for j, kind in enumerate(kinds) if kind not in numeric):
        name, blanks = names[j], absent.get(names[j], ())
        if isinstance(kinds[j], pd.CategoricalDtype) and kinds[j].ordered:
            declared.setdefault(name, tuple(plain(level) for level in kinds[j].categories if level not in blanks))
        text = table[name].astype(str).str.strip().where(table[name].notna())
        text = text.mask(text.isin([*NOTHING, *map(str, blanks)]) & ~text.isin(declared.get(name, ())))
        if any(isinstance(level, str) for level in declared.get(name, ())):
            places, distinct = pd.factorize(text)
            spelling = {str(level): level for level in declared[name]}
            words[name] = [spelling.get(word, word) for word in distinct]
            converted[name] = np.where(places < 0, np.nan, places)
        else:
            converted[name] = numbers(text, f'Item "{name}"', _NOT_A_NUMBER, partial(locate, j)).to_numpy(float)
    table = table.assign(**converted) if converted else table
    is_plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in set(kinds))
    values = (table.to_numpy() if is_plain else table.to_numpy(float, na_value=np.nan)).T
    for blanks in set(absent.values()):
        rows = np.array([absent.get(name) == blanks and name not in words for name in names])
        values = np.where(
            np.isin(values, [c for c in blanks if not isinstance(c, str)]) & rows[:, None], np.nan, values
        )

    answers = code_answers(values)
    answers = answers._replace(codes=widened(answers.codes, max(map(len, declared.values()), default=0)))
    checked = set()
    for j, name in enumerate(names):
        found = answers.levels[j]
        if name in declared:
            found = tuple(words[name][int(place)] for place in found) if name in words else found
            answers.codes[j] = recode(name, answers.codes[j], found, declared[name], "Add it to levels= or missing=.")
            answers.levels[j] = declared[name]
        elif (key := (found, absent.get(name) != ())) not in checked:
            _check_levels(name, *key, answers.codes[j], partial(locate, j))
            checked.add(key)
    return answers


def _declared(levels: Any, names: list[str]) -> dict[str, tuple[Level, ...]]:
    if levels is None:
        return {}
    declared = {}
    for pattern, values in (levels if isinstance(levels, Mapping) else {"*": levels}).items():
        ordered = tuple(map(plain, as_list(values)))
        if not 2 <= len(set(ordered)) == len(ordered):
            raise DataError(f"levels= must list two or more different categories in order, not {values!r}.")
        declared[pattern] = ordered
    return assigned(declared, names, "levels")


def _check_levels(
    item: str, levels: tuple[Level, ...], may_hide_codes: bool, codes: Ints, locate: Callable[[int], str]
) -> None:
    values = np.array(levels, float)
    wrong = np.isinf(values)
    usual = values[~wrong & (values != _USUAL_MISSING_CODES[:, None]).all(0)]
    if len(usual) and may_hide_codes:
        reach = 2 * max(usual[-1] - usual[0], 1)
        wrong |= (values < usual[0] - reach) | (values > usual[-1] + reach) | ((values < 0) & (usual[0] >= 0))
    for place in np.flatnonzero(wrong):
        rows = np.flatnonzero(codes == place)
        others = listing(map(plain, usual)) if len(usual) <= 6 else f"{plain(usual[0])} to {plain(usual[-1])}"
        if np.isinf(values[place]):
            row = locate(int(rows[0]))
            raise DataError(f'Item "{item}" has the value {levels[place]} ({row}). Correct it, or pass it in missing=.')
        raise DataError(
            f'Item "{item}" has the value {levels[place]} in {counted(len(rows), "row")} '
            f"(first: {locate(int(rows[0]))}), far from its other values {others}.\n"
            f'If {levels[place]} means "not answered", pass missing=[{levels[place]}]. If it is real, list the '
            f'categories in levels=, or say that the item has no such codes: missing={{"{item}": []}}.'
        )
