"""Item parameters that are free of each other, each pinned, confined or neither."""

import numpy as np

from jirt.items.family import FAR, Constraint, Family, Line, Room
from jirt.numerics.arrays import AnyArray, Bools, Floats
from jirt.numerics.intervals import position, within


class Separate(Constraint):
    """Pins and limits apply to the reported values. Other coordinates are the engine's own values, in the item's unit.

    Columns that are `per_slope` multiply the predictor; their coordinate is that product's slope, which stays smooth
    where the item's own passes through 0.
    """

    def __init__(self, family: Family, room: Room, per_slope: Bools | bool = False) -> None:
        self._family, self._limits = family, room.limits
        is_first = np.arange(room.pinned.shape[1]) == 0
        self._centres, self._units = room.centres[:, None] * is_first, room.units[:, None] ** is_first
        self._exists = np.arange(room.pinned.shape[1]) < room.sizes[:, None]
        self._held, self._pinned = ~np.isnan(room.pinned), np.nan_to_num(room.pinned)
        self._direct = self._held | room.limits.finite
        self._per_slope = self._exists & per_slope
        padding = ((0, 0), (room.pinned.shape[1] - room.constants.shape[1], 0))
        self._filling = np.pad(room.constants, padding, constant_values=-FAR)
        self.free = self._exists & ~self._held

    @np.errstate(all="ignore")
    def __call__(self, coordinates: AnyArray, line: Line) -> AnyArray:
        xp, family = coordinates.__array_namespace__(), self._family
        params = self._centres + self._units * coordinates
        if self._per_slope.any():
            params = params / xp.where(self._per_slope, line.working_slope, 1)
        if self._direct.any():
            held = xp.where(self._held, self._pinned, within(coordinates, self._limits.lower, self._limits.upper))
            reported = xp.where(self._direct, held, family.report(params, *line[:2]))
            params = xp.where(self._direct, family.from_report(reported, *line[:2]), params)
        return xp.where(self._exists, params, self._filling)

    @np.errstate(all="ignore")
    def coordinates(self, params: Floats, line: Line) -> Floats:
        own = (params * np.where(self._per_slope, line.working_slope, 1) - self._centres) / self._units
        placed = position(self._family.report(params, *line[:2]), self._limits.lower, self._limits.upper)
        return np.where(self.free, np.where(self._direct, placed, own), 0)
