"""The flat, unconstrained vector that estimators move, and its map to parameters.

Coordinates follow the slots of `Labels`, then add a shift and a log scale of each working trait. Those change no
probability: free items absorb them. But they let one coordinate move every item at once, which is otherwise the
slowest direction of a fit, and they keep the items' coordinates in standard units.

The maps take NumPy arrays, where complex steps give exact derivatives with nothing to compile, or JAX tracers.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jirt.items.family import Line, Room
from jirt.model.labels import Labels
from jirt.model.structure import Group, Values
from jirt.numerics.arrays import AnyArray, Bools, Floats
from jirt.numerics.intervals import Limits, larger, position, within

_STEP = 1e-100


class Jacobian(NamedTuple):
    items: Floats  # [item, value, coordinate]: the item's own coordinates, then the shifts and the log scales
    latent: Floats  # [value, coordinate], for the coordinates after the items'

    @property
    def tail(self) -> int:
        return int(self.items.shape[2] - self.items.shape[1])

    def pull_back(self, gradient: Values) -> Floats:
        items = (gradient.items[:, None] @ self.items)[:, 0]
        latent = gradient.latent @ self.latent
        latent[-self.tail :] += items[:, -self.tail :].sum(0)
        return np.concatenate([items[:, : -self.tail].ravel(), latent])


class Networks(NamedTuple):
    values: Floats
    free: Bools
    # Once trained, the weights lie in a plane through `values`, whose coordinates are the free ones.
    plane: Floats | None = None  # [value, free weight]


class Space:
    def __init__(
        self, labels: Labels, pinned: Floats, limits: Limits | None = None, networks: Networks | None = None
    ) -> None:
        self.networks = networks
        self.labels, self.pinned, self.structure = labels, pinned, labels.structure
        self.limits = limits = limits or labels.domain
        rows, item_limits = labels.item_rows(pinned), limits.each(labels.item_rows)
        slopes = labels.item_slopes(pinned)
        self._slope_is_free, self._slopes = np.isnan(slopes) & labels.loads, np.nan_to_num(slopes) * labels.loads
        self._slope_limits, self._units = limits.each(labels.item_slopes), labels.units[:, None]
        self._are_plain = self._slope_is_free.all() and not self._slope_limits.finite.any()
        self._constraints = {}
        for g in self.structure.groups:
            by_item = labels.sizes[g.rows], labels.centres[g.rows], labels.units[g.rows]
            room = Room(g.params(rows), item_limits.each(g.params), *by_item, labels.constants(g))
            self._constraints[g] = g.family.constraint(room)
        self.free: Bools = np.append(np.isnan(pinned) & labels.exists, np.zeros(labels.tail, bool))
        for group, constraint in self._constraints.items():
            group.params(labels.item_rows(self.free))[:] = constraint.free
        self.free[-labels.tail :] = np.tile(labels.item_rows(self.free).any(1) @ labels.loads, 2)
        latent = np.stack([pinned, limits.lower, limits.upper])
        with np.errstate(divide="ignore"):
            latent[:, labels.log_means] = np.log(latent[:, labels.log_means])
        self._latent, self._lower, self._upper = latent[:, labels.edge :]

    @property
    def estimated(self) -> Bools:
        """By slot, the parameters that are not pinned."""
        return np.isnan(self.pinned) & self.labels.exists

    @cached_property
    def varying(self) -> Bools:
        """The same, with the weights that follow the estimated ones."""
        varying = self.estimated
        if self.networks and self.networks.plane is not None:
            varying[self.labels.weights] = self.networks.plane.any(1)
        return varying

    @cached_property
    def is_confined(self) -> Bools:
        """By slot, where priors allow less than the model does."""
        domain = self.labels.domain
        return (self.limits.lower > domain.lower) | (self.limits.upper < domain.upper)

    @cached_property
    def saturates(self) -> Bools:
        """[below or above, coordinate]: where going on for ever only nears a limit. Cut-offs are left out."""
        labels = self.labels
        items = np.isfinite(np.stack(self.limits[:2])) & ~labels.cuts
        ends = [items[:, : labels.edge], np.isfinite([self._lower, self._upper]), np.zeros((2, labels.tail), bool)]
        return np.concatenate(ends, axis=1)

    def values(self, x: AnyArray) -> Values:
        rest = x[..., self.labels.edge :]
        return Values(self._item_values(self.labels.item_rows(x), rest), self._latent_values(rest))

    def linearised(self, x: Floats) -> tuple[Values, Jacobian]:
        items, item_rest, rest = self._stepped(x)
        return _parts(self._item_values(items, item_rest), self._latent_values(rest))

    def labelled(self, x: AnyArray) -> Values:
        """The values that the labels name: the items' rows, and the trajectory's slots."""
        rest = x[..., self.labels.edge :]
        return Values(self._labelled_items(self.labels.item_rows(x), rest), self._labelled_latent(rest))

    @np.errstate(all="ignore")
    def reported(self, x: Floats, change: Callable[[AnyArray], AnyArray] | None = None) -> tuple[Floats, Jacobian]:
        """The labelled values by slot, after any `change` to each item's row, and their derivatives."""
        items, item_rest, rest = self._stepped(x)
        pins = self.labels.item_rows(self.pinned)
        rows = np.where(np.isnan(pins), self._labelled_items(items, item_rest), pins)
        latent = np.where(
            self.varying[self.labels.edge :], self._labelled_latent(rest), self.pinned[self.labels.edge :]
        )
        values, jacobian = _parts(change(rows) if change else rows, latent)
        return np.append(values.items, values.latent), jacobian

    def coordinates(self, values: Values) -> Floats:
        """The inverse of `values`, for values that keep the pins. Those beyond a limit are brought inside."""
        latent, rows, limits = self.structure.unpack(values.latent), values.items.copy(), self._slope_limits
        rest, slopes = np.append(latent.shift, np.log(latent.scale)), rows[:, : self.labels.dimensions]
        inside = position(slopes * latent.scale, *limits[:2]) - np.log(latent.scale) if limits.finite.any() else 0
        slopes[:] = np.where(limits.finite, inside, slopes / self._units)
        lines = self._lines(self.working_slopes(rows, rest), rest)[1]
        for g, constraint in self._constraints.items():
            g.params(rows)[:] = constraint.coordinates(g.params(values.items), lines(g))
        left = np.sqrt((latent.factor[:, ::-1] ** 2).cumsum(1)[:, ::-1]) + 1e-300
        plain = np.concatenate([latent.coefficients, left[:, 0]])
        partial = np.clip([latent.factor[i, j] / left[i, j] for i, j in self.labels.pairs], -1 + 1e-12, 1 - 1e-12)
        # For a confined correlation this is exact only in the first column, and elsewhere good for a start.
        placed = position(np.concatenate([plain, partial, latent.occasion, latent.weights]), self._lower, self._upper)
        placed[len(plain) : len(plain) + len(partial)] /= 2
        return np.concatenate([rows.ravel(), placed, rest])

    def _stepped(self, x: Floats) -> tuple[AnyArray, AnyArray, AnyArray]:
        """Batches of complex steps. Items do not depend on each other, so one step serves them all."""
        width, tail, rest = self.labels.width, self.labels.tail, x[self.labels.edge :]
        steps = 1j * _STEP * np.eye(width + tail)
        items = self.labels.item_rows(x) + steps[:, None, :width]
        return items, rest[-tail:] + steps[:, width:], rest + 1j * _STEP * np.eye(len(rest))

    def working_slopes(self, rows: AnyArray, rest: AnyArray) -> AnyArray:
        xp, limits, count = rows.__array_namespace__(), self._slope_limits, self.labels.dimensions
        own, log_scale = rows[..., :count], rest[..., None, -count:]
        slopes = own * self._units
        if self._are_plain:
            return slopes
        if limits.finite.any():
            confined = within(own + log_scale, limits.lower, limits.upper)
            slopes = xp.where(limits.finite, confined * xp.exp(-log_scale), slopes)
        return xp.where(self._slope_is_free, slopes, self._slopes * xp.exp(-log_scale))

    def _lines(self, working: AnyArray, rest: AnyArray) -> tuple[AnyArray, Callable[[Group], Line]]:
        """The slopes on the user's traits, and each group's line."""
        count = self.labels.dimensions
        slopes = working * rest.__array_namespace__().exp(rest[..., None, -count:])
        offsets = slopes * rest[..., None, -2 * count : -count]
        return slopes, lambda group: Line(*map(group.summed, (slopes, offsets, working)))

    def _item_values(self, rows: AnyArray, rest: AnyArray) -> AnyArray:
        working = self.working_slopes(rows, rest)
        lines = self._lines(working, rest)[1]
        return self.labels.by_family(working, lambda g: self._constraints[g](g.params(rows), lines(g)))

    def _labelled_items(self, rows: AnyArray, rest: AnyArray) -> AnyArray:
        labels, working = self.labels, self._item_values(rows, rest)
        slopes, lines = self._lines(working[..., : labels.dimensions], rest)
        reported = labels.by_family(slopes, lambda g: g.family.report(g.params(working), *lines(g)[:2]))
        return rows.__array_namespace__().where(labels.item_rows(labels.exists), reported, 0)

    def _labelled_latent(self, rest: AnyArray) -> AnyArray:
        xp, labels = rest.__array_namespace__(), self.labels
        coefficients, sds, root = self._latent_parts(rest)
        if len(labels.log_means):
            logs = np.isin(np.arange(coefficients.shape[-1]), labels.log_means - labels.edge)
            coefficients = xp.where(logs, xp.exp(xp.where(logs, coefficients, 0)), coefficients)
        correlations = [sum(root[i][k] * root[j][k] for k in range(j + 1)) for i, j in labels.pairs]
        return xp.concatenate([coefficients, xp.stack([*sds, *correlations], -1), self._last(rest)], -1)

    def _latent_parts(self, rest: AnyArray) -> tuple[AnyArray, list[AnyArray], list[list[AnyArray]]]:
        """Coefficients, SDs, and the Cholesky factor of the correlations, built from partial correlations."""
        xp = rest.__array_namespace__()
        count, effects, pins = len(self.structure.owners), len(self.structure.random), self._latent
        plain = self._separate(rest, slice(count + effects))
        zero = 0 * rest[..., 0]
        root = [[zero] * effects for _ in range(effects)]
        slots = iter(range(count + effects, len(pins)))
        for i, row in enumerate(root):
            left = zero + 1
            for j in (j for later, j in self.labels.pairs if later == i):
                slot = next(slots)
                explained = sum(row[k] * root[j][k] for k in range(j))
                if not np.isnan(pins[slot]):
                    row[j] = (pins[slot] - explained) / root[j][j]
                    left = left - row[j] ** 2
                    left = xp.where(xp.real(left) < 0, np.nan, left)  # pins that no correlation matrix has
                elif self._upper[slot] - self._lower[slot] < 2:
                    low, high = ((end[slot] - explained) / root[j][j] for end in (self._lower, self._upper))
                    row[j] = within(2 * rest[..., slot], larger(-xp.sqrt(left), low), -larger(-xp.sqrt(left), -high))
                    left = left - row[j] ** 2
                else:
                    row[j] = xp.tanh(rest[..., slot]) * xp.sqrt(left)
                    left = left / xp.cosh(rest[..., slot]) ** 2
            row[i] = xp.sqrt(left)
        return plain[..., :count], [plain[..., count + k] for k in range(effects)], root

    def _last(self, rest: AnyArray) -> AnyArray:
        """SDs from visit to visit, and the networks' values."""
        own = slice(len(self._latent) - len(self.labels.occasions) - len(self.labels.weights), len(self._latent))
        if not self.networks or self.networks.plane is None:
            return self._separate(rest, own) if own.start < own.stop else rest[..., own]
        values, free, plane = self.networks.values, self.networks.free, self.networks.plane
        first = own.stop - len(self.labels.weights)
        moved = rest[..., first + np.flatnonzero(free)] @ plane.T
        weights = moved + np.broadcast_to(values - plane @ values[free], moved.shape)
        return rest.__array_namespace__().concatenate([self._separate(rest, slice(own.start, first)), weights], -1)

    def _separate(self, rest: AnyArray, own: slice) -> AnyArray:
        pins = self._latent[own]
        return rest.__array_namespace__().where(
            np.isnan(pins), within(rest[..., own], self._lower[own], self._upper[own]), pins
        )

    def _latent_values(self, rest: AnyArray) -> AnyArray:
        xp = rest.__array_namespace__()
        coefficients, sds, root = self._latent_parts(rest)
        factor = [sd * entry for sd, row in zip(sds, root, strict=True) for entry in row]
        count = self.labels.dimensions
        shifts, scales = rest[..., -2 * count : -count], xp.exp(rest[..., -count:])
        return xp.concatenate([coefficients, xp.stack(factor, axis=-1), self._last(rest), shifts, scales], axis=-1)


def _parts(items: AnyArray, latent: AnyArray) -> tuple[Values, Jacobian]:
    values = Values(np.ascontiguousarray(items[0].real), np.ascontiguousarray(latent[0].real))
    return values, Jacobian(items.imag.transpose(1, 2, 0) / _STEP, latent.imag.T / _STEP)
