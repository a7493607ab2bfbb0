"""Choosing rules, and refining them until the log-likelihood is accurate."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jirt.errors import ModelError
from jirt.likelihood.expected import expected_information
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.rules import MOST_NODES, Grid, Quadrature, Rule
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import round_up

# Neighbouring counts can agree by accident, so the rungs are far apart.
_LADDER = (3, 5, 9, 15, 25, 41, 67, 109)
_MOST_WORK = 2e10  # answers times nodes in one pass
_MANY_BLOCKS = 128
_LARGEST_GRID, _REACH = 2048, 6.0
_SPACING = 1.45  # in posterior SDs


class Settled(NamedTuple):
    marginal: Marginal
    error: float  # of its log-likelihood, as far as it was measured; infinite if it could not be
    changes: list[float] | None = None  # by block, how much the last refinement changed the subjects' log-likelihoods


def chosen_rule(method: Any, problem: Problem) -> Quadrature | None:
    """The rule that `method` names, or None for "auto"."""
    if not isinstance(method, Quadrature):
        if not isinstance(method, str) or method not in ("auto", "laplace"):
            raise ModelError(f'method={method!r} is not known. Use "auto", "laplace" or jirt.Quadrature(nodes).')
        return Quadrature(1) if method == "laplace" else None
    effects = len(problem.structure.random)
    if int(method.nodes) ** effects > MOST_NODES:
        most = int(MOST_NODES ** (1 / effects) + 1e-9)
        raise ModelError(f"{method.nodes} nodes for each of {effects} random effects are too many. Use at most {most}.")
    return method


def tolerance(problem: Problem) -> float:
    return max(0.01, 1e-6 * problem.study.design.shape[1])


def first_rule(problem: Problem, values: Values) -> Rule:
    """A grid that resolves the narrowest posterior, where the trait is constant; otherwise the coarsest quadrature."""
    latent = problem.structure.unpack(values.latent)
    if not problem.model.latent.is_constant or not latent.factor[0, 0] > 0:
        return _coarsest(problem)
    means = latent.coefficients @ problem.study.design
    reach = (
        _REACH
        if len(latent.coefficients) == 1
        else _REACH + max(2, np.abs(means - means.mean()).max() / latent.factor[0, 0])
    )
    needed = nodes_needed(problem, values, reach)
    # On small data a finer grid costs less than the compilation that refining would.
    least = 32 if problem.study.answers.size > 100_000 else 96
    return Grid(round_up(max(needed, least), 8), reach) if needed <= _LARGEST_GRID else _coarsest(problem)


def nodes_needed(problem: Problem, values: Values, reach: float) -> int:
    """For a grid to resolve the narrowest posterior."""
    latent, coarse = problem.structure.unpack(values.latent), Grid(resolution(problem), reach)
    points, widths = coarse.rule()
    unit = latent.scale * latent.factor[0, 0]
    working = latent.scale * (latent.coefficients @ problem.mean_design + latent.shift) + unit * points
    information = expected_information(
        problem.structure, values.items, problem.labels.categories, working, widths
    ).trait
    answers = problem.counts.sum(1)
    precision = 1 + unit**2 * problem.answers_by_subject.max() * (answers @ np.asarray(information)) / answers.sum()
    needed = coarse.nodes * (widths * np.sqrt(precision))[np.abs(points) < 0.6 * reach].max() / _SPACING
    return int(np.fmin(needed, 1e9))


def _coarsest(problem: Problem) -> Quadrature:
    """Not Laplace's method if it can be helped: it can collapse an SD, and often shares the error of three nodes."""
    return _finer_quadrature(problem, 1) or Quadrature(1)


def resolution(problem: Problem) -> int:
    """How many traits to tabulate information at."""
    return 24 if len(problem.labels.items) > 200 else 48


