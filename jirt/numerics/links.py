"""Log-probabilities of the logistic and normal links, with rules that let every derivative reuse one exponential."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

Pair = tuple[Array, Array]


@jax.custom_jvp
def _sigmoid(x: Array) -> Array:
    small = jnp.exp(-jnp.abs(x))
    return jnp.where(x > 0, 1.0, small) / (1 + small)


@_sigmoid.defjvp
def _sigmoid_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Pair:
    p = _sigmoid(*primals)
    return p, p * (1 - p) * tangents[0]


@jax.custom_jvp
def log_sigmoids(*xs: Array) -> Array:
    """The sum of log sigmoid(x) over the arguments, for the price of one logarithm."""
    product = math.prod((1 + jnp.exp(-jnp.abs(x)) for x in xs), start=jnp.ones(()))
    return sum((jnp.minimum(x, 0) for x in xs), -jnp.log(product))


@log_sigmoids.defjvp
def _log_sigmoids_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> Pair:
    first, *rest = (_sigmoid(-x) * dx for x, dx in zip(primals, tangents, strict=True))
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
