"""Coordinates in which a posterior is closer to normal than in those of `Space`. They change no density.

A steep item's slope has a long tail, along which its intercepts grow in proportion; an SD near 0 has a long tail on
the log scale and a wall beside it. NUTS crawls along such tails and diverges at such walls.
"""

import math

import numpy as np

from jirt.model.prior import Prior
from jirt.model.space import Space
from jirt.numerics.arrays import AnyArray, Floats

_STEEP, _SHALLOW = 1.7, 0.15  # slopes on a standard trait
_STEP = 1e-100


class Straight:
    def __init__(self, space: Space, prior: Prior) -> None:
        self.space, labels = space, space.labels
        free, confined = labels.item_rows(space.free), labels.item_rows(space.is_confined)
        cuts, own = (
            labels.item_rows(labels.cuts),
            labels.item_rows(prior.covered & ~prior.weak & labels.difficulties & labels.cuts),
        )
        stretched = (
            cuts
            & free
            & labels.item_slopes(space.free).any(1, keepdims=True)
            & ~(confined & cuts).any(1, keepdims=True)
        )
        column = np.arange(labels.width) - labels.dimensions + 1
        has_tail = np.array([family.noise is not None for family in labels.families])  # items that can be separated
        self._cubed = free & ~confined & (column <= 0) & has_tail[:, None]
        self._first, self._gaps = stretched & (column == 1), stretched & (column > 1)
        self._pinched = own[:, column == 1] & stretched.any(1, keepdims=True)
        self._sds = np.zeros(len(space.free), bool)
        sds = np.append(labels.sds, labels.occasions)
        self._sds[sds] = (space.free[: -labels.tail] & np.isinf(space.limits.upper))[sds]
        self._sds = self._sds[labels.edge :]

    def __call__(self, u: AnyArray, knees: AnyArray) -> AnyArray:
        """The coordinates of `Space`. An SD is logarithmic below its `knee`, and linear above."""
        xp, labels = u.__array_namespace__(), self.space.labels
        rows, rest = labels.item_rows(u), u[..., labels.edge :]
        if self._cubed.any():
            rows = xp.where(self._cubed, rows + rows**3 / _STEEP**2, rows)
        if self._first.any() or self._gaps.any():
            stretch = self._stretch(rows, rest)
            rows = xp.where(self._first, rows * stretch, xp.where(self._gaps, rows + xp.log(stretch**2) / 2, rows))
        if self._sds.any():
            low = xp.real(rest) < 30
            soft = xp.where(low, xp.log1p(xp.exp(xp.where(low & self._sds, rest, 0))), rest)
            rest = xp.where(self._sds, xp.log(soft) + knees, rest)
        return xp.concatenate([rows.reshape(*u.shape[:-1], -1), rest], axis=-1)

    def inverse(self, x: Floats, knees: Floats) -> Floats:
        labels = self.space.labels
        rows, rest = labels.item_rows(x), x[labels.edge :]
        stretch, bend = self._stretch(rows, rest), 2 * _STEEP / math.sqrt(3)
        rows = np.select(
            [self._cubed, self._first, self._gaps],
            [bend * np.sinh(np.arcsinh(3 * rows / bend) / 3), rows / stretch, rows - np.log(np.abs(stretch))],
            rows,
        )
        soft = np.exp(np.where(self._sds, rest - knees, 0))
        return np.append(rows, np.where(self._sds, soft + np.log(-np.expm1(-soft)), rest))

    def derivatives(self, u: Floats, knees: Floats) -> tuple[Floats, Floats]:
        """Each item's matrix, and the diagonal for the rest."""
        labels, place = self.space.labels, np.arange(len(u))
        colours = np.where(place < labels.edge, place % labels.width, np.where(place < len(u) - labels.tail, 0, -1))
        slopes = self(u + 1j * _STEP * (colours == np.arange(labels.width)[:, None]), knees).imag / _STEP
        return labels.item_rows(slopes).transpose(1, 2, 0), slopes[0, labels.edge :]

    def _stretch(self, rows: AnyArray, rest: AnyArray) -> AnyArray:
        """A prior on b also draws the intercept to 0 as the slope goes there."""
        xp, slopes = rows.__array_namespace__(), self.space.working_slopes(rows, rest)
        stretch = xp.sqrt(1 + ((slopes / _STEEP) ** 2).sum(-1, keepdims=True))
        if self._pinched.any():
            slope = slopes.sum(-1, keepdims=True)
            stretch = stretch * xp.where(self._pinched, slope / xp.sqrt(slope**2 + _SHALLOW**2), 1)
        return stretch
