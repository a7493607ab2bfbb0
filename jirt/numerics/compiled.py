"""Compiled programs that run in double precision without changing any global JAX setting."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

# XLA stops at 256-bit vectors unless told otherwise; exp and log take half the time at 512.
_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}


def program(function: Callable[..., T]) -> Callable[..., T]:
    """Compile `function`, whose first argument is a hashable description, for calls with NumPy arrays."""
    compiled = jax.jit(function, static_argnums=0, compiler_options=_OPTIONS)

    @functools.wraps(function)
    def run(*args: Any) -> T:
        with jax.enable_x64():
            result: T = compiled(*args)
        return result

    return run


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def to_device(tree: T, small: int = 1 << 16) -> T:
    """Small arrays stay where they are: passing them to each call costs less than placing them."""
    with jax.enable_x64():
        return jax.tree.map(lambda array: jax.device_put(array) if array.nbytes > small else array, tree)
