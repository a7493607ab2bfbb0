"""Wide and long tables to a row a visit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.answers import Scattered, at_places
from jirt.data.coding import plain
from jirt.data.conventions import nonmem_flags, observed
from jirt.data.doses import has_dose_columns
from jirt.data.entries import Codes, Entries, is_sparse
from jirt.data.names import columns_of, natural_order, refuse_other_cases, row_name
from jirt.data.rows import numbered, refuse_gaps, refuse_repeats
from jirt.data.source import refuse_too_large
from jirt.data.table import InputRows, one_value_each
from jirt.errors import DataError
from jirt.numerics.arrays import Ints

_DOSE_COLUMNS = ("EVID", "MDV", "AMT", "RATE", "II", "ADDL", "CMT", "SS")
# From the names that could be items to the items' own, in order.
Choose = Callable[[list[str]], dict[str, str]]


class Keys(NamedTuple):
    ids: list[str]
    times: list[str]  # none or one, after the dates that it came from
    dropped: Any  # rows, as the user gave them

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.ids, *self.times]))


class Arranged(NamedTuple):
    items: list[str]
    answers: pd.DataFrame | Scattered  # a column an item
    visits: pd.DataFrame
    subject: Ints
    unusable: dict[str, str]
    input_rows: InputRows


def wide(table: pd.DataFrame, keys: Keys, choose: Choose) -> Arranged:
    headers, taken = table.columns.tolist(), keys.columns
    markers = _DOSE_COLUMNS if has_dose_columns(table) else ()
    chosen = choose([name for name in headers if name not in taken and name.upper() not in markers])
    subject = numbered(table, keys.ids)
    refuse_repeats(table, taken, numbered(table, keys.times[-1:], subject), bool(keys.times), keys.dropped)
    answers, visits = (columns_of(table, own) for own in (list(chosen), [one for one in headers if one not in chosen]))
    scattered = _scattered(answers)
    refuse_too_large(len(table), len(chosen), scattered and len(scattered.responses))
    return Arranged(list(chosen.values()), scattered or answers, visits, subject, {}, InputRows(table.index, None))


def long(
    table: pd.DataFrame, keys: Keys, item: str, response: str, choose: Choose, check: Callable[[Any, list[str]], None]
) -> Arranged:
    """`check` sees the rows and the names of the chosen items."""
    table = observed(table)
    place, distinct = pd.factorize(table[item].array)
    found = [str(plain(name)) for name in distinct.tolist()]
    is_nameless = np.array([not name for name in [*found, ""]])[place]
    refuse_gaps(table, is_nameless & table[response].notna().to_numpy(), f'The item column "{item}"', keys.dropped)
    refuse_too_large(0, len(found))
    chosen = choose(sorted(set(found) - {""}, key=natural_order))
    names = list(dict.fromkeys(chosen.values()))
    refuse_other_cases(names, f'The item column "{item}"')
    places = {name: k for k, name in enumerate(names)}
    place = np.array([*(places[chosen[name]] if name in chosen else -1 for name in found), -1])[place]
    if (place < 0).any():
        table, place = table[place >= 0], place[place >= 0]
    if not len(table):
        raise DataError("No row holds an answer to the chosen items. Check items=, where= and any MDV or EVID column.")
    check(table, list(chosen))
    visit = numbered(table, keys.times[-1:], numbered(table, keys.ids))
    shape, rows = (len(names), int(visit.max()) + 1), np.arange(len(table), dtype=np.int32)
    source: Codes
    if is_sparse(shape[0] * shape[1], len(table)):
        source = Entries.of(place, visit, rows, shape)
        has_repeats = not np.diff(np.sort(visit * len(names) + place)).all()
    else:
        source = np.full(shape, -1, np.int32)
        source[place, visit] = rows
        has_repeats = bool(np.count_nonzero(source >= 0) < len(table))
    if has_repeats:
        repeated = table.drop(columns=response), [*keys.columns, item], visit * len(names) + place
        refuse_repeats(*repeated, bool(keys.times), keys.dropped)
    some = np.empty(shape[1], np.int32)  # a row of each visit
    some[visit] = rows
    columns, unusable, taken = {}, {}, {item, response, *nonmem_flags(table)}
    for name in (name for name in table.columns.tolist() if name not in taken):
        values, conflict = (
            (table[name].iloc[some], None) if name in keys.columns else one_value_each(table[name], visit)
        )
        if conflict is None:
            columns[name] = values.array
        else:
            unusable[name] = f"It has more than one value within a visit ({row_name(table.index, conflict)})."
    answers = Scattered(table[response], source) if isinstance(source, Entries) else at_places(table[response], source)
    visits = pd.DataFrame(columns)
    return Arranged(names, answers, visits, numbered(visits, keys.ids), unusable, InputRows(table.index, source))


def _scattered(answers: pd.DataFrame) -> Scattered | None:
    """From pandas' sparse columns, if few of their cells hold an answer."""
    kinds = set(answers.dtypes.tolist())
    if not kinds or not all(isinstance(kind, pd.SparseDtype) and pd.isna(kind.fill_value) for kind in kinds):
        return None
    columns: list[Any] = [column.array for _, column in answers.items()]
    starts = np.cumsum([0, *(len(column.sp_values) for column in columns)])
    if not is_sparse(answers.size, starts[-1]):
        return None
    visits = np.concatenate([column.sp_index.indices for column in columns])
    responses = pd.Series(np.concatenate([column.sp_values for column in columns]))
    return Scattered(responses, Entries(starts, visits, np.arange(len(visits), dtype=np.int32), len(answers)))
