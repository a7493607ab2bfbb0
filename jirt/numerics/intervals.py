"""Smooth, increasing maps from the real line into an interval, either end of which may be infinite."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jirt.numerics.arrays import AnyArray, Bools, Floats


class Limits(NamedTuple):
    lower: Floats
    upper: Floats
    gap: Bools  # where they limit the logarithm of the distance from the cut-off before, and not the value

    def each(self, pick: Callable[[AnyArray], AnyArray]) -> "Limits":
        return Limits(pick(self.lower), pick(self.upper), pick(self.gap))

    @property
    def finite(self) -> Bools:
        return np.isfinite(self.lower) | np.isfinite(self.upper)


def within(x: AnyArray, lower: AnyArray, upper: AnyArray) -> AnyArray:
    """The identity, an exponential or a logistic curve. NaN where the interval is empty."""
    xp = x.__array_namespace__()
    (below, low), (above, high) = _end(lower), _end(upper)
    result = x
    curves: list[tuple[AnyArray, Callable[[AnyArray], AnyArray]]] = [
        (below & ~above, lambda x: low + xp.exp(x)),
        (above & ~below, lambda x: high - xp.exp(-x)),
        (below & above, lambda x: low + xp.where(xp.real(high - low) < 0, np.nan, high - low) / (1 + xp.exp(-x))),
    ]
    for chosen, curve in curves:
        if not isinstance(chosen, np.ndarray | np.bool_) or chosen.any():
            result = xp.where(chosen, curve(xp.where(chosen, x, 0)), result)
    return result


def _end(limit: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = limit.__array_namespace__()
    return xp.isfinite(limit), xp.where(xp.isfinite(limit), limit, 0)


@np.errstate(all="ignore")
def position(value: Floats, lower: Floats, upper: Floats) -> Floats:
    """The inverse of `within`. A value outside the interval is brought inside."""
    over, under = np.abs(value - lower), np.abs(upper - value)
    over, under = (np.log(np.where(room > 0, room, 1e-4)) for room in (over, under))
    between = np.where(value <= lower, -2.0, np.where(value >= upper, 2.0, over - under))
    below, above = np.isfinite(lower), np.isfinite(upper)
    return np.where(below, np.where(above, between, over), np.where(above, -under, value))


def larger(first: AnyArray, second: AnyArray) -> AnyArray:
    """The maximum, also under complex steps."""
    xp = first.__array_namespace__()
    return xp.where(xp.real(first) >= xp.real(second), first, second)
