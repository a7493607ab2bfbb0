"""A cheap stand-in for the information matrix, which guides the optimiser and sets its bounds.

Each item has its expected information as if the traits were known. What is not known of the traits matters most to
the trajectory's parameters and to the shift and scale of all items together; for those, the subjects' scores give the
marginal information. The cost is linear in items and in subjects, and it works with more parameters than subjects.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jirt.inference.penalty import Penalty
from jirt.items.continuous import Continuous
from jirt.likelihood.expected import expected_information
from jirt.likelihood.ladder import resolution
from jirt.likelihood.marginal import Marginal
from jirt.likelihood.posteriors import Totals
from jirt.likelihood.quasi import spherical_rule
from jirt.likelihood.rules import Grid
from jirt.model.labels import Labels
from jirt.model.problem import Problem
from jirt.model.space import Jacobian, Space
from jirt.model.structure import Values
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.arrow import Arrow
from jirt.numerics.rotation import correlation_root

STEEPEST = 20.0  # slope times the trait's SD, in the item's unit; separated items have no finite estimate
_NEAR, _LONG = 0.1, 0.3  # steps, as shares of their caps


class ItemInformation(NamedTuple):
    """Good for as long as the coordinates stay near `x`."""

    x: Floats
    matrices: Floats  # [item, value, value]
    spreads: Floats  # the working traits' SDs
    subjects: int

    reach: Floats  # how far each coordinate may stray

    def holds_at(self, x: Floats) -> bool:
        return bool((np.abs(x - self.x) < self.reach).all())


def _caps(space: Space, x: Floats) -> Floats:
    """The longest step that each coordinate should take. Coefficients have no natural unit."""
    labels, caps = space.labels, np.full(len(x), np.inf)
    caps[: labels.edge] = 1 + np.abs(x[: labels.edge]) / 2
    caps[space.saturates.any(0)] = caps[labels.log_means] = caps[labels.weights] = caps[-labels.dimensions :] = 1
    return caps


def _slopes(labels: Labels, values: Values, spreads: Floats) -> tuple[Floats, Floats]:
    """Working slopes in the items' units, and their traits' SDs. A nominal item has more, among its parameters."""
    own = values.items[:, : labels.dimensions] / labels.units[:, None]
    if labels.is_ordered.all():
        return own, spreads
    others = values.items[:, labels.dimensions :] * own.sum(1, keepdims=True)
    theirs = np.broadcast_to(spreads[labels.loads.argmax(1), None], others.shape)
    return np.hstack([own, others]), np.hstack([np.broadcast_to(spreads, own.shape), theirs])


class Scoring:
    def __init__(
        self,
        space: Space,
        x: Floats,
        values: Values,
        gradient: Floats,
        jacobian: Jacobian,
        totals: Totals,
        known: ItemInformation,
        penalty: Penalty | None,
    ) -> None:
        labels = space.labels
        self._labels, self._x, self._gradient = labels, x, gradient
        self.items, self.caps = known, _caps(space, x)
        items = jacobian.items.mT @ self.items.matrices @ jacobian.items
        total = totals.latent_sum
        # Far from the maximum the scores' mean would swamp their spread.
        centred = totals.latent_outer - 0.9 * np.outer(total, total) / known.subjects
        corner = jacobian.latent.T @ centred @ jacobian.latent
        if penalty:
            added = penalty.information(space)
            items, corner = items + added.items, corner + added.latent
        own, shared = slice(labels.width), slice(-labels.tail, None)
        corner[shared, shared] += items[:, shared, shared].sum(0)
        border = np.zeros((len(items), labels.width, len(corner)))
        border[..., shared] = items[:, own, shared]
        self.matrix = Arrow(items[:, own, own], border, corner)

        # These are [item, column], for the columns that can hold a slope.
        count = labels.dimensions
        slopes, spreads = _slopes(labels, values, known.spreads)
        self._steepest, self._columns = STEEPEST / spreads, slice(slopes.shape[1])
        self.steepness: Floats = np.abs(slopes[:, :count]) * known.spreads
        unbounded = ~labels.every_slope | (penalty.prior.covered if penalty else False)
        self._bounded = labels.item_rows(space.free[: -labels.tail] & ~unbounded)[:, self._columns]
        self.steep: Bools = (np.abs(slopes) > 0.97 * self._steepest) & self._bounded
        below, above = space.saturates
        self._inward = np.where(below & above, gradient * x < 0, (below & (gradient > 0)) | (above & (gradient < 0)))
        # A coordinate that has reached its limit stops there, or it could not come back in time.
        spent = np.maximum(np.abs(gradient) * 1e-3, self.matrix.diagonal()) < 1e-11 * self.caps**-2
        if not labels.categories.all():  # a measurement's noise stops sooner, before rounding drowns the likelihood
            is_noise = np.append(labels.kinds == "sd", np.zeros(labels.tail, bool))
            spent |= is_noise & (np.maximum(np.abs(gradient), self.matrix.diagonal()) < 1e-3)
        self.moving: Bools = space.free & (self._inward | ~spent)
        moving, pulls = (labels.item_rows(vector)[:, self._columns] for vector in (self.moving, gradient))
        moving[self.steep & (slopes * pulls > 0)] = False
        # A pinned slope gets as steep when the trait spreads out.
        self.too_wide = bool((self.steepness[~labels.item_slopes(space.free)] > STEEPEST).any())
        self.moving[labels.sds] &= ~(self.too_wide & self._inward[labels.sds])
        self._inward &= self.moving
        if self.steep.any():  # rescaling their traits would carry them past the bound
            self.moving[-count:] &= ~(self.steep[:, :count].any(0) | self.steep[:, count:].any(1) @ labels.loads)

    @cached_property
    def _damped(self) -> Arrow:
        """The added term keeps steps near their caps where information vanishes, and is zero at a maximum."""
        added = np.abs(self._gradient) / self.caps + 1e-12 * self.matrix.diagonal() + 1e-100
        return self.matrix.restricted(self.moving, added)

    def solve(self, gradient: Floats) -> Floats:
        return self._damped.solve(gradient)

    @cached_property
    def decrement(self) -> float:
        """An SD near 0, or a correlation near 1, has a tiny gradient even when it should grow or fall; so for those
        that point away from their limits the score test counts too.
        """
        gradient = self._gradient
        tests = gradient[self._inward] ** 2 / (self.matrix.diagonal()[self._inward] + 1e-18)
        return max(float(gradient @ self.solve(gradient * self.moving)), tests.max(initial=0))

    @property
    def largest_share(self) -> float:
        """Of the decrement, the most that can move a function of one item's parameters and the trajectory's."""
        gradient = self._gradient * self.moving
        rows, total = self._labels.item_rows(gradient), gradient @ self.solve(gradient) + 1e-300
        own = np.einsum("ja,jab,jb->j", rows, self._damped.inverse_parts[0], rows)
        return float(1 - (own.sum() - own.max()) / total)

    def shortened(self, step: Floats) -> Floats:
        edge = self._labels.edge
        excess = np.abs(step) / (1.5 * self.caps)
        step = step / max(1, excess[edge:].max())
        rows = self._labels.item_rows(step)
        moves, slopes = rows[:, self._columns], self._labels.item_rows(self._x)[:, self._columns]
        room = np.maximum(self._steepest - np.sign(moves) * slopes, 0.002 * self._steepest)
        room[~self._bounded] = np.inf
        longest = self._labels.item_rows(np.abs(step) / (1.5 * self.caps)).max(1)
        rows /= np.maximum(1, np.maximum(longest, (np.abs(moves) / room).max(1)))[:, None]
        return step

    def is_long(self, step: Floats) -> bool:
        return bool((np.abs(step) / self.caps).max() > _LONG)


def item_information(problem: Problem, space: Space, x: Floats, marginal: Marginal) -> ItemInformation:
    """Averaged over a smooth of where the subjects' traits lie."""
    sample = marginal.layout.sample
    some = marginal.of_blocks(list(sample))
    mean, sd = np.concatenate(_picked(some.field("traits"), sample.values()), axis=-1)
    # A trait can be wild where nothing measures it, as a log concentration is before a dose.
    seen = problem.measured[:, np.concatenate(_picked(some.layout.rows, sample.values()))]
    if not seen.all():
        for trait in np.flatnonzero(seen.any(1)):
            for moment in (mean, sd):
                moment[trait, ~seen[trait]] = np.resize(moment[trait, seen[trait]], (~seen[trait]).sum())
    labels, latent = problem.labels, problem.structure.unpack(marginal.values.latent[:, None])
    mean, sd = latent.scale * (mean + latent.shift), latent.scale * sd
    spreads = np.sqrt(mean.var(1) + (sd**2).mean(1)) + 1e-3
    points, shares = (_smooth if len(mean) == 1 else _normal)(problem, mean, sd, spreads)
    expected = expected_information(problem.structure, marginal.values.items, labels.categories, points, shares)
    matrices = np.asarray(expected.parameters) * problem.counts.sum(1)[:, None, None]
    matrices = _less_leverage(problem, marginal, matrices)
    reach = _caps(space, x) * _NEAR
    reach[labels.sds[0] : -labels.tail] = 0.7  # items feel these only through the spread of the traits
    return ItemInformation(x, matrices, spreads, round(problem.weights.sum()), reach)


