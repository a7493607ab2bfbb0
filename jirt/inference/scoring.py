"""A cheap stand-in for the information matrix, which guides the optimiser and sets its bounds.

Each item has its expected information as if the traits were known. What is not known of the traits matters most to
the trajectory's parameters and to the shift and scale of all items together; for those, the subjects' scores give the
marginal information. The cost is linear in items and in subjects, and it works with more parameters than subjects.
"""

from functools import cached_property

import numpy as np

from jirt.likelihood.expected import expected_information
from jirt.likelihood.marginal import Marginal
from jirt.model.problem import Problem
from jirt.model.space import Jacobian, Space
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.arrow import Arrow

STEEPEST = 20.0  # slope times the trait's SD; separated items have no finite estimate
_FARTHEST = 300.0  # any other item coordinate
_VISITS = 500  # enough to show where the traits lie


class Scoring:
    def __init__(
        self, problem: Problem, space: Space, x: Floats, gradient: Floats, jacobian: Jacobian, marginal: Marginal
    ) -> None:
        self._labels, self._x, self._gradient = problem.labels, x, gradient
        labels = problem.labels
        working, shares, spread = _trait_distribution(problem, marginal)
        expected = expected_information(problem.structure, marginal.values.items, labels.sizes, working, shares)
        by_values = np.asarray(expected.parameters) * problem.counts.sum(1)[:, None, None]
        items = jacobian.items.mT @ by_values @ jacobian.items
        scores = jacobian.latent.T @ marginal.by_subject("latent_scores")
        total = scores.sum(1)
        # Far from the maximum the scores' mean would swamp their spread.
        corner = scores @ scores.T - 0.99 * np.outer(total, total) / scores.shape[1]
        corner[-2:, -2:] += items[:, -2:, -2:].sum(0)
        border = np.zeros((len(items), labels.width, len(corner)))
        border[..., -2:] = items[:, :-2, -2:]
        self.matrix = Arrow(items[:, :-2, :-2], border, corner)

        # The longest step that each coordinate should take. Coefficients have no natural unit.
        self.caps = np.full(len(x), np.inf)
        self.caps[: labels.edge] = 1 + np.abs(x[: labels.edge]) / 2
        self.caps[labels.sds[0] : -2] = self.caps[labels.log_means] = self.caps[-1] = 1

        self._steepest = STEEPEST / spread
        slopes = labels.item_rows(x)[:, 0]
        self.steep: Bools = (np.abs(slopes) > 0.97 * self._steepest) & labels.item_rows(space.free)[:, 0]
        self.moving: Bools = space.free.copy()
        held = self.steep & (slopes * labels.item_rows(gradient)[:, 0] > 0)
        labels.item_rows(self.moving)[held, 0] = False
        self.moving[-1] &= not held.any()  # or rescaling the working trait would carry them past the bound

    @cached_property
    def _damped(self) -> Arrow:
        """The added term keeps steps near their caps where information vanishes, and is zero at a maximum."""
        added = np.abs(self._gradient) / self.caps + 1e-12 * self.matrix.diagonal() + 1e-100
        return self.matrix.restricted(self.moving, added)

    def solve(self, gradient: Floats) -> Floats:
        return self._damped.solve(gradient * self.moving)

    @cached_property
    def decrement(self) -> float:
        """An SD near 0, or a correlation near 1, has a tiny gradient even when it should grow or fall; so for those
        that point away from their limits the score test counts too.
        """
        labels, gradient = self._labels, self._gradient
        slots = [
            *labels.sds[gradient[labels.sds] > 0],
            *labels.correlations[(gradient * self._x)[labels.correlations] < 0],
        ]
        tests = gradient[slots] ** 2 / (self.matrix.diagonal()[slots] + 1e-18)
        return max(float(gradient @ self.solve(gradient)), tests.max(initial=0))

    def shortened(self, step: Floats) -> Floats:
        edge = self._labels.edge
        excess = np.abs(step) / (1.5 * self.caps)
        step = step / max(1, excess[edge:].max())
        rows, slopes = self._labels.item_rows(step), self._labels.item_rows(self._x)[:, 0]
        room = np.maximum(self._steepest - np.sign(rows[:, 0]) * slopes, 0.01 * self._steepest)
        longest = self._labels.item_rows(np.abs(step) / (1.5 * self.caps)).max(1)
        rows /= np.maximum(1, np.maximum(longest, np.abs(rows[:, 0]) / room))[:, None]
        return step

    def is_long(self, step: Floats) -> bool:
        return bool((np.abs(step) / self.caps).max() > LONG)


LONG = 0.6


def _trait_distribution(problem: Problem, marginal: Marginal) -> tuple[Floats, Floats, float]:
    """Points on the working trait, the share of visits near each, and the trait's SD."""
    stride = -(-len(problem.study.subject) // _VISITS)
    mean, sd = marginal.traits[:, 0, ::stride]
    latent = problem.structure.unpack(marginal.values.latent)
    mean, sd = latent.scale * (mean + latent.shift), latent.scale * sd
    spread = float(np.sqrt(mean.var() + (sd**2).mean())) + 1e-3
    sd = np.maximum(sd, spread / 10)
    low, high = np.clip(
        [(mean - 2 * sd).min(), (mean + 2 * sd).max()], mean.mean() - 5 * spread, mean.mean() + 5 * spread
    )
    points = np.linspace(low, high, 24 if len(problem.labels.items) > 200 else 48)
    sd = np.maximum(sd, (points[1] - points[0]) / 2)
    density = np.exp(-0.5 * ((points[:, None] - mean) / sd) ** 2) @ (1 / sd)
    return points, density / density.sum(), spread
