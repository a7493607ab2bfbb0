"""Covariates as numbers: formulas for subjects' means, and columns that change from visit to visit."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy import formulaic

from jirt.data.cells import is_number, numbers, stripped
from jirt.data.coding import plain
from jirt.data.names import refuse_other_cases, row_name, spelling
from jirt.data.table import Data, one_value_each
from jirt.errors import DataError, ModelError, counted, listing
from jirt.numerics.arrays import Floats

_MOST_VISITS = 200
_SYNTAX = "Join terms with +, write C(site) for a factor, and put names with spaces in `backticks`."


@dataclass(frozen=True)
class Design:
    """A formula with the factor levels and transforms of the data that it first met. The intercept is left out."""

    formula: str
    columns: tuple[str, ...] = ()
    spec: Any = None
    factors: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    variables: tuple[str, ...] = ()

    def matrix(self, data: Data) -> Floats:
        """[column, subject]"""
        if self.spec is None:
            return np.empty((0, data.n_subjects))
        columns, factors = _by_subject(self.variables, data), dict(self.factors)
        for name, column in columns.items():
            if name in factors:
                columns[name] = _as_factor(column, factors[name], data)
            else:
                columns[name] = numbers(column, f'The covariate "{name}"', "The fit took it for one. Correct it.")
        table = pd.DataFrame(columns, pd.RangeIndex(data.n_subjects))
        return _finite(_expanded(self.formula, self.spec, table), self.columns, data)


@lru_cache(maxsize=64, typed=True)
def _factor_type(*levels: Any) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(levels))


def _as_factor(column: "pd.Series[Any]", levels: tuple[Any, ...], data: Data) -> Any:
    places, distinct = pd.factorize(column.array)
    known = {str(plain(level) if isinstance(level, Real) else level): k for k, level in enumerate(levels)}
    found = [known.get(str(plain(one) if isinstance(one, Real) else one), -1) for one in distinct.tolist()]
    if -1 in found:
        subject = data.subject_name(int(np.argmax(places == found.index(-1))))
        raise DataError(
            f'"{column.name}" has the value {distinct[found.index(-1)]} (subject {subject}), but the model knows only '
            f"{listing(levels)}. Correct it, or leave those subjects out."
        )
    return pd.Categorical.from_codes(np.array(found)[places], dtype=_factor_type(*levels), validate=False)


def learn_design(formula: str, data: Data, labels: list[str]) -> Design:
    """Without a stated reference, a level that one of the `labels` gives an effect is not chosen as one."""
    if formula.strip() in ("", "1"):
        return Design("")
    table = pd.DataFrame(_by_subject(_variables(formula, data), data), pd.RangeIndex(data.n_subjects))
    factors = {name: _factor_levels(table[name], name, data, labels) for name in table.columns}
    for name, levels in factors.items():
        if levels:
            table[name] = pd.Categorical(table[name], levels)
    matrix = _expanded(formula, formula, table)
    if "Intercept" not in matrix.columns:
        raise ModelError(f'The formula "{formula}" drops the intercept. Keep it, and use fixed= to hold the mean at 0.')
    columns = tuple(re.sub(r"\[T\.", "[", str(name)) for name in matrix.columns[1:])
    for term in (term for term in matrix.model_spec.transform_state if any(term in label for label in labels)):
        raise ModelError(
            f"The term {term} depends on the table that it meets, so given values of its effect would change their "
            "meaning here. Write its constants into the formula, as in I(age - 60), and fit with that."
        )
    if "(" in formula or "{" in formula:
        _refuse_summaries(formula, matrix, table)
    if clash := {"mean", "sd"} & set(columns):
        raise ModelError(
            f'A covariate called "{clash.pop()}" would share its label with a parameter. Rename the column.'
        )
    return Design(
        formula,
        columns,
        matrix.model_spec.update(output="numpy"),
        tuple((name, found) for name, found in factors.items() if found),
        tuple(factors),
    )


def _refuse_summaries(formula: str, matrix: Any, table: pd.DataFrame) -> None:
    """A subject's terms must be the same in any table."""
    whole = matrix.to_numpy(float)
    for row in {*np.nan_to_num(whole).argmin(0), *np.nan_to_num(whole).argmax(0)}:
        alone = _expanded(formula, matrix.model_spec, table.iloc[[row]]).to_numpy(float)[0]
        for term in matrix.columns[~np.isclose(alone, whole[row], equal_nan=True)]:
            raise ModelError(
                f"The term {term} depends on the other subjects in the table, so it would change on a new one. Use "
                "center(age) or scale(age), which keep their constants, or write them in, as in I(age - 60)."
            )


