"""Calculus and linear algebra on many tiny problems at once, with the problems on the last axes.

Unrolled loops fuse into a few vector kernels, where LAPACK would be called once a matrix.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Matrices = Float[Array, "n n batch"]
Vectors = Float[Array, "n batch"]
_UNROLLED = 4  # rows; beyond, a step for each entry takes too long to compile


def slopes_of(function: Callable[[Array], Any], x: Float[Array, "n ..."]) -> tuple[Any, Any]:
    """A function's value, and its derivatives in each x[i] stacked on a new first axis."""
    size = len(x)
    basis = jnp.broadcast_to(np.eye(size).reshape(size, size, *[1] * (x.ndim - 1)), (size, *x.shape))
    return jax.vmap(lambda tangent: jax.jvp(function, (x,), (tangent,)), out_axes=(None, 0))(basis)


def taylor(function: Callable[[Array], Any], x: Float[Array, "n ..."]) -> tuple[Any, Any, Any]:
    """A function's value with its first and second derivatives."""
    (value, first), (_, second) = slopes_of(lambda x: slopes_of(function, x), x)
    return value, first, second


def apply(matrix: Matrices, vector: Vectors) -> Vectors:
    return (matrix * vector[None]).sum(1)


def product(left: Matrices, right: Matrices) -> Matrices:
    return (left[:, :, None] * right[None]).sum(1)


def solve(root: Matrices, vector: Vectors) -> Vectors:
    """Multiply by the inverse whose square root came from `inverse_root`."""
    return apply(root, apply(root.swapaxes(0, 1), vector))


def positive_pivot(pivot: Array) -> Array:
    """Leaves those of a clearly positive definite matrix alone."""
    return jnp.where(pivot > 1e-3, pivot, 1 - pivot)


def inverse_root(matrix: Matrices, pivot: Callable[[Array], Array] = lambda p: p) -> Matrices:
    """The upper triangular R with R R' the inverse of `matrix`; NaN unless it is positive definite.

    `pivot` may change each Cholesky pivot, to get a usable factor from an indefinite matrix.
    """
    size = len(matrix)
    if size > _UNROLLED:
        return _by_columns(matrix.reshape(size, size, -1), pivot).reshape(matrix.shape)
    lower: dict[tuple[int, int], Array] = {}
    root: dict[tuple[int, int], Array] = {}
    for i in range(size):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - sum(lower[i, k] * lower[j, k] for k in range(j))) * root[j, j]
        root[i, i] = 1 / jnp.sqrt(pivot(matrix[i, i] - sum(lower[i, k] ** 2 for k in range(i))))
        for j in range(i):
            root[j, i] = -root[i, i] * sum(lower[i, k] * root[j, k] for k in range(j, i))
    zero = jnp.zeros_like(root[0, 0])
    return jnp.stack([root.get((i, j), zero) for i in range(size) for j in range(size)]).reshape(matrix.shape)


def _by_columns(matrix: Matrices, pivot: Callable[[Array], Array]) -> Matrices:
    """Gaussian elimination of the matrix beside the identity, which it turns into the inverse Cholesky factor."""
    size, places = len(matrix), np.arange(len(matrix))[:, None, None]

    def eliminate(both: Array, k: Array) -> tuple[Array, None]:
        row = both[k] / jnp.sqrt(pivot(both[k, k]))[None]
        return jnp.where(places == k, row[None], both - jnp.where(places > k, row[:size, None], 0) * row[None]), None

    identity = jnp.broadcast_to(np.eye(size)[..., None], matrix.shape)
    return jax.lax.scan(eliminate, jnp.hstack([matrix, identity]), jnp.arange(size))[0][:, size:].swapaxes(0, 1)
