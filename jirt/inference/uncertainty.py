"""Covariances and intervals of the labelled parameters."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jirt.inference.axes import Axes, axes_at
from jirt.inference.estimate import Estimate
from jirt.inference.information import Dense, Wide, observed_information
from jirt.inference.objective import Evaluation, Progress
from jirt.model.space import Jacobian
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.intervals import position, within

MOST_PARAMETERS, MOST_SUBJECTS = 15_000, 3000  # the information needs a dense matrix in one or the other


class Covariance(NamedTuple):
    """By slot: block diagonal over items, plus factor factor'. It is never formed whole unless asked for."""

    blocks: Floats  # [item, slot, slot]
    factor: Floats  # [slot, rank]

    def variances(self) -> Floats:
        variances = np.einsum("sr,sr->s", self.factor, self.factor)
        variances[: self.blocks[..., 0].size] += self.blocks.diagonal(0, 1, 2).ravel()
        return variances

    def along(self, slopes: Floats) -> Floats:
        """The variances of quantities with these derivatives, [slot, quantity]."""
        own = slopes[: self.blocks[..., 0].size].reshape(*self.blocks.shape[:2], -1)
        return ((self.factor.T @ slopes) ** 2).sum(0) + (own * (self.blocks @ own)).sum((0, 1))

    def changed(self, jacobian: Floats) -> "Covariance":
        """After a change to each item's values, with these derivatives: [item, new, old]."""
        edge, factor = self.blocks[..., 0].size, self.factor.copy()
        factor[:edge] = (jacobian @ factor[:edge].reshape(*jacobian.shape[:2], -1)).reshape(edge, -1)
        return Covariance(jacobian @ self.blocks @ jacobian.mT, factor)

    def dense(self) -> Floats:
        matrix = self.factor @ self.factor.T
        index = np.arange(self.blocks[..., 0].size).reshape(self.blocks.shape[:2])
        matrix[index[:, :, None], index[:, None, :]] += self.blocks
        return matrix


class _Inverse(NamedTuple):
    """Along the axes."""

    blocks: Floats | None
    factor: Floats
    sandwich: Floats  # its factor
    flat: Floats  # directions in which the likelihood does not fall


class Spread(NamedTuple):
    covariances: dict[str, Covariance]  # "information" and "sandwich"
    singular: Bools  # by slot: the parameters that the information does not determine


