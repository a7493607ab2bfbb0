"""The value labels of SPSS and Stata. Items keep their codes, and covariates take the labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jirt.data.cells import NO_ANSWER
from jirt.data.coding import plain
from jirt.data.files import Opened, ValueLabels
from jirt.data.names import as_list, assigned, spelling
from jirt.data.recipe import Recipe
from jirt.data.table import Data
from jirt.errors import DataError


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


def refuse_non_answers(data: Data, labels: ValueLabels, levels: Any) -> None:
    """A code for "don't know" may follow the scale's last, where no gap gives it away. Amid the scale it is a step."""
    listed = assigned(levels, data.items, None) if isinstance(levels, Mapping) else data.items if levels else ()
    for j, item in enumerate(data.items):
        own = {plain(code): label for code, label in labels.get(item, {}).items() if item not in listed}
        steps = [k for k, level in enumerate(data.levels[j]) if not NO_ANSWER.search(own.get(level, ""))] if own else []
        for place, level in enumerate(data.levels[j] if steps else ()):
            if not steps[0] <= place <= steps[-1] and data.item_counts(j)[place]:
                raise DataError(
                    f'Item "{item}" has the value {level}, labelled "{own[level]}", in {data.rows_with(j, place)}. '
                    f"Pass missing={[level]!r} or, if it is a step of the scale, list the categories in levels=."
                )


def relabelled(found: Opened, known: ValueLabels, items: Collection[str]) -> Opened:
    """Another table, which may hold codes or labels where a fit's own had labelled codes."""
    table, labels = found.table, dict(found.labels)
    for name in table.columns.tolist() if known else ():
        if (own := known.get(spelling(name, known) or "")) is None:
            continue
        if name in labels and spelling(name, items):
            for code, label in labels[name].items():
                if (old := _codes(label, own)[0]) not in (label, plain(code)):
                    raise DataError(
                        f'Item "{name}" codes "{label}" as {plain(code)}, but the fit had it as {old}. Recode it.'
                    )
        elif name not in labels and table[name].dtype.kind == "O" and spelling(name, items):
            table = table.assign(**{name: pd.Series(_codes(table[name].tolist(), own), table.index, object)})
        labels.setdefault(name, own)
    return found._replace(table=table, labels=labels)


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
