"""L-BFGS on top of a scoring matrix.

Library versions start from a multiple of the identity. Here the starting matrix is rebuilt at every step, so early
steps are Fisher scoring, and the remembered steps need only correct what it misses.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from jirt.numerics.arrays import Bools, Floats

_MEMORY, _SLOW = 30, 8  # steps
_MOST_BACKTRACKS = 12
_LATELY, _CREEP = 60, 0.01  # steps, and a gain over them that no likelihood ratio would notice
_CLOSE = 1e-3  # a decrement that counts as converged when rounding hides any further gain


class Point(Protocol):
    @property
    def x(self) -> Floats: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...


class Guide(Protocol):
    """What is known of the function near one point."""

    @property
    def moving(self) -> Bools:
        """The coordinates that are neither pinned nor held at a bound."""

    @property
    def decrement(self) -> float:
        """Twice the gain that the scoring matrix promises."""

    def solve(self, gradient: Floats) -> Floats:
        """The inverse scoring matrix times a vector that is zero where nothing moves."""

    def shortened(self, step: Floats) -> Floats:
        """The step, kept to a safe length and inside the bounds."""

    def is_long(self, step: Floats) -> bool:
        """Whether the curvature is likely to change over this step."""


class Outcome[P: Point](NamedTuple):
    point: P
    decrement: float  # the squared distance to the maximum, in standard errors
    failure: str  # empty if it converged


class Climber[P: Point]:
    """Keeps what it has learnt of the curvature between climbs of nearly the same function."""

    def __init__(self, guide_at: Callable[[P], Guide], has_ridges: bool) -> None:
        """Where the function `has_ridges` that rise without end, a climb that only creeps is given up."""
        self._guide_at, self._has_ridges = guide_at, has_ridges
        self._pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def forget(self) -> None:
        self._pairs.clear()

    def climb(self, evaluate: Callable[[Floats, P], P], point: P, tolerance: float, most_steps: int) -> Outcome[P]:
        """`evaluate` takes coordinates and the last accepted point. With no steps allowed, only measure."""
        values = list[float]()
        for taken in range(most_steps + 1):
            guide = self._guide_at(point)
            direction = self._direction(guide, point.gradient)
            decrement = float(direction @ point.gradient)
            if decrement < max(_CLOSE, tolerance) or taken == most_steps:
                decrement = max(decrement, guide.decrement)
            if decrement < tolerance:
                return Outcome(point, decrement, "")
            if taken == most_steps:
                break
            values.append(point.value)
            if self._has_ridges and taken >= 2 * _LATELY and values[-1] - values[-_LATELY] < _CREEP:
                return Outcome(point, decrement, "it was creeping along a ridge")
            better = _backtrack(evaluate, point, guide.shortened(direction))
            if better is None and self._pairs:
                self.forget()
                better = _backtrack(evaluate, point, guide.shortened(self._direction(guide, point.gradient)))
            if better is None:
                return Outcome(point, decrement, "" if decrement < _CLOSE else "no step raised the likelihood")
            step = better.x - point.x
            if guide.is_long(step):
                self.forget()
            else:
                self._pairs.append((step, point.gradient - better.gradient))
            point = better
        return Outcome(point, decrement, f"it was still rising after {most_steps} steps")

    def _direction(self, guide: Guide, gradient: Floats) -> Floats:
        """The two-loop recursion (Nocedal 1980), on the moving coordinates."""
        moving = guide.moving
        vector, loop = gradient * moving, []
        for step, change in reversed(self._pairs):
            if (curvature := (step * moving) @ change) > 0:
                weight = step @ vector / curvature
                vector = vector - weight * change * moving
                loop.append((step, change, curvature, weight))
        vector = guide.solve(vector)
        if len(loop) >= _SLOW:
            # The scoring matrix is evidently poor here, and the latest step shows by how much it is off overall.
            _, change, curvature, _ = loop[0]
            vector *= min(max(float(curvature / (change @ guide.solve(change * moving))), 0.5), 1.5)
        for step, change, curvature, weight in reversed(loop):
            vector = vector + (weight - change @ vector / curvature) * step * moving
        return vector


def is_finite(point: Point) -> bool:
    return bool(np.isfinite(point.value) and np.isfinite(point.gradient).all())


def _backtrack[P: Point](evaluate: Callable[[Floats, P], P], point: P, step: Floats) -> P | None:
    noise = 1e-10 + 1e-14 * abs(point.value)
    for _ in range(_MOST_BACKTRACKS):
        promised = float(step @ point.gradient)
        if not promised > noise / 100:
            break
        tried = evaluate(point.x + step, point)
        gained = tried.value - point.value
        if not is_finite(tried):
            step = step / 4
        elif gained > 1e-4 * promised - noise:
            return tried
        else:
            step = step * np.clip(promised / (2 * (promised - gained)), 0.1, 0.5)
    return None
