"""Each subject's trait and parameters, given their answers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.read import dosed_like
from jirt.data.table import Data, require_data
from jirt.errors import DataError, listing
from jirt.inference.objective import Progress
from jirt.likelihood.accuracy import accurate_for_each
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.mesh import accurately_meshed
from jirt.likelihood.rules import Grid, Quadrature
from jirt.model.problem import Problem, values_of
from jirt.numerics.arrays import Floats


def with_new_data(problem: Problem, data: Data) -> Problem:
    require_data(data)
    known = set(problem.data.items)
    if unknown := [item for item in data.items if item not in known]:
        raise DataError(
            f"The fit has no item {listing(unknown)}; its items are {listing(problem.encoding.items)}. "
            "Rename them, or leave them out with items= or exclude=."
        )
    return problem.with_data(dosed_like(data, problem.data, is_design=False))


class Moments(NamedTuple):
    """Posterior means and SDs."""

    traits: Floats  # [moment, trait, row]
    parameters: Floats  # [moment, parameter, subject]


def mixed(results: Iterable[Marginal]) -> Moments:
    """Over the subjects' posteriors at each draw of the parameters, by Welford's update."""
    means, squares, count = [np.zeros(())] * 2, [np.zeros(())] * 2, 0
    for count, result in enumerate(results, 1):
        for k, (mean, sd) in enumerate([result.traits, result.by_subject("parameters")]):
            change = mean - means[k]
            means[k], squares[k] = means[k] + change / count, squares[k] + sd**2 + change**2 * (1 - 1 / count)
    return Moments(*(np.stack([mean, np.sqrt(square / count)]) for mean, square in zip(means, squares, strict=True)))


def marginals_at(problem: Problem, draws: Floats, progress: Progress) -> Iterator[Marginal]:
    """At each row of labelled values, by a rule that is accurate for each subject at the steepest of them."""
    labels = problem.labels
    slopes = np.abs(labels.item_slopes(draws) / labels.units[:, None]).max(1)
    steepness = (slopes * draws[:, labels.sds[problem.structure.main_effects]]).max(1)
    steepest = values_of(labels, draws[steepness.argmax()])
    problem = problem if problem.study.mesh else accurately_meshed(problem, steepest)[0]
    near = accurate_for_each(problem, steepest)
    for row in draws:
        result = marginal(problem, values_of(labels, row), near.rule, near, len(draws))
        if isinstance(result.rule, Grid) and result.lost > 1e-4:
            # A small SD has left some subjects off the grid, and made their posteriors nearly normal.
            result = (
                marginal(problem, result.values, Quadrature(25))
                if labels.dimensions == 1
                else accurate_for_each(problem, result.values)
            )
        progress("each subject's posterior at each draw", None)
        yield finite(problem, result, "at a draw of the parameters")


def trait_table(problem: Problem, moments: Moments) -> pd.DataFrame:
    names = [(name, f"{name}_se") for name in problem.labels.traits] or [("trait", "se")]
    columns = {name: moments.traits[m, k] for k, own in enumerate(names) for m, name in enumerate(own)}
    return beside(problem.data.visit_keys(), columns)


def effect_table(problem: Problem, posteriors: Moments) -> pd.DataFrame:
    moments, names = posteriors.parameters, problem.structure.path.names
    columns = {
        names[k] + end: moments[m, k] for k in sorted(problem.structure.random) for m, end in enumerate(["", "_se"])
    }
    return beside(problem.data.subject_keys(), columns)


def beside(keys: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat([keys, pd.DataFrame(columns, index=keys.index)], axis=1)
