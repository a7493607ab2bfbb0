"""The directions in which the information is measured."""

from dataclasses import dataclass

import numpy as np

from jirt.inference.objective import Evaluation
from jirt.numerics.arrays import Bools, Floats

_STEP = 1e-5  # in standard errors with the other axes held


@dataclass(frozen=True)
class Axes:
    """One axis a coordinate. Those of the coefficients are turned to be orthogonal to each other and to shifts of
    the traits: a covariate such as the calendar year would otherwise drown the differences in their own error.
    """

    keep: Bools
    turn: Floats  # [coordinate, axis], for those after the items'
    steps: Floats  # zero where not kept

    def slopes(self, gradients: Floats) -> Floats:
        """Along each axis, from gradients whose last dimension is the coordinates."""
        edge = len(self.keep) - len(self.turn)
        return np.concatenate([gradients[..., :edge], gradients[..., edge:] @ self.turn], axis=-1)

    def coordinates(self, moves: Floats) -> Floats:
        """From moves whose first dimension is the axes."""
        edge = len(self.keep) - len(self.turn)
        return np.concatenate([moves[:edge], self.turn @ moves[edge:]])


def axes_at(point: Evaluation, keep: Bools) -> Axes:
    labels, scoring = point.objective.problem.labels, point.scoring
    sizes = np.maximum(scoring.matrix.diagonal(), np.maximum(scoring.caps**-2, 1e-20))
    corner, turn = scoring.matrix.corner, np.eye(len(scoring.matrix.corner))
    turned = np.flatnonzero((keep & np.isinf(scoring.caps) & (sizes > 1e-20))[labels.edge :])
    shifts = np.arange(-labels.tail, -labels.dimensions)
    shifts = shifts[point.objective.space.free[shifts] & (corner.diagonal()[shifts] > 0)]
    turn[np.ix_(shifts, turned)] = -np.linalg.pinv(corner[np.ix_(shifts, shifts)]) @ corner[np.ix_(shifts, turned)]
    unit = turn[:, turned] / np.sqrt(corner.diagonal()[turned])
    spreads, directions = np.linalg.eigh(unit.T @ corner @ unit)
    turn[:, turned] = unit @ directions / np.sqrt(np.maximum(spreads, 1e-12))
    sizes[labels.edge + turned] = 1
    return Axes(keep, turn, keep * _STEP / np.sqrt(sizes))
