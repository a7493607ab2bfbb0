"""Refining rules until the log-likelihood is accurate."""

from typing import NamedTuple

import numpy as np

from jirt.likelihood.ladder import checking_rule, finer_rule, first_rule, tolerance
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.rules import Grid, Rule
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats

_MANY_ANSWERS, _SOME_BLOCKS = 2_000_000, 3


class Settled(NamedTuple):
    marginal: Marginal
    error: float  # of its log-likelihood, as far as it was measured; infinite if it could not be
    changes: list[float] | None = None  # by block, how much the last refinement changed the subjects' log-likelihoods


def compared(problem: Problem, result: Marginal, check: Marginal) -> Settled:
    """The better of a result and its check."""
    # Subjects' errors can cancel by luck, so the total counts as no less than it would be with random signs.
    changes = np.concatenate(_differences(result, check))
    difference = max(abs(check.loglik - result.loglik), float(np.sqrt((changes**2).sum())))
    if isinstance(result.rule, Grid):
        return Settled(result, difference / (2 if problem.structure.dimensions == 1 else 1) + 10 * result.lost)
    return Settled(check, difference, _changes(result, check))


def _differences(result: Marginal, check: Marginal) -> list[Floats]:
    return [new - old for old, new in zip(result.field("loglik"), check.field("loglik"), strict=True)]


def _changes(result: Marginal, check: Marginal) -> list[float]:
    return [float(np.abs(difference).sum()) for difference in _differences(result, check)]


def _error_from_worst_blocks(problem: Problem, best: Settled, rule: Rule) -> float:
    """In a large study, refine only the blocks that changed most, and take the rest to settle no slower than they."""
    if best.changes is None or len(best.changes) < _SOME_BLOCKS or problem.study.answers.size < _MANY_ANSWERS:
        return np.inf
    worst = np.argsort(best.changes)[-len(best.changes) // 16 :].tolist()
    sample = best.marginal.of_blocks(worst)
    left = sum(_changes(sample, marginal(problem, sample.values, rule, sample)))
    return left * sum(best.changes) / sum(best.changes[k] for k in worst)


def settle(problem: Problem, best: Settled) -> Settled:
    """Go on from a result whose error is known, with the parameters held, until that error is small enough."""
    while not best.error <= tolerance(problem, best.marginal.rule):
        result = best.marginal
        if isinstance(result.rule, Grid) and best.error < np.inf:
            result = marginal(problem, result.values, finer_rule(problem, result) or result.rule)
        if (rule := checking_rule(problem, result)) is None:
            break
        if (error := _error_from_worst_blocks(problem, best, rule)) <= tolerance(problem, rule):
            return Settled(result, error)
        check = marginal(problem, result.values, rule, result)
        if not np.isfinite(check.loglik):
            break
        best = compared(problem, result, check)
    return best


def accurate_marginal(problem: Problem, values: Values) -> Settled:
    first = finite(problem, marginal(problem, values, first_rule(problem, values)), "at these parameters")
    return settle(problem, Settled(first, np.inf))
