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
from jirt.data.read import dosed
from jirt.data.source import as_list
from jirt.data.table import Data
from jirt.errors import ModelError
from jirt.likelihood.mesh import accurately_meshed
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.present.course_plots import Courses

_CELLS = 8000  # rows times outputs whose draws are in memory at once


def predicted(
    problem: Problem, beliefs: Beliefs, request: Request, design: Any, data: Data | None, by: Any, doses: Any
) -> Courses:
    times, like, by = designs.as_times(design), problem.data, None if by is None else list(map(str, as_list(by)))
    if request.kind == "individual":
        if by is not None:
            raise ModelError('by= averages over subjects, so it needs kind="population" or "typical".')
        whole = problem if data is None else with_new_data(problem, data)
        parts, lines = (
            list(_individuals(whole, beliefs, request, design if times is None else times, doses)),
            list(whole.data.id),
        )
        table = pd.concat(parts).sort_values(["_output", "_row"]).drop(columns=["_output", "_row"])
        table, like = table.reset_index(drop=True), whole.data
    elif data is not None:
        raise ModelError(
            'data= gives the answers for kind="individual". To average over its subjects, pass it as the design.'
        )
    else:
        if design is None or times is not None:
            rows, lines = designs.over_subjects(problem, times, by or [], doses), by or []
        else:
            like = designs.as_design(design, like, doses)
            rows = designs.of_table(like, by)
            if isinstance(design, pd.DataFrame) and by is None:
                rows = rows._replace(keys=rows.keys.drop(columns=[name for name in like.id if name not in design]))
            own_id = [name for name in like.id if name in rows.keys]
            lines = by if by is not None else own_id or [name for name in rows.keys.columns if name != like.time]
        table = predictions(problem, rows, None, beliefs, request)
    courses = Courses(table)
    outputs = {"item": ["item"], "trait": ["trait"] * bool(problem.labels.traits), "total": []}[request.scale]
    scale = {"item": "answer", "trait": "trait", "total": "total score"}[request.scale]
    courses.attrs = {"time": like.time, "lines": lines, "outputs": outputs, "scale": scale}
    return courses


def _individuals(
    problem: Problem, beliefs: Beliefs, request: Request, design: Any, doses: Any
) -> Iterator[pd.DataFrame]:
    """The answers are explained by the data's own doses. Other `doses` change only what is predicted."""
    data = future = problem.data
    table = design if design is None or isinstance(design, np.ndarray) else designs.as_design(design, data, own=True)
    if isinstance(table, Data):
        data, future = designs.among(data, replace(table, dosing=None)), designs.among(data, table)
    rows = designs.of_subjects(future if doses is None else dosed(future, doses), table)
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