def visit_covariates(names: tuple[str, ...], data: Data) -> Floats:
    """[covariate, visit]. A name such as arm[active] is 1 where a column has that value, and else 0."""
    values = np.empty((len(names), len(data.subject)))
    for row, name in zip(values, names, strict=True):
        if level := _as_level(name, data):
            row[:] = (spellings := spelt(level[1], data)) == level[2]
            row[spellings.isna()] = np.nan
        else:
            remedy = (
                f'A course reads numbers: use x["{name}[level]"], which is 1 or 0, or a formula as in Random({name!r}).'
            )
            row[:] = numbers(data.covariate(name), f'The covariate "{name}"', remedy).to_numpy(float, na_value=np.nan)
        if (absent := ~np.isfinite(row)).any():
            raise DataError(
                f'The covariate "{name}" has no value at {counted(absent.sum(), "visit")} '
                f"(first: {row_name(data.visits.index, int(absent.argmax()))}). Fill them in, or drop those rows."
            )
    return values


def _as_level(name: str, data: Data) -> re.Match[str] | None:
    return None if spelling(name, data.visits.columns) else re.fullmatch(r"(.+?)\[(.*)\]", name)


def factor_levels(names: tuple[str, ...], data: Data, is_fitted: bool) -> dict[str, list[str]]:
    """For each column of which these name a level, those levels and the data's."""
    found: dict[str, list[str]] = {}
    for level in filter(None, (_as_level(name, data) for name in names)):
        if level[1] not in found:
            found[level[1]] = spelt(level[1], data).dropna().unique().tolist()
        if level[2] not in found[level[1]]:
            if is_fitted:
                raise DataError(
                    f'The course reads {level[0]}, but "{level[1]}" has the values {listing(found[level[1]])}.'
                )
            found[level[1]].append(level[2])
    return found


def spelt(name: str, data: Data) -> "pd.Series[Any]":
    """A column's values as labels spell them."""
    column = data.covariate(name).astype(object)
    return column.map({value: str(plain(value)) or None for value in column.dropna().unique()})


