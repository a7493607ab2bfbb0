"""One step of an ODE whose state is a tuple of scalars, which keeps subjects on the last axis of every array."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
lazy import diffrax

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
    """diffrax's implicit, L-stable rule of the third order; NaN if its stages are not found.

    The stages are differentiated as a root. diffrax's own derivatives raise an error where a trial step is not finite.
    """
    solver, start = diffrax.Kvaerno3(root_finder=diffrax.VeryChord(1e-6, 1e-12), scan_kind="bounded"), jnp.stack(y)
    weights = np.diag(np.asarray(solver.tableau.a_diagonal))
    weights[np.tril_indices(len(weights), -1)] = np.concatenate(solver.tableau.a_lower)

    def change(share: Any, y: Array, _: Any = None) -> Array:
        return length * jnp.stack(rates(share * length, tuple(y)))

    def misfit(stages: Array) -> Array:
        return stages - start[None] - weights @ jax.vmap(change)(weights.sum(1), stages)

    def found(misfit: Callable[[Array], Array], _: Array) -> Array:
        step = diffrax.ODETerm(change), jnp.zeros(()), jnp.ones(()), start, None
        with jax.numpy_rank_promotion("allow"):
            stages = start[None] + weights @ solver.step(*step, solver.init(*step), False)[2]["k"]
        # One Newton step takes them to full accuracy, and shows whether they were close.
        error, linear = jax.linearize(misfit, stages)
        correction = _inverted(linear, error)
        return jnp.where(jnp.abs(correction).max() <= 1e-4 * jnp.abs(stages).max(), stages - correction, jnp.nan)

    return tuple(jax.lax.custom_root(misfit, jnp.zeros((len(weights), len(y))), found, _inverted)[-1])


def _inverted(linear: Callable[[Array], Array], right: Array) -> Array:
    matrix = jax.jacfwd(linear)(jnp.zeros_like(right)).reshape(right.size, right.size)
    return (jnp.linalg.inv(matrix) @ right.ravel()).reshape(right.shape)
