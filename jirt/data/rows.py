"""Which rows count, and whose visit each is: filters, ids, times and weights."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.cells import NOTHING, as_number, distinct_texts, numbers, stripped
from jirt.data.conventions import analysis_flag
from jirt.data.dates import as_dates, days_between
from jirt.data.names import as_list, column_named, row_name, row_numbers
from jirt.data.recipe import Recipe
from jirt.data.table import one_value_each
from jirt.errors import DataError, counted, listing
from jirt.numerics.arrays import Bools, Floats, Ints

TIME_NAMES = re.compile(r"(a?visit|time(point)?|week|day|month|year|wave|occasion|date|session)s?(_?n(um)?)?", re.I)
_LISTED = 12  # rows that a remedy spells out


def filtered(table: pd.DataFrame, where: Mapping[str, Any], drop: Any) -> tuple[pd.DataFrame, list[str]]:
    """And notes."""
    notes = []
    if rows := as_list(drop):
        names = row_numbers(table.index)
        wanted = rows if names.dtype.kind in "iu" else list(map(str, rows))
        if absent := [row for row, name in zip(rows, wanted, strict=True) if name not in names]:
            raise DataError(f"drop= names the row {absent[0]!r}, which the table lacks. Rows count from 1.")
        if (table := table[~names.isin(wanted)]).empty:
            raise DataError("drop= leaves no row.")
    for name, wanted in where.items():
        column = table[column_named(table, name, "where")]
        places, texts = distinct_texts(column)
        values = {_meaning(one, column.dtype.kind in "iuf") for one in as_list(wanted) or [None]}
        found = list(map(_meaning, [*texts, None]))
        keep = np.array([one in values for one in found])[places]
        if unmet := len(values.difference(found)):
            notes.append(f'where= lists {counted(unmet, "value")} of "{name}" that no row has. Check the spelling.')
        if not keep.any():
            present = listing(dict.fromkeys(map(repr, [*texts, *[""] * bool((places < 0).any())])))
            raise DataError(f'where= leaves no row: "{name}" has {present}, not {listing(map(repr, as_list(wanted)))}.')
        table = table if keep.all() else table[keep]
    return table, notes


def _meaning(value: Any, is_numeric: bool = False) -> Any:
    """Equal for 1, 1.0 and "1", but not for "01" unless the column is numeric."""
    text = "" if value is None else str(value).strip()
    number = None if re.match(r"\d{16}" if is_numeric else r"0\d|\d{16}", text) else as_number(text)
    return None if text in NOTHING else text if number is None else number


def dropping(table: pd.DataFrame, wrong: Bools, dropped: Any) -> str:
    """The option that leaves these rows out, or the way to."""
    if wrong.sum() > _LISTED or not table.index.is_unique:
        return "leave those rows out with where=, or before reading"
    rows = [*as_list(dropped), *row_numbers(table.index[wrong]).tolist()]
    return f"pass drop={json.dumps(rows, default=int)}"


def refuse_gaps(table: pd.DataFrame, absent: Bools, what: str, dropped: Any) -> None:
    if absent.any():
        raise DataError(
            f"{what} has no value in {counted(absent.sum(), 'row')} (first: "
            f"{row_name(table.index, int(absent.argmax()))}). Fill them in, or {dropping(table, absent, dropped)}."
        )


def with_clean_ids(table: pd.DataFrame, ids: list[str], dropped: Any) -> pd.DataFrame:
    for name in ids:
        column = table[name]
        if column.dtype.kind in "iu" and isinstance(column.dtype, np.dtype):
            continue
        if column.dtype.kind == "O":
            if (bare := stripped(column)) is not column:
                table, column = table.assign(**{name: bare.array}), bare
            if len(table) > 2 and str(column.iloc[-1]).lower() in ("total", "sum", "mean", "average"):
                last = dropping(table, np.arange(len(table)) == len(table) - 1, dropped)
                raise DataError(f'The last row has the id "{column.iloc[-1]}", so it sums up the others: {last}.')
        refuse_gaps(table, np.asarray(column.array.isna()), f'The id column "{name}"', dropped)
        if column.dtype.kind == "f" and ((values := column.to_numpy(float)) == values.clip(-9e15, 9e15).round()).all():
            table = table.assign(**{name: values.astype(np.int64)})
    return table


def with_times(table: pd.DataFrame, recipe: Recipe) -> tuple[pd.DataFrame, str, str]:
    """With a column of times as numbers; its name; and the format of any dates, which give days since the origin or
    each subject's first row.
    """
    time, origin, form = str(recipe.time), recipe.origin, ""
    column, what = table[time], f'The time column "{time}"'
    _refuse_missing_codes(table, time, what, recipe)
    if column.dtype.kind == "m":
        times, form = column.dt.total_seconds().to_numpy() / 86400, "any"
    elif (dates := as_dates(column, what, recipe.date_format)) is not None:
        refuse_gaps(table, np.isnan(dates.days), what, recipe.drop)
        starts = dates if origin is None else as_dates(table[str(origin)], f'The origin "{origin}"', dates.form)
        if starts is None:
            raise DataError(f'origin="{origin}" must be a column of dates, such as that of the first dose.')
        firsts = pd.Series(starts.days).groupby(numbered(table, as_list(recipe.id))).transform("min").to_numpy()
        refuse_gaps(table, np.isnan(firsts), f'The origin "{origin}"', recipe.drop)
        times, form = days_between(firsts, dates.days), dates.form
    elif origin is not None:
        raise DataError(f'origin= is for dates, but "{time}" holds none. Leave it out.')
    else:
        given = numbers(column, what, "Give times as numbers, such as weeks, or as dates such as 2024-02-01.")
        table, times = (
            table if given is column else table.assign(**{time: given}),
            given.to_numpy(float, na_value=np.nan),
        )
    refuse_gaps(table, ~np.isfinite(times), what, recipe.drop)
    if not form:
        return table, time, form
    time = "days" if "days" not in table else f"{time} in days"
    return table.assign(**{time: times}), time, form


def _refuse_missing_codes(table: pd.DataFrame, name: str, what: str, recipe: Recipe) -> None:
    codes = [] if isinstance(recipe.missing, Mapping) else as_list(recipe.missing)
    if codes and table[name].dtype.kind in "iuf" and (absent := table[name].isin(codes).to_numpy(bool)).any():
        raise DataError(
            f"{what} has the missing code {table[name][absent].iloc[0]:g} in "
            f"{row_name(table.index, int(absent.argmax()))}. Fill it in, or {dropping(table, absent, recipe.drop)}. "
            "If it is a real value here, give missing= as a dict by item."
        )


def numbered(table: pd.DataFrame, columns: list[str], group: Ints | None = None) -> Ints:
    """Number the distinct combinations of `group` and `columns` as they first appear, or with neither, the rows."""
    for name in columns:
        values = table[name].array
        if values.dtype.kind in "iuf" and (quick := _numbered_in_order(np.asarray(values), group)) is not None:
            group = quick
            continue
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        group = codes if group is None else pd.factorize(group * len(table) + codes)[0]
    return np.arange(len(table)) if group is None else group


def _numbered_in_order(values: Any, group: Ints | None) -> Ints | None:
    """With no hashing, if the rows are sorted."""
    is_next = np.zeros(len(values) - 1, bool) if group is None else group[1:] > group[:-1]
    if not (is_next | (values[1:] >= values[:-1])).all() or (group is not None and (group[1:] < group[:-1]).any()):
        return None
    return np.append(False, is_next | (values[1:] > values[:-1])).cumsum()


def refuse_repeats(table: pd.DataFrame, keys: list[str], group: Ints, has_time: bool, dropped: Any) -> None:
    if (group[1:] > group[:-1]).all() or not (repeats := pd.Index(group).duplicated()).any():
        return
    second = int(repeats.argmax())
    first = int(np.argmax(group == group[second]))
    shared = ", ".join(f"{name} = {table[name].iloc[second]}" for name in keys)
    others = [name for name in table.columns.tolist()[:200] if name not in keys]
    times = [name for name in others if TIME_NAMES.fullmatch(name)] * (not has_time)
    remedies = [f'If they are visits, pass time="{times[0]}".' if times else "If they are visits, name a time= column."]
    remedies = [] if has_time else remedies
    if flag := analysis_flag(others):
        remedies.append(f'To keep the rows that were analysed, add "{flag}": "Y" to where=.')
    elif repeats.sum() > _LISTED and (column := _telling_apart(table, others, numbered(table, times[:1], group))):
        remedies.append(f'"{column}" tells them apart: add it to id= if it names subjects, or pass it as item=.')
    else:
        remedies.append("If different subjects share an id, give id= several columns.")
    if repeats.sum() <= _LISTED:
        remedies.append(f"To keep only the first, {dropping(table, repeats, dropped)}.")
    more = f", and {repeats.sum() - 1:,} more rows repeat an earlier one" * bool(repeats.sum() > 2)
    raise DataError(
        f"Two rows have {shared} ({row_name(table.index, first)} and {row_name(table.index, second)}){more}. "
        + " ".join(remedies)
    )


def _telling_apart(table: pd.DataFrame, columns: list[str], group: Ints) -> str | None:
    """The column with the fewest values that does so for nearly all rows."""
    table, group = table.iloc[:50_000], pd.factorize(group[:50_000])[0]
    repeats = len(group) - 1 - group.max()
    helpful = [name for name in columns if len(group) - 1 - numbered(table, [name], group).max() < repeats / 20]
    return min(helpful, key=lambda name: table[name].nunique(), default=None)


def row_weights(table: pd.DataFrame, recipe: Recipe, subject: Ints) -> Floats:
    """Each row's subject's weight, which any of their rows may give."""
    name, dropped, what = str(recipe.weights), recipe.drop, f'The weight "{recipe.weights}"'
    _refuse_missing_codes(table, name, what, recipe)
    column = numbers(table[name], what, "Correct it.")
    own, conflict = one_value_each(column, subject)
    given, weights = column.to_numpy(float, na_value=np.nan), own.to_numpy(float, na_value=np.nan)[subject]
    refuse_gaps(table, np.isnan(weights), what, dropped)

    def refused(row: int, rule: str) -> DataError:
        return DataError(f"{what} is {given[row]:g} in {row_name(table.index, row)}, {rule}. Correct it.")

    if (wrong := (given < 0) | np.isinf(given)).any():
        raise refused(int(wrong.argmax()), "but a weight is a finite number, 0 or more")
    if conflict is not None:
        raise refused(conflict, "unlike an earlier row of that subject. A weight is one number a subject")
    if not weights.any():
        raise DataError(f"{what} is 0 for every subject. Check weights=.")
    return weights


def id_notes(table: pd.DataFrame, ids: list[str]) -> list[str]:
    distinct = {name: pd.Series(table[name].unique()).astype(str) for name in ids if table[name].dtype.kind == "O"}
    alike = [name for name, own in distinct.items() if own.str.lower().duplicated().any()]
    return [f'Some ids in "{name}" differ only in case, and were taken for different subjects.' for name in alike]
