"""Rules for summing or integrating over a measurement, found from its log density alone."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jirt.items.support import Integers, Reals
from jirt.numerics.intervals import within

_SEARCHED, _ROUNDS = 64, 6
_REACH, _NEGLIGIBLE = 30.0, 25.0  # on a logarithmic scale of the answer; in log density below the peak


def covering_rule(
    log_density: Callable[[Array], Array], support: Integers | Reals, shape: tuple[int, ...], points: int
) -> tuple[Array, Array]:
    """Points along axis 1, and the log of their widths, for densities of this `shape`, which has 1 on that axis.

    Each round of the search keeps the stretch in which the density is not negligible.
    """

    def answer(v: Array) -> Array:
        if isinstance(support, Integers):
            return support.low + jnp.floor(jnp.exp(v))
        if math.isinf(support.low) and math.isinf(support.high):
            return jnp.sinh(v)
        return within(v, jnp.asarray(support.low, float), jnp.asarray(support.high, float))

    def placed(v: Array) -> tuple[Array, Array]:
        if isinstance(support, Integers):
            return answer(v), jnp.maximum(v, 0)
        y, stretch = jax.jvp(answer, (v,), (jnp.ones_like(v),))
        return y, jnp.log(stretch)

    def narrowed(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        step = (ends[1] - ends[0]) / (_SEARCHED - 1)
        v = ends[0] + step * jnp.arange(_SEARCHED)[None, :, None]
        y, log_stretch = placed(v)
        height = jnp.nan_to_num(lax.stop_gradient(log_density(y)) + log_stretch, nan=-jnp.inf, posinf=-jnp.inf)
        matters = height >= height.max(1, keepdims=True) - _NEGLIGIBLE
        low, high = (
            jnp.where(matters, v, jnp.inf).min(1, keepdims=True),
            jnp.where(matters, v, -jnp.inf).max(1, keepdims=True),
        )
        return jnp.maximum(low - step, ends[0]), jnp.minimum(high + step, ends[1])

    first = jnp.full(shape, -1.0 if isinstance(support, Integers) else -_REACH), jnp.full(shape, _REACH)
    low, high = lax.fori_loop(0, _ROUNDS, narrowed, first)
    share = jnp.linspace(0, 1, points)[None, :, None]
    if isinstance(support, Reals):
        y, log_stretch = placed(low + (high - low) * share)
        return y, log_stretch + jnp.log((high - low) / (points - 1))
    # Every integer where they are few. A long tail is thinned, far more than the first counts.
    least, spare = answer(low), jnp.maximum(answer(high) - answer(low) + 1 - points, 0)
    y = least + jnp.round((points - 1) * share + spare * jnp.where(least - support.low < spare / 50, share**4, share))
    gaps = jnp.diff(y, axis=1, prepend=y[:, :1] - 1, append=y[:, -1:] + 1)
    return y, jnp.log((gaps[:, 1:] + gaps[:, :-1]) / 2)
