"""Maximum marginal likelihood or MAP, under a given rule or one that is refined until the estimates stand still."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jirt.errors import ModelError
from jirt.inference.objective import Evaluation, Objective, Progress
from jirt.inference.start import majority, starting_point
from jirt.likelihood.accuracy import Settled, checking_rule, chosen_rule, compared, finer_rule, first_rule, settle
from jirt.likelihood.marginal import finite
from jirt.likelihood.rules import Grid, Rule
from jirt.model.prior import Prior
from jirt.model.problem import Problem, filled
from jirt.model.space import Space
from jirt.numerics.arrays import Floats
from jirt.numerics.optimize import Climber, Outcome, is_finite
from jirt.numerics.threads import one_blas_thread

LARGEST_MOVE = 0.05  # in standard errors
_MOST_STEPS = 500
_NEAR_THE_MODE = 0.01  # a decrement


@dataclass(frozen=True)
class Estimate:
    point: Evaluation  # at the maximum, under the rule that was maximised
    decrement: float
    failure: str  # why the optimiser stopped short; empty if it did not
    final: Settled  # the same parameters under the finest rule
    move: float | None  # the most that the last refinement moved an estimate; None if the user chose the rule
    start: Floats | None = None
    notes: tuple[str, ...] = ()


@one_blas_thread()
def estimate(
    problem: Problem, method: Any, init: Mapping[str, float], progress: Progress, for_sampling: bool = False
) -> Estimate:
    """`for_sampling` gives every parameter a prior, and stops near the mode."""
    rule: Rule | None = chosen_rule(method, problem)
    start = problem.labels.vector(init, "init")
    given = filled(problem.fixed, start)
    problem.labels.check(problem.fixed, "fixed")
    problem.labels.check(start, "init")
    typical = problem.typical(given)
    space, prior, notes = problem.space(typical, weak=for_sampling)
    if prior:
        prior.check_start(filled(space.pinned, start), "init")
    objective = Objective(problem, space, prior, progress)

    def from_start(direction: int) -> Estimate:
        x = starting_point(problem, space, start, typical, direction)
        return replace(_maximised(objective, x, rule, for_sampling), start=x, notes=tuple(notes))

    result = from_start(1)
    if _may_face_the_wrong_way(result) or _priors_prefer_a_sign(result.point):
        other = from_start(-1)
        gain = other.final.marginal.loglik + other.point.logprior - result.final.marginal.loglik - result.point.logprior
        return other if gain > 0.01 else result
    return result


def _pins_a_direction(space: Space) -> bool:
    """Whether some pinned value or limit would change sign if the trait did."""
    labels = space.labels
    signed = ((np.nan_to_num(space.pinned) != 0) | space.is_confined) & ~labels.of_kind("c", "d")
    signed[labels.log_means] = False
    return bool(signed[: labels.sds[0]].any())


def _may_face_the_wrong_way(result: Estimate) -> bool:
    """Pinned slopes tell the start which way the trait runs, unless their items turn out to carry no weight.
    Other pinned values do not.
    """
    space = result.point.objective.space
    slopes = space.labels.item_rows(space.pinned)[:, 0]
    if not (np.isnan(slopes).any() and _pins_a_direction(space)):
        return False
    return bool(result.point.scoring.steepness[~np.isnan(slopes)].max(initial=0) < 0.02)


def _priors_prefer_a_sign(point: Evaluation) -> bool:
    """For slopes that may have either. The mirror image is then another mode, and may be the higher."""
    space, slopes = point.objective.space, point.objective.space.labels.slopes
    if point.penalty is None or not (space.estimated & ~space.is_confined)[slopes].all():
        return False
    turned = point.penalty.keyed.copy()
    turned[slopes] *= -1
    return abs(point.penalty.prior.expanded(turned).value - point.logprior) > 0.01


def _maximised(objective: Objective, x: Floats, rule: Rule | None, roughly: bool) -> Estimate:
    problem = objective.problem
    if objective.prior:
        _refuse_impossible(objective.prior, objective.space, x)
    point = objective.at(x, rule or first_rule(problem, objective.space.values(x)))
    finite(problem, point.marginal, "at the starting values (see init=)")
    if not is_finite(point):
        raise ModelError(
            "The course has no finite derivative at some visit. jnp.where does not hide a branch that is undefined "
            "there: make its argument safe too, as in jnp.log(jnp.where(t > 0, t, 1))."
        )
    search = _Search(problem)
    if rule is None and not roughly:
        return search.refine(point)
    outcome = search.climb(point, _NEAR_THE_MODE if roughly else search.tolerance)
    return Estimate(*outcome, Settled(outcome.point.marginal, math.inf), None)


def _refuse_impossible(prior: Prior, space: Space, x: Floats) -> None:
    keyed = space.reported(x, prior.keyed)[0]
    for slot in prior.impossible(keyed):
        raise ModelError(
            f'The start is impossible: {prior.named(slot)} leaves "{space.labels.names[slot]}" no room or no density '
            "there. Cut-offs must be able to rise and c to lie below d. Widen that prior, or give a value in init=."
        )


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
        if majority(slopes) > 0 or _pins_a_direction(space):
            return None
        x, structure = point.x.copy(), labels.structure
        labels.item_rows(x)[:, 0] *= -1
        x[labels.edge : labels.sds[0]] *= np.where(np.array(structure.logs)[list(structure.owners)], 1, -1)
        x[-2] *= -1
        return point.objective.at(x, point.marginal.rule)
