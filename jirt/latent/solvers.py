"""One step of an ODE whose state is a tuple of scalars, which keeps subjects on the last axis of every array."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

Y = tuple[Array, ...]
Rates = Callable[[Array | int, Y], Y]  # of the time since the step's start, which may be a plain 0, and the state
Solver = Callable[[Rates, Y, Array], Y]


def _moved(y: Y, length: Array, rates: Y) -> Y:
    return tuple(part + length * rate for part, rate in zip(y, rates, strict=True))


def euler(rates: Rates, y: Y, length: Array) -> Y:
    return _moved(y, length, rates(0, y))


def runge_kutta(rates: Rates, y: Y, length: Array) -> Y:
    """The classical rule of the fourth order."""
    stages = [rates(0, y)]
    for time in (length / 2, length / 2, length):
        stages.append(rates(time, _moved(y, time, stages[-1])))
    return _moved(y, length / 6, tuple(a + 2 * (b + c) + d for a, b, c, d in zip(*stages, strict=True)))


def kvaerno(rates: Rates, y: Y, length: Array) -> Y:
    """diffrax's implicit, L-stable rule of the third order. NaN if its Newton steps fail."""
    import diffrax
    import optimistix

    term = diffrax.ODETerm(lambda share, y, _: length * jnp.stack(rates(share * length, tuple(y))))
    solver = diffrax.Kvaerno3(root_finder=optimistix.Newton(1e-10, 1e-12), scan_kind="bounded", root_find_max_steps=20)
    step = term, jnp.zeros(()), jnp.ones(()), jnp.stack(y), None
    with jax.numpy_rank_promotion("allow"):
        end, *_, result = solver.step(*step, solver.init(*step), False)
    return tuple(jnp.where(result == diffrax.RESULTS.successful, end, jnp.nan))