def _picked(by_block: list[Any], places: Iterable[Bools]) -> list[Any]:
    return [array[..., : own.shape[1]][..., own] for array, own in zip(by_block, places, strict=True)]


def _less_leverage(problem: Problem, marginal: Marginal, matrices: Floats) -> Floats:
    """A measurement so precise that it sets the trait says little about itself: the trait would follow it."""
    labels, values = problem.labels, marginal.values
    for group in problem.structure.groups:
        if not isinstance(group.family, Continuous) or group.is_crossed or isinstance(marginal.rule, Grid):
            continue
        sds = problem.structure.unpack(values.latent).scale[:, None] * marginal.traits[1]
        leverage = (group.slopes(values.items) @ sds / group.params(values.items)[:, 1:2]) ** 2
        seen = np.asarray(problem.study.answers[group.rows]) >= 0
        kept = (np.clip(2 - 2 * leverage, 1e-10, 1) * seen).sum(1) / np.maximum(seen.sum(1), 1)
        factors = kept[:, None] ** np.where(np.arange(labels.width) > labels.dimensions, 1, 0.5)
        matrices[group.rows] *= factors[:, :, None] * factors[:, None]
    return matrices


def _smooth(problem: Problem, means: Floats, sds: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Points [trait, node] and their shares, from the visits' posterior means and SDs."""
    mean, spread = means[0], spreads[0]
    centre, sd = mean.mean(), np.maximum(sds[0], spread / 10)
    low, high = max((mean - 2 * sd).min(), centre - 5 * spread), min((mean + 2 * sd).max(), centre + 5 * spread)
    points = np.linspace(low, high, resolution(problem))
    sd = np.maximum(sd, (points[1] - points[0]) / 2)
    density = np.exp(-0.5 * np.minimum(((points[:, None] - mean) / sd) ** 2, 100)) @ (1 / sd)
    return points[None], density / density.sum()


def _normal(problem: Problem, means: Floats, sds: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    centres, is_wide = means.mean(1, keepdims=True), ~np.isin(range(len(means)), problem.structure.specifics)
    standard = (means - centres) * (is_wide / spreads)[:, None]
    correlations = np.where(np.eye(len(means)), 1, np.nan_to_num(standard @ standard.T / means.shape[1]))
    points, shares = spherical_rule(resolution(problem), len(means))
    return centres + spreads[:, None] * (correlation_root(correlations, 0.01) @ points.T), shares
