"""Each answer beside its distribution at given traits."""

from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.analysis.curves import item_batches
from jirt.analysis.moments import AnswerMoments, answer_moments
from jirt.checks.case import Case
from jirt.model.problem import Problem
from jirt.model.structure import Group, Values
from jirt.numerics.arrays import AnyArray, Floats, Ints, round_up
from jirt.numerics.compiled import program

_ROWS = 4096  # in one call


class Errors(NamedTuple):
    """One item's answers, in the rows that have one."""

    item: int
    rows: Ints
    observed: Floats  # [answer]
    along: Floats  # [draw, answer]: the item's trait, or the blend of its traits
    errors: Floats  # [draw, answer]: observed less expected
    variances: Floats  # [draw, answer]
    slope: float  # on `along`
    moments: AnswerMoments


def tables_for(problem: Problem, values: Values, items: Ints, traits: Floats) -> Iterator[AnswerMoments]:
    """Wide enough for all of the `traits`, shaped [..., trait, row]."""
    reach = np.abs(traits).max(-1).reshape(-1, traits.shape[-2]).max(0)
    return answer_moments(problem, values, items, np.abs(values.items[items, : len(reach)]) @ reach)


def direction(case: Case, item: int) -> Floats:
    """Of length 1, through the traits that an item measures."""
    slopes, loads = case.slopes[item], case.labels.loads[item]
    blend = slopes if loads.sum() > 1 and slopes.any() else 1.0 * loads
    return blend / np.linalg.norm(blend)


def each_item(case: Case, items: Ints, traits: Floats) -> Iterator[Errors]:
    """`traits` is [draw, trait, row]."""
    for item, table in zip(items.tolist(), tables_for(case.problem, case.values, items, traits), strict=True):
        rows, unit = np.flatnonzero(case.seen[item]), direction(case, item)
        observed, slope = case.scored(item)[rows], float(case.slopes[item] @ unit)
        along: Floats = np.add.reduce([unit[k] * traits[:, k].take(rows, 1) for k in np.flatnonzero(unit)])
        means, variances = table.at(table.answer, slope * along)
        yield Errors(item, rows, observed, along, observed - means, variances, slope, table)


def probabilities(problem: Problem, values: Values, items: Ints, traits: Floats, tails: bool) -> Iterator[Floats]:
    """For each item by row, at `traits` [trait, row]: the answer's log-probability, or P(below) and P(at most)."""
    study, count = problem.study, traits.shape[1]
    width = min(round_up(count, 8), _ROWS)
    for group, size, chosen, _ in item_batches(problem, items, 4 * width):
        answers: AnyArray = np.asarray(study.answers[chosen]).clip(0)
        if not group.categories:
            answers = study.measurements[chosen - group.start + group.measured]
        own, parts = values.items[chosen], []
        for start in range(0, count, width):
            rows = np.arange(start, start + width).clip(max=count - 1)
            parts.append(_at_answers((group, tails), own, traits[:, rows], answers[:, rows]))
        yield from np.concatenate(parts, -1)[:size, ..., :count]


@program
def _at_answers(setting: tuple[Group, bool], own: Array, traits: Array, answers: Array) -> Array:
    group, tails = setting
    params, eta = own[:, group.dimensions :][:, : group.width], (own[:, : group.dimensions] @ traits)[:, None]
    if tails:
        return jnp.concatenate(group.family.distribution(params, eta, answers[:, None], group.categories), 1)
    return group.family.log_probs(params, eta, answers[:, None])[:, 0]
