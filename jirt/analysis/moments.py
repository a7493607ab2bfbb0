"""Moments of an item's answer at very many predictors, by interpolation in a table."""

from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.analysis.curves import item_batches
from jirt.likelihood.expected import item_curves
from jirt.likelihood.tables import own_params
from jirt.model.problem import Problem
from jirt.model.structure import Group, Values
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.compiled import program

_NODES = 1025


class AnswerMoments(NamedTuple):
    """One item's, at even predictors from -reach to reach."""

    reach: float
    answer: Floats  # [mean or variance, node]
    log_probability: Floats  # the same, of the answer's log-probability

    def at(self, table: Floats, predictors: Floats) -> Floats:
        """Any rows of one of the tables."""
        place = (predictors / self.reach + 1) * ((_NODES - 1) / 2)
        below = place.astype(np.intp).clip(0, _NODES - 2)
        return table.take(below, -1) + (place - below) * np.diff(table).take(below, -1)


def answer_moments(problem: Problem, values: Values, items: Ints, reaches: Floats) -> Iterator[AnswerMoments]:
    """For each of the `items`, which are in rising order, up to the size of predictor that it `reaches`."""
    labels, rows = problem.labels, values.items.copy()
    rows[:, : labels.dimensions] = 0
    rows[items, labels.leads[items] % labels.width] = reaches + 1e-9
    for group, count, chosen, points in item_batches(problem, items, 4 * _NODES):
        tables = np.asarray(_tabulated(group, rows[chosen], labels.categories[chosen], points))
        for item, table in zip(chosen[:count], tables, strict=False):
            yield AnswerMoments(rows[item, : labels.dimensions].sum(), *table)


def mean_answers(problem: Problem, values: Values, items: Ints, predictors: Floats) -> Floats:
    """[item, point]"""
    tables = answer_moments(problem, values, items, np.abs(predictors).max(1))
    return np.stack([one.at(one.answer[0], own) for one, own in zip(tables, predictors, strict=True)])


@program
def _tabulated(group: Group, own: Array, categories: Array, points: Array) -> Float[Array, "item 2 2 node"]:
    grid = jnp.linspace(-1, 1, _NODES)
    answers, probabilities, _ = item_curves(group, own, categories, jnp.tile(grid, (group.dimensions, 1)))
    eta = own[:, : group.dimensions].sum(1)[:, None, None] * grid[None, None]

    def moments(values: Array) -> Array:
        values = jnp.where(probabilities > 0, values, 0)
        mean = (probabilities * values).sum(1)
        return jnp.stack([mean, jnp.maximum((probabilities * (values - mean[:, None]) ** 2).sum(1), 1e-200)], 1)

    log_probs = group.family.log_probs(own_params(group, own), eta, answers)
    return jnp.stack([moments(points[..., None] if group.categories else answers), moments(log_probs)], 1)
