"""Decreasing intercepts from free coordinates, with any of them pinned."""

from collections.abc import Callable

import numpy as np

from jirt.items.family import FAR, Constraint, Line
from jirt.numerics.arrays import AnyArray, Floats, Ints


class OrderedIntercepts(Constraint):
    """Coordinates are the first intercept and the logarithms of the gaps.

    A pinned intercept takes the place of the first coordinate. Between two pinned ones the gaps are scaled to fit,
    which makes the last of those gaps redundant.
    """

    def __init__(self, pinned: Floats, sizes: Ints, to_intercept: Callable[..., AnyArray]) -> None:
        width = pinned.shape[1]
        column, held = np.arange(width), ~np.isnan(pinned)
        before = np.maximum.accumulate(np.where(held, column, -1), axis=1)
        after = np.minimum.accumulate(np.where(held, column, width)[:, ::-1], axis=1)[:, ::-1]
        self._to_intercept, self._pinned = to_intercept, np.where(held, pinned, 0.0)
        self._exists = column < sizes[:, None]
        self._between = (before >= 0) & (after < width) & ~held
        self._row = np.arange(len(pinned))[:, None]
        self._origin = np.where(before >= 0, before, after % width)
        self._end = after % width
        self._anchored = held.any(1, keepdims=True)
        self.free = self._exists & ~(held & (held.cumsum(1) > 1)) & ~(self._anchored & (column == 0))
        self._gaps = self._exists & (column > 0)

    def __call__(self, coordinates: AnyArray, line: Line) -> AnyArray:
        xp = coordinates.__array_namespace__()
        depth = xp.cumsum(xp.where(self._gaps, xp.exp(xp.where(self._gaps & self.free, coordinates, 0)), 0), axis=-1)
        intercepts = coordinates[..., :1] - depth
        if self._anchored.any():
            pins = self._to_intercept(self._pinned, line.slope, line.offset)
            origin, origin_depth = (values[..., self._row, self._origin] for values in (pins, depth))
            drop = depth - origin_depth
            if self._between.any():
                span = xp.where(self._between, depth[..., self._row, self._end] - origin_depth, 1)
                drop = drop * xp.where(self._between, origin - pins[..., self._row, self._end], 1) / span
            intercepts = xp.where(self._anchored, origin - drop, intercepts)
        return xp.where(self._exists, intercepts, -FAR)

    def coordinates(self, params: Floats, line: Line) -> Floats:
        gaps = np.log(np.where(self._gaps, -np.diff(params, prepend=0), 1.0))
        gaps -= np.where(self._between, gaps[self._row, self._end], 0)
        return np.concatenate([params[:, :1], gaps[:, 1:]], axis=1)
