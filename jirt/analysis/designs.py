"""The rows that a prediction is for, from a table or from times and the subjects of a study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.doses import Dosing, subjects_of
from jirt.data.entries import MISSING
from jirt.data.names import as_list, column_named
from jirt.data.read import read
from jirt.data.regimens import dosed
from jirt.data.source import load
from jirt.data.table import Data
from jirt.errors import DataError, listing
from jirt.model.problem import Problem
from jirt.numerics.arrays import Floats, Ints

_MOST_SUBJECTS, _POINTS = 2000, 41  # to average over; times of a default curve


class Rows(NamedTuple):
    data: Data  # with no items. It may have further rows, which hold the subjects' history.
    wanted: Ints  # its rows
    keys: pd.DataFrame  # a row for each result
    cells: Ints  # for each wanted row, its result
    shares: Floats  # and its weight in that


def as_design(design: Any, like: Data, has_memory: bool = False) -> Data:
    """A table that names its columns as `like` does. Without ids, each set of covariates is a subject.

    For a course that `has_memory`, sets that follow each other in time may be meant as one subject.
    """
    if isinstance(design, Data):
        return design
    table, ids, time = load(design, like.id), list(like.id) or ["id"], as_list(like.time)
    for name in time:
        column_named(table, name, "the time of the design")
    if absent := [name for name in ids if name not in table]:
        others = [name for name in table if name not in time]
        sets = table.groupby(others or np.zeros(len(table)), dropna=False, sort=False).ngroup()
        if has_memory and sets.max() > 0 and not table[time[0]].duplicated().any():
            raise DataError(
                f'The design has no column "{absent[0]}", so it is not clear whether its rows are one subject whose '
                "covariates change, or several. Add that column."
            )
        repeats = table.groupby([sets, *(table[name] for name in time)], dropna=False).cumcount()
        table = table.assign(**dict.fromkeys(absent, 1 + sets + len(table) * repeats))
    return read(table, id=ids, time=like.time, items=[])


def of_table(design: Data, by: list[str] | None) -> Rows:
    rows, table = np.arange(len(design.subject)), design.visits
    if by is None:
        return Rows(_bare(design), rows, table, rows, np.ones(len(rows)))
    return _averaged(_bare(design), rows, np.ones(design.n_subjects) if design.weights is None else design.weights, by)


def over_subjects(problem: Problem, times: Floats | None, by: list[str], doses: Any, copies: int) -> Rows:
    """The study's subjects at these times, to be averaged. A few stand for those that the model cannot tell apart:
    so many `copies` for a whole group.
    """
    data = problem.data if doses is None else dosed(problem.data, doses)
    firsts = np.unique(data.subject, return_index=True)[1]
    subjects = pd.DataFrame({name: data.covariate(name).iloc[firsts].to_numpy() for name in by}, range(len(firsts)))
    group = subjects.groupby(by or np.zeros(len(firsts)), dropna=False).ngroup()
    kind = np.unique(np.column_stack([group, _marks(problem, data, firsts)]), axis=0, return_inverse=True)[1].ravel()
    table = pd.DataFrame({"group": group, "kind": kind, "weight": problem.weights})
    if kind.max() >= _MOST_SUBJECTS:
        table = (
            table.sample(frac=1, random_state=0)
            .groupby("group")
            .head(_MOST_SUBJECTS // (group.max() + 1) + 1)
            .sort_index()
        )
    counts, sizes = (table.groupby(name)[name].transform("size") for name in ("kind", "group"))
    kept = np.minimum(counts, np.ceil(copies * counts / sizes))
    weights = (table.groupby("kind")["weight"].transform("sum") / kept)[table.groupby("kind").cumcount() < kept]
    rows = of_subjects(data.of_subjects(np.isin(np.arange(len(firsts)), weights.index)), plan(problem, times))
    return _averaged(rows.data, rows.wanted, weights.to_numpy(), by)


def _marks(problem: Problem, data: Data, firsts: Ints) -> Floats:
    """[subject, mark]: equal for subjects whose courses the model cannot tell apart."""
    study, column = problem.study, problem.encoding.latent.visit_column
    covariates = study.covariates[[not name.startswith(f"{column}[") for name in problem.structure.path.covariates]]
    varies = np.bincount(data.subject, (covariates != covariates[:, firsts[data.subject]]).any(0)) > 0
    marks: list[Any] = [study.design.T, covariates[:, firsts].T, varies * np.arange(1, len(firsts) + 1)]
    if isinstance(data.dosing, Dosing):
        each = pd.util.hash_pandas_object(pd.DataFrame(data.dosing._asdict()).drop(columns="subject"), index=False)
        marks.append(np.bincount(data.dosing.subject, each.to_numpy() >> 32, len(firsts)))
    return np.column_stack(marks)


def plan(problem: Problem, times: Floats | None) -> pd.DataFrame:
    """Rows for every subject to take: at these times, or else over the study."""
    data, latent, seen = problem.data, problem.encoding.latent, np.unique(problem.study.times)
    if data.time is None:
        return pd.DataFrame(index=[0])
    if (column := latent.visit_column) is not None:
        require_visits(problem, None if times is None else [])
        return data.visits.groupby(column, observed=True)[data.time].median().sort_values().reset_index()
    if times is None:
        has_visits = any(trajectory.needs.times for trajectory in latent.trajectories)
        times = seen if has_visits else np.unique(np.linspace(seen[0], seen[-1], _POINTS))
    return pd.DataFrame({data.time: times})


def require_visits(problem: Problem, columns: Any) -> None:
    if columns is not None and (column := problem.encoding.latent.visit_column) is not None and column not in columns:
        raise DataError(
            f'The course is known only at the planned visits, so the design needs the column "{column}". '
            "Or leave the design out."
        )


def of_subjects(data: Data, design: Data | pd.DataFrame | None, lasting: Sequence[str] = ()) -> Rows:
    """Subjects of `data` at their own visits, all at the rows of a `plan`, or at a design's. Covariates that those
    lack are carried on from the last visit. Those that are `lasting` hold for the past too, as what might have been.
    """
    if design is None or data.time is None:
        rows = np.arange(len(data.subject))
        return Rows(_bare(data), rows, data.visit_keys(), rows, np.ones(len(rows)))
    if isinstance(design, Data):
        table, subject = design.visits, subjects_of(design.visits, data.subject_keys())
    else:
        subject = np.repeat(np.arange(data.n_subjects), len(design))
        parts = data.subject_keys().iloc[subject], design.iloc[np.tile(np.arange(len(design)), data.n_subjects)]
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    both = pd.concat([data.visits, table.drop(columns=list(data.id))], ignore_index=True)
    whose = np.append(data.subject, subject)
    for name in set(lasting) & set(table.columns) - {*data.id, data.time}:
        both[name] = both[name].mask(np.arange(len(both)) < len(data.subject))
    order = np.lexsort((both[data.time], whose))
    filled = both.iloc[order].groupby(whose[order]).ffill().groupby(whose[order]).bfill().sort_index()
    filled = filled.astype(
        {
            name: kind
            for name, kind in data.visits.dtypes.items()
            if kind.kind in "iub" and (name in data.id or name not in table)
        }
    )
    rows = np.arange(len(table))
    joined = _bare(replace(data, visits=filled, subject=whose))
    return Rows(joined, len(data.subject) + rows, table, rows, np.ones(len(rows)))


def among(data: Data, design: Data) -> Data:
    """The subjects that a design names. Its doses, if it has any, replace theirs."""
    if (places := subjects_of(design.subject_keys(), data.subject_keys())).min() < 0:
        absent = listing(map(design.subject_name, np.flatnonzero(places < 0)[:4].tolist()))
        raise DataError(f"The data have no subject {absent}. For a new subject, pass their visits so far as data=.")
    if design.dosing is not None:
        data = replace(data, dosing=design.dosing.of(places) if isinstance(design.dosing, Dosing) else design.dosing)
    return data.of_subjects(np.isin(np.arange(data.n_subjects), places))


def as_times(design: Any) -> Floats | None:
    """None unless the design is one or more numbers."""
    if isinstance(design, Data | pd.DataFrame | dict | str) or hasattr(design, "__fspath__") or design is None:
        return None
    times = pd.to_numeric(pd.Series(as_list(design), dtype=object), errors="coerce").to_numpy(float)
    if not (len(times) and np.isfinite(times).all()):
        raise DataError(f"A design must be a table, or one or more times as numbers; not {design!r}.")
    return pd.unique(times)


def _averaged(data: Data, wanted: Ints, weights: Floats, by: list[str]) -> Rows:
    names = [*by, *as_list(data.time)]
    table = pd.DataFrame(
        {name: data.covariate(name).iloc[wanted].reset_index(drop=True) for name in names}, range(len(wanted))
    )
    cells = table.groupby(names or np.zeros(len(wanted)), dropna=False, observed=True).ngroup().to_numpy()
    own, keys = weights[data.subject[wanted]], table.iloc[np.unique(cells, return_index=True)[1]]
    return Rows(data, wanted, keys.reset_index(drop=True), cells.astype(int), own / np.bincount(cells, own)[cells])


def _bare(data: Data) -> Data:
    return replace(
        data,
        items=(),
        levels=(),
        codes=np.full((0, len(data.subject)), MISSING, np.int8),
        input_rows=None,
        true_traits=None,
        weights=None,
    )
