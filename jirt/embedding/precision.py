"""Double precision inside a caller's program, whatever its own.

A caller's transformations would trace our code again outside `jax.enable_x64`. So each has a rule that goes back in.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array

# Of the reals `(x, pulls)`, the subjects and the data: each one's value, and the gradient of their sum with the pulls.
Pass = Callable[[Any, Array | None, Any], Any]


def differentiable(function: Pass, data: Any) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """The total and each subject's value, as functions of `x` and the subjects."""
    values, first = _in_double(lambda *arguments: function(*arguments)[0], data), _in_double(function, data)
    second = _in_double(lambda pair, *rest: jax.jvp(lambda own: function(own, *rest), pair[:1], pair[1:]), data)
    both: Any = jax.custom_jvp(first)
    both.defjvp(lambda primals, tangents: second((primals[0], tangents[0]), primals[1]))

    @jax.custom_jvp
    def total(x: Array, subjects: Array | None) -> Array:
        return values((x, None), subjects).sum()

    @total.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
        each, gradient = both((primals[0], None), primals[1])
        return each.sum(), (gradient * tangents[0]).sum()

    each: Any = jax.custom_vjp(lambda x, subjects: values((x, None), subjects))
    each.defvjp(
        lambda x, subjects: (values((x, None), subjects), (x, subjects)),
        lambda kept, pulls: (both((kept[0], pulls), kept[1])[1], None),
    )
    return total, each


def _in_double(function: Pass, data: Any) -> Callable[[Any, Array | None], Any]:
    compiled = jax.jit(_mapped_in_double(function))

    def run(reals: Any, subjects: Array | None) -> Any:
        kind = jax.tree.leaves(reals)[0].dtype
        with jax.enable_x64():
            results = compiled(jax.tree.map(lambda array: jnp.asarray(array, jnp.float64), reals), subjects, data)
            return jax.tree.map(lambda array: array.astype(kind), results)

    return run


def _mapped_in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    mapped: Any = custom_vmap(function)

    def rule(_: int, are_batched: Any, *arguments: Any) -> Any:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(are_batched))
        with jax.enable_x64():
            results = _mapped_in_double(jax.vmap(function, axes))(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    mapped.def_vmap(rule)
    return mapped
