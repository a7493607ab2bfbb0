"""The answers that a family allows."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from jirt.errors import ModelError
from jirt.numerics.arrays import Bools, Floats

MOST_INTEGERS = 2001


@dataclass(frozen=True)
class Categories:
    """Whichever the table has."""

    most: int = 120


@dataclass(frozen=True)
class Integers:
    """The whole numbers from `low` to `high`, both included."""

    low: int = 0
    high: float = math.inf

    def __post_init__(self) -> None:
        ends = [self.low] if self.high == math.inf else [self.low, self.high]
        if not all(isinstance(end, Integral) for end in ends) or self.high <= self.low:
            raise ModelError(f"A range needs two whole numbers, the lower first; not {self.low!r} and {self.high!r}.")
        if MOST_INTEGERS <= self.high - self.low < math.inf:
            raise ModelError(
                f"The range {self.low} to {self.high} has over {MOST_INTEGERS:,} values. "
                f"Use jirt.Continuous(lower={self.low}, upper={self.high})."
            )

    def __str__(self) -> str:
        return f"whole numbers from {self.low}" + (f" to {self.high}" if self.high < math.inf else " up")

    @property
    def examples(self) -> tuple[int, int]:
        return self.low, self.low + 1

    def holds(self, values: Floats) -> Bools:
        return (values >= self.low) & (values <= self.high) & (values == np.round(values))


@dataclass(frozen=True)
class Reals:
    """The numbers between `low` and `high`, both left out."""

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not (isinstance(self.low, Real) and isinstance(self.high, Real) and self.low < self.high):
            raise ModelError(f"A range needs two numbers, the lower first; not {self.low!r} and {self.high!r}.")

    def __str__(self) -> str:
        ends = [f"{word} {end:g}" for word, end in [("above", self.low), ("below", self.high)] if math.isfinite(end)]
        return f"numbers {' and '.join(ends)}".strip()

    @property
    def examples(self) -> tuple[float, float]:
        room = min((self.high - self.low) / 4, 1)
        middle = min(max(0.0, self.low + 2 * room), self.high - 2 * room)
        return middle - room, middle + room

    def holds(self, values: Floats) -> Bools:
        return (values > self.low) & (values < self.high)


Support = Categories | Integers | Reals


def is_measured(support: Support) -> bool:
    """Whether there are infinitely many answers, so that they stay numbers and are not coded as categories."""
    return isinstance(support, Reals) or (isinstance(support, Integers) and support.high == math.inf)
