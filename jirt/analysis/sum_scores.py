"""The trait given only a total score, by the recursion of Lord and Wingersky (1984)."""

import numpy as np
import pandas as pd

from jirt.analysis.curves import Cut, as_draws, item_tables, points_of
from jirt.errors import ModelError, listing
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints

_MOST_TOTALS, _REACH, _PARTS = 20_000, 9.0, 600  # the last: fractions of a point that answers may have


def sum_score_table(problem: Problem, values: Values, items: Ints, along: int, mean: float, sd: float) -> pd.DataFrame:
    labels = problem.labels
    if len(unfit := items[(labels.categories[items] == 0) | (labels.loads[items].sum(1) > 1)]):
        raise ModelError(
            f"A total needs items with categories and one trait each, unlike {listing(labels.items[j] for j in unfit)}."
            " Choose others with items=."
        )
    points = [points_of(labels.levels[j]) for j in items]
    steps = [np.round((own - own[0]) * _PARTS).astype(int) for own in points]
    unit = np.gcd.reduce(np.concatenate(steps))
    if sum(own[-1] for own in steps) > _MOST_TOTALS * unit:
        raise ModelError(
            f"These items' codes make over {_MOST_TOTALS:,} totals. Choose fewer, or code them 0, 1, 2, ..."
        )

    def cut(count: int) -> Cut:
        return Cut(along, np.tile(mean + sd * np.linspace(-_REACH, _REACH, count), (labels.dimensions, 1)))

    draws = as_draws([values])
    sharpest = np.sqrt(1 + sd**2 * next(item_tables(problem, "test", items, cut(181), draws)).max())
    nodes = cut(int(np.clip(2.5 * _REACH * sharpest, 181, 4001)))
    rows = (row for table in item_tables(problem, "category", items, nodes, draws) for row in table[0])
    traits = nodes.points[along]
    joint = np.exp(-(((traits - mean) / sd) ** 2) / 2)[None]
    for own in steps:
        joint = with_item(joint, own // unit, [next(rows) for _ in own])
    totals = np.flatnonzero(mass := joint.sum(1))
    posterior = joint[totals] / mass[totals, None]
    means = posterior @ traits
    scores = np.round(sum(own[0] for own in points) + totals * unit / _PARTS, 9)
    columns = {"trait": means, "se": np.sqrt((posterior * (traits - means[:, None]) ** 2).sum(1))}
    scores = scores.astype(int) if (scores == scores.round()).all() else scores
    return pd.DataFrame({"score": scores, **columns, "share": mass[totals] / mass.sum()})


def with_item(joint: Floats, steps: Ints, probabilities: list[Floats]) -> Floats:
    """[total, node], with one more item in the total."""
    wider = np.zeros((len(joint) + steps[-1], joint.shape[1]))
    for step, own in zip(steps, probabilities, strict=True):
        wider[step : step + len(joint)] += joint * own
    return wider
