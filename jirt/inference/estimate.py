"""Maximum marginal likelihood or MAP, under a given rule or one that is refined until the estimates stand still."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from jirt.errors import ModelError
from jirt.inference.direction import doubtful_traits, mirrored
from jirt.inference.explore import first_pins, rotated
from jirt.inference.journal import Journal
from jirt.inference.objective import Evaluation, Objective, Progress
from jirt.inference.start import starting_point
from jirt.inference.train import Training, train
from jirt.likelihood.accuracy import Settled, compared, settle
from jirt.likelihood.ladder import checking_rule, chosen_rule, finer_rule, first_rule, pass_cost
from jirt.likelihood.marginal import finite
from jirt.likelihood.mesh import allowed_error, can_refine, meshed, step_error
from jirt.likelihood.rules import Grid, Quasi, Rule
from jirt.model.prior import Prior
from jirt.model.problem import Problem, filled
from jirt.model.space import Space
from jirt.numerics.arrays import Floats
from jirt.numerics.optimize import Climber, Outcome, is_finite
from jirt.numerics.threads import one_blas_thread

LARGEST_MOVE = 0.05  # in standard errors
_FEWEST_STEPS, _MOST_STEPS = 30, 500  # that a climb is allowed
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
    sufficient: Rule | None = None  # a coarser rule that gave the same estimates
    training: Training | None = None
    step_error: float = 0.0  # of the log-likelihood, from an ODE's solver


@one_blas_thread()
def estimate(
    problem: Problem,
    method: Any,
    init: Mapping[str, float],
    progress: Progress,
    for_sampling: bool = False,
    journal: Journal | None = None,
) -> Estimate:
    """`for_sampling` gives every parameter a prior, and stops near the mode."""
    rule: Rule | None = chosen_rule(method, problem)
    start, journal = problem.labels.vector(init, "init"), journal or Journal()
    problem.labels.check(problem.fixed, "fixed")
    problem.labels.check(start, "init")
    typical, training = problem.typical(filled(problem.fixed, start)), None
    directions = np.ones(problem.labels.dimensions)
    if problem.networks.free.any():
        first = filled(filled(problem.fixed, start)[problem.labels.weights], problem.networks.values)
        problem = replace(problem, trained=problem.networks._replace(values=first))
        space, prior, _ = problem.space(typical, weak=for_sampling)
        x = starting_point(problem, space, start, typical, directions)
        problem, start, training = train(Objective(problem, space, prior, progress), x)

    def searcher(problem: Problem, start: Floats) -> Callable[[Floats], Estimate]:
        space, prior, notes = problem.space(typical, weak=for_sampling)
        if prior:
            prior.check_start(filled(space.pinned, start), "init")
        objective = Objective(problem, space, prior, progress)

        def from_start(directions: Floats) -> Estimate:
            x = starting_point(problem, space, start, typical, directions)
            result = _solved_and_maximised(objective, *journal.resumed(x), rule, for_sampling, journal)
            return replace(result, start=x, notes=tuple(notes), training=training)

        return from_start

    if problem.needs_rotation:
        pins, values = rotated(searcher(replace(problem, rotation=first_pins(problem)), start)(directions).point)
        return searcher(replace(problem, rotation=pins), values)(directions)
    search = searcher(problem, start)
    best = search(directions)
    for trait in doubtful_traits(best.point):
        other = search(turned := np.where(np.arange(len(directions)) == trait, -1, directions))
        if _height(other) > _height(best) + 0.01:
            best, directions = other, turned
    if problem.study.events and (swapped := _flip_flopped(best.point, start)) is not None:
        best = max(best, searcher(problem, swapped)(directions), key=_height)
    return best


def _flip_flopped(point: Evaluation, start: Floats) -> Floats | None:
    """Absorption and elimination can change places and leave the typical concentration as it is. So where absorption
    came out the slower, this is a start on the other side.
    """
    problem, space = point.objective.problem, point.objective.space
    slots, values, swapped = problem.labels.slots, space.reported(point.x)[0], start.copy()
    for name in (name for name in problem.structure.path.names if name.rpartition(".")[2] == "ka"):
        ka, cl, v = (slots.get(f"{name[:-2]}{own}.mean", -1) for own in ("ka", "cl", "v"))
        if min(ka, cl, v) >= 0 and space.estimated[[ka, v]].all() and values[ka] < values[cl] / values[v]:
            swapped[[ka, cl, v]] = values[cl] / values[v], values[cl], values[cl] / values[ka]
    return None if np.array_equal(swapped, start, equal_nan=True) else swapped


def _height(result: Estimate) -> float:
    return result.final.marginal.loglik + result.point.logprior


def _solved_and_maximised(
    objective: Objective, x: Floats, reached: Rule | None, rule: Rule | None, roughly: bool, journal: Journal
) -> Estimate:
    """An ODE's steps are held during a search, and chosen again if they prove too coarse where it ends."""
    problem, near, error = objective.problem, None, 0.0
    if problem.study.events is None:
        return _maximised(objective, x, rule or reached, rule is None, roughly, journal)
    for is_rough in chain([True], repeat(roughly)):  # a first, rough search finds where the steps must be accurate
        if near is None or error > allowed_error(problem):
            problem = meshed(problem, objective.space.values(x), near, error)
        result = _maximised(replace(objective, problem=problem), x, rule or reached, rule is None, is_rough, journal)
        x, near, error = result.point.x, result.point.marginal, step_error(problem, result.point.marginal)
        if is_rough == roughly and (error <= allowed_error(problem) or not can_refine(problem)):
            break
    return replace(result, step_error=error)


