"""Each subject's posterior under a rule that their own answers choose, so that no other subject has a say in it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jirt.likelihood.ladder import coarsest, finer_for_one
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.mesh import meshed
from jirt.likelihood.rules import Grid, OwnRule, Peak, Quasi
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Bools, Floats

# In posterior SDs, how far two rules may differ. What is kept, the finer or the mean of two grids, errs far less.
_BETWEEN_RULES, _BETWEEN_GRIDS, _BETWEEN_RANDOM = 0.01, 0.04, 0.03
_LOST = 1e-4  # posterior mass at a grid's ends
_WHERE = "at these parameters"


class Moments(NamedTuple):
    """Posterior means and SDs."""

    traits: Floats  # [moment, trait, row]
    parameters: Floats  # [moment, parameter, subject]
    loglik: Floats  # [subject]
    error: float = 0.0  # the largest difference between rules that was left, in posterior SDs


class Stages(NamedTuple):
    """Results for ever fewer subjects. A later one replaces an earlier."""

    results: list[Marginal]
    error: float = 0.0

    @property
    def moments(self) -> Moments:
        first = self.results[0]
        traits, parameters, loglik = first.traits, first.by_subject("parameters"), first.by_subject("loglik")
        for result in self.results[1:]:
            result.layout.by_row([part.traits for part in result.parts], traits)
            result.layout.by_subject([part.parameters for part in result.parts], parameters)
            result.layout.by_subject([part.loglik for part in result.parts], loglik)
        return Moments(traits, parameters, loglik, self.error)


def stepped(problem: Problem, values: Values, tolerance: float) -> Problem:
    """With an ODE's steps chosen for each subject's own posterior."""
    if problem.study.events is None:
        return problem
    problem = meshed(replace(problem, step_tolerance=tolerance), values)
    return meshed(problem, values, finite(problem, marginal(problem, values, _first(problem)), _WHERE))


def accurately(problem: Problem, values: Values, grid: Grid | None, is_fitted: bool = False) -> Stages:
    """On the `grid` where that is good enough. If the problem `is_fitted`, its programs are used again."""
    if grid is None or not problem.can_share_nodes:
        return _on_own_nodes(problem, values, None, 1 if is_fitted else math.inf)
    pair = [marginal(problem, values, replace(grid, staggered=side), passes=not is_fitted) for side in (False, True)]
    mean = replace(pair[0], held=jax.tree.map(lambda one, other: (one + other) / 2, pair[0].parts, pair[1].parts))
    rest = _off_the_grid(problem, mean, ~(_differences(problem, pair[0], pair[1]) <= _BETWEEN_GRIDS))
    return Stages([mean, *rest.results], rest.error)


def again(problem: Problem, values: Values, known: Stages) -> Stages:
    """At other values, with each subject under the rule that they had."""
    results = [marginal(problem, values, one.rule, one, math.inf) for one in known.results]
    for result in (result for result in results if not isinstance(result.rule, Grid)):
        finite(problem, result, "at a draw of the parameters")
    rest = _off_the_grid(problem, results[0]).results if isinstance(results[0].rule, Grid) else []
    return Stages([*results, *rest], known.error)


def at_modes(problem: Problem, values: Values) -> Moments:
    """The most probable effects, with the SDs that the curvature there gives."""
    result = marginal(problem, values, Peak(2 * len(problem.structure.random)), passes=math.inf)
    traits, parameters, loglik, _ = Stages([finite(problem, result, _WHERE)]).moments
    traits[1] /= Peak.width
    parameters[1] /= Peak.width
    return Moments(traits, parameters, loglik)


def _off_the_grid(problem: Problem, on_grid: Marginal, unsettled: Bools | bool = False) -> Stages:
    """For the subjects whom it did not hold, and any others who are `unsettled`."""
    chosen = unsettled | ~(on_grid.by_subject("lost") <= _LOST)
    return _on_own_nodes(problem, on_grid.values, chosen, math.inf) if chosen.any() else Stages([])


def _first(problem: Problem) -> OwnRule:
    return replace(rule, turned=False) if isinstance(rule := coarsest(problem), Quasi) else rule


def _on_own_nodes(problem: Problem, values: Values, chosen: Bools | None, passes: float) -> Stages:
    """Only the subjects who need a finer rule get one."""
    rule, layout, results = _first(problem), problem.layout(grid=False), list[Marginal]()
    if chosen is not None:
        problem = replace(problem, _layouts={False: layout.packed(chosen, [None] * len(layout.blocks))[0]})
    last, error = finite(problem, marginal(problem, values, rule, passes=passes), _WHERE), math.inf
    allowed = _BETWEEN_RANDOM if isinstance(rule, Quasi) else _BETWEEN_RULES
    while (finer := finer_for_one(problem, rule)) is not None:
        results.append(result := finite(problem, marginal(problem, values, rule := finer, last, passes), _WHERE))
        differences = _differences(problem, last, result)
        if (error := float(differences.max())) <= allowed:
            return Stages(results)
        last = result.only(differences > allowed)
    return Stages(results or [last], error)


def _differences(problem: Problem, one: Marginal, other: Marginal) -> Floats:
    """For each subject, the most that a mean or an SD differs; 0 for those who are in neither."""

    def largest(first: Floats, second: Floats) -> Floats:
        rounding = 1e-6 * np.abs(second[0]) + 1e-100  # it leaves a constant a little spread
        return ((np.abs(first - second) - rounding) / (second[1] + rounding)).reshape(-1, first.shape[-1]).max(0)

    pairs: Sequence[Floats] = [
        np.maximum(largest(first.traits, second.traits), largest(first.parameters, second.parameters))
        for first, second in zip(one.parts, other.parts, strict=True)
    ]
    return one.layout.by_subject(pairs, np.zeros(len(problem.weights)))
