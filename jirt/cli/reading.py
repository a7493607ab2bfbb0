"""From the command's options to data."""

import argparse
import re
from dataclasses import replace
from typing import Any

from jirt.cli.models import value
from jirt.data.names import spelling
from jirt.data.read import read_as
from jirt.data.recipe import Recipe
from jirt.data.source import opened
from jirt.data.table import Data
from jirt.model.given import Given

_AS_GIVEN = ("id", "time", "origin", "items", "exclude", "item", "response", "drop", "reverse", "weights", "sheet")


def given(options: argparse.Namespace) -> dict[str, Any]:
    """The options of `jirt.read` that the command was given."""
    where: dict[str, list[Any]] = {}
    for name, text in options.where:
        where.setdefault(name, []).append(text)
    found = {name: getattr(options, name, None) for name in _AS_GIVEN}
    found |= {name: _by_item(getattr(options, name, None)) for name in ("levels", "missing")}
    found |= {"where": where or None, "reference": dict(getattr(options, "reference", [])) or None}
    return {name: option for name, option in found.items() if option is not None}


def data(options: argparse.Namespace, calibration: Any) -> Data:
    recipe = Recipe(**given(options))
    found = opened(options.file, recipe.hints, recipe.sheet)
    headers = found.table.columns.tolist()
    if recipe.items is None and recipe.item is None and not spelling("DV", headers):
        # A treatment arm is no item.
        used = {spelling(name, headers) for name in _covariates(options)} - {None, recipe.time, *(options.id or [])}
        recipe = replace(recipe, exclude=[*(options.exclude or []), *map(str, used)])
    if calibration and recipe.levels is None:
        levels = Given(calibration.item_params, "fixed").levels
        text = {item: own for item, own in levels.items() if own and isinstance(own[0], str) and item in headers}
        recipe = replace(recipe, levels=text)
    return read_as(found, recipe)


def _covariates(options: argparse.Namespace) -> list[str]:
    formulas = f"{options.treatment or ''} {options.covariates or ''}"
    names = (quoted or bare for quoted, bare in re.findall(r"`([^`]*)`|([^\W\d][\w.]*)", formulas))
    return [*options.varying, *filter(None, [options.visit]), *names]


def _by_item(values: list[Any] | None) -> Any:
    if not values or not all("=" in str(text) for text in values):
        return values
    pairs = (text.partition("=")[::2] for text in values)
    return {items: [value(one) for one in own.split(",") if one] for items, own in pairs}
