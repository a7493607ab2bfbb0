"""The flat, unconstrained vector that estimators move, and its map to parameters.

Coordinates follow the slots of `Labels`, then add a shift and a log scale of the working trait. Those two change no
probability: free items absorb them. But they let one coordinate move every item at once, which is otherwise the
slowest direction of a fit, and they keep the items' coordinates in standard units.

The maps take NumPy arrays, where complex steps give exact derivatives with nothing to compile, or JAX tracers.
"""

from typing import NamedTuple

import numpy as np

from jirt.model.labels import Labels
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray, Bools, Floats

_STEP = 1e-100


class Jacobian(NamedTuple):
    items: Floats  # [item, value, coordinate]: the item's own coordinates, then the shift and the log scale
    latent: Floats  # [value, coordinate], for the coordinates after the items'

    def pull_back(self, gradient: Values) -> Floats:
        items = (gradient.items[:, None] @ self.items)[:, 0]
        latent = gradient.latent @ self.latent
        latent[-2:] += items[:, -2:].sum(0)
        return np.concatenate([items[:, :-2].ravel(), latent])


class Space:
    def __init__(self, labels: Labels, pinned: Floats) -> None:
        self.labels, self.pinned, self.structure = labels, pinned, labels.structure
        rows = labels.item_rows(pinned)
        self._slope_is_free, self._slopes = np.isnan(rows[:, :1]), np.nan_to_num(rows[:, :1])
        self._constraints = [
            group.family.constraint(group.params(rows), labels.sizes[group.rows]) for group in self.structure.groups
        ]
        self.free: Bools = np.append(np.isnan(pinned) & labels.exists, [False, False])
        for group, constraint in zip(self.structure.groups, self._constraints, strict=True):
            group.params(labels.item_rows(self.free))[:] = constraint.free
        self.free[-2:] = self.free[: labels.edge].any()
        self._latent = pinned[labels.edge :].copy()
        self._latent[labels.log_means - labels.edge] = np.log(pinned[labels.log_means])

    @property
    def estimated(self) -> Bools:
        """By slot, the parameters that are not pinned."""
        return np.isnan(self.pinned) & self.labels.exists

    def values(self, x: AnyArray) -> Values:
        rest = x[self.labels.edge :]
        return Values(self._item_values(self.labels.item_rows(x), rest), self._latent_values(rest))

    def linearised(self, x: Floats) -> tuple[Values, Jacobian]:
        items, item_rest, rest = self._stepped(x)
        return _parts(self._item_values(items, item_rest), self._latent_values(rest))

    def reported(self, x: Floats) -> tuple[Floats, Jacobian]:
        """The labelled values by slot, and their derivatives."""
        items, item_rest, rest = self._stepped(x)
        working = self._item_values(items, item_rest)
        slope, offset = _in_user_scale(working[..., :1], item_rest)
        rows = np.zeros_like(working)
        rows[..., :1] = slope
        with np.errstate(all="ignore"):
            for group in self.structure.groups:
                group.params(rows)[:] = group.family.report(
                    group.params(working), group.slopes(slope), group.slopes(offset)
                )
        coefficients, sds, root = self._latent_parts(rest)
        correlations = [sum(root[i][k] * root[j][k] for k in range(j + 1)) for i, j in self.labels.pairs]
        latent = np.concatenate([coefficients, np.stack([*sds, *correlations], -1)], -1)
        logs = self.labels.log_means - self.labels.edge
        latent[:, logs] = np.exp(latent[:, logs])
        values, jacobian = _parts(np.where(self.labels.item_rows(self.labels.exists), rows, 0), latent)
        return np.where(np.isnan(self.pinned), np.append(values.items, values.latent), self.pinned), jacobian

    def coordinates(self, values: Values) -> Floats:
        """The inverse of `values`, for values that keep the pins."""
        rows = values.items.copy()
        for group, constraint in zip(self.structure.groups, self._constraints, strict=True):
            group.params(rows)[:] = constraint.coordinates(group.params(values.items))
        latent = self.structure.unpack(values.latent)
        left = np.sqrt((latent.factor[:, ::-1] ** 2).cumsum(1)[:, ::-1]) + 1e-300
        partial = np.clip([latent.factor[i, j] / left[i, j] for i, j in self.labels.pairs], -1 + 1e-12, 1 - 1e-12)
        parts = [rows.ravel(), latent.coefficients, np.log(left[:, 0]), np.arctanh(partial)]
        return np.concatenate([*parts, [latent.shift, np.log(latent.scale)]])

    def _stepped(self, x: Floats) -> tuple[AnyArray, AnyArray, AnyArray]:
        """Batches of complex steps. Items do not depend on each other, so one step serves them all."""
        width, rest = self.labels.width, x[self.labels.edge :]
        steps = 1j * _STEP * np.eye(width + 2)
        items = self.labels.item_rows(x) + steps[:, None, :width]
        return items, rest[-2:] + steps[:, width:], rest + 1j * _STEP * np.eye(len(rest))

    def _item_values(self, rows: AnyArray, rest: AnyArray) -> AnyArray:
        xp = rows.__array_namespace__()
        pinned = self._slopes * xp.exp(-rest[..., -1, None, None])
        working = xp.where(self._slope_is_free, rows[..., :1], pinned)
        slope, offset = _in_user_scale(working, rest)
        parts = []
        for group, constraint in zip(self.structure.groups, self._constraints, strict=True):
            params = constraint(group.params(rows), group.slopes(slope), group.slopes(offset))
            padding = xp.zeros_like(rows[..., group.rows, 1 + group.width :])
            parts.append(xp.concatenate([group.slopes(working), params, padding], axis=-1))
        return xp.concatenate(parts, axis=-2)

    def _latent_parts(self, rest: AnyArray) -> tuple[AnyArray, list[AnyArray], list[list[AnyArray]]]:
        """Coefficients, SDs, and the Cholesky factor of the correlations, built from partial correlations."""
        xp = rest.__array_namespace__()
        count, effects, pins = len(self.structure.owners), len(self.structure.random), self._latent
        coefficients = xp.where(np.isnan(pins[:count]), rest[..., :count], pins[:count])
        zero = 0 * rest[..., 0]
        sds = [xp.exp(rest[..., k]) if np.isnan(pins[k]) else zero + pins[k] for k in range(count, count + effects)]
        root = [[zero] * effects for _ in range(effects)]
        slots = iter(range(count + effects, len(pins)))
        for i, row in enumerate(root):
            left = zero + 1
            for j in range(i if self.labels.pairs else 0):
                if np.isnan(pins[slot := next(slots)]):
                    row[j] = xp.tanh(rest[..., slot]) * xp.sqrt(left)
                    left = left / xp.cosh(rest[..., slot]) ** 2
                else:
                    row[j] = (pins[slot] - sum(row[k] * root[j][k] for k in range(j))) / root[j][j]
                    left = left - row[j] ** 2
                    left = xp.where(xp.real(left) < 0, np.nan, left)  # pins that no correlation matrix has
            row[i] = xp.sqrt(left)
        return coefficients, sds, root

    def _latent_values(self, rest: AnyArray) -> AnyArray:
        xp = rest.__array_namespace__()
        coefficients, sds, root = self._latent_parts(rest)
        factor = [sd * entry for sd, row in zip(sds, root, strict=True) for entry in row]
        return xp.concatenate(
            [coefficients, xp.stack([*factor, rest[..., -2], xp.exp(rest[..., -1])], axis=-1)], axis=-1
        )


def _in_user_scale(working_slope: AnyArray, rest: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The slope on the user's trait, and what the working trait adds to the predictor."""
    slope = working_slope * rest.__array_namespace__().exp(rest[..., -1, None, None])
    return slope, slope * rest[..., -2, None, None]


def _parts(items: AnyArray, latent: AnyArray) -> tuple[Values, Jacobian]:
    values = Values(np.ascontiguousarray(items[0].real), np.ascontiguousarray(latent[0].real))
    return values, Jacobian(items.imag.transpose(1, 2, 0) / _STEP, latent.imag.T / _STEP)
