"""Decides what each item's categories are, and refuses values that are unlikely to be answers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import NOTHING, as_number, distinct_texts, not_a_number
from jirt.data.coding import UNSEEN, Answers, Level, Levels, code_answers, plain, recode, refuse_unknown, widened
from jirt.data.entries import MISSING, Entries, spans
from jirt.data.names import as_list, assigned
from jirt.data.recipe import Recipe
from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Ints

_CELLS_AT_ONCE = 1 << 17
_USUAL_MISSING_CODES = np.array([-9999, -999, -99, -9, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999])
_NOT_A_NUMBER = (
    'If it means "not answered", pass it in missing=. If it is a category, list the categories in order in levels=. '
    "If this is no item, name it in id=, time= or exclude=, or choose the items with items=."
)


class Scattered(NamedTuple):
    """The answers of a sparse design."""

    responses: pd.Series[Any]
    places: Entries  # in `responses`


Locate = Callable[[int, int], str]  # names the row of the user's input for an item and a visit


def code_table(
    table: pd.DataFrame | Scattered, names: list[str], recipe: Recipe, locate: Locate
) -> tuple[Answers, frozenset[str], dict[str, Levels]]:
    """Code a table with a column an item; also, which have declared categories, and each one's missing codes."""
    missing = recipe.missing
    declared: Any = recipe.levels if recipe.is_lenient else _declared(recipe.levels, names)
    by_pattern = missing if isinstance(missing, Mapping) else {"*": missing} if as_list(missing) and names else {}
    given = {pattern: tuple(map(plain, as_list(codes))) for pattern, codes in by_pattern.items()}
    absent = assigned(given, names, None if recipe.is_lenient else "missing")
    code = partial(_coded, declared, absent, recipe.is_lenient)
    answers = _by_entries(code, table, names, locate) if isinstance(table, Scattered) else code(table, names, locate)
    return answers, frozenset(declared), absent


def at_places(responses: pd.Series[Any], places: Ints) -> pd.DataFrame:
    """A column for each row of `places`, in which -1 is no answer."""
    is_numeric = pd.api.types.is_numeric_dtype(responses)
    values = responses.to_numpy(float, na_value=np.nan) if is_numeric else responses.to_numpy(object)
    table = pd.DataFrame(np.append(values, np.nan)[places].T, copy=False)
    return table.astype(responses.dtype) if isinstance(responses.dtype, pd.CategoricalDtype) else table


def _by_entries(code: Callable[..., Answers], table: Scattered, names: list[str], locate: Locate) -> Answers:
    """Items with about as many answers make one table, with each item's at the top of its column."""
    entries, levels = table.places, list[Levels]([()] * len(names))
    codes: Ints = np.full(entries.size, MISSING, np.int8)
    sizes = np.diff(entries.starts)
    for size in np.unique(bits := np.frexp(sizes)[1]):
        items = np.flatnonzero(bits == size)
        is_real = np.arange(sizes[items].max(initial=1)) < sizes[items, None]
        own, places = spans(entries.starts[items], sizes[items]), np.full(is_real.shape, -1, np.int32)
        places[is_real] = entries.values[own]

        def row(j: int, k: int, items: Ints = items) -> str:
            return locate(items[j], entries.visits[entries.starts[items[j]] + k])

        answers = code(at_places(table.responses, places), [names[j] for j in items], row)
        codes = widened(codes, max(map(len, answers.levels)))
        codes[own] = np.asarray(answers.codes)[is_real]
        for j, found in zip(items, answers.levels, strict=True):
            levels[j] = found
    return Answers(Entries.of(entries.items, entries.visits, codes, entries.shape), levels)


