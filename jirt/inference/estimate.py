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
from jirt.likelihood.rules import Grid, Rule
from jirt.model.problem import Problem, filled
from jirt.numerics.arrays import Floats
from jirt.numerics.optimize import Climber, Outcome, is_finite
from jirt.numerics.threads import one_blas_thread

LARGEST_MOVE = 0.05  # in standard errors
_MOST_STEPS = 500


@dataclass(frozen=True)
class Estimate:
    point: Evaluation  # at the maximum, under the rule that was maximised
    decrement: float
    failure: str  # why the optimiser stopped short; empty if it did not
    final: Settled  # the same parameters under the finest rule
    move: float | None  # the most that the last refinement moved an estimate; None if the user chose the rule


@one_blas_thread()
def estimate(problem: Problem, method: Any, init: Mapping[str, float], progress: Progress) -> Estimate:
    rule: Rule | None = chosen_rule(method, problem)
    start = problem.labels.vector(init, "init")
    given = filled(problem.fixed, start)
    problem.labels.check(problem.fixed, "fixed")
    problem.labels.check(start, "init")
    typical = problem.typical(given)
    space = problem.space(typical)
    x = starting_point(problem, space, start, typical)
    objective = Objective(problem, space, progress)
    result = _maximised(objective, x, rule)
    # If the items with pinned slopes lost all weight, the others may have started the wrong way round for them.
    is_free, steepness = problem.labels.item_rows(space.free)[:, 0], result.point.scoring.steepness
    if (
        np.nan_to_num(problem.labels.item_rows(space.pinned)[:, 0]).any()
        and is_free.any()
        and steepness[~is_free].max() < 0.02
    ):
        problem.labels.item_rows(x)[problem.labels.directions(space.pinned) == 0, 0] *= -1
        return max(result, _maximised(objective, x, rule), key=lambda found: found.final.marginal.loglik)
    return result


def _maximised(objective: Objective, x: Floats, rule: Rule | None) -> Estimate:
    problem = objective.problem
    point = objective.at(x.copy(), rule or first_rule(problem, objective.space.values(x)))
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
        if mirror is not None and is_finite(mirror):
            self._climber.forget()
            other = self._climb(mirror, tolerance, _MOST_STEPS)
            return other if other.point.value > outcome.point.value - 0.01 - tolerance else outcome
        return outcome

    def refine(self, point: Evaluation) -> Estimate:
        """Maximise, and go on to finer rules until one leaves the estimates where they are."""
        problem, objective = self._problem, point.objective
        final, move = Settled(point.marginal, math.inf), math.inf
        while (checking := checking_rule(problem, point.marginal)) is not None:
            on_grid = isinstance(checking, Grid)
            outcome = self.climb(point, self.tolerance if on_grid else max(0.1 * LARGEST_MOVE**2, self.tolerance))
            point = outcome.point
            check = objective.at(point.x, checking, point)
            if not is_finite(check):
                final, move = Settled(point.marginal, math.inf), math.inf
                break
            final = compared(problem, point.marginal, check.marginal)
            # The Newton decrement bounds how far any function of the parameters moves, in its standard errors.
            move = math.sqrt(self._climb(check, 0, 0).decrement) / (2 if on_grid else 1)
            if outcome.failure and final.error < 1e-3:  # the rule is not to blame
                return Estimate(*outcome, final, 0.0)
            if move <= LARGEST_MOVE and point.marginal.lost < 0.1:
                point = point if on_grid else check
                break
            point = objective.at(point.x, finer_rule(problem, point.marginal) or checking) if on_grid else check
        outcome = self.climb(point, self.tolerance)
        return Estimate(*outcome, settle(problem, final._replace(marginal=outcome.point.marginal)), move)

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
