"""Compiled programs that run in double precision without changing any global JAX setting."""

import functools
import gc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from jirt.numerics.devices import home_device

# XLA stops at 256-bit vectors unless told otherwise; exp and log take half the time at 512.
_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
_FULL = 0.7
_programs: list[Any] = []


def program[T](function: Callable[..., T]) -> Callable[..., T]:
    """Compile `function`, whose first argument is a hashable description, for calls with NumPy arrays.

    It runs at home, unless an argument has been placed elsewhere.
    """

    @functools.wraps(function)
    def traced(*args: Any) -> T:
        _make_room()
        return function(*args)

    _programs.append(compiled := jax.jit(traced, static_argnums=0, compiler_options=_OPTIONS))

    @functools.wraps(function)
    def run(*args: Any) -> T:
        with jax.enable_x64(), jax.default_device(home_device()):
            result: T = compiled(*args)
        return result

    return run


def _make_room() -> None:
    """A model's kernels take up to 2,000 of the memory maps that Linux allows a process, and XLA aborts without one."""
    with suppress(OSError):
        if Path("/proc/self/maps").read_bytes().count(b"\n") > _FULL * int(
            Path("/proc/sys/vm/max_map_count").read_text()
        ):
            for compiled in _programs:
                compiled.clear_cache()
            gc.collect()
