"""A small made-up study like the real one. It stands in for subjects who were not saved, and the user's own code is
checked on it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jirt.analysis.curves import Cut, as_draws, item_tables
from jirt.data.blocks import Study
from jirt.data.doses import Dosing
from jirt.data.schedule import schedule
from jirt.model.encoding import Encoding
from jirt.model.problem import Problem, values_of
from jirt.numerics.arrays import Floats

_SUBJECTS, _VISITS = 16, 8


def outline_record(problem: Problem) -> dict[str, Any]:
    """Quantiles of each column, shuffled apart, so that no row is anyone's."""
    study, random, dosing = problem.study, np.random.default_rng(0), problem.data.dosing
    times = np.unique(np.quantile(np.unique(study.times), np.linspace(0, 1, _VISITS), method="nearest"))

    def like(rows: Floats, count: int) -> Floats:
        shares = np.linspace(0.1, 0.9, count)
        made = [np.resize(own, count) if len(own := np.unique(row)) < 3 else np.quantile(row, shares) for row in rows]
        return random.permuted(np.reshape(made, (-1, count)), axis=1)

    return {
        "times": times,
        "covariates": like(study.covariates, _SUBJECTS * len(times)),
        "design": like(study.design, _SUBJECTS),
        "dose": float(np.median(dosing.amount)) if isinstance(dosing, Dosing) and len(dosing.amount) else 0.0,
    }


def outline(record: Mapping[str, Any], encoding: Encoding) -> Study:
    count, visits = record["design"].shape[1], len(record["times"])
    subject, times, events = np.repeat(np.arange(count), visits), np.tile(record["times"], count), None
    if encoding.structure.path.compartments:
        none = np.zeros(count, int)
        events = schedule(
            subject, times, Dosing(np.arange(count), 0.0 * none, none + record["dose"], 0.0 * none, none, none > 0)
        )
    answers, measurements = (
        np.zeros((len(encoding.items), len(times)), np.int8),
        np.ones((encoding.levels.count(()), len(times))),
    )
    return Study(answers, measurements, subject, times, record["covariates"], record["design"], None, events)


def outputs(problem: Problem, labelled: Floats, moments: tuple[Floats, Floats], effects: Floats) -> dict[str, Floats]:
    """What the trajectories give on an outline with these `effects`, and the families' mean answers and information."""
    values = values_of(problem.labels, labelled)
    cut = Cut(0, moments[0][:, None] + np.outer(moments[1], np.linspace(-3, 3, 7)))
    items, draws = np.arange(len(problem.labels.items)), as_draws([values])
    curves = [part[0] for kind in ("mean", "item") for part in item_tables(problem, kind, items, cut, draws)]
    course = problem.follow(problem.subjects_at(values, effects), labelled[problem.labels.weights])
    return {"course": course.traits, "family": np.concatenate(curves)}
