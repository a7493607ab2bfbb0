"""The observed information at the estimates, and the outer product of the subjects' scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jirt.inference.axes import Axes
from jirt.inference.estimate import Estimate
from jirt.inference.objective import Evaluation, Progress
from jirt.likelihood.ladder import finer_rule, pass_cost
from jirt.likelihood.marginal import Marginal, marginal, work
from jirt.likelihood.rules import Grid, Quadrature, Quasi, Rule, unpadded
from jirt.likelihood.scores import mean_score, spread_of_scores
from jirt.model.problem import Problem
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.arrow import Arrow
from jirt.numerics.threads import one_blas_thread

_TASK = "standard errors"
_QUICK = 6e9  # nanoseconds
_MOST_SCORES = 30_000_000  # of one block
_CLOSE = 5e-6  # an error in a subject's log-likelihood that leaves standard errors within about 0.5%
_MANY_EFFECTS = Quasi(512)  # gives standard errors to about 1%


class Dense(NamedTuple):
    information: Floats  # [kept axis, kept axis]
    outer: Floats


class Wide(NamedTuple):
    """With far more parameters than subjects, the information is complete - missing' missing."""

    complete: Arrow
    missing: Floats  # [subject and node, axis]
    scores: Floats  # [subject, axis]


@one_blas_thread()
def observed_information(estimate: Estimate, axes: Axes, progress: Progress) -> Dense | Wide:
    """Differences of the exact gradient suit any rule and compile nothing, but take a pass for each parameter.
    Louis's formula takes a few passes in all, but describes the exact integral, not an approximation to it.
    """
    point, keep = estimate.point, axes.keep
    problem, rule = point.objective.problem, point.marginal.rule
    # A grid's error ripples with its spacing, so the curvature feels it more than the estimates do.
    if isinstance(rule, Grid) and (estimate.move or 0) * rule.nodes > 0.013 * np.sqrt(problem.weights.sum()):
        rule = finer_rule(problem, point.marginal) or rule
    is_slow = keep.sum() * pass_cost(problem, rule) > _QUICK / 3
    cheaper = estimate.sufficient if is_slow else None
    cost = keep.sum() * (2.4e6 + pass_cost(problem, cheaper or rule))
    # Louis's formula needs items that do not interact at a node, and integrating over a visit's effect ties them.
    if cost > _QUICK and not problem.structure.occasions and (estimate.move is not None or keep.sum() > 1000):
        frames = _accurate_frames(estimate, cost)
        if frames is not None:
            return by_louis(point, frames, axes, progress)
    if cheaper and _is_near_quadratic(point, keep, first := by_differences(point, axes, progress, cheaper)):
        return first
    return by_differences(point, axes, progress, rule)


def _is_near_quadratic(point: Evaluation, keep: Bools, found: Dense) -> bool:
    """Over the standard errors. If so, it matters little that another rule has its maximum slightly elsewhere."""
    if not (np.isfinite(found.information).all() and (np.linalg.eigvalsh(found.information) > 0).all()):
        return False
    limits = point.scoring.caps**2 / 2
    limits[point.objective.problem.labels.weights] = np.inf  # the penalty holds them
    return bool((np.linalg.inv(found.information).diagonal() < limits[keep]).all())


def by_differences(point: Evaluation, axes: Axes, progress: Progress, rule: Rule | None = None) -> Dense:
    objective = replace(point.objective, progress=lambda *_: progress(_TASK, None))
    rule, keep, steps = rule or point.marginal.rule, axes.keep, axes.steps
    point = objective.at(point.x, rule, point)  # from its own modes, like its neighbours
    logliks = point.marginal.by_subject("loglik")
    columns, scores = np.empty((keep.sum(), keep.sum())), np.empty((keep.sum(), len(logliks)))
    for row, k in enumerate(np.flatnonzero(keep)):
        moved = objective.at(point.x + axes.coordinates(steps * (np.arange(len(keep)) == k)), rule, point)
        columns[row] = axes.slopes(point.gradient - moved.gradient)[keep] / steps[k]
        scores[row] = (moved.marginal.by_subject("loglik") - logliks) / steps[k]
    scores *= _score_factors(objective.problem) / objective.problem.weights
    return Dense((columns + columns.T) / 2, scores @ scores.T)


def _score_factors(problem: Problem) -> Floats:
    """In the sandwich, a count stands for so many subjects, but a sampling weight for one that weighs more."""
    return problem.weights if problem.data.is_sampled else np.sqrt(problem.weights)


