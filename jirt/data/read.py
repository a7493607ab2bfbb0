"""`jirt.read`: wide and long tables to `Data`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.answers import code_table
from jirt.data.coding import Level, plain, recode
from jirt.data.doses import Doses, described, dose_rows, from_nonmem, own_columns, together
from jirt.data.source import Names, as_list, column_named, load, matching, numbers, row_name
from jirt.data.table import Data, InputRows, one_value_each
from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Ints

_VISITS = "If they are visits, name the column that tells them apart in time=."
_DOSE_COLUMNS = ("EVID", "MDV", "AMT", "RATE", "II", "ADDL", "CMT", "SS")


class _Arranged(NamedTuple):
    """Either layout, once it has a row a visit."""

    answers: pd.DataFrame  # a column an item
    visits: pd.DataFrame
    subject: Ints
    unusable: dict[str, str]
    input_rows: InputRows


def read(
    source: Any,
    *,
    id: Names | None = None,
    time: str | int | None = None,
    items: Names | None = None,
    item: str | int | None = None,
    response: str | int | None = None,
    where: Mapping[str, Any] | None = None,
    exclude: Names | None = None,
    levels: Sequence[Level] | Mapping[str, Sequence[Level]] | None = None,
    missing: Level | Sequence[Level] | Mapping[str, Sequence[Level]] | None = None,
    reverse: Names | None = None,
    reference: Mapping[str, Any] | None = None,
    doses: Doses | Sequence[Doses] | None = None,
) -> Data:
    """Read answers from a CSV file, a pandas data frame or an array.

    Args:
        id: the column, or columns, that name the subject. Without one, each row is a subject.
        time: the numeric column that tells a subject's visits apart.
        items: names, or patterns in which only `*` is special. By default, every column but `id` and `time`.
        item, response: in a long table, the columns with the item's name and the answer.
        where: keep the rows whose columns have these values, as in `{"flag": "Y", "site": [1, 2]}`.
        exclude: items to leave out.
        levels: the categories from low to high, for all items or as a dict by item name or pattern.
        missing: values that mean "not given", for all columns or as a dict by item name or pattern.
        reverse: items whose categories run from high to low.
        reference: the reference level of factors, as in `{"arm": "placebo"}`.
        doses: for an ODE, `jirt.Doses(...)` or a list of them. By default, the dose rows of a NONMEM table.
    """
    table = _filtered(whole := load(source, as_list(id)), where or {})
    ids = [column_named(table, name, "id") for name in as_list(id)]
    time = None if time is None else column_named(table, time, "time")
    table = _with_checked_keys(table, ids, time)
    keys, records = list(dict.fromkeys([*ids, *as_list(time)])), table
    if (is_event := dose_rows(table)) is not None and (table := table[~is_event]).empty:
        raise DataError("Every row is a dose or another event, so there is no visit. Check where= and EVID.")

    def choose(names: list[str]) -> list[str]:
        left_out = set(matching(exclude, names, "exclude"))
        return [name for name in (names if items is None else matching(items, names, "items")) if name not in left_out]

    if item is None and response is None:
        arranged = _wide(table, ids, keys, choose)
    elif item is None or response is None or not ids:
        raise DataError("A long table needs all of id=, item= (the item's name) and response= (the answer).")
    else:
        arranged = _long(
            table, ids, keys, column_named(table, item, "item"), column_named(table, response, "response"), choose
        )
    names = arranged.answers.columns.tolist()
    if not names and (items is None or as_list(items)):
        raise DataError(f"No column is left for the items. The columns are {listing(table.columns, 12)}.")
    answers = code_table(arranged.answers, levels, missing, arranged.input_rows.name)
    for name in (turned := matching(reverse, names, "reverse")):
        j = names.index(name)
        answers.codes[j] = recode(name, answers.codes[j], answers.levels[j], answers.levels[j][::-1], "")
        answers.levels[j] = answers.levels[j][::-1]
    data = Data(
        tuple(names),
        tuple(answers.levels),
        answers.codes,
        arranged.visits,
        tuple(ids),
        time,
        arranged.subject,
        {column_named(arranged.visits, name, "reference"): level for name, level in (reference or {}).items()},
        arranged.unusable,
        () if isinstance(missing, Mapping) else tuple(as_list(missing)),
        input_rows=arranged.input_rows if item is not None else None,
        reverse=tuple(turned),
    )
    if doses is not None:
        return dosed(data, doses)
    flags = [name for name in records.columns if name.upper() == "EVID"]
    if is_event is None and flags and records[flags[0]].isin([1, "1"]).any():
        return replace(data, dosing="The table has dose rows (EVID 1) but no column AMT. Rename the amounts' column.")
    if is_event is None or time is None:
        return data
    if not is_event.any():
        lost = "where= left out every dose row. Keep them, or pass doses=."
        return replace(data, dosing=lost if np.any(dose_rows(whole)) else None)
    try:
        return replace(data, dosing=from_nonmem(records, data.subject_keys(), time))
    except DataError as error:  # it matters only to an ODE
        return replace(data, dosing=str(error))


def dosed_like(data: Data, like: Data, is_design: bool) -> Data:
    """Without doses of its own, a table takes a regimen that its own columns describe. It is never just undosed."""
    if data.dosing is not None or like.dosing is None:
        return data
    # A design's rows are times to predict at, and need not be all the times of doses.
    if like.regimens and all(
        one.table is None and not (is_design and isinstance(one.time, str)) for one in like.regimens
    ):
        try:
            return dosed(data, like.regimens)
        except DataError as error:  # it matters only to an ODE
            return replace(data, dosing=str(error))
    return replace(data, dosing="The fit's data have doses, but this table has none. Pass doses=; amount=0 means none.")


def dosed(data: Data, doses: Any) -> Data:
    regimens = tuple(doses) if isinstance(doses, list | tuple) else (doses,)
    if not regimens or not all(isinstance(one, Doses) for one in regimens):
        raise DataError(
            'doses must be jirt.Doses(...) or a list of them, as in jirt.Doses(table, amount="mg", time="day").'
        )
    if data.time is None:
        raise DataError("doses= needs id= and time= as well.")
    for name in own_columns(regimens):
        data.covariate(name)
    parts = [described(one, data.visits, data.subject, data.subject_keys(), data.time) for one in regimens]
    return replace(data, dosing=together(parts), regimens=regimens)


def _filtered(table: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    for name, wanted in where.items():
        column = table[column_named(table, name, "where")]
        values = as_list(wanted) or [None]
        keep = column.isin(values) | (column.isna() & any(value is None or value == "" for value in values))
        if not keep.any():
            present, absent = listing(map(repr, column.unique().tolist())), listing(dict.fromkeys(map(repr, values)))
            raise DataError(f'where= leaves no row: "{name}" has {present}, not {absent}.')
        table = table[keep]
    return table


def _with_checked_keys(table: pd.DataFrame, ids: list[str], time: str | None) -> pd.DataFrame:
    if time is not None and not ids:
        raise DataError(f'time="{time}" needs id= as well, to tell whose visits these are.')
    for name in [*ids, *as_list(time)]:
        column = table[name]
        if name == time and not pd.api.types.is_numeric_dtype(column):
            remedy = "Give times as numbers with a decimal point, such as weeks since the first visit."
            column = numbers(column, f'The time column "{time}"', remedy)
            table = table.assign(**{name: column})
        absent = ~np.isfinite(column.array.to_numpy(float, na_value=np.nan)) if name == time else column.array.isna()
        if absent.any():
            raise DataError(
                f'The {"time" if name == time else "id"} column "{name}" has no value in '
                f"{counted(absent.sum(), 'row')} (first: {row_name(table.index, int(absent.argmax()))}). "
                "Fill them in, or drop those rows."
            )
    return table


def _numbered(table: pd.DataFrame, columns: list[str], group: Ints | None = None) -> Ints:
    """Number the distinct combinations of `group` and `columns` as they first appear, or with neither, the rows."""
    for name in columns:
        codes = pd.factorize(table[name].array)[0]
        group = codes if group is None else pd.factorize(group * len(table) + codes)[0]
    return np.arange(len(table)) if group is None else group


def _refuse_repeats(table: pd.DataFrame, keys: list[str], group: Ints, remedy: str) -> None:
    if np.bincount(group).max(initial=0) > 1:
        second = int(pd.Index(group).duplicated().argmax())
        first = int(np.argmax(group == group[second]))
        shared = ", ".join(f"{name} = {table[name].iloc[second]}" for name in keys)
        raise DataError(
            f"Two rows have {shared} ({row_name(table.index, first)} and {row_name(table.index, second)}). "
            f"{remedy} If different subjects share an id, give id= several columns. "
            "Otherwise drop the extra rows, as with where=."
        )


def _wide(table: pd.DataFrame, ids: list[str], keys: list[str], choose: Callable[[list[str]], list[str]]) -> _Arranged:
    markers = _DOSE_COLUMNS if dose_rows(table) is not None else ()
    names = choose([name for name in table.columns.tolist() if name not in keys and name.upper() not in markers])
    chosen = set(names)
    remedy = f"{_VISITS} If the table is long, pass item= and response=."
    subject = _numbered(table, ids)
    _refuse_repeats(table, keys, _numbered(table, keys[len(ids) :], subject), remedy)
    rest = [name for name in table.columns.tolist() if name not in chosen]
    return _Arranged(_columns(table, names), _columns(table, rest), subject, {}, InputRows(table.index, None))


def _columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """`table[names]`, but as a quick slice where the columns are adjacent."""
    headers = table.columns.tolist()
    first = headers.index(names[0]) if names else 0
    run = slice(first, first + len(names))
    return table.iloc[:, run] if headers[run] == names else table[names]


def _long(
    table: pd.DataFrame,
    ids: list[str],
    keys: list[str],
    item: str,
    response: str,
    choose: Callable[[list[str]], list[str]],
) -> _Arranged:
    flags = [
        name for name in table.columns if name.upper() in ("MDV", "EVID")
    ]  # NONMEM marks the rows that hold no answer
    for name in flags:
        table = table[numbers(table[name], f'The column "{name}"', "It must be 0 on answers.").fillna(0) == 0]
    place, distinct = pd.factorize(table[item])
    if (nameless := (place < 0) & table[response].notna().to_numpy()).any():
        raise DataError(
            f'The item column "{item}" has no value in {row_name(table.index, int(nameless.argmax()))}. '
            "Fill it in, or drop the row."
        )
    found = [str(plain(name)) for name in distinct]
    names = choose(sorted(set(found), key=_natural_order))
    place = np.append(pd.Index(names).get_indexer(pd.Index(found)), -1)[place]
    table, place = table[place >= 0], place[place >= 0]
    if not len(table):
        raise DataError("No row holds an answer to the chosen items. Check items=, where= and any MDV or EVID column.")
    visit = _numbered(table, keys)
    _refuse_repeats(table, [*keys, item], visit * len(names) + place, _VISITS)

    source = np.full((len(names), visit.max() + 1), -1, np.int32)
    source[place, visit] = np.arange(len(table))
    responses = table[response]
    given = (
        responses.to_numpy(float, na_value=np.nan)
        if pd.api.types.is_numeric_dtype(responses)
        else responses.to_numpy(object)
    )
    columns, unusable = {}, {}
    for name in table.columns.drop([item, response, *flags]):
        values, conflict = one_value_each(table[name], visit)
        if conflict is None:
            columns[name] = values.reset_index(drop=True)
        else:
            unusable[name] = f"It has more than one value within a visit ({row_name(table.index, conflict)})."
    answers = pd.DataFrame(np.append(given, np.nan)[source].T, columns=names)
    if isinstance(responses.dtype, pd.CategoricalDtype):
        answers = answers.astype(responses.dtype)
    visits = pd.DataFrame(columns)
    return _Arranged(answers, visits, _numbered(visits, ids), unusable, InputRows(table.index, source))


def _natural_order(name: str) -> list[int | str]:
    """Sorts q2 before q10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
