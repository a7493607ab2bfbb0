"""The rows that a prediction is for, from a table or from times and the subjects of a study."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.coding import MISSING
from jirt.data.doses import Dosing, subjects_of
from jirt.data.read import dosed, read
from jirt.data.source import as_list, column_named, load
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


def as_design(design: Any, like: Data, doses: Any = None, own: bool = False) -> Data:
    """A table that names its columns as `like` does. Without ids, each set of covariates is a subject.

    Unless `doses` are given it gets the same regimen as `like`, or if the subjects are its `own`, the same doses.
    """
    if not isinstance(design, Data):
        table, ids = load(design, like.id), list(like.id) or ["id"]
        if like.time is not None:
            column_named(table, like.time, "the time of the design")
        if not set(ids) <= set(table):
            others = [name for name in table if name != like.time]
            table = table.assign(
                **dict.fromkeys(ids, 1 + table.groupby(others, dropna=False, sort=False).ngroup() if others else 1)
            )
            table = table.assign(
                **{ids[-1]: table[ids[-1]] + len(table) * table.groupby([*ids, *as_list(like.time)]).cumcount()}
            )
        design = read(table, id=ids, time=like.time, items=[])
    if doses is not None:
        return dosed(design, doses)
    if design.dosing is None and like.regimens and not own and all(one.table is None for one in like.regimens):
        return dosed(design, like.regimens)
    if design.dosing is None and like.dosing is not None and not own:
        return replace(
            design, dosing="The fit's data have doses, but the design has none. Give it its own with doses=."
        )
    return design


def of_table(design: Data, by: list[str] | None) -> Rows:
    rows, table = np.arange(len(design.subject)), design.visits
    if by is None:
        return Rows(_bare(design), rows, table, rows, np.ones(len(rows)))
    return _averaged(_bare(design), rows, np.ones(design.n_subjects), by)


def over_subjects(problem: Problem, times: Floats | None, by: list[str], doses: Any) -> Rows:
    """The study's subjects at these times, to be averaged. Those that the model cannot tell apart count once."""
    data = problem.data if doses is None else dosed(problem.data, doses)
    study, firsts = problem.study, np.unique(data.subject, return_index=True)[1]
    marks: list[Any] = [study.design.T, *(pd.factorize(data.covariate(name))[0][firsts, None] for name in by)]
    varying = study.covariates != study.covariates[:, firsts[data.subject]]
    marks += [study.covariates[:, firsts].T, np.bincount(data.subject, varying.any(0))[:, None] > 0]
    marks[-1] = marks[-1] * np.arange(1, len(firsts) + 1)[:, None]
    if isinstance(data.dosing, Dosing):
        each = pd.util.hash_pandas_object(pd.DataFrame(data.dosing._asdict()).drop(columns="subject"), index=False)
        marks.append(np.bincount(data.dosing.subject, each.to_numpy() >> 32, len(firsts))[:, None])
    sample = np.random.default_rng(0).permutation(len(firsts))
    groups = data.visits.iloc[firsts[sample]].groupby(by or np.zeros(len(sample)), dropna=False, observed=True)
    if len(np.unique(np.hstack(marks), axis=0)) > _MOST_SUBJECTS:
        sample = sample[groups.cumcount().to_numpy() < _MOST_SUBJECTS // groups.ngroups + 1]
    _, first, counts = np.unique(np.hstack(marks)[sample], axis=0, return_index=True, return_counts=True)
    order = np.argsort(sample[first])
    rows = of_subjects(data.of_subjects(np.isin(np.arange(len(firsts)), sample[first])), _times(problem, times))
    return _averaged(rows.data, rows.wanted, counts[order].astype(float), by)


def of_subjects(data: Data, design: Data | Floats | None) -> Rows:
    """Subjects of `data` at their own visits, at these times, or at a design's rows. Covariates that the design lacks
    are carried on from the last visit.
    """
    if design is None or data.time is None:
        rows = np.arange(len(data.subject))
        return Rows(_bare(data), rows, data.visit_keys(), rows, np.ones(len(rows)))
    if isinstance(design, Data):
        table, subject = design.visits, subjects_of(design.visits, data.subject_keys())
    else:
        subject = np.repeat(np.arange(data.n_subjects), len(design))
        table = data.subject_keys().iloc[subject].assign(**{data.time: np.tile(design, data.n_subjects)})
        table = table.reset_index(drop=True)
    both = pd.concat([data.visits, table.drop(columns=list(data.id))], ignore_index=True)
    whose = np.append(data.subject, subject)
    order = np.lexsort((both[data.time], whose))
    filled = both.iloc[order].groupby(whose[order]).ffill().groupby(whose[order]).bfill().sort_index()
    filled = filled.astype(
        {name: kind for name, kind in data.visits.dtypes.items() if kind.kind in "iub" and name not in table}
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


def _times(problem: Problem, times: Floats | None) -> Floats:
    seen = np.unique(problem.study.times)
    if times is not None:
        return times
    has_visits = any(None in dict(one.needs.values) for one in problem.encoding.latent.trajectories)
    return seen if has_visits else np.unique(np.linspace(seen[0], seen[-1], _POINTS))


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
    )