class Facts:
    """What trajectories may ask of the data."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.told: list[list[Any]] = []

    def visits(self, column: str | None, named: list[str]) -> list[Any]:
        data = self._data
        if column is None:
            given = pd.to_numeric(pd.Series(named, dtype=object), errors="coerce").dropna()
            visits: list[Any] = list(map(plain, np.union1d(data.times, given)))
        else:
            seen = pd.Series(data.times).groupby(spelt(column, data).to_numpy()).median().sort_values().index
            visits = list(dict.fromkeys([*seen, *named]))
        if len(visits) > min(max(2 * int(np.bincount(data.subject).max()) + 6, len(set(named)) + 1), _MOST_VISITS):
            raise DataError(
                f'"{column or data.time}" has {len(visits):,} different values ({listing(visits, 4)}), too many for '
                'a mean at each. Name a column of planned visits, as in jirt.Visits(by="visit").'
            )
        self.told.append(visits)
        return visits

    def levels(self, column: str, named: list[str]) -> tuple[Any, ...]:
        values = self._data.covariate(column)
        if not pd.api.types.is_numeric_dtype(values) and not isinstance(values.dtype, pd.CategoricalDtype):
            values = spelt(column, self._data)
        levels = _factor_levels(values.dropna(), column, self._data, [f".{name}" for name in named])
        self.told.append([str(plain(level)) for level in levels])
        return tuple(self.told[-1])


class Recalled:
    """Gives the same questions the answers that `Facts` gave."""

    def __init__(self, told: list[list[Any]]) -> None:
        self._told = iter(told)

    def visits(self, column: str | None, named: list[str]) -> list[Any]:
        return next(self._told)

    def levels(self, column: str, named: list[str]) -> tuple[Any, ...]:
        return tuple(next(self._told))


def _variables(formula: str, data: Data) -> list[str]:
    try:
        parsed = formulaic.Formula(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ModelError(f'Cannot read the formula "{formula}": {str(error).splitlines()[0]} {_SYNTAX}') from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ModelError(f'The formula "{formula}" has several parts. Give only the covariates, as in "arm + age".')
    if unknown := re.search(r"\b(?:as\.)?factor\(", formula):
        raise ModelError(f'The formula "{formula}" uses {unknown[0]}). {_SYNTAX}')
    # formulaic leaves out variables that share a name with one of its transforms.
    words = set(re.findall(r"(?<![\w.'\"])[A-Za-z_][\w.]*(?![\w.(])", formula)) & set(data.visits.columns)
    return sorted({str(name) for name in parsed.required_variables} | words)


def _by_subject(names: Iterable[str], data: Data) -> dict[str, Any]:
    columns = {}
    for name in names:
        column = data.covariate(name)
        if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
            column = stripped(column)
        values, conflict = one_value_each(column, data.subject)
        if conflict is not None:
            subject = int(data.subject[conflict])
            raise DataError(
                f'The covariate "{name}" changes within subject {data.subject_name(subject)} '
                f"({values.iloc[subject]}, then {column.iloc[conflict]}). A formula takes one value a subject; "
                f'a covariate that changes goes in varying=["{name}"] of a preset, or x.{name} in a jirt.Trajectory.'
            )
        if (absent := np.asarray(values.array.isna())).any():
            row = row_name(data.visits.index, int(absent[data.subject].argmax()))
            row = f", {row}" * bool(data.id and not data.input_rows)
            raise DataError(
                f'The covariate "{name}" has no value for {counted(absent.sum(), "subject")} '
                f"(first: subject {data.subject_name(int(absent.argmax()))}{row}). "
                "Fill it in, or leave those subjects out."
            )
        columns[name] = pd.Series(values.array, name=name, copy=False)
    return columns


def _factor_levels(column: "pd.Series[Any]", name: str, data: Data, labels: list[str]) -> tuple[Any, ...]:
    """The levels with the reference first, or none for a column of numbers."""
    terms = [term for label in labels for term in label.partition(".")[2].split(":")]
    named = [term[len(name) + 1 : -1] for term in terms if term.startswith(f"{name}[")]
    if column.nunique() == 1 and not named and not any(name in term for term in terms):
        raise DataError(f'The covariate "{name}" is {column.iloc[0]} for every subject. Drop it from the formula.')
    stated = data.reference_of(name)
    if pd.api.types.is_numeric_dtype(column) and stated is None and not named:
        return ()
    levels = column.astype("category").cat.remove_unused_categories().cat.categories.tolist()
    refuse_other_cases(list(map(str, levels)), f'The covariate "{name}"')
    is_declared = isinstance(column.dtype, pd.CategoricalDtype) or stated is not None
    if not is_declared and len(levels) > 2 and np.mean([is_number(str(level)) for level in levels]) > 0.5:
        remedy = f'Correct it or, if "{name}" is a factor, name its reference level in reference=.'
        numbers(data.covariate(name), f'The covariate "{name}"', remedy)

    # Given effects describe levels that this table may lack, the reference among them.
    references = [level for level in levels if str(level) not in named]
    if stated is not None:
        found = [level for level in levels if stated in (level, str(level))]
        if not found and references:
            raise DataError(f'reference= names {stated!r}, but "{name}" has the values {listing(levels)}.')
        references = found
    reference = references[0] if references else "(reference)"
    absent = dict.fromkeys(level for level in named if level not in map(str, levels))
    return (reference, *(level for level in levels if level != reference), *absent)


def _expanded(formula: str, spec: Any, table: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            return formulaic.model_matrix(spec, table, context={}, na_action="ignore")
    except (formulaic.errors.FormulaicError, formulaic.errors.DataMismatchWarning) as error:
        raise ModelError(f'Cannot evaluate the formula "{formula}": {str(error).splitlines()[0]}') from error


def _finite(matrix: Any, columns: tuple[str, ...], data: Data) -> Floats:
    values: Floats = np.asarray(matrix, float).T[1:]
    for column, subject in np.argwhere(~np.isfinite(values))[:1].tolist():
        raise DataError(
            f'The term "{columns[column]}" is {values[column, subject]} for subject {data.subject_name(subject)}. '
            "Correct that value, or change the formula."
        )
    return values
