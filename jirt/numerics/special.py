"""Special functions as short chains of vector arithmetic. XLA's own are several times slower on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
lazy from scipy.special import erfcx

_KNEE, _DEGREE = 5.3, 20
_SHIFT = 6  # from here Stirling's series is good to 1e-11
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients, jnp.zeros_like(x))


@functools.cache
def _tail_coefficients() -> tuple[float, ...]:
    series = np.polynomial.chebyshev.chebinterpolate(
        lambda u: erfcx(_KNEE * (1 - u) / (1 + u) / math.sqrt(2)) / (1 + u), _DEGREE
    )
    return tuple(np.polynomial.chebyshev.cheb2poly(series)[::-1].tolist())


def scaled_normal_tail(x: Array) -> Array:
    """Phi(-x) exp(x^2 / 2) for x >= 0, by a Chebyshev series in 1 / (x + c) (Shepherd and Laframboise 1981)."""
    t = _KNEE / (_KNEE + x)
    return t * _polynomial(_tail_coefficients(), 2 * t - 1)


@jax.custom_jvp
def log_rising(r: Array, y: Array) -> Array:
    """log(Gamma(r + y) / (Gamma(r) r^y)), which holds its accuracy as r grows without limit. `y` is data."""
    x = r + _SHIFT
    skipped = functools.reduce(jnp.multiply, [1 + y * (1 / (r + k)) for k in range(_SHIFT)])
    last, first = (_polynomial(_STIRLING, inverse**2) * inverse for inverse in (1 / (x + y), 1 / x))
    return (x + y - 0.5) * jnp.log1p(y * (1 / x)) + y * (jnp.log1p(_SHIFT / r) - 1) + last - first - jnp.log(skipped)


@log_rising.defjvp
def _log_rising_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    def digamma_less_log(z: Array) -> Array:
        inverse = 1 / (z + _SHIFT)
        series = _polynomial(tuple(c * (2 * k - 9) for k, c in enumerate(_STIRLING)), inverse**2)
        return inverse * (inverse * series - 0.5) - sum(1 / (z + k) for k in range(_SHIFT))

    r, y = primals
    slope = jnp.log1p(y * (1 / (r + _SHIFT))) + digamma_less_log(r + y) - digamma_less_log(r) - y * (1 / r)
    return log_rising(r, y), slope * tangents[0]


def log_factorial(y: Array) -> Array:
    return log_rising(jnp.ones(()), y)
