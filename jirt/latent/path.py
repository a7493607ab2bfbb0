"""A subject's trait at each visit: all that the engine knows of a trajectory."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jirt.errors import JirtError, ModelError, suggestion

_INSTANT = 1e-60
Course = Callable[[Any, Any, Any], Any]


class _Named:
    """Values reached as `p.name` or `p["name"]`."""

    def __init__(self, look_up: Callable[[str], Array]) -> None:
        self._look_up = look_up

    def __getitem__(self, name: str) -> Array:
        return self._look_up(name)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._look_up(name)


@dataclass(frozen=True)
class Path:
    """Adapts a pointwise course. Equal paths share compiled programs."""

    course: Course
    names: tuple[str, ...]
    covariates: tuple[str, ...]
    uses_time: bool
    has_powers: bool

    def __call__(
        self, p: Float[Array, " parameter"], times: Float[Array, " visit"], x: Float[Array, "covariate visit"]
    ) -> Float[Array, "visit trait"]:
        parameters = _Named(lambda name: p[self.names.index(name)])

        def at(time: Array, row: Array) -> Array:
            trait = self.course(time, parameters, _Named(lambda name: row[self.covariates.index(name)]))
            return jnp.asarray(trait, times.dtype).reshape(1)

        along = jax.vmap(at, (0, 1))
        if self.has_powers:
            # (t / scale) ** shape is smooth in its parameters at t = 0, but the chain rule gives 0 times infinity.
            # Just after 0 serves instead, unless the course jumps there.
            after = jnp.where(times == 0, _INSTANT, times)
            jump = jax.lax.stop_gradient(jnp.abs(along(after, x) - along(times, x))[:, 0])
            times = jnp.where(jump > 1e-9, times, after)
        return along(times, x)


@lru_cache(maxsize=256)
def pointwise(course: Course, names: tuple[str, ...]) -> Path:
    """Trace `course` once, to check it and to learn what it reads."""
    covariates: dict[str, None] = {}

    def trace(time: Array, scalar: Array) -> Array:
        def parameter(name: str) -> Array:
            if name not in names:
                hint = suggestion(name, names, "declared parameters")
                raise ModelError(f"The course uses p.{name}. Declare it with {name}=jirt.Random() or Shared(). {hint}")
            return scalar

        def covariate(name: str) -> Array:
            covariates[name] = None
            return scalar

        return jnp.asarray(course(time, _Named(parameter), _Named(covariate)))

    try:
        with jax.enable_x64():
            traced: Any = jax.make_jaxpr(trace)(0.0, 0.0).jaxpr
    except JirtError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(
            "The course must be a function course(t, p, x) that returns the trait, written with jax.numpy "
            f"(jnp.exp for math.exp or np.exp, jnp.where for if). It raised: {str(error).splitlines()[0]}"
        ) from error
    if (shape := traced.outvars[0].aval.shape) not in ((), (1,)):
        raise ModelError(f"The course returns an array of shape {shape}. Return one number: the trait at time t.")
    read = [*traced.outvars, *(variable for step in traced.eqns for variable in step.invars)]
    uses_time = any(variable is traced.invars[0] for variable in read)
    return Path(
        course, names, tuple(covariates), uses_time, uses_time and bool(re.search(r"= (pow|sqrt|log)\b", str(traced)))
    )
