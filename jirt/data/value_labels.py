"""The value labels of SPSS and Stata. Items keep their codes, and covariates take the labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jirt.data.coding import plain
from jirt.data.files import ValueLabels
from jirt.data.names import as_list, assigned, spelling
from jirt.data.recipe import Recipe
from jirt.data.table import Data
from jirt.errors import DataError

_NO_ANSWER = re.compile(
    r"(do ?n.?t|do not) know|refus|not applicable|\bmissing\b|no (answer|response)|not (answered|asked|done)|^n/?a$",
    re.I,
)


def _codes(values: Any, labels: Mapping[Any, str]) -> list[Any]:
    codes = {label.strip().casefold(): plain(code) for code, label in labels.items()}
    return [
        codes.get(value.strip().casefold(), value) if isinstance(value, str) else value for value in as_list(values)
    ]


def where_in_codes(where: Mapping[str, Any], labels: ValueLabels) -> Mapping[str, Any]:
    own = {name: labels.get(spelling(name, labels) or "") for name in where}
    return {name: _codes(values, found) if (found := own[name]) else values for name, values in where.items()}


def answers_in_codes(recipe: Recipe, labels: ValueLabels, items: Sequence[str]) -> Recipe:
    """`levels` and `missing` by item, where they were given as labels; and the order of labelled text."""

    def by_item(option: Any, role: str) -> dict[str, Any]:
        given = option if isinstance(option, Mapping) else {} if option is None else {"*": option}
        return {
            item: _codes(own, labels.get(item, {}))
            for item, own in assigned(given, items, None if recipe.is_lenient else role).items()
        }

    missing, levels = by_item(recipe.missing, "missing"), by_item(recipe.levels, "levels")
    for item, own in labels.items():
        if item in items and item not in levels and len(own) > 1 and all(isinstance(code, str) for code in own):
            levels[item] = [code for code in own if code not in missing.get(item, ())]
    return replace(recipe, missing=missing, levels=levels)


def refuse_non_answers(data: Data, labels: ValueLabels, recipe: Recipe) -> None:
    """A code for "don't know" may follow the scale's last, where no gap gives it away."""
    for j, item in enumerate(data.items):
        if item in data.declared and not isinstance(data.levels[j][0], str):
            continue
        for code, label in labels.get(item, {}).items():
            place = data.levels[j].index(plain(code)) if plain(code) in data.levels[j] else None
            if place is not None and _NO_ANSWER.search(label) and recipe.levels is None and data.item_counts(j)[place]:
                raise DataError(
                    f'Item "{item}" has the value {plain(code)}, labelled "{label}", in {data.rows_with(j, place)}. '
                    f"Pass missing={[plain(code)]!r} or, if it is a step of the scale, list the categories in levels=."
                )


def with_factors(data: Data, labels: ValueLabels) -> Data:
    """Covariates whose values all have labels become factors, in the order of their codes."""
    factors, reference = {}, dict(data.reference)
    for name in (name for name in labels if name in data.visits and name not in (*data.id, data.time)):
        own, column = labels[name], data.visits[name]
        if column.dropna().isin(list(own)).all() and len(set(own.values())) == len(own):
            names = {
                code: label for code, label in own.items() if code not in data.missing and label not in data.missing
            }
            factors[name] = pd.Categorical(column.map(names), list(names.values()))
            reference |= {name: own.get(reference[name], reference[name])} if name in reference else {}
    return replace(data, visits=data.visits.assign(**factors), reference=reference)
