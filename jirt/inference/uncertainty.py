"""Covariances and intervals of the labelled parameters."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jirt.inference.axes import Axes, axes_at
from jirt.inference.estimate import Estimate
from jirt.inference.information import Dense, Wide, observed_information
from jirt.inference.objective import Evaluation, Progress
from jirt.model.labels import Labels
from jirt.model.space import Jacobian
from jirt.numerics.arrays import Bools, Floats


class Covariance(NamedTuple):
    """By slot: block diagonal over items, plus factor factor'. It is never formed whole unless asked for."""

    blocks: Floats  # [item, slot, slot]
    factor: Floats  # [slot, rank]

    def variances(self) -> Floats:
        variances = np.einsum("sr,sr->s", self.factor, self.factor)
        variances[: self.blocks[..., 0].size] += self.blocks.diagonal(0, 1, 2).ravel()
        return variances

    def dense(self) -> Floats:
        matrix = self.factor @ self.factor.T
        index = np.arange(self.blocks[..., 0].size).reshape(self.blocks.shape[:2])
        matrix[index[:, :, None], index[:, None, :]] += self.blocks
        return matrix


@dataclass(frozen=True)
class Uncertainty:
    covariances: dict[str, Covariance]  # "information" and "sandwich"
    singular: Bools  # by slot: the parameters that the information does not determine


class Bounds(NamedTuple):
    """By slot, the parameters at a limit, where Wald intervals mean nothing."""

    steep: Bools  # all those of an item whose slope reached its bound
    edge: Bools  # SDs at 0, correlations at 1, and the like
    kept: Bools  # the coordinates that are left to have an information matrix


def bounds(point: Evaluation) -> Bounds:
    labels, space, scoring = point.objective.problem.labels, point.objective.space, point.scoring
    steep = np.zeros(len(labels.names), bool)
    labels.item_rows(steep)[scoring.steep] = True
    # A logarithm that has run off towards its limit no longer matters to the likelihood.
    edge = ((scoring.matrix.diagonal() < 1e-3 * scoring.caps**-2) & space.free)[:-2] & ~steep
    edge[labels.sds] |= scoring.too_wide & space.free[labels.sds]
    for slot, pair in zip(labels.correlations, labels.pairs, strict=True):
        edge[slot] |= edge[labels.sds[list(pair)]].any()
    kept = space.free & np.append(~edge, [False, False])
    labels.item_rows(kept)[scoring.steep, 0] = False
    # The coordinates are partial correlations: one at its limit makes the whole matrix singular.
    edge[labels.correlations] = (
        edge[labels.correlations].any() if not edge[labels.sds].any() else edge[labels.correlations]
    )
    return Bounds(steep & space.estimated, edge & space.estimated, kept)


@np.errstate(all="ignore")  # what is not finite is reported by name
def uncertainty(estimate: Estimate, progress: Progress) -> Uncertainty:
    point = estimate.point
    keep = bounds(point).kept
    axes, (values, jacobian) = axes_at(point, keep), point.objective.space.reported(point.x)
    information = observed_information(estimate, axes, progress)
    blocks, factor, sandwich, flat = (
        _dense(information, keep) if isinstance(information, Dense) else _wide(information, keep)
    )
    own = jacobian.items[..., :-2]
    zero = np.zeros_like(own)
    model = Covariance(zero if blocks is None else own @ blocks @ own.mT, _carried(jacobian, axes, factor))
    singular = (_carried(jacobian, axes, flat) ** 2).sum(1) > 1e-4 * model.variances()
    robust = Covariance(zero, _carried(jacobian, axes, sandwich))
    singular |= ~np.isfinite(values + model.variances() + robust.variances())
    return Uncertainty({"information": model, "sandwich": robust}, singular & point.objective.space.estimated)


class _Inverse(NamedTuple):
    """Along the axes."""

    blocks: Floats | None
    factor: Floats
    sandwich: Floats  # its factor
    flat: Floats  # directions in which the likelihood does not fall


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
    items = jacobian.items[..., :-2] @ moves[: count * width].reshape(count, width, rank)
    shared = jacobian.items[..., -2:].reshape(-1, 2) @ moves[-2:]
    return np.concatenate([items.reshape(count * width, rank) + shared, jacobian.latent @ moves[count * width :]])


def intervals(labels: Labels, estimates: Floats, errors: Floats, level: float) -> Floats:
    """Wald intervals as [end, slot], on the log scale for positive parameters and Fisher's for correlations."""
    widths = NormalDist().inv_cdf((1 + level) / 2) * errors * np.array([[-1], [1]])
    ends = estimates + widths
    with np.errstate(all="ignore"):
        k = np.concatenate([labels.sds, labels.log_means])
        ends[:, k] = estimates[k] * np.exp(widths[:, k] / estimates[k])
        k = labels.correlations
        ends[:, k] = np.tanh(np.arctanh(estimates[k]) + widths[:, k] / (1 - estimates[k] ** 2))
    return np.where(errors == 0, estimates, ends)
