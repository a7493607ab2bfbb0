"""Log-probabilities of the logistic and normal links, with rules that let every derivative reuse one exponential."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jirt.numerics.special import scaled_normal_tail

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
def softplus(x: Array) -> Array:
    """log(1 + exp(x)). It and its derivative keep their relative accuracy far below 0."""
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


@softplus.defjvp
def _softplus_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Pair:
    return softplus(*primals), _sigmoid_with_tail(*primals) * tangents[0]


@jax.custom_jvp
def _sigmoid_with_tail(x: Array) -> Array:
    small = jnp.exp(-jnp.abs(x))
    return jnp.where(x > 0, 1, small) / (1 + small)


_sigmoid_with_tail.defjvps(lambda dx, p, _: p * (1 - p) * dx)


def _normal_mass(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The log mass, and the density at either end divided by the mass. All come from the nearer tail."""
    near, far = jnp.minimum(upper, -lower), jnp.minimum(lower, -upper)
    ratio, straddles = jnp.exp((near - far) * (near + far) / 2), near > 0
    height = jnp.where(straddles, jnp.exp(-near * near / 2), 1)
    tails = scaled_normal_tail(jnp.abs(near)) + jnp.where(straddles, ratio, -ratio) * scaled_normal_tail(-far)
    inverse = 1 / jnp.where(straddles, 1 - height * tails, tails)
    at_near, is_upper = height * inverse / math.sqrt(2 * math.pi), upper < -lower
    log_mass = -jnp.log(inverse) - jnp.where(straddles, 0, near * near / 2)
    return log_mass, at_near * jnp.where(is_upper, ratio, 1), at_near * jnp.where(is_upper, 1, ratio)


@jax.custom_jvp
def _hazards(lower: Array, upper: Array) -> Pair:
    return _normal_mass(lower, upper)[1:]


@_hazards.defjvp
def _hazards_jvp(primals: Pair, tangents: Pair) -> tuple[Pair, Pair]:
    low, high = _hazards(*primals)
    rise = high * tangents[1] - low * tangents[0]
    return (low, high), (-low * primals[0] * tangents[0] - low * rise, -high * primals[1] * tangents[1] - high * rise)


@jax.custom_jvp
def log_normal_mass(lower: Array, upper: Array) -> Array:
    """log(Phi(upper) - Phi(lower)), which holds far from the centre."""
    return _normal_mass(lower, upper)[0]


@log_normal_mass.defjvp
def _log_normal_mass_jvp(primals: Pair, tangents: Pair) -> Pair:
    low, high = _hazards(*primals)
    return log_normal_mass(*primals), high * tangents[1] - low * tangents[0]


def _normal_cdf(x: Array) -> Pair:
    """The logarithm, and its derivative."""
    tail, height = scaled_normal_tail(jnp.abs(x)), jnp.where(x > 0, jnp.exp(-x * x / 2), 1)
    inverse = 1 / jnp.where(x > 0, 1 - height * tail, tail)
    return -jnp.log(inverse) - jnp.where(x > 0, 0, x * x / 2), height * inverse / math.sqrt(2 * math.pi)


@jax.custom_jvp
def _hazard(x: Array) -> Array:
    return _normal_cdf(x)[1]


@jax.custom_jvp
def log_normal_cdf(x: Array) -> Array:
    """`log_normal_mass` with no lower end, for half the price."""
    return _normal_cdf(x)[0]


_hazard.defjvps(lambda dx, hazard, x: -hazard * (x + hazard) * dx)
log_normal_cdf.defjvps(lambda dx, _, x: _hazard(x) * dx)
