"""A trait that follows an ordinary differential equation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import ModelError, true_or_false
from jirt.latent.kinetics import Amounts, Kinetics
from jirt.latent.parameters import Column
from jirt.latent.path import Own
from jirt.latent.solvers import Solver, Y, euler, kvaerno, runge_kutta
from jirt.latent.trajectory import Correlated, Declaration, Needs, Occasion, Trajectory
from jirt.latent.written import Declared, Named, Reading, Written, with_moves
from jirt.numerics.stepping import Steps

OfState = Callable[[Any, Any, Any, Any], Any]
Initial = Callable[[Any, Any], Any]


class ODE(Trajectory):
    """A state y starts at `initial(p, x)` and changes by `rates(t, y, p, x)`. The trait is `trait(t, y, p, x)`.

    Parameters, `correlated` and `occasion` are as in `Trajectory`. Doses come with the data.

    Args:
        kinetics: `OneCompartment(...)` or `TwoCompartment(...)`. Doses then go to it and not to y, and `rates` and
            `trait` can read `x.concentration`.
        stiff: whether to use an implicit solver, for rates that are far faster than the changes of interest.
    """

    def __init__(
        self,
        rates: OfState,
        initial: Initial,
        trait: OfState,
        *,
        kinetics: Kinetics | None = None,
        stiff: bool = False,
        correlated: Correlated = False,
        occasion: Occasion = False,
        **parameters: Declaration,
    ) -> None:
        true_or_false("stiff", stiff)
        if not isinstance(kinetics, Kinetics | None):
            raise ModelError(
                f"kinetics must be jirt.OneCompartment(...) or jirt.TwoCompartment(...), not {kinetics!r}."
            )
        ready = kinetics.declared if kinetics else {}
        for name in ready.keys() & parameters.keys():
            raise ModelError(f'"{name}" is declared both in the kinetics and beside them. Keep one.')
        constants = [name for name, one in ready.items() if isinstance(one, float)]
        declared = self._declare(parameters | ready, correlated, occasion, constants)
        self.path = _solved(rates, initial, trait, kinetics, kvaerno if stiff else runge_kutta, declared)
        self.needs = Needs(
            doses=bool(kinetics), positive=tuple(one.name for one in ready.values() if isinstance(one, Column))
        )
        driver = f", driven by {('one', 'two')[kinetics.modes - 1]}-compartment kinetics" if kinetics else ""
        self._words = f"the {'stiff ' * stiff}ODE {getattr(rates, '__name__', 'rates')}(t, y, p, x){driver}"


@dataclass(frozen=True)
class Solved(Written):
    rates: OfState
    initial: Initial
    trait: OfState
    kinetics: Kinetics | None
    solver: Solver
    shape: tuple[int, ...]  # of y

    def first(self, own: Own) -> tuple[Y, Amounts]:
        amounts = (jnp.zeros(()),) * (1 + self.kinetics.modes) if self.kinetics else ()
        return _scalars(self.initial(*self.scope(own))), amounts

    def jumped(self, state: tuple[Y, Amounts], amounts: Array) -> tuple[Y, Amounts]:
        if self.kinetics:
            return state[0], self.kinetics.jumped(state[1], amounts)
        return _added(state[0], amounts), ()

    def advanced(self, own: Own, state: tuple[Y, Amounts], step: Steps) -> tuple[Y, Amounts]:
        def amounts(since: Array | int) -> Amounts:
            if self.kinetics is None or isinstance(since, int):
                return state[1]
            return self.kinetics.after(self.scope(own)[0], state[1], step.inflow, since)

        def rates(since: Array | int, y: Y) -> Y:
            own_rates = _scalars(self.rates(step.start + since, *self._arguments(own, y, amounts(since))))
            return own_rates if self.kinetics else _added(own_rates, step.inflow)

        return self.solver(rates, state[0], step.length), amounts(step.length)

    def at(self, own: Own, time: Array, state: tuple[Y, Amounts]) -> Array:
        if own.calls is not None:
            self.first(own)
            self.rates(time, *self._arguments(own, *state))
        return jnp.asarray(self.trait(time, *self._arguments(own, *state)), time.dtype).reshape(self.size)

    def _arguments(self, own: Own, y: Y, amounts: Amounts) -> tuple[Array, Named, Named]:
        extra = {"concentration": self.kinetics.concentration(self.scope(own)[0], amounts)} if self.kinetics else {}
        return jnp.stack(y).reshape(self.shape), *self.scope(own, extra)


def _scalars(values: Any) -> Y:
    parts = values if isinstance(values, list | tuple) else jnp.ravel(values)
    return tuple(jnp.asarray(part, float) for part in parts)


def _added(y: Y, amounts: Array) -> Y:
    return tuple(part + amounts[k] if k < len(amounts) else part for k, part in enumerate(y))


@lru_cache(maxsize=256)
def _solved(
    rates: OfState, initial: Initial, trait: OfState, kinetics: Kinetics | None, solver: Solver, declared: Declared
) -> Solved:
    reading = Reading(declared, supplied=("concentration",) * (kinetics is not None))

    def at_first(_: Array, other: Array, p: Named, x: Named) -> Any:
        return initial(p, Named(lambda name: _no_concentration() if kinetics and name == "concentration" else x[name]))

    shape = reading.shape(at_first, "initial must be a function initial(p, x) that returns the state at time 0")
    if len(shape) > 1 or shape == (0,):
        raise ModelError(f"initial returns an array of shape {shape}. Return one number, or a list of them.")

    def of_state(function: OfState, name: str, result: str) -> tuple[int, ...]:
        def checked(time: Array, other: Array, p: Named, x: Named) -> Any:
            _refuse_missing_parts(lambda y: function(time, y, p, x), shape)
            return function(time, jnp.full(shape, other), p, x)

        return reading.shape(checked, f"{name} must be a function {name}(t, y, p, x) that returns {result}")

    if (found := of_state(rates, "rates", "the derivative of y")) != shape:
        raise ModelError(f"rates returns the shape {found}, but initial returns {shape}. Give each part of y a rate.")
    if kinetics:
        reading.shape(lambda _, other, p, x: [p[name] for name in kinetics.declared], "")
    driving, reading.uses_time = reading.used, True
    fields = reading.fields(
        of_state(trait, "trait", "the trait"), driving, 1 + kinetics.is_oral if kinetics else max(shape, default=1)
    )
    path = Solved(*fields, rates, initial, trait, kinetics, solver, shape)  # type: ignore[call-arg]
    return with_moves(path, replace(path, solver=euler))


def _refuse_missing_parts(function: Callable[[Any], Any], shape: tuple[int, ...]) -> None:
    """JAX takes the last part for an index beyond it, where NumPy objects."""
    try:
        with np.errstate(all="ignore"):
            function(np.ones(shape))
    except IndexError as error:
        parts = f"y[0] to y[{shape[0] - 1}]" if shape else "one number, y"
        raise ModelError(f"The ODE reads a part of y that it does not have ({error}). Its state is {parts}.") from error
    except AttributeError, TypeError:
        pass  # it needs a JAX array


def _no_concentration() -> None:
    raise ModelError("initial cannot read x.concentration. It is 0 before the first dose.")
