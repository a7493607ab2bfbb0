"""Log-probabilities of the logistic and normal links, with rules that let every derivative reuse one exponential."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

Pair = tuple[Array, Array]


def _likelier(x: Array) -> Array:
    """sigmoid(|x|). XLA keeps a quotient in memory for all its uses, where it would repeat an exponential."""
    return 1 / (1 + jnp.exp(-jnp.abs(x)))


@jax.custom_jvp
def _sigmoid(x: Array) -> Array:
    return jnp.where(x > 0, _likelier(x), 1 - _likelier(x))


@_sigmoid.defjvp
def _sigmoid_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Pair:
    p = _sigmoid(*primals)
    return p, p * (1 - p) * tangents[0]


@jax.custom_jvp
def log_sigmoids(*xs: Array) -> Array:
    """The sum of log sigmoid(x) over the arguments, for the price of one logarithm."""
    return sum((jnp.minimum(x, 0) for x in xs), jnp.log(functools.reduce(jnp.multiply, map(_likelier, xs))))


@log_sigmoids.defjvp
def _log_sigmoids_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> Pair:
    first, *rest = ((1 - _sigmoid(x)) * dx for x, dx in zip(primals, tangents, strict=True))
    return log_sigmoids(*primals), sum(rest, first)


@jax.custom_jvp
def log_normal_mass(lower: Array, upper: Array) -> Array:
    """log(Phi(upper) - Phi(lower)), from the nearer tail so that it holds far from the centre."""
    from jax.scipy.special import log_ndtr

    near, far = log_ndtr(jnp.minimum(upper, -lower)), log_ndtr(jnp.minimum(lower, -upper))
    return near + jnp.log(-jnp.expm1(far - near))


@log_normal_mass.defjvp
def _log_normal_mass_jvp(primals: Pair, tangents: Pair) -> Pair:
    mass = log_normal_mass(*primals)
    lower, upper = (jnp.exp(-x * x / 2 - math.log(2 * math.pi) / 2 - mass) for x in primals)
    return mass, upper * tangents[1] - lower * tangents[0]
