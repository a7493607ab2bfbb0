"""Ready pieces for ODEs: linear kinetics, which are solved exactly, and indirect response."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jirt.errors import ModelError
from jirt.latent.parameters import Column, Parameter
from jirt.latent.presets import positive

Rate = Parameter | Column | float
Amounts = tuple[Array, ...]  # in the gut, the central compartment, and any peripheral one
_TRACE = 1e-30  # keeps the derivatives of concentration ** hill finite before the first dose


class Kinetics(ABC):
    """With `ka`, compartment 1 is the gut and 2 the central one; without, the central one is 1."""

    modes: int

    def __init__(self, **parameters: Rate | None) -> None:
        self.declared: dict[str, Any] = {}
        for name, one in parameters.items():
            if isinstance(one, Real) and not 0 < one < math.inf:
                raise ModelError(f"{name}={one!r} must be above 0.")
            if one is not None or name != "ka":
                self.declared[name] = float(one) if isinstance(one, Real) else positive(one)
        self.is_oral = "ka" in self.declared

    def __hash__(self) -> int:
        return hash((self.modes, self.is_oral))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kinetics) and (self.modes, self.is_oral) == (other.modes, other.is_oral)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={one!r}' for name, one in self.declared.items())})"

    @abstractmethod
    def _body(self, p: Any, amounts: Amounts, mode: Callable[[Array, Array], Array]) -> Amounts:
        """`mode(amount, rate)` moves on a compartment that takes in all that reaches the centre, and decays."""

    def concentration(self, p: Any, amounts: Amounts) -> Array:
        return amounts[1] / p.v + _TRACE

    def jumped(self, amounts: Amounts, doses: Array) -> Amounts:
        gut, central = self._apart(doses)
        return amounts[0] + gut, amounts[1] + central, *amounts[2:]

    def after(self, p: Any, amounts: Amounts, inflow: Array, time: Array) -> Amounts:
        (to_gut, to_central), gut = self._apart(inflow), amounts[0]

        def mode(amount: Array, rate: Array) -> Array:
            absorbed = (p.ka * gut - to_gut) * _passed_on(p.ka, rate, time) if self.is_oral else 0
            return _drained(amount, to_gut + to_central, rate, time) + absorbed

        return _drained(gut, to_gut, p.ka, time) if self.is_oral else gut, *self._body(p, amounts[1:], mode)

    def _apart(self, doses: Array) -> tuple[Any, Any]:
        return doses[0] if self.is_oral else 0.0, doses[int(self.is_oral)] if len(doses) > self.is_oral else 0.0


def _drained(amount: Array, inflow: Array, rate: Array, time: Array) -> Array:
    return inflow / rate + (amount - inflow / rate) * jnp.exp(-rate * time)


def _passed_on(first: Array, second: Array, time: Array) -> Array:
    """(exp(-second t) - exp(-first t)) / (first - second), by a series where the rates are close."""
    gap = (first - second) * time
    is_close, left = jnp.abs(gap) < 0.01, jnp.exp(-second * time)
    series = 1 + gap * (-1 / 2 + gap * (1 / 6 + gap * (-1 / 24 + gap * (1 / 120 - gap * (1 / 720)))))
    apart = (left - jnp.exp(-first * time)) / jnp.where(is_close, 1, first - second)
    return jnp.where(is_close, time * left * series, apart)


class OneCompartment(Kinetics):
    """Clearance `cl` from a volume `v`, and first-order absorption at the rate `ka` if that is given.

    Each is a number, a `Column`, or a `Random` or `Shared` parameter, which is then on the log scale.
    """

    modes = 1

    def __init__(self, *, cl: Rate, v: Rate, ka: Rate | None = None) -> None:
        super().__init__(cl=cl, v=v, ka=ka)

    def _body(self, p: Any, amounts: Amounts, mode: Callable[[Array, Array], Array]) -> Amounts:
        return (mode(amounts[0], p.cl / p.v),)


class TwoCompartment(Kinetics):
    """The same, with a flow `q` to and from a peripheral volume `vp`."""

    modes = 2

    def __init__(self, *, cl: Rate, v: Rate, q: Rate, vp: Rate, ka: Rate | None = None) -> None:
        super().__init__(cl=cl, v=v, q=q, vp=vp, ka=ka)

    def _body(self, p: Any, amounts: Amounts, mode: Callable[[Array, Array], Array]) -> Amounts:
        out, away, back = p.cl / p.v, p.q / p.v, p.q / p.vp
        gap = jnp.sqrt((out + away - back) ** 2 + 4 * away * back)
        fast = (out + away + back + gap) / 2
        share, apart = (fast - back) / gap, amounts[1] * gap / away
        quick, slow = mode(amounts[0] - (1 - share) * apart, fast), mode(amounts[0] + share * apart, out * back / fast)
        return share * quick + (1 - share) * slow, (slow - quick) * away / gap


def indirect_response(response: Any, baseline: Any, kout: Any, *, production: Any = 1.0, loss: Any = 1.0) -> Any:
    """The rate of change of a response that rests at `baseline` (Dayneka, Garg and Jusko 1993).

    A drug multiplies its `production` or its `loss`, as by 1 - imax * c / (ic50 + c).
    """
    return kout * (baseline * production - response * loss)
