"""Compiled programs that run in double precision without changing any global JAX setting."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")

# XLA stops at 256-bit vectors unless told otherwise; exp and log take half the time at 512.
_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}


def program(function: Callable[P, T]) -> Callable[P, T]:
    """Compile `function`, whose first argument is a hashable description, for calls from the host."""
    compiled = jax.jit(function, static_argnums=0, compiler_options=_OPTIONS)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64():
            result: T = compiled(*args, **kwargs)
        return result

    return run


def to_device(tree: T) -> T:
    with jax.enable_x64():
        placed: T = jax.device_put(tree)
    return placed
