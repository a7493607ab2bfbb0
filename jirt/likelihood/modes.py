"""Each subject's most probable random effects, by damped Newton steps."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jirt.likelihood.conditional import BySubject, Expansion
from jirt.numerics.batched import Vectors, positive_pivot

_MOST_STEPS = 100
_LONGEST_STEP = 3.0  # in prior SDs
_DECREMENT = 1e-10  # the step that follows leaves an error of about its own size


class _Search(NamedTuple):
    z: Vectors
    value: BySubject
    step: Vectors
    found: Bool[Array, " subject"]
    steps: int | Array


def find_modes(expand: Callable[[Vectors], Expansion], start: Vectors) -> tuple[Vectors, Bool[Array, " subject"]]:
    """The modes, and whether each was found. Curved trajectories are not log-concave, so steps may be halved."""

    def advance(search: _Search) -> _Search:
        z = search.z + search.step
        value, gradient, *_ = expansion = expand(z)
        step = expansion.solve(gradient, positive_pivot)
        decrement = (step * gradient).sum(0)
        better = (value >= search.value - 1e-10 * (1 + jnp.abs(value))) & jnp.isfinite(decrement)
        step = step * lax.rsqrt(jnp.maximum(1, (step * step).sum(0) / _LONGEST_STEP**2))[None]
        return _Search(
            jnp.where(better[None], z, search.z),
            jnp.where(better, value, search.value),
            jnp.where(better[None], step, search.step / 2),
            better & (decrement < _DECREMENT),
            search.steps + 1,
        )

    # The first step leads from 0 to the start, so that a start where the density is not finite is backed away from.
    first = _Search(jnp.zeros_like(start), jnp.full_like(start[0], -jnp.inf), start, jnp.zeros(start.shape[1], bool), 0)
    last = lax.while_loop(lambda search: ~search.found.all() & (search.steps < _MOST_STEPS), advance, first)
    return last.z + last.step, last.found