def by_louis(point: Evaluation, frames: Marginal, axes: Axes, progress: Progress) -> Dense | Wide:
    """The posterior mean of the joint density's information, less the posterior variance of its score."""
    structure, layout, keep = point.objective.problem.structure, frames.layout, axes.keep
    assert not isinstance(frames.rule, Grid)
    points, log_weights = unpadded(frames.rule, len(structure.random))
    is_wide = len(points) * sum(map(len, layout.subjects)) < keep.sum()

    by_subject = np.stack([point.objective.problem.weights, _score_factors(point.objective.problem)])
    counts = [
        np.pad(by_subject[:, own], ((0, 0), (0, block.times.shape[1] - len(own))))
        for block, own in zip(layout.blocks, layout.subjects, strict=True)
    ]
    blocks = layout.blocks, [(part.centre, part.root) for part in frames.held]
    shared = frames.values, point.jacobian, (points, log_weights)
    progress(_TASK, None)
    sums, parts = spread_of_scores(layout.place, (structure, bool(is_wide)), shared, *blocks, counts)
    weights = [part[0] for part in parts]

    def mean_gradient(x: Floats) -> Floats:
        values, jacobian = point.objective.space.linearised(x)
        progress(_TASK, None)
        gradient = jacobian.pull_back(mean_score(layout.place, structure, (values, points), *blocks, weights)[0])
        return axes.slopes(
            gradient + (point.penalty.separable_gradient(point.objective.space, x) if point.penalty else 0)
        )

    # At fixed effects items do not interact, so one pass steps the same coordinate of them all.
    labels, steps = point.objective.problem.labels, np.where(keep, axes.steps, 1)
    place = np.arange(len(keep))
    colour = np.where(place < labels.edge, place % labels.width, labels.width + place - labels.edge)
    base = mean_gradient(point.x)
    changes = np.zeros((len(keep), colour[-1] + 1))
    for k in np.unique(colour[keep]):
        changes[:, k] = base - mean_gradient(point.x + axes.coordinates(axes.steps * (colour == k)))
    blocks = (
        changes[: labels.edge, : labels.width].reshape(-1, labels.width, labels.width)
        / labels.item_rows(steps)[:, None]
    )
    border = changes[:, labels.width :] / steps[labels.edge :]
    corner = border[labels.edge :]
    complete = Arrow(
        (blocks + blocks.mT) / 2, border[: labels.edge].reshape(*blocks.shape[:2], -1), (corner + corner.T) / 2
    )
    freed = axes.slopes(point.penalty.shared_freedom) * keep if point.penalty else np.zeros(len(keep))
    if is_wide:
        rows, means = (layout.by_subject([np.asarray(part[k]) for part in parts]).swapaxes(-1, -2) for k in (1, 2))
        rows, means = (axes.slopes(array.reshape(-1, len(keep))) * keep for array in (rows, means))
        return Wide(complete.restricted(keep, 1e-12), np.vstack([rows, freed]), means)
    missing, outer = (axes.slopes(axes.slopes(np.asarray(matrix)).T) for matrix in sums)
    return Dense((complete.dense() - missing - np.outer(freed, freed))[np.ix_(keep, keep)], outer[np.ix_(keep, keep)])


def _accurate_frames(estimate: Estimate, budget: float = np.inf) -> Marginal | None:
    """The subjects' frames under the smallest rule that integrates well, if Louis's formula then takes no more
    nanoseconds than the `budget`.
    """
    problem, best, size = estimate.point.objective.problem, estimate.final, len(estimate.point.x)
    labels, effects, subjects = problem.labels, len(problem.structure.random), problem.study.design.shape[1]
    passes = labels.width + len(labels.names) - labels.edge
    rule: Rule | None = Quadrature(5) if effects <= 3 else _MANY_EFFECTS
    result, target = best.marginal, best.marginal.loglik if best.error < np.inf else np.nan
    most = _MOST_SCORES * (1 if problem.place.platform == "cpu" else 4)
    while rule is not None and not isinstance(rule, Grid):
        rows = rule.size(effects) * subjects
        if (
            rule.size(effects) * work(problem, Quadrature(1)) * (30 + 3 * passes) + 0.03 * rows * size * min(size, rows)
            > budget
        ):
            break
        own = problem.in_blocks_of(most // (rule.size(effects) * size))
        if own is not problem or result.rule != rule:
            result = marginal(own, result.values, rule, result if own is problem else None)
        if rule == _MANY_EFFECTS or abs(result.loglik - target) <= max(0.01, _CLOSE * problem.weights.sum()):
            return result if np.isfinite(result.loglik) else None
        rule, target = finer_rule(problem, result), target if best.error < np.inf else result.loglik
        problem = own
    return None
