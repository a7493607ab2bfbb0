"""Which rule to start from, and which to turn to next."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from jirt.errors import ModelError
from jirt.items.regression import Separable
from jirt.likelihood.elimination import plan
from jirt.likelihood.expected import expected_information
from jirt.likelihood.marginal import Marginal, work
from jirt.likelihood.rules import (
    MOST_NODES,
    Grid,
    OwnRule,
    Quadrature,
    Quasi,
    Rule,
    axis,
    evaluations,
    visit_nodes,
    visit_rule,
)
from jirt.likelihood.tables import rows_each
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Ints, round_up

# Neighbouring counts can agree by accident, so the rungs are far apart.
_LADDER = (3, 5, 9, 15, 25, 41, 67, 109)
_MOST_BY_PRODUCT, _FEWEST_QUASI = 4, 128  # random effects; nodes
_MOST_WORK = 2e10  # answers times nodes in one pass
_LARGEST_GRID, _LARGEST_FOR_MEASUREMENTS, _REACH = 2048, 128, 6.0
_MOST_CELLS, _MOST_WEIGHTS, _MOST_RUNS = 50_000, 3_000_000, 24  # in a subject's tables; in the prior's; tables of items
_SPACING = 1.45  # in posterior SDs


def chosen_rule(method: Any, problem: Problem) -> Quadrature | None:
    """The rule that `method` names, or None for "auto"."""
    if not isinstance(method, Quadrature):
        if not isinstance(method, str) or method not in ("auto", "laplace"):
            raise ModelError(f'method={method!r} is not known. Use "auto", "laplace" or jirt.Quadrature(nodes).')
        return Quadrature(1) if method == "laplace" else None
    effects = max(len(problem.structure.random), visit_rule(method, problem.structure)[1])
    if not _fits(problem, method):
        most = int(MOST_NODES ** (1 / effects) + 1e-9)
        raise ModelError(f"{method.nodes} nodes for each of {effects} random effects are too many. Use at most {most}.")
    return method


def tolerance(problem: Problem, rule: Rule) -> float:
    """For the log-likelihood. Random errors fall too slowly for the usual one, and add up as random errors do."""
    weights = problem.weights
    return (
        max(0.1, 0.005 * math.sqrt(weights @ weights)) if isinstance(rule, Quasi) else max(0.01, 1e-6 * weights.sum())
    )


def first_rule(problem: Problem, values: Values) -> Rule:
    """A grid that resolves the narrowest posterior, if the traits are constant and that is the cheaper way; otherwise
    the coarsest of the subjects' own nodes.
    """
    structure, latent = problem.structure, problem.structure.unpack(values.latent)
    if not problem.can_share_nodes or not (latent.factor.diagonal() > 0).all():
        return coarsest(problem)
    reach = _REACH
    if len(latent.coefficients) > structure.dimensions:
        offsets = problem.labels.subject_means(latent.coefficients, problem.study.design - problem.mean_design[:, None])
        reach += max(2, (np.abs(offsets).max(1) / np.linalg.norm(latent.factor, axis=1)).max())
    needed, is_small = nodes_needed(problem, values, reach), problem.study.answers.size <= 100_000
    # On small data a finer grid costs less than the compilation that refining would.
    if structure.dimensions == 1:
        is_tabled = all(group.categories or isinstance(group.family, Separable) for group in structure.groups)
        grid = Grid(round_up(max(int(needed[0]), 96 if is_small and is_tabled else 32), 8), reach)
    else:
        sizes, is_specific = (
            np.maximum(needed, 14) * (1.25 if is_small else 1),
            np.isin(range(len(needed)), structure.specifics),
        )
        wide, specific = (4 * math.ceil(sizes[own].max(initial=0) / 4) for own in (~is_specific, is_specific))
        grid = Grid(wide, reach, specific_nodes=specific)
    return grid if _is_affordable(problem, grid) else coarsest(problem)


def nodes_needed(problem: Problem, values: Values, reach: float) -> Ints:
    """For a grid to resolve the narrowest posterior of each trait, given the others."""
    labels, latent, count = problem.labels, problem.structure.unpack(values.latent), resolution(problem)
    points, widths = axis(count, reach)
    sds, answers = np.linalg.norm(latent.factor, axis=1), problem.counts.sum(1)
    centres = latent.scale * (
        labels.subject_means(latent.coefficients, problem.mean_design[:, None])[:, 0] + latent.shift
    )
    priors, needed = (np.linalg.inv(latent.factor / sds[:, None]) ** 2).sum(0), []
    for trait, unit in enumerate(latent.scale * sds):
        working = centres[:, None] + np.outer(np.arange(len(sds)) == trait, unit * points)
        expected = expected_information(problem.structure, values.items, labels.categories, working, widths)
        information = (answers * (unit * values.items[:, trait]) ** 2) @ np.asarray(expected.predictor) / answers.sum()
        precision = priors[trait] + problem.answers_by_subject.max() * information
        needed.append(count * (widths * np.sqrt(precision))[np.abs(points) < 0.6 * reach].max() / _SPACING)
    return np.fmin(needed, 1e9).astype(int)


def resolution(problem: Problem) -> int:
    """How many traits to tabulate information at."""
    dimensions = problem.structure.dimensions
    return (24 if len(problem.labels.items) > 200 else 48) if dimensions == 1 else max(64, 8 * dimensions)


def finer_rule(problem: Problem, result: Marginal) -> Rule | None:
    """The rule to turn to when this result's is not good enough."""
    rule = result.rule
    if not isinstance(rule, Grid):
        return _finer_own(problem, rule)
    reach = rule.reach * (1.5 if result.lost > tolerance(problem, rule) / 10 else 1)
    growth = 2 if problem.structure.dimensions == 1 else 1.5
    grid = Grid(int(growth * rule.nodes), reach, specific_nodes=int(growth * rule.specific_nodes))
    return grid if _is_affordable(problem, grid) else coarsest(problem)


