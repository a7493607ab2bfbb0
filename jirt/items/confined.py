"""Ordered cut-offs that priors confine to intervals."""

from collections.abc import Callable

import numpy as np

from jirt.items.family import FAR, Constraint, Line
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.intervals import Limits, larger, position, within


class ConfinedCuts(Constraint):
    """An item with limits places each cut-off in the room that the one before leaves. Others keep the `plain` map.

    `pinned` and `limits` are for rising cut-offs, which are -intercept / `unit`(slope).
    """

    def __init__(
        self, plain: Constraint, pinned: Floats, sizes: Ints, limits: Limits, unit: Callable[[AnyArray], AnyArray]
    ) -> None:
        self._plain, self._unit = plain, unit
        self._exists, self._limited = np.arange(pinned.shape[1]) < sizes[:, None], limits.finite.any(1, keepdims=True)
        self._held, self._pinned = ~np.isnan(pinned), np.nan_to_num(pinned)
        self._gaps = (
            np.exp(np.where(limits.gap, limits.lower, -np.inf)),
            np.exp(np.where(limits.gap, limits.upper, 600)),
        )
        self._lower = np.where(limits.gap, -np.inf, limits.lower)
        self._upper = np.where(self._held, pinned, np.where(limits.gap, np.inf, limits.upper))
        for k in range(pinned.shape[1] - 1, 0, -1):
            self._upper[:, k - 1] = np.minimum(self._upper[:, k - 1], self._upper[:, k] - self._gaps[0][:, k])
        self.free = np.where(self._limited, self._exists & ~self._held, plain.free)

    def __call__(self, coordinates: AnyArray, line: Line) -> AnyArray:
        xp = coordinates.__array_namespace__()
        own, cuts = xp.where(self._limited & self.free, coordinates, 0), list[AnyArray]()
        for k in range(own.shape[-1]):
            cuts.append(self._placed(own[..., k], cuts))
        bounded = xp.where(self._exists, -self._unit(line.slope) * xp.stack(cuts, -1) - line.offset, -FAR)
        return xp.where(self._limited, bounded, self._plain(xp.where(self._limited, 0, coordinates), line))

    def coordinates(self, params: Floats, line: Line) -> Floats:
        wanted = np.where(self._exists, -(params + line.offset) / self._unit(line.slope), 0)
        own, cuts = np.zeros_like(params), list[Floats]()
        for k in range(own.shape[1]):
            own[:, k] = position(wanted[:, k], *self._room(cuts))
            cuts.append(self._placed(own[:, k], cuts))
        return np.where(self._limited, own, self._plain.coordinates(params, line))

    def _placed(self, coordinate: AnyArray, before: list[AnyArray]) -> AnyArray:
        xp, k = coordinate.__array_namespace__(), len(before)
        return xp.where(self._held[:, k], self._pinned[:, k], within(coordinate, *self._room(before)))

    def _room(self, before: list[AnyArray]) -> tuple[AnyArray, AnyArray]:
        k = len(before)
        if not before:
            return self._lower[:, 0], self._upper[:, 0]
        xp, least, most = before[-1].__array_namespace__(), self._gaps[0][:, k], self._gaps[1][:, k]
        furthest = xp.where(most < FAR, before[-1] + most, np.inf)
        return larger(before[-1] + least, self._lower[:, k]), -larger(-furthest, -self._upper[:, k])