def finer_rule(problem: Problem, result: Marginal) -> Rule | None:
    """The rule to turn to when this result's is not good enough."""
    rule = result.rule
    if isinstance(rule, Grid):
        reach = rule.reach * (1.5 if result.lost > tolerance(problem) / 10 else 1)
        return Grid(2 * rule.nodes, reach) if 2 * rule.nodes <= _LARGEST_GRID else _coarsest(problem)
    return _finer_quadrature(problem, rule.nodes)


def _finer_quadrature(problem: Problem, coarser: int) -> Quadrature | None:
    budget = min(MOST_NODES, _MOST_WORK / problem.study.answers.size)
    most = int(budget ** (1 / len(problem.structure.random)) + 1e-9)
    nodes = min(next((n for n in _LADDER if n > coarser), 0), most)
    return Quadrature(nodes) if nodes >= max(coarser + 2, 1.3 * coarser) else None


def checking_rule(problem: Problem, result: Marginal) -> Rule | None:
    """A rule whose difference from this result's shows its error."""
    return replace(result.rule, staggered=True) if isinstance(result.rule, Grid) else finer_rule(problem, result)


def compared(problem: Problem, result: Marginal, check: Marginal) -> Settled:
    """The better of a result and its check."""
    # Subjects' errors can cancel by luck, so the total counts as no less than it would be with random signs.
    changes = np.concatenate([new.loglik - old.loglik for old, new in zip(result.parts, check.parts, strict=True)])
    difference = max(abs(check.loglik - result.loglik), float(np.sqrt((changes**2).sum())))
    if isinstance(result.rule, Grid):
        return Settled(result, difference / 2 + 10 * result.lost)
    return Settled(check, difference, _changes(result, check))


def _changes(result: Marginal, check: Marginal) -> list[float]:
    return [float(np.abs(new.loglik - old.loglik).sum()) for old, new in zip(result.parts, check.parts, strict=True)]


def _error_from_worst_blocks(problem: Problem, best: Settled, rule: Rule) -> float:
    """In a large study, refine only the blocks that changed most, and take the rest to settle no slower than they."""
    if best.changes is None or len(best.changes) < _MANY_BLOCKS:
        return np.inf
    worst = np.argsort(best.changes)[-len(best.changes) // 16 :].tolist()
    sample = best.marginal.of_blocks(worst)
    left = sum(_changes(sample, marginal(problem, sample.values, rule, sample)))
    return left * sum(best.changes) / sum(best.changes[k] for k in worst)


def settle(problem: Problem, best: Settled) -> Settled:
    """Go on from a result whose error is known, with the parameters held, until that error is small enough."""
    while not best.error <= tolerance(problem):
        result = best.marginal
        if isinstance(result.rule, Grid) and best.error < np.inf:
            result = marginal(problem, result.values, finer_rule(problem, result) or result.rule)
        if (rule := checking_rule(problem, result)) is None:
            break
        if (error := _error_from_worst_blocks(problem, best, rule)) <= tolerance(problem):
            return Settled(result, error)
        check = marginal(problem, result.values, rule, result)
        if not np.isfinite(check.loglik):
            break
        best = compared(problem, result, check)
    return best


def _first_marginal(problem: Problem, values: Values) -> Marginal:
    return finite(problem, marginal(problem, values, first_rule(problem, values)), "at these parameters")


def accurate_marginal(problem: Problem, values: Values) -> Settled:
    return settle(problem, Settled(_first_marginal(problem, values), np.inf))


def accurate_for_each(problem: Problem, values: Values) -> Marginal:
    """Under the coarsest rule that gives every subject's log-likelihood to 0.01, or else the finest there is."""
    result = _first_marginal(problem, values)
    while (rule := checking_rule(problem, result)) is not None:
        check = marginal(problem, values, rule, result)
        if not np.abs(check.by_subject("loglik") - result.by_subject("loglik")).max() > 0.01:
            break
        result = marginal(problem, values, finer_rule(problem, result) or rule) if isinstance(rule, Grid) else check
    return result
