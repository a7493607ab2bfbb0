"""Maximum marginal likelihood, under a given rule or one that is refined until the estimates stand still."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jirt.inference.objective import Evaluation, Objective, Progress
from jirt.inference.start import majority, starting_point
from jirt.likelihood.accuracy import Settled, checking_rule, chosen_rule, compared, finer_rule, first_rule, settle
from jirt.likelihood.marginal import finite
from jirt.likelihood.rules import Grid, Quadrature, Rule
from jirt.model.problem import Problem, filled
from jirt.numerics.optimize import Climber, Outcome

LARGEST_MOVE = 0.05  # in standard errors
_MOST_STEPS = 500


@dataclass(frozen=True)
class Estimate:
    point: Evaluation  # at the maximum, under the rule that was maximised
    decrement: float
    failure: str  # why the optimiser stopped short; empty if it did not
    final: Settled  # the same parameters under the finest rule
    move: float | None  # the most that the last refinement moved an estimate; None if the user chose the rule


def estimate(problem: Problem, method: Any, init: Mapping[str, float], progress: Progress) -> Estimate:
    rule: Rule | None = chosen_rule(method, problem)
    start = problem.labels.vector(init, "init")
    given = filled(problem.fixed, start)
    problem.labels.check(problem.fixed, "fixed")
    problem.labels.check(start, "init")
    typical = problem.typical(given)
    space = problem.space(typical)
    x = starting_point(problem, space, start, typical)
    point = Objective(problem, space, progress).at(x, rule or first_rule(problem, space.values(x)))
    finite(problem, point.marginal, "at the starting values (see init=)")
    search = _Search(problem)
    if rule is None:
        return search.refine(point)
    outcome = search.climb(point, search.tolerance)
    return Estimate(*outcome, Settled(outcome.point.marginal, math.inf), None)


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._climber: Climber[Evaluation] = Climber(lambda point: point.scoring)
        # Within 0.001 standard errors of the maximum, easing to 0.03 for the largest studies.
        self.tolerance = float(np.clip(1e-10 * problem.counts.sum(), 1e-6, 1e-3))

    def climb(self, point: Evaluation, tolerance: float) -> Outcome[Evaluation]:
        """Maximise under the point's rule, and turn the trait round if it came to fall with most items."""
        outcome = self._climb(point, tolerance, _MOST_STEPS)
        mirror = self._mirror(outcome.point)
        if mirror is not None and math.isfinite(mirror.value):
            self._climber.forget()
            other = self._climb(mirror, tolerance, _MOST_STEPS)
            return other if other.point.value > outcome.point.value - 0.01 - tolerance else outcome
        return outcome

    def refine(self, point: Evaluation) -> Estimate:
        problem, objective = self._problem, point.objective
        while True:
            rule = point.marginal.rule
            rough = 1.0 if rule == Quadrature(1) else 0.1 * LARGEST_MOVE**2
            outcome = self.climb(point, self.tolerance if isinstance(rule, Grid) else max(rough, self.tolerance))
            point = outcome.point
            checking = checking_rule(problem, point.marginal)
            if checking is None:
                final, move = Settled(point.marginal, math.inf), math.inf
                break
            check = objective.at(point.x, checking, point)
            final = compared(problem, point.marginal, check.marginal)
            # The Newton decrement bounds how far any function of the parameters moves, in its standard errors.
            move = math.sqrt(self._climb(check, 0, 0).decrement) / (2 if isinstance(rule, Grid) else 1)
            if move <= LARGEST_MOVE and final.error < math.inf and not 10 * point.marginal.lost > 1:
                point = point if isinstance(rule, Grid) else check
                break
            finer = finer_rule(problem, point.marginal) or rule
            point = check if finer == checking else objective.at(point.x, finer)
            if finer_rule(problem, point.marginal) is None:
                break
        outcome = self.climb(point, self.tolerance)
        return Estimate(*outcome, settle(problem, Settled(outcome.point.marginal, final.error)), move)

    def _climb(self, point: Evaluation, tolerance: float, most_steps: int) -> Outcome[Evaluation]:
        objective, rule = point.objective, point.marginal.rule
        return self._climber.climb(lambda x, near: objective.at(x, rule, near), point, tolerance, most_steps)

    def _mirror(self, point: Evaluation) -> Evaluation | None:
        labels, space = self._problem.labels, point.objective.space
        slopes = point.marginal.values.items[list(self._problem.encoding.table_order), 0]
        pinned = labels.item_rows(space.pinned)[:, 0]
        if majority(slopes) > 0 or np.nan_to_num(pinned).any() or labels.directions(space.pinned).any():
            return None
        x, structure = point.x.copy(), labels.structure
        labels.item_rows(x)[:, 0] *= -1
        x[labels.edge : labels.sds[0]] *= np.where(np.array(structure.logs)[list(structure.owners)], 1, -1)
        x[-2] *= -1
        return point.objective.at(x, point.marginal.rule)
