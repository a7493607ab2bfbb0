"""Reads another table as a fit's own was read."""

from collections.abc import Mapping
from dataclasses import fields, replace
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
from jirt.errors import DataError, listing, suggestion

_OPTIONS = [
    field.name for field in fields(Recipe) if field.name not in ("levels", "reverse", "reference", "is_lenient")
]


def read_like(source: Any, like: Data, levels: Mapping[str, tuple[Level, ...]], options: Mapping[str, Any]) -> Data:
    """`levels` has the fit's items, with none for those that are numbers. `options` replace those that `like` had."""
    for name in options.keys() - {*_OPTIONS}:
        raise DataError(
            f"{name}= is no option here: the categories are the fit's. {suggestion(name, _OPTIONS, 'options')}"
        )
    recipe = replace(like.recipe, **options)
    found = opened(source, recipe.hints, recipe.sheet)
    table = _respelt(found.table, like)
    recipe = _for_table(recipe, table, like, options)
    recipe = replace(recipe, levels={item: own for item, own in levels.items() if own}, is_lenient=True)
    data = read_as(found._replace(table=table), recipe, _chooser(like, levels, recipe))
    if data.date and like.time and not like.date:
        raise DataError(
            f'"{data.date}" holds dates, but the fit\'s times were numbers. Give them in the unit of those.'
        )
    return data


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
        changes |= {"time": like.time if like.time in headers else None, "origin": None}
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
