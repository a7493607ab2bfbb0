"""`jirt.read`: wide and long tables to `Data`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.data import arrange, conventions, rows, value_labels
from jirt.data.answers import code_table
from jirt.data.arrange import Arranged, Choose, Keys
from jirt.data.coding import Level, recode
from jirt.data.doses import Doses, dose_rows
from jirt.data.entries import Entries, given
from jirt.data.files import Opened
from jirt.data.names import Names, as_list, column_named, matching, spelling
from jirt.data.recipe import Recipe
from jirt.data.regimens import dosed, with_dose_rows
from jirt.data.screening import refuse_keys, screened_for_totals
from jirt.data.source import opened
from jirt.data.table import Data
from jirt.errors import DataError, counted, listing

_ROW_NAMES = re.compile(r"column 1|Unnamed: 0")  # as R and pandas write them


def read(
    source: Any,
    *,
    id: Names | None = None,
    time: str | int | None = None,
    items: Names | None = None,
    item: str | int | None = None,
    response: str | int | None = None,
    where: Mapping[str, Any] | None = None,
    drop: Any = None,
    exclude: Names | None = None,
    levels: Sequence[Level] | Mapping[str, Sequence[Level]] | None = None,
    missing: Level | Sequence[Level] | Mapping[str, Sequence[Level]] | None = None,
    reverse: Names | None = None,
    reference: Mapping[str, Any] | None = None,
    weights: str | int | None = None,
    origin: str | int | None = None,
    doses: Doses | Sequence[Doses] | None = None,
    sheet: str | int | None = None,
) -> Data:
    """Read answers from a file (text, Excel, Parquet, SPSS, Stata or SAS), a data frame or an array.

    A NONMEM table needs no options.

    Args:
        id: the column, or columns, that name the subject. Without one, each row is a subject.
        time: the column of numbers or dates that tells a subject's visits apart.
        items: names, or patterns in which only `*` is special. By default, every column that no other option names.
        item, response: in a long table, the columns with the item's name and the answer.
        where: keep the rows whose columns have these values, as in `{"flag": "Y", "site": [1, 2]}`.
        drop: rows to leave out, numbered as errors number them.
        exclude: items to leave out.
        levels: the categories from low to high, for all items or as a dict by item name or pattern.
        missing: values that mean "not given", for all columns or as a dict by item name or pattern.
        reverse: items whose categories run from high to low.
        reference: the reference level of factors, as in `{"arm": "placebo"}`.
        weights: the column of subjects' weights: counts if they are whole numbers, and otherwise sampling weights.
        origin: the column of dates from which days are counted. By default, each subject's first date.
        doses: for an ODE, `jirt.Doses(...)` or a list of them. By default, the dose rows of a NONMEM table.
        sheet: the Excel sheet, if several could be meant.
    """
    for name, option in [("where", where), ("reference", reference)]:
        if not isinstance(option, Mapping | None):
            raise DataError(f'{name}= must be a dict by column, as in {{"arm": "placebo"}}; not {option!r}.')
    recipe = Recipe(
        id=id,
        time=time,
        origin=origin,
        items=items,
        item=item,
        response=response,
        where=where or {},
        drop=drop,
        exclude=exclude,
        levels=levels,
        missing=missing,
        reverse=reverse,
        reference=reference or {},
        weights=weights,
        doses=doses,
        sheet=sheet,
    )
    return read_as(opened(source, recipe.hints, sheet), recipe)


def read_as(found: Opened, recipe: Recipe, known: Choose | None = None) -> Data:
    """With `known` to pick a fit's items, nothing is screened, so that no row has a say in another's fate."""
    whole, recipe, comments = conventions.as_nonmem(found.table, recipe)
    if known is None:
        conventions.refuse_unnamed_cdisc(whole, recipe)
    records, unmet = rows.filtered(whole, value_labels.where_in_codes(recipe.where, found.labels), recipe.drop)
    recipe = _in_headers(recipe, records)
    records, keys, recipe, notes = _keyed(records, recipe)
    notes += unmet + (rows.id_notes(records, keys.ids) if len(records) > 1 else [])
    table = records if (is_event := dose_rows(records)) is None else records[~is_event]
    if table.empty:
        raise DataError("Every row is a dose or another event, so there is no visit. Check where= and EVID.")
    named = {str(name).strip().casefold() for name in as_list(recipe.items)}
    arranged = _arranged(table, keys, recipe, known or _chooser(recipe, named), named)
    if not arranged.items and (recipe.items is None or as_list(recipe.items)):
        raise DataError(f"No column is left for the items. The columns are {listing(table.columns, 12)}.")
    data = _coded(arranged, keys, recipe, found, (*found.notes, *comments, *notes))
    if known is None:
        kept = [name for name in data.items if name.casefold() in named]
        data = replace(data, notes=(*data.notes, *screened_for_totals(data, kept)))
    if recipe.weights is not None:
        data = weighted(data, str(recipe.weights))
    return with_dose_rows(data, records, is_event, whole) if recipe.doses is None else dosed(data, recipe.doses)


def _in_headers(recipe: Recipe, table: pd.DataFrame) -> Recipe:
    """With columns named as the table spells them."""
    single = {role: getattr(recipe, role) for role in ("time", "origin", "item", "response", "weights")}
    named: Any = {role: column_named(table, name, role) for role, name in single.items() if name is not None}
    return replace(recipe, id=[column_named(table, name, "id") for name in as_list(recipe.id)], **named)


def _keyed(table: pd.DataFrame, recipe: Recipe) -> tuple[pd.DataFrame, Keys, Recipe, list[str]]:
    """With clean ids, times and weights; and notes."""
    ids, times, notes = as_list(recipe.id), as_list(recipe.time), []
    if times and not ids:
        raise DataError(f'time="{recipe.time}" needs id= as well, to tell whose visits these are.')
    if recipe.origin is not None and not times:
        raise DataError("origin= needs a column of dates in time=.")
    table = rows.with_clean_ids(table, ids, recipe.drop)
    if recipe.weights is not None:
        weights = rows.row_weights(table, recipe, subject := rows.numbered(table, ids))
        table = table.assign(**{str(recipe.weights): weights})[weights > 0]
        if count := len(np.unique(subject[weights == 0])):
            notes.append(f"Left out {counted(count, 'subject')} with a weight of 0.")
    if times:
        table, time, form = rows.with_times(table, recipe)
        recipe = replace(recipe, date_format=form)
        if time != times[0]:
            start = recipe.origin or "each subject's first date (origin= can name another)"
            notes.append(
                f'Time is "{time}", counted from {start}.'
                if table[times[0]].dtype.kind != "m"
                else f'Time is "{time}".'
            )
            times.append(time)
    return table, Keys(ids, times, recipe.drop), recipe, notes


def _chooser(recipe: Recipe, named: set[str]) -> Choose:
    def choose(names: list[str]) -> dict[str, str]:
        left_out = set(matching(recipe.exclude, names, "exclude"))
        if recipe.items is not None:
            names = matching(recipe.items, names, "items")
        if recipe.item is None:
            used = [
                recipe.origin,
                recipe.weights,
                *recipe.where,
                *recipe.reference,
                *filter(_ROW_NAMES.fullmatch, names[:1]),
            ]
            left_out |= {spelling(name, names) or "" for name in used if name and str(name).casefold() not in named}
            refuse_keys([name for name in names if name not in left_out and name.casefold() not in named])
        return {name: name for name in names if name not in left_out}

    return choose


def _arranged(table: pd.DataFrame, keys: Keys, recipe: Recipe, choose: Choose, named: set[str]) -> Arranged:
    item, response = recipe.item, recipe.response

    def check(chosen: pd.DataFrame, items: list[str]) -> None:
        doubtful = [name for name in items if name.casefold() not in named and not recipe.is_lenient]
        conventions.refuse_derived(chosen, None if item is None else str(item), doubtful, recipe)

    if item is None and response is None:
        if recipe.items is None or as_list(recipe.items):
            check(table, [])
            table = conventions.observed(table) if "DV" in conventions.by_capitals(table) else table
        return arrange.wide(table, keys, choose)
    if item is None or response is None or not keys.ids:
        raise DataError("A long table needs all of id=, item= (the item's name) and response= (the answer).")
    return arrange.long(table, keys, str(item), str(response), choose, check)


def _coded(arranged: Arranged, keys: Keys, recipe: Recipe, found: Opened, notes: tuple[str, ...]) -> Data:
    names, labels, coding = arranged.items, found.labels, recipe
    if labels:
        own = labels.get(str(recipe.response))
        labels = {**labels, **dict.fromkeys(names, own)} if own else labels
        coding = value_labels.answers_in_codes(recipe, labels, names)
    answers, declared, absent = code_table(arranged.answers, names, coding, arranged.input_rows.name)
    for name in (turned := matching(recipe.reverse, names, "reverse")):
        j = names.index(name)
        codes = given(answers.codes, j)[1] if isinstance(answers.codes, Entries) else answers.codes[j]
        codes[:] = recode(codes, answers.levels[j], answers.levels[j][::-1])
        answers.levels[j] = answers.levels[j][::-1]
    is_by_item = isinstance(recipe.missing, Mapping)
    data = Data(
        tuple(names),
        tuple(answers.levels),
        answers.codes,
        arranged.visits,
        tuple(keys.ids),
        keys.times[-1] if keys.times else None,
        arranged.subject,
        {column_named(arranged.visits, name, "reference"): level for name, level in recipe.reference.items()},
        arranged.unusable,
        () if is_by_item else tuple(as_list(recipe.missing)),
        input_rows=None if recipe.item is None else arranged.input_rows,
        reverse=tuple(turned),
        declared=declared,
        notes=notes,
        recipe=Recipe(
            **{role: getattr(recipe, role) for role in ("id", "time", "origin", "item", "response", "date_format")},
            labels={name: own for name, own in labels.items() if name not in keys.columns},
            items=_texts(recipe.items),
            exclude=_texts(recipe.exclude),
            where={name: as_list(own) for name, own in recipe.where.items() if conventions.is_row_flag(str(name))},
            missing=absent if is_by_item or labels else as_list(recipe.missing),
        ),
    )
    if labels:
        value_labels.refuse_non_answers(data, labels, recipe.levels)
        return value_labels.with_factors(data, labels)
    return data


def _texts(names: Names | None) -> list[str] | None:
    return None if names is None else list(map(str, as_list(names)))


def weighted(data: Data, column: str) -> Data:
    """Sampling weights get a mean of 1, so that the subjects count for as many as they are."""
    weights = np.empty(data.n_subjects)
    weights[data.subject] = data.visits[column].to_numpy(float)
    is_sampled = bool((weights != weights.round()).any())
    if is_sampled:
        return replace(data, weights=weights / weights.mean(), is_sampled=True)
    note = "The weights were taken as counts of subjects. If they are sampling weights, divide them by their mean."
    return replace(data, weights=weights, notes=data.notes + (note,) * bool(weights.min() > 10))
