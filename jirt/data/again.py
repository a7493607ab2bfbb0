"""Reads another table as a fit's own was read."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import pandas as pd

from jirt.data.arrange import Choose
from jirt.data.coding import Level
from jirt.data.names import as_list, matching, spelling
from jirt.data.read import read_as
from jirt.data.recipe import Recipe
from jirt.data.source import array_names, opened
from jirt.data.table import Data
from jirt.data.value_labels import relabelled
from jirt.errors import DataError, listing, suggestion

_OPTIONS = (
    "id",
    "time",
    "origin",
    "items",
    "item",
    "response",
    "where",
    "drop",
    "exclude",
    "missing",
    "weights",
    "doses",
    "sheet",
)


def read_like(
    source: Any, like: Data, levels: Mapping[str, tuple[Level, ...]], needs_time: bool, options: Mapping[str, Any]
) -> Data:
    """`levels` has the fit's items, with none for those that are numbers. `options` replace those that `like` had."""
    for name in options.keys() - {*_OPTIONS}:
        hint = suggestion(name, _OPTIONS, "options")
        raise DataError(f"{name}= is no option here: the categories are the fit's. {hint}")
    categories = {item: own for item, own in levels.items() if own}
    recipe = replace(like.recipe, **options, levels=categories, is_lenient=True)
    is_file = isinstance(source, str | os.PathLike | io.IOBase)
    found = opened(source, (recipe if is_file else replace(recipe, levels=None)).hints, recipe.sheet)
    table = _respelt(found.table, like)
    if len(table) == 1 and "id" not in options:  # one row needs no name
        absent = [name for name in like.id if name not in table and spelling(like.time, table.columns)]
        table = table.assign(**dict.fromkeys(absent, 1)) if absent else table
    recipe = _for_table(recipe, table, like, options)
    if needs_time and recipe.time is None and not spelling("DV", table.columns):
        raise DataError(
            f'The table lacks the fit\'s time column, "{like.recipe.time}". Add it, or name another in time=.'
        )
    found = relabelled(found._replace(table=table), like.recipe.labels, like.items)
    data = read_as(found, recipe, _chooser(like, levels, recipe))
    if data.date and like.time and not like.date:
        raise DataError(
            f'"{data.date}" holds dates or durations, but the fit\'s times were numbers. Give them in that unit.'
        )
    if len(data.items) == len(levels):
        return data
    present = set(data.items)
    absent = [item for item in levels if item not in present]
    return replace(data, notes=(*data.notes, f"Items that the table lacks count as not answered: {listing(absent)}."))


def _respelt(table: pd.DataFrame, like: Data) -> pd.DataFrame:
    """An array's columns are the items in their order, and other headers take the case that they had."""
    headers = table.columns.tolist()
    if headers[0] == "item1" and headers == array_names(len(like.items)) and set(headers).isdisjoint(like.items):
        return table.set_axis(list(like.items), axis=1)
    absent = {name.casefold(): name for name in {*like.visits.columns.tolist()}.difference(headers)}
    spelt = [absent.pop(name.casefold(), name) for name in headers] if absent else headers
    return table if spelt == headers else table.set_axis(spelt, axis=1)


def _for_table(recipe: Recipe, table: pd.DataFrame, like: Data, options: Mapping[str, Any]) -> Recipe:
    """Without the columns that the table lacks, where it can do without them."""
    headers = table.columns.tolist()

    def has(*roles: str) -> bool:
        names = [name for role in roles if role not in options for name in as_list(getattr(recipe, role))]
        return all(spelling(name, headers) for name in names)

    changes: dict[str, Any] = {} if has("item", "response") else {"item": None, "response": None}
    if not has("time"):
        changes |= {"time": like.time if like.time in headers else None, "origin": None, "date_format": ""}
    if not has("id") and changes.get("time", recipe.time) is None and changes.get("item", recipe.item) is None:
        changes["id"] = None
    flags = {name: own for name, own in like.recipe.where.items() if spelling(name, headers)}
    return replace(recipe, **changes, where=flags | dict(options.get("where") or {}))


def _chooser(like: Data, levels: Mapping[str, tuple[Level, ...]], recipe: Recipe) -> Choose:
    def choose(names: list[str]) -> dict[str, str]:
        left_out = set(matching(recipe.exclude, names, None))
        names = [name for name in names if name not in left_out]
        chosen = {name: name for name in names if name in levels}
        if others := [name for name in names if name not in chosen and name not in like.visits]:
            absent = {item.casefold(): item for item in like.items if item not in chosen}
            chosen |= {name: absent.pop(name.casefold()) for name in others if name.casefold() in absent}
            _refuse_strangers([name for name in others if name not in chosen], absent, like, recipe)
        if not (chosen := {name: item for name, item in chosen.items() if item in levels}):
            raise DataError(
                f"The table has none of the fit's items ({listing(levels)}), but {listing(names)}. Rename them."
            )
        return chosen

    return choose


def _refuse_strangers(names: list[str], absent: Mapping[str, str], like: Data, recipe: Recipe) -> None:
    """An item that is misspelt must not pass for one that was not answered."""
    is_long = recipe.item is not None
    meant = names if recipe.items is None and is_long else matching(recipe.items, names, None)
    near = {name: get_close_matches(name.casefold(), absent, 1, 0.6) for name in names[:50] if absent}
    for name in [*meant, *filter(near.get, names[:50])]:
        hint = f' Did you mean "{absent[near[name][0]]}"?' if near.get(name) else ""
        raise DataError(
            f'The fit has no item "{name}"; its items are {listing(like.items)}.{hint} '
            "Rename it, or name it in exclude=."
        )
