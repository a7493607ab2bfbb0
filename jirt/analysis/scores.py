"""Each subject's trait and parameters, given their answers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.entries import only_at
from jirt.data.regimens import dosed_like
from jirt.data.table import Data
from jirt.errors import DataError, listing
from jirt.inference.objective import Progress
from jirt.likelihood.each import Moments, accurately, again, stepped
from jirt.likelihood.rules import Grid
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats

Method = Literal["eap", "map", "wle"]
History = Literal["all", "past", "visit"]


class Frozen(NamedTuple):
    """How to integrate, as settled on a result's own data. No later table changes it."""

    grid: Grid | None
    middle: Floats  # the covariates that the grid is placed at
    step_tolerance: float  # of an ODE


def with_new_data(problem: Problem, data: Data) -> Problem:
    known = set(problem.data.items)
    if unknown := [item for item in data.items if item not in known]:
        raise DataError(
            f"The fit has no item {listing(unknown)}; its items are {listing(problem.encoding.items)}. "
            "Rename them, or leave them out with items= or exclude=."
        )
    data = data if data.weights is None else replace(data, weights=None, is_sampled=False)
    return problem.with_data(dosed_like(data, problem.data, is_design=False))


def at_each(
    problem: Problem, points: Iterable[Values], steepest: Values, frozen: Frozen, progress: Progress
) -> Iterator[Moments]:
    """By rules that are accurate at the `steepest` of the `points`."""
    problem = stepped(problem, steepest, frozen.step_tolerance)
    stages = accurately(problem, steepest, frozen.grid)
    for values in points:
        progress("each subject's posterior at each draw", None)
        yield again(problem, values, stages).moments


def mixed(results: Iterable[Moments]) -> Moments:
    """Over the subjects' posteriors at each draw of the parameters, by Welford's update."""
    means, squares, count = [np.zeros(())] * 2, [np.zeros(())] * 2, 0
    for count, result in enumerate(results, 1):
        for k, (mean, sd) in enumerate([result.traits, result.parameters]):
            change = mean - means[k]
            means[k], squares[k] = means[k] + change / count, squares[k] + sd**2 + change**2 * (1 - 1 / count)
    traits, own = (np.stack([mean, np.sqrt(square / count)]) for mean, square in zip(means, squares, strict=True))
    return result._replace(traits=traits, parameters=own)


def with_history(problem: Problem, history: History, traits_of: Callable[[Problem], Floats]) -> Floats:
    """[moment, trait, row], each row given only the answers that `history` allows."""
    study = problem.study
    if history == "all" or len(study.subject) == len(problem.weights):
        return traits_of(problem)
    if history == "visit" and study.events is None:
        rows = np.arange(len(study.subject))
        return traits_of(problem.with_study(subject=rows, design=study.design[:, study.subject], weights=None))
    # Hiding answers keeps every shape, so one program serves all visits; an ODE needs the other rows besides.
    order, ranks = np.lexsort((study.times, study.subject)), np.empty(len(study.subject), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(study.subject[order], study.subject[order])
    traits = np.empty((2, problem.structure.dimensions, len(ranks)))
    for rank in range(ranks.max() + 1):
        is_known = ranks <= rank if history == "past" else ranks == rank
        answers = only_at(study.answers, is_known)
        traits[..., ranks == rank] = traits_of(problem.with_study(answers=answers))[..., ranks == rank]
    return traits


def trait_table(problem: Problem, traits: Floats) -> pd.DataFrame:
    names = [(name, f"{name}_se") for name in problem.labels.traits] or [("trait", "se")]
    columns = {name: traits[m, k] for k, own in enumerate(names) for m, name in enumerate(own)}
    return beside(problem.data.visit_keys(), columns)


def effect_table(problem: Problem, moments: Floats) -> pd.DataFrame:
    names = problem.structure.path.names
    columns = {
        names[k] + end: moments[m, k] for k in sorted(problem.structure.random) for m, end in enumerate(["", "_se"])
    }
    return beside(problem.data.subject_keys(), columns)


def beside(keys: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat([keys, pd.DataFrame(columns, index=keys.index)], axis=1)