def checking_rule(problem: Problem, result: Marginal) -> Rule | None:
    """A rule whose difference from this result's shows its error."""
    return replace(result.rule, staggered=True) if isinstance(result.rule, Grid) else finer_rule(problem, result)


def coarsest(problem: Problem) -> OwnRule:
    """Not Laplace's method if it can be helped: it can collapse an SD, and often shares the error of three nodes."""
    effects = len(problem.structure.random)
    if effects > _MOST_BY_PRODUCT:
        return Quasi(max(_FEWEST_QUASI, 1 << (8 * effects).bit_length()))
    return _finer_own(problem, Quadrature(1)) or Quadrature(1)


def finer_for_one(problem: Problem, coarser: OwnRule) -> OwnRule | None:
    """With a limit on one subject's work, and none on the study's."""
    return next((rule for rule in _rungs(coarser) if evaluations(rule, problem.structure) <= MOST_NODES), None)


def _finer_own(problem: Problem, coarser: OwnRule) -> OwnRule | None:
    return next((rule for rule in _rungs(coarser) if _fits(problem, rule) and work(problem, rule) <= _MOST_WORK), None)


def _rungs(coarser: OwnRule) -> Iterable[OwnRule]:
    """The next, and then lesser ones that are still clearly finer."""
    if not isinstance(coarser, Quadrature):
        return [replace(coarser, nodes=4 * coarser.nodes)]
    rung = next((n for n in _LADDER if n > coarser.nodes), 0)
    return map(Quadrature, range(rung, math.ceil(max(coarser.nodes + 2, 1.3 * coarser.nodes)) - 1, -1))


def _fits(problem: Problem, rule: OwnRule) -> bool:
    return max(rule.size(len(problem.structure.random)), visit_nodes(rule, problem.structure)) <= MOST_NODES


def pass_cost(problem: Problem, rule: Rule) -> float:
    """Roughly, in nanoseconds, for the value and the gradient."""
    structure, (items, visits) = problem.structure, problem.study.answers.shape
    if not isinstance(rule, Grid):
        return 8.0 * (10 * work(problem, Quadrature(1)) + work(problem, rule))
    sizes, order = rule.sizes(structure), plan(structure)
    rows = sum(
        (run.stop - run.start) * rows_each(group) * math.prod(sizes[trait] for trait in run.traits)
        for group in structure.groups
        for run in group.runs
    )
    *cells, first, second = order.cells(sizes)
    each = 0.1 * rows + 4 * (sum(cells) + first) + 0.25 * first * second
    return float(each * problem.study.design.shape[1] + 2 * items * visits + 20 * rows + 50 * first * second)


def _is_affordable(problem: Problem, grid: Grid) -> bool:
    structure = problem.structure
    # A measurement that makes the posteriors narrow also makes them nearly normal, and may narrow them without end.
    largest = _LARGEST_GRID if problem.labels.categories.all() else _LARGEST_FOR_MEASUREMENTS
    if grid.nodes > largest or structure.dimensions == 1:
        return grid.nodes <= largest
    cells = plan(structure).cells(grid.sizes(structure))
    if sum(cells) > _MOST_CELLS or cells[-1] * cells[-2] > _MOST_WEIGHTS:
        return False
    # Own nodes need a finer rule than their first, and take longer to compile.
    own = 3 * pass_cost(problem, Quadrature(5) if structure.dimensions <= _MOST_BY_PRODUCT else Quasi(2048)) + 1e7
    return sum(len(group.runs) for group in structure.groups) <= _MOST_RUNS and pass_cost(problem, grid) < own