def _maximised(
    objective: Objective, x: Floats, rule: Rule | None, refining: bool, roughly: bool, journal: Journal
) -> Estimate:
    problem = objective.problem
    if objective.prior:
        _refuse_impossible(objective.prior, objective.space, x)
    point = objective.at(x, rule or first_rule(problem, objective.space.values(x)))
    finite(problem, point.marginal, "at the starting values (see init=)")
    if not is_finite(point):
        raise ModelError(
            "The course has no finite derivative at some visit. jnp.where does not hide a branch that is undefined "
            "there: make its argument safe too, as in jnp.log(jnp.where(t > 0, t, 1)). Otherwise give "
            "the course's parameters better values in init=."
        )
    search = _Search(problem, point.marginal.rule, journal)
    if refining and not roughly:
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
    def __init__(self, problem: Problem, first: Rule, journal: Journal) -> None:
        self._problem, self._journal = problem, journal
        self._rung = first  # the rule from which the refinement would have to go on
        self._budget = _MOST_STEPS * max(10 * pass_cost(problem, first), 5e6)  # of one climb, in nanoseconds
        self._climber: Climber[Evaluation] = Climber(lambda point: point.scoring, len(problem.labels.log_means) > 0)
        # Within 0.001 standard errors of the maximum, easing to 0.03 for the largest studies.
        self.tolerance = float(np.clip(1e-10 * problem.counts.sum(), 1e-6, 1e-3))

    def climb(self, point: Evaluation, tolerance: float) -> Outcome[Evaluation]:
        """Maximise under the point's rule, and turn round any trait that came to fall with most items."""
        # A fit that wanders must not do so for hundreds of steps under ever finer rules.
        steps = int(np.clip(self._budget / pass_cost(self._problem, point.marginal.rule), _FEWEST_STEPS, _MOST_STEPS))
        outcome = self._climb(point, tolerance, steps)
        mirror = mirrored(outcome.point)
        if mirror is not None and is_finite(mirror):
            self._climber.forget()
            other = self._climb(mirror, tolerance, steps)
            return other if other.point.value > outcome.point.value - 0.01 - tolerance else outcome
        return outcome

    def refine(self, point: Evaluation) -> Estimate:
        """Maximise, and go on to finer rules until one leaves the estimates where they are."""
        problem, objective = self._problem, point.objective
        final, move, sufficient = Settled(point.marginal, math.inf), math.inf, None
        while (checking := checking_rule(problem, point.marginal)) is not None:
            on_grid, self._rung = isinstance(checking, Grid), point.marginal.rule
            outcome = self.climb(point, self.tolerance if on_grid else max(0.1 * LARGEST_MOVE**2, self.tolerance))
            point = outcome.point
            check = objective.at(point.x, checking, point)
            if not is_finite(check):
                final, move = Settled(point.marginal, math.inf), math.inf
                break
            final = compared(problem, point.marginal, check.marginal)
            # The Newton decrement bounds how far any function of the parameters moves, in its standard errors.
            decrement = self._climb(check, 0, 0).decrement
            if isinstance(checking, Quasi):  # random errors are spread over all the items
                decrement *= check.scoring.largest_share
            move = math.sqrt(decrement) / (2 if on_grid and problem.structure.dimensions == 1 else 1)
            if outcome.failure and final.error < 1e-3:  # the rule is not to blame
                return Estimate(*outcome, final, 0.0)
            if move <= LARGEST_MOVE and point.marginal.lost < 0.1:
                point, sufficient = (point, None) if on_grid else (check, point.marginal.rule)
                break
            point = objective.at(point.x, finer_rule(problem, point.marginal) or checking) if on_grid else check
        outcome = self.climb(point, self.tolerance)
        return Estimate(
            *outcome, settle(problem, final._replace(marginal=outcome.point.marginal)), move, sufficient=sufficient
        )

    def _climb(self, point: Evaluation, tolerance: float, most_steps: int) -> Outcome[Evaluation]:
        def evaluate(x: Floats, accepted: Evaluation) -> Evaluation:
            self._journal.note(accepted, self._rung)
            return point.objective.at(x, point.marginal.rule, accepted)

        outcome = self._climber.climb(evaluate, point, tolerance, most_steps)
        self._journal.note(outcome.point, self._rung)
        return outcome
