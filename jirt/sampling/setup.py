"""From the mode to a target for NUTS."""

import numpy as np

from jirt.errors import ModelError
from jirt.inference.estimate import Estimate
from jirt.inference.objective import Evaluation
from jirt.likelihood.ladder import nodes_needed
from jirt.likelihood.marginal import shared_nodes
from jirt.likelihood.reduce import stacked
from jirt.likelihood.rules import Grid
from jirt.model.space import Jacobian
from jirt.numerics.arrays import Floats, round_up
from jirt.numerics.arrow import Arrow
from jirt.numerics.optimize import is_finite
from jirt.sampling.density import Shape, Target
from jirt.sampling.metric import Metric, first_metric
from jirt.sampling.transport import quadratics

LARGEST_GRID = 512
_LONGEST_TEST = 200  # answers a subject; beyond, each trait is nearly normal and cheaper to sample than to integrate


class Setup:
    def __init__(self, mode: Estimate) -> None:
        objective = mode.point.objective
        assert objective.prior is not None and mode.start is not None
        self.problem, self.shape = objective.problem, Shape(objective.problem, objective.space, objective.prior)
        self._point = point = _off_the_limits(mode.point, mode.start)
        labels, space, scoring = self.problem.labels, objective.space, point.scoring
        # Where an SD's own error would put it at 0.
        known = np.maximum(scoring.matrix.diagonal(), 1e-3)
        self.knees: Floats = (point.x + np.log(4 / known) / 4)[labels.edge :]
        self._u = self.shape.straight.inverse(point.x, self.knees)
        self._items, self._latent = items, latent = self.shape.straight.derivatives(self._u, self.knees)
        matrix = Arrow(
            items.mT @ scoring.matrix.blocks @ items,
            scoring.matrix.border,
            scoring.matrix.corner * np.outer(latent, latent),
        ).restricted(space.free, np.isfinite(scoring.caps) + 1e-30)
        corner = matrix.corner[: -labels.tail, : -labels.tail]
        self.metric: Metric = first_metric(self._u, self.shape.free, matrix.blocks, corner)

    def first_grid(self) -> Grid | None:
        """Fine enough for the steepest slope that the chains are likely to reach, or None to sample the effects."""
        rule, labels, space = self._point.marginal.rule, self.problem.labels, self.shape.space
        if (
            not isinstance(rule, Grid)
            or labels.dimensions > 1
            or self.problem.answers_by_subject.mean() > _LONGEST_TEST
        ):
            return None
        has_covariates = len(self.problem.study.design) > 1
        if has_covariates and space.free[labels.sds[0]]:
            return None  # a grid reaches so many SDs, and as the SD falls the subjects' means would leave it
        reach, errors = rule.reach + has_covariates, np.zeros(len(self._u))
        errors[labels.slopes] = np.sqrt((self.metric.weights[labels.slopes] ** 2).sum(1))
        errors[labels.sds] = np.sqrt((self.metric.weights[labels.sds] ** 2).sum(1))
        errors[labels.slopes] *= np.where(space.is_confined[labels.slopes], 1, np.sign(self._u[labels.slopes]))
        far = space.values(self.shape.straight(self._u + 3 * errors, self.knees))
        needed = int(nodes_needed(self.problem, far, reach)[0])
        return Grid(round_up(max(needed, 24), 8), reach) if needed <= LARGEST_GRID else None

    def target(self, metric: Metric, grid: Grid | None) -> Target:
        problem, known = self.problem, (metric.whitening(), self._u, self.knees, self.shape.prior.densities)
        if grid is not None:
            layout, counts = problem.patterns
            weights = [
                np.pad(counts[subjects], (0, block.times.shape[1] - len(subjects))).astype(float)
                for block, subjects in zip(layout.blocks, layout.subjects, strict=True)
            ]
            return Target(*known, shared_nodes(problem, grid), stacked(problem.place, layout.blocks, weights))
        if problem.study.weights is not None:
            raise ModelError(
                "Weights apply to a subject's likelihood with the random effects integrated out, but in this model "
                "NUTS must sample them. Use jirt.fit or, if the weights are counts, repeat the subjects' rows."
            )
        items, latent = self._point.jacobian
        own, shared = np.split(items, [problem.labels.width], axis=-1)
        jacobian = Jacobian(np.concatenate([own @ self._items, shared], -1), latent * self._latent)
        parts = quadratics(self._point, jacobian, problem.typical(problem.fixed).units)
        return Target(*known, None, stacked(problem.place, problem.layout(grid=False).blocks, parts))


def _off_the_limits(point: Evaluation, start: Floats) -> Evaluation:
    """A mode can lie on a limit, infinitely far from the bulk of the posterior in these coordinates."""
    space = point.objective.space
    can_run_off = space.saturates.max(0)
    can_run_off[: -space.labels.tail] |= space.labels.cuts & space.is_confined
    lost = can_run_off & space.free & (point.scoring.matrix.diagonal() < 0.5)
    if not lost.any():
        return point
    moved = point.objective.at(
        np.where(lost, np.clip(point.x, start - 1, start + 1), point.x), point.marginal.rule, point
    )
    return moved if is_finite(moved) else point
