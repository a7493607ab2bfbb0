"""A subject's trait at each visit: all that the engine knows of a trajectory."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.errors import JirtError, ModelError, suggestion
from jirt.numerics.compiled import program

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
class Path(ABC):
    """Equal paths share compiled programs."""

    names: tuple[str, ...]  # of its parameters
    covariates: tuple[str, ...]
    uses_time: bool
    size: int  # how many traits
    moves: tuple[tuple[int, ...], ...]  # for each parameter, the traits that depend on it

    @abstractmethod
    def __call__(
        self, p: Float[Array, " parameter"], times: Float[Array, " visit"], x: Float[Array, "covariate visit"]
    ) -> Float[Array, "visit trait"]: ...


@dataclass(frozen=True)
class Beside(Path):
    """A path for each trait, each with parameters of its own."""

    parts: tuple[Path, ...]

    @classmethod
    def of(cls, traits: tuple[str, ...], parts: tuple[Path, ...]) -> "Beside":
        names = tuple(f"{trait}.{name}" for trait, part in zip(traits, parts, strict=True) for name in part.names)
        covariates = tuple(dict.fromkeys(name for part in parts for name in part.covariates))
        moves = tuple((trait,) for trait, part in enumerate(parts) for _ in part.names)
        return cls(names, covariates, any(part.uses_time for part in parts), len(parts), moves, parts)

    def __call__(self, p: Array, times: Array, x: Array) -> Array:
        traits, first = [], 0
        for part in self.parts:
            own = x[np.array([self.covariates.index(name) for name in part.covariates], int)]
            traits.append(part(p[first : first + len(part.names)], times, own))
            first += len(part.names)
        return jnp.concatenate(traits, axis=1)


@dataclass(frozen=True)
class Pointwise(Path):
    course: Course
    has_powers: bool

    def __call__(self, p: Array, times: Array, x: Array) -> Array:
        parameters = _Named(lambda name: p[self.names.index(name)])

        def at(time: Array, row: Array) -> Array:
            trait = self.course(time, parameters, _Named(lambda name: row[self.covariates.index(name)]))
            return jnp.asarray(trait, times.dtype).reshape(self.size)

        along = jax.vmap(at, (0, 1))
        if self.has_powers:
            # (t / scale) ** shape is smooth in its parameters at t = 0, but the chain rule gives 0 times infinity.
            # Just after 0 serves instead, unless the course jumps there.
            after = jnp.where(times == 0, _INSTANT, times)
            jump = jax.lax.stop_gradient(jnp.abs(along(after, x) - along(times, x)).max(1))
            times = jnp.where(jump > 1e-9, times, after)
        return along(times, x)


@lru_cache(maxsize=256)
def pointwise(course: Course, names: tuple[str, ...]) -> Pointwise:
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
    if len(shape := traced.outvars[0].aval.shape) > 1:
        raise ModelError(f"The course returns an array of shape {shape}. Return one number for each trait at time t.")
    read = [*traced.outvars, *(variable for step in traced.eqns for variable in step.invars)]
    uses_time = any(variable is traced.invars[0] for variable in read)
    has_powers = uses_time and bool(re.search(r"= (pow|sqrt|log)\b", str(traced)))
    size = math.prod(shape)
    path = Pointwise(names, tuple(covariates), uses_time, size, ((0,),) * len(names), course, has_powers)
    return path if size == 1 else replace(path, moves=_moves(path))


def _moves(path: Path) -> tuple[tuple[int, ...], ...]:
    """Seen at values of many sizes, whole ones among them. A parameter that shows no effect may move any trait."""
    random, moved = np.random.default_rng(0), np.zeros((path.size, len(path.names)), bool)
    for size in (0.5, 5, -0.5):
        values = np.exp(random.uniform(-3, 9, (1 + len(path.covariates), 512)))
        values = np.where(random.random(values.shape) < 0.5, random.integers(-1, 5, values.shape), values)
        p = size * random.uniform(0.6, 1.8, len(path.names))
        moved |= (np.nan_to_num(_derivatives(path, p, values[0], values[1:])) != 0).any(0)
    return tuple(tuple(np.flatnonzero(traits | ~traits.any()).tolist()) for traits in moved.T)


@program
def _derivatives(path: Path, p: Array, times: Array, x: Array) -> Array:
    return jax.jacfwd(path)(p, times, x)
