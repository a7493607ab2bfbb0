"""From the arguments of `predict` to the rows to predict, a few subjects at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis import designs
from jirt.analysis.curves import Beliefs
from jirt.analysis.predict import Request, predictions
from jirt.analysis.scores import with_new_data
from jirt.data.doses import own_columns
from jirt.data.names import as_list
from jirt.data.regimens import dosed, dosed_like
from jirt.data.source import load
from jirt.data.table import Data, require_subjects
from jirt.errors import DataError, ModelError
from jirt.likelihood.mesh import accurately_meshed
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats
from jirt.present.course_plots import Courses

_CELLS = 8000  # rows times outputs whose draws are in memory at once


def predicted(
    problem: Problem, beliefs: Beliefs, request: Request, design: Any, data: Data | None, by: Any, doses: Any
) -> Courses:
    times, by = designs.as_times(design), None if by is None else list(map(str, as_list(by)))
    if data is None and not len(problem.data.subject):
        problem = _without_subjects(problem, request, design is None or times is not None, by, doses)
    if request.kind == "individual":
        if by is not None:
            raise ModelError('by= averages over subjects, so it needs kind="population" or "typical".')
        if data is not None:
            is_bare = data.dosing is None and doses is not None
            problem = with_new_data(problem, dosed(data, doses) if is_bare else data)
        table = pd.concat(_individuals(problem, beliefs, request, design, times, doses))
        table = table.sort_values(["_output", "_row"]).drop(columns=["_output", "_row"]).reset_index(drop=True)
        like, lines = problem.data, list(problem.data.id)
    elif data is not None:
        raise ModelError(
            'data= gives the answers for kind="individual". To average over its subjects, pass it as the design.'
        )
    else:
        if design is None or times is not None:
            like, lines = problem.data, by or []
            rows = designs.over_subjects(problem, times, lines, doses, 16 if request.kind == "population" else 1)
        else:
            like = designs.as_design(design, problem.data, problem.structure.path.compartments > 0)
            like = dosed_like(like, problem.data, is_design=True) if doses is None else dosed(like, doses)
            rows = designs.of_table(like, by)
            if isinstance(design, pd.DataFrame) and by is None:
                rows = rows._replace(keys=rows.keys.drop(columns=[name for name in like.id if name not in design]))
            names = [
                name for name in rows.keys.columns if name not in (like.time, problem.encoding.latent.visit_column)
            ]
            lines = by if by is not None else list(like.id) if set(like.id) <= set(names) else names
        table = predictions(problem, rows, None, beliefs, request)
    courses = Courses(table)
    outputs = {"item": ["item"], "trait": ["trait"] * bool(problem.labels.traits), "total": []}[request.scale]
    scale = {"item": "answer", "trait": "trait", "total": "total score"}[request.scale]
    courses.attrs = {"time": like.time, "lines": lines, "outputs": outputs, "scale": scale}
    return courses


def _without_subjects(problem: Problem, request: Request, is_over_them: bool, by: Any, doses: Any) -> Problem:
    """For a result that was saved without them. One subject can stand for all, if the model reads no column."""
    like, path = problem.data, problem.structure.path
    if request.kind == "individual":
        require_subjects(like, "a table of their visits so far as data=")
    if not is_over_them:
        return problem
    if by or len(problem.study.design) > len(path.names) or path.covariates or (like.dosing and doses is None):
        require_subjects(like, "a table of times and covariates as the design, with any doses=")
    times = {*problem.study.times, *(time for one in problem.encoding.latent.trajectories for time in one.needs.times)}
    one = designs.as_design(pd.DataFrame({like.time or "id": sorted(times)}), like)
    return problem.with_data(one if doses is None else dosed(one, doses))


def _individuals(
    problem: Problem, beliefs: Beliefs, request: Request, design: Any, times: Floats | None, doses: Any
) -> Iterator[pd.DataFrame]:
    """The answers are explained by the data's own doses. Other `doses` change only what is predicted."""
    data = future = problem.data
    table: Any = None if times is None else designs.plan(problem, times)
    if design is not None and times is None:
        given = design.visits if isinstance(design, Data) else load(design, data.id)
        if absent := [name for name in data.id or ["id"] if name not in given or not data.id]:
            raise DataError(
                f'Individual predictions need the id "{absent[0]}" in the data and the design. Or pass times.'
            )
        designs.require_visits(problem, given.columns)
        table = designs.as_design(design, data)
        data, future = designs.among(data, replace(table, dosing=None)), designs.among(data, table)
    is_regular = not any(one.table is None and isinstance(one.time, str) for one in data.regimens)
    columns = own_columns(data.regimens) * is_regular
    rows = designs.of_subjects(
        future, table, [*columns, *(name for one in problem.encoding.designs for name in one.variables)]
    )
    if doses is not None:
        rows = rows._replace(data=dosed(rows.data, doses))
    elif isinstance(table, Data) and table.dosing is None and set(columns) & set(table.visits.columns):
        rows = rows._replace(data=dosed(rows.data, data.regimens))
    outputs = {"trait": problem.labels.dimensions, "item": len(request.items), "total": 1}[request.scale]
    ends = np.bincount(rows.data.subject).cumsum() * outputs // _CELLS
    for part in np.unique(ends):
        chosen = ends == part
        is_kept = chosen[rows.data.subject]
        places = np.flatnonzero(is_kept[rows.wanted])
        wanted, count = (is_kept.cumsum() - 1)[rows.wanted[places]], len(places)
        some = designs.Rows(
            rows.data.of_subjects(chosen), wanted, rows.keys.iloc[places], np.arange(count), np.ones(count)
        )
        centre = beliefs.estimate or Values(*(part[0] for part in beliefs.draws))
        answered = accurately_meshed(problem.with_data(data.of_subjects(chosen)), centre)[0]
        result = predictions(problem, some, answered, beliefs, request)
        yield result.assign(_output=np.arange(outputs).repeat(count), _row=np.tile(places, outputs))
