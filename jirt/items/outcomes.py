"""Rules for summing or integrating over a measurement, found from its log density alone."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jirt.items.support import Integers, Reals
from jirt.numerics.intervals import within

_SEARCHED, _ROUNDS = 64, 6
_FIRST = 4  # counts that are always taken, apart from the search: they may have a peak of their own
_REACH = 30.0  # on a logarithmic scale of the answer
_NEGLIGIBLE, _CENTRAL = 25.0, 2.0  # in log density below the peak


def covering_rule(
    log_density: Callable[[Array], Array], support: Integers | Reals, shape: tuple[int, ...], points: int
) -> tuple[Array, Array]:
    """Points along axis 1, and the log of their widths, for densities of this `shape`, which has 1 on that axis.

    Each round of the search keeps the stretch in which the density is not negligible.
    """

    def answer(v: Array) -> Array:
        if isinstance(support, Integers):
            return support.low + _FIRST + jnp.floor(jnp.exp(v))
        if support == Reals():
            return jnp.sinh(v)
        return within(v, jnp.asarray(support.low, float), jnp.asarray(support.high, float))

    def placed(v: Array) -> tuple[Array, Array]:
        if isinstance(support, Integers):
            return answer(v), jnp.maximum(v, 0)
        y, stretch = jax.jvp(answer, (v,), (jnp.ones_like(v),))
        return y, jnp.log(stretch)

    def narrowed(drop: float, _: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        step = (ends[1] - ends[0]) / (_SEARCHED - 1)
        v = ends[0] + step * jnp.arange(_SEARCHED)[None, :, None]
        y, log_stretch = placed(v)
        height = jnp.nan_to_num(lax.stop_gradient(log_density(y)) + log_stretch, nan=-jnp.inf, posinf=-jnp.inf)
        matters = height >= height.max(1, keepdims=True) - drop
        low, high = (
            jnp.where(matters, v, jnp.inf).min(1, keepdims=True),
            jnp.where(matters, v, -jnp.inf).max(1, keepdims=True),
        )
        return jnp.maximum(low - step, ends[0]), jnp.minimum(high + step, ends[1])

    first = jnp.full(shape, -1.0 if isinstance(support, Integers) else -_REACH), jnp.full(shape, _REACH)
    low, high = lax.fori_loop(0, _ROUNDS, partial(narrowed, _NEGLIGIBLE), first)
    share = jnp.linspace(0, 1, points)[None, :, None]
    if isinstance(support, Reals):
        # The points crowd round the peak, and thin out in long tails.
        ends = low, high, *lax.fori_loop(0, _ROUNDS // 2, partial(narrowed, _CENTRAL), (low, high))
        low, high, *central = map(answer, ends) if support == Reals() else ends
        centre, width = (central[0] + central[1]) / 2, central[1] - central[0]
        low, high = (jnp.arcsinh((end - centre) / width) for end in (low, high))
        even = low + (high - low) * share
        v, log_widths = centre + width * jnp.sinh(even), jnp.log(width * jnp.cosh(even) * (high - low) / (points - 1))
        y, log_stretch = (v, jnp.zeros(())) if support == Reals() else placed(v)
        return y, log_widths + log_stretch
    # Every integer where they are few. A long tail is thinned, far more than the first counts.
    share, first_counts = jnp.linspace(0, 1, points - _FIRST)[None, :, None], jnp.arange(_FIRST)[None, :, None]
    least, spare = answer(low), jnp.maximum(answer(high) - answer(low) + 1 - share.size, 0)
    y = least + jnp.round(
        (share.size - 1) * share + spare * jnp.where(least - support.low < spare / 50, share**4, share)
    )
    gaps = jnp.diff(y, axis=1, prepend=y[:, :1] - 1, append=y[:, -1:] + 1)
    counts = jnp.hstack([support.low + first_counts + jnp.zeros_like(least), y])
    return counts, jnp.pad(jnp.log((gaps[:, 1:] + gaps[:, :-1]) / 2), ((0, 0), (_FIRST, 0), (0, 0)))