@dataclass(frozen=True)
class Uncertainty:
    axes: Axes
    inverse: _Inverse

    @np.errstate(all="ignore")  # what is not finite is reported by name
    def of(self, values: Floats, jacobian: Jacobian) -> Spread:
        """For quantities by slot with these derivatives."""
        (blocks, factor, sandwich, flat), axes, own = self.inverse, self.axes, jacobian.items[..., : -jacobian.tail]
        zero = np.zeros_like(own)
        model = Covariance(zero if blocks is None else own @ blocks @ own.mT, _carried(jacobian, axes, factor))
        singular = (_carried(jacobian, axes, flat) ** 2).sum(1) > 1e-4 * model.variances()
        robust = Covariance(zero, _carried(jacobian, axes, sandwich))
        singular |= ~np.isfinite(values + model.variances() + robust.variances())
        return Spread({"information": model, "sandwich": robust}, singular)

    def moves(self, count: int, random: np.random.Generator, se: str) -> Floats:
        """[draw, coordinate]: normal errors of the estimates, in opposite pairs."""
        blocks, factor = (None, self.inverse.sandwich) if se == "sandwich" else self.inverse[:2]
        moves = factor @ random.normal(size=(factor.shape[1], count // 2))
        if blocks is not None:
            sizes, directions = np.linalg.eigh(blocks)
            own = directions @ (np.sqrt(np.abs(sizes))[..., None] * random.normal(size=(*sizes.shape, count // 2)))
            moves[: sizes.size] += own.reshape(sizes.size, -1)
        return self.axes.coordinates(np.hstack([moves, -moves])).T


class Bounds(NamedTuple):
    """By slot, the parameters at a limit, where Wald intervals mean nothing."""

    steep: Bools  # all those of an item whose slope reached its bound
    edge: Bools  # SDs at 0, correlations at 1, and the like
    kept: Bools  # the coordinates that are left to have an information matrix


def bounds(point: Evaluation) -> Bounds:
    labels, space, scoring = point.objective.problem.labels, point.objective.space, point.scoring
    steep = np.zeros(len(labels.names), bool)
    labels.item_rows(steep)[scoring.steep.any(1)] = True
    # A logarithm that has run off towards its limit no longer matters to the likelihood.
    edge = ((scoring.matrix.diagonal() < 1e-3 * scoring.caps**-2) & space.free)[: -labels.tail] & ~steep
    edge[labels.sds] |= scoring.too_wide & space.free[labels.sds]
    for slot, pair in zip(labels.correlations, labels.pairs, strict=True):
        edge[slot] |= edge[labels.sds[list(pair)]].any()
    kept = space.free & np.append(~edge, np.zeros(labels.tail, bool))
    labels.item_rows(kept)[np.nonzero(scoring.steep)] = False
    # The coordinates are partial correlations: one at its limit makes the whole matrix singular.
    edge[labels.correlations] = (
        edge[labels.correlations].any() if not edge[labels.sds].any() else edge[labels.correlations]
    )
    return Bounds(steep & space.estimated, edge & space.estimated, kept)


def is_out_of_reach(estimate: Estimate) -> bool:
    objective = estimate.point.objective
    return bool(objective.space.estimated.sum() > MOST_PARAMETERS and len(objective.problem.weights) > MOST_SUBJECTS)


@np.errstate(all="ignore")
def uncertainty(estimate: Estimate, progress: Progress) -> Uncertainty:
    keep = bounds(estimate.point).kept
    axes = axes_at(estimate.point, keep)
    if is_out_of_reach(estimate):
        nothing = np.zeros((len(keep), 0))
        return Uncertainty(axes, _Inverse(None, nothing, nothing, 1.0 * keep[:, None]))
    information = observed_information(estimate, axes, progress)
    return Uncertainty(axes, _dense(information, keep) if isinstance(information, Dense) else _wide(information, keep))


def _is_flat(curvatures: Floats, squared_scores: Floats) -> Bools:
    """A curved ridge keeps a little curvature unless the estimate is exactly on it, but no score points along it."""
    return (curvatures < 1e-9) | ((curvatures < 1e-3) & (squared_scores < 1e-2 * curvatures))


def _dense(matrices: Dense, keep: Bools) -> _Inverse:
    scale = 1 / np.sqrt(np.fmax(np.abs(matrices.information.diagonal()), 1e-100))
    information, outer = (np.nan_to_num(matrix * np.outer(scale, scale), posinf=0, neginf=0) for matrix in matrices)
    sizes, directions = np.linalg.eigh(information)
    spread = directions.T @ outer @ directions
    flat = _is_flat(sizes, spread.diagonal())
    lifted = np.zeros((len(keep), len(sizes)))
    lifted[keep] = directions * scale[:, None]
    weights, turns = np.linalg.eigh(spread[np.ix_(~flat, ~flat)])
    good, sizes = lifted[:, ~flat], sizes[~flat]
    return _Inverse(
        None, good / np.sqrt(sizes), (good / sizes) @ (turns * np.sqrt(np.maximum(weights, 0))), lifted[:, flat]
    )


def _wide(matrices: Wide, keep: Bools) -> _Inverse:
    """The Woodbury identity."""
    complete, missing, scores = matrices
    lifted = complete.solve(missing.T)
    sizes, directions = np.linalg.eigh(np.eye(len(missing)) - missing @ lifted)
    lifted = lifted @ directions
    flat = _is_flat(sizes, ((scores @ lifted) ** 2).sum(0))
    added = lifted[:, ~flat] / np.sqrt(sizes[~flat])
    blocks, tall, middle = complete.inverse_parts
    # The complete information is singular too where items can follow a parameter of the trajectory exactly.
    unit = np.sqrt(np.abs(complete.corner.diagonal()))
    gains, turns = np.linalg.eigh(middle * np.outer(unit, unit))
    loose, border = (gains > 1e6) | (gains < 0), tall @ (turns / unit[:, None])
    factor = np.concatenate([border[:, ~loose] * np.sqrt(gains[~loose]), added], axis=1) * keep[:, None]
    kept = keep[: blocks[..., 0].size].reshape(*blocks.shape[:2], 1)
    sandwich = complete.solve(scores.T) + added @ (scores @ added).T
    return _Inverse(blocks * kept, factor, sandwich, np.concatenate([lifted[:, flat], 1e2 * border[:, loose]], axis=1))


def _carried(jacobian: Jacobian, axes: Axes, factor: Floats) -> Floats:
    """The delta method, from axes to slots."""
    moves, (count, width, _), rank = axes.coordinates(factor), jacobian.items.shape, factor.shape[1]
    items = jacobian.items[..., :width] @ moves[: count * width].reshape(count, width, rank)
    shared = jacobian.items[..., width:].reshape(-1, jacobian.tail) @ moves[-jacobian.tail :]
    return np.concatenate([items.reshape(count * width, rank) + shared, jacobian.latent @ moves[count * width :]])


@np.errstate(all="ignore")
def intervals(lower: Floats, upper: Floats, estimates: Floats, errors: Floats, level: float) -> Floats:
    """Wald intervals as [end, parameter], on the log scale beside one limit and the logit between two."""
    stretch = np.where(np.isfinite(lower) | np.isfinite(upper), 1 / (estimates - lower) + 1 / (upper - estimates), 1)
    widths = NormalDist().inv_cdf((1 + level) / 2) * errors * stretch * np.array([[-1], [1]])
    return np.where(errors == 0, estimates, within(position(estimates, lower, upper) + widths, lower, upper))
