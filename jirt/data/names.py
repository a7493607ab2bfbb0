"""From the names that users give to a table's columns, items and rows."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jirt.errors import DataError, listing, suggestion

Names = str | int | Sequence[str | int]


def as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def spelling(name: object, names: Collection[str]) -> str | None:
    """The name as it stands among the `names`, where just one differs from it in case alone."""
    if (name := str(name).strip()) in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def refuse_other_cases(values: Iterable[str], what: str) -> None:
    seen: dict[str, str] = {}
    for value in values:
        if (other := seen.setdefault(value.casefold(), value)) != value:
            raise DataError(
                f'{what} has both "{other}" and "{value}". Spell it one way or, if they differ, rename one.'
            )


def column_named(table: pd.DataFrame, name: str | int, role: str) -> str:
    """The column with this header or, for an integer that is no header, at this position."""
    if (found := spelling(name, table.columns)) is not None:
        return found
    if isinstance(name, int) and 0 <= name < table.shape[1]:
        return str(table.columns[name])
    raise DataError(f'There is no column "{name}" (given as {role}). {suggestion(name, table.columns, "columns")}')


def columns_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """`table[names]`, several times as quick."""
    known = {name: j for j, name in enumerate(table.columns.tolist())}
    places = [known[name] for name in names]
    run = range(places[0], places[0] + len(places)) if places else range(0)
    return table.iloc[:, run.start : run.stop] if places == list(run) else table.take(places, axis=1)


def hits(pattern: str, names: Sequence[str]) -> list[str]:
    """Only * is special. Case counts where it chooses: q* takes q1 and Q2, but then not Quality."""
    parts = ".*".join(map(re.escape, pattern.split("*")))
    loose = list(filter(re.compile(parts, re.IGNORECASE | re.DOTALL).fullmatch, names))
    exact = set(filter(re.compile(parts, re.DOTALL).fullmatch, loose))
    if len(exact) in (0, len(loose)):
        return loose
    stems = set(map(_stem, exact)) if "*" in pattern else ()
    return [name for name in loose if name in exact or _stem(name) in stems]


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", name.casefold())


def matching(patterns: Names | None, names: Sequence[str], role: str | None) -> list[str]:
    """The names that match, in the order of the patterns. With a `role`, each pattern must match some."""
    known, found = set(names), []
    for pattern in (str(pattern).strip() for pattern in as_list(patterns)):
        found += (own := [pattern] if pattern in known else hits(pattern, names))
        if role and not own:
            hint = f"The names are {listing(names, 12)}." if "*" in pattern else suggestion(pattern, names, "names")
            raise DataError(f'Nothing matches "{pattern}" (given as {role}). {hint}')
    return list(dict.fromkeys(found))


def assigned[T](by_pattern: Mapping[str, T], names: Sequence[str], role: str | None) -> dict[str, T]:
    """Each name's value. Its own entry beats a pattern, and an earlier pattern beats a later one."""
    chosen: dict[str, T] = {}
    known = set(names)
    for pattern, value in sorted(by_pattern.items(), key=lambda entry: "*" in str(entry[0]) and entry[0] not in known):
        for name in [pattern] if pattern in known else matching(pattern, names, role):
            chosen.setdefault(name, value)
    return chosen


def row_numbers(index: "pd.Index[Any]") -> "pd.Index[Any]":
    """Rows as their owner would look them up: counted from 1 below the header, or by their labels."""
    return (
        index + 1 if pd.api.types.is_integer_dtype(index) else pd.Index([str(label) for label in index], dtype=object)
    )


def row_name(index: "pd.Index[Any]", position: int) -> str:
    (number,) = row_numbers(index[[position]])
    return f'row "{number}"' if isinstance(number, str) else f"row {number}"


def labelled(keys: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """The user's columns, and then a result's own."""
    for name in columns.keys() & set(keys.columns):
        raise DataError(f'The result has a column "{name}" of its own. Rename that column of your table.')
    return keys.assign(**columns)


def natural_order(name: str) -> list[int | str]:
    """Sorts q2 before q10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