def _coded(
    declared: dict[str, Levels],
    absent: Mapping[str, Levels],
    is_lenient: bool,
    table: pd.DataFrame,
    names: list[str],
    locate: Locate,
) -> Answers:
    """Ordered categoricals are added to the `declared`."""
    kinds: list[Any] = table.dtypes.tolist()
    numeric = {kind for kind in set(kinds) if pd.api.types.is_numeric_dtype(kind)}
    answers = _numeric_answers(table, [j for j, kind in enumerate(kinds) if kind in numeric])
    codes, checked = np.asarray(answers.codes), set()
    for j, name in enumerate(names):
        own, found, blanks, row = codes[j], answers.levels[j], absent.get(name, ()), partial(locate, j)
        if kinds[j] not in numeric:
            if isinstance(kinds[j], pd.CategoricalDtype) and kinds[j].ordered and not is_lenient:
                said = {str(blank).casefold() for blank in blanks}
                declared.setdefault(
                    name, tuple(plain(one) for one in kinds[j].categories if str(plain(one)).casefold() not in said)
                )
            own, found = _text_answers(table.iloc[:, j], name, declared.get(name, ()), blanks, row)
        levels = tuple(level for level in found if level not in blanks) if blanks else found
        meant = [None if level in blanks else level for level in found] if levels != found else found
        if name in declared:
            remedy = UNSEEN if is_lenient else "Add it to levels= or missing=."
            refuse_unknown(name, own, meant, levels := declared[name], row, remedy)
        if levels != meant or kinds[j] not in numeric:
            codes = widened(codes, len(levels))
            codes[j], answers.levels[j] = recode(own, meant, levels), levels
        if name not in declared and (key := (levels, absent.get(name) != ())) not in checked:
            _check_levels(name, *key, codes[j], row)
            checked.add(key)
    return answers._replace(codes=codes)


def _numeric_answers(table: pd.DataFrame, columns: list[int]) -> Answers:
    """Many items at once, since a test may have thousands. The other columns are left without answers."""
    codes: Ints = np.full(table.shape[::-1], MISSING, np.int8)
    levels: list[Levels] = [()] * len(codes)
    step = max(1, _CELLS_AT_ONCE // len(table))
    for first in range(0, len(columns), step):
        own = columns[first : first + step]
        run = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
        part = table if len(own) == len(codes) else table.iloc[:, run]
        is_plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in part.dtypes.tolist())
        answers = code_answers((part.to_numpy() if is_plain else part.to_numpy(float, na_value=np.nan)).T)
        codes = widened(codes, max(map(len, answers.levels)))
        codes[run] = answers.codes
        for j, found in zip(own, answers.levels, strict=True):
            levels[j] = found
    return Answers(codes, levels)


def _text_answers(
    column: "pd.Series[Any]", item: str, declared: Levels, blanks: Levels, locate: Callable[[int], str]
) -> tuple[Ints, Levels]:
    """Text that is no number must be a declared category, whatever its case: the alphabet is no order."""
    places, texts = distinct_texts(column)
    words = {str(level).casefold(): level for level in declared} | {str(level): level for level in declared}
    nothing, meanings = {*NOTHING, *(str(blank).casefold() for blank in blanks)}, list[Any]()
    for place, text in enumerate(texts):
        word, number = words.get(text, words.get(text.casefold())), as_number(text)
        if word is None and (text in nothing or text.casefold() in nothing):
            meanings.append(None)
        elif word is None and number is None and not declared:
            row = locate(int(np.argmax(places == place)))
            raise DataError(f'Item "{item}" has the value "{text}" ({row}), {not_a_number(text, _NOT_A_NUMBER)}')
        else:
            meanings.append(word if word is not None else text if number is None else plain(number))
    found = tuple(sorted({*meanings} - {None}, key=lambda level: (isinstance(level, str), level)))
    return recode(places, meanings, found), found


def _declared(levels: Any, names: list[str]) -> dict[str, Levels]:
    if levels is None:
        return {}
    declared = {}
    for pattern, values in (levels if isinstance(levels, Mapping) else {"*": levels}).items():
        ordered = tuple(map(plain, as_list(values)))
        if isinstance(values, set | frozenset) or not 2 <= len(set(ordered)) == len(ordered):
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
