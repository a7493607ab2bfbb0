"""Paths that users write as functions of `p` and `x`: what those names mean, and what a trace shows of them."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import JirtError, ModelError, suggestion
from jirt.latent.network import Net, Network, built
from jirt.latent.parameters import Column
from jirt.latent.path import Own, Path
from jirt.numerics.compiled import program
from jirt.numerics.stepping import State, Steps

_INSTANT = 1e-60
Course = Callable[[Any, Any, Any], Any]
# By name: a column, a constant or a network, or None for a parameter to estimate.
Declared = tuple[tuple[str, Column | float | Network | None], ...]


class Named:
    """Values reached as `p.name` or `p["name"]`."""

    def __init__(self, look_up: Callable[[str], Any]) -> None:
        self._look_up = look_up

    def __getitem__(self, name: str) -> Any:
        return self._look_up(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._look_up(name)


def _vector(inputs: tuple[Any, ...]) -> Array:
    return jnp.concatenate([jnp.ravel(jnp.asarray(one, float)) for one in inputs] or [jnp.zeros(0)])


@dataclass(frozen=True)
class Written(Path):
    known: tuple[tuple[str, Column | float], ...]

    def scope(self, own: Own, extra: Mapping[str, Array] | None = None) -> tuple[Named, Named]:
        """`p` and `x`. The second also has the `extra` values."""

        def network(k: int, *inputs: Any) -> Array:
            if own.calls is not None:
                own.calls[k].append(_vector(inputs))
            first = sum(net.size for net in self.networks[:k])
            return self.networks[k](own.weights[first : first + self.networks[k].size], _vector(inputs))

        x = dict(zip(self.covariates, own.x, strict=True))
        p: dict[str, Any] = dict(zip(self.names, own.p, strict=True))
        p |= {name: x.get(one.name) if isinstance(one, Column) else one for name, one in self.known}
        p |= {net.name: partial(network, k) for k, net in enumerate(self.networks)}
        return Named(p.__getitem__), Named({**x, **(extra or {})}.__getitem__)


class Reading:
    """Traces a user's functions, to check them and to learn what they read."""

    def __init__(self, declared: Declared, inputs: tuple[str, ...] = (), supplied: tuple[str, ...] = ()) -> None:
        """`inputs` names those of a network, and `supplied` the members of `x` that are no covariates."""
        self._declared, self._inputs, self._supplied = dict(declared), inputs, supplied
        self._names = tuple(name for name, one in declared if one is None)
        self._covariates, self._nets = dict[str, None](), dict[str, Net]()
        self._read, self._direct = set[str](), set[str]()
        self.uses_time = self.has_powers = False

    def shape(self, function: Callable[[Array, Array, Named, Named], Any], form: str) -> tuple[int, ...]:
        """Of `function(time, any_number, p, x)`. `form` says what the user should have written."""

        def trace(time: Array, other: Array, *p: Array) -> Array:
            named = Named(partial(self._parameter, dict(zip(self._names, p, strict=True)), other))
            return jnp.asarray(function(time, other, named, Named(partial(self._covariate, other))), float)

        try:
            with jax.enable_x64():
                traced: Any = jax.make_jaxpr(trace)(*[0.0] * (2 + len(self._names))).jaxpr
        except JirtError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            raise ModelError(
                f"{form}, written with jax.numpy (jnp.exp for math.exp or np.exp, jnp.where for if). "
                f"It raised: {str(error).splitlines()[0]}"
            ) from error
        needed = set(map(id, traced.outvars))
        for step in reversed(traced.eqns):
            needed |= set(map(id, step.invars)) if needed & set(map(id, step.outvars)) else set()
        self._direct |= {name for name, one in zip(self._names, traced.invars[2:], strict=True) if id(one) in needed}
        read = [*traced.outvars, *(variable for step in traced.eqns for variable in step.invars)]
        self.uses_time |= any(variable is traced.invars[0] for variable in read)
        self.has_powers |= self.uses_time and bool(re.search(r"= (pow|sqrt|log)\b", str(traced)))
        return tuple(traced.outvars[0].aval.shape)

    @property
    def used(self) -> tuple[int, ...]:
        """The parameters that have been read so far."""
        return tuple(k for k, name in enumerate(self._names) if name in self._read)

    def fields(self, shape: tuple[int, ...], driving: tuple[int, ...] = (), compartments: int = 0) -> tuple[Any, ...]:
        """Those of `Written`, for traits of this shape."""
        if len(shape) > 1:
            raise ModelError(
                f"The course returns an array of shape {shape}. Return one number for each trait at time t."
            )
        for name in (name for name, one in self._declared.items() if one is not None and name not in self._read):
            raise ModelError(f"The course never uses p.{name}. Use it, or drop it.")
        inner = tuple(k for k, name in enumerate(self._names) if self._nets and name in self._read - self._direct)
        known = tuple((name, one) for name, one in self._declared.items() if isinstance(one, Column | float))
        about = self._names, tuple(self._covariates), self.uses_time, math.prod(shape), ((0,),) * len(self._names)
        return *about, tuple(self._nets.values()), inner, driving, compartments, known

    def _parameter(self, values: Mapping[str, Array], other: Array, name: str) -> Any:
        if name not in self._declared:
            hint = suggestion(name, self._declared, "declared parameters")
            raise ModelError(f"The course uses p.{name}. Declare it with {name}=jirt.Random() or Shared(). {hint}")
        if isinstance(one := self._declared[name], Network):
            return partial(self._network, name, one, other)
        self._read.add(name)
        return self._covariate(other, one.name) if isinstance(one, Column) else values.get(name, other)

    def _covariate(self, other: Array, name: str) -> Array:
        if name not in self._supplied:
            self._covariates[name] = None
        return other

    def _network(self, name: str, network: Network, other: Array, *inputs: Any) -> Array:
        count = len(_vector(inputs))
        if name not in self._nets and count:
            self._nets[name] = built(name, network, self._inputs or tuple(f"input {k + 1}" for k in range(count)))
        if not count or count != len((net := self._nets[name]).inputs):
            raise ModelError(f"Call the network p.{name} with the same number of inputs each time, and at least one.")
        self._read.add(name)
        return other if net.outputs == 1 else jnp.full(net.outputs, other)


@dataclass(frozen=True)
class Pointwise(Written):
    course: Course
    has_powers: bool

    def at(self, own: Own, time: Array, state: State) -> Array:
        def at(time: Array) -> Array:
            return jnp.asarray(self.course(time, *self.scope(own)), time.dtype).reshape(self.size)

        if self.has_powers:
            # (t / scale) ** shape is smooth in its parameters at t = 0, but the chain rule gives 0 times infinity.
            # Just after 0 serves instead, unless the course jumps there.
            after = jnp.where(time == 0, _INSTANT, time)
            time = jnp.where(jax.lax.stop_gradient(jnp.abs(at(after) - at(time)).max()) > 1e-9, time, after)
        return at(time)


@lru_cache(maxsize=256)
def pointwise(course: Course, declared: Declared, inputs: tuple[str, ...] = ()) -> Pointwise:
    reading = Reading(declared, inputs)
    form = "The course must be a function course(t, p, x) that returns the trait"
    shape = reading.shape(lambda time, _, p, x: course(time, p, x), form)
    path = Pointwise(*reading.fields(shape), course, reading.has_powers)  # type: ignore[call-arg]
    return with_moves(path, path)


def with_moves[P: Path](path: P, probe: Path) -> P:
    """Seen in `probe` at values of many sizes, whole ones among them, with silent networks. A parameter that shows no
    effect may move any trait.
    """
    if path.size == 1:
        return path
    random, moved = np.random.default_rng(0), np.zeros((len(path.names), path.size), bool)
    weights = np.concatenate([[], *(net.silent for net in path.networks)])
    for size in (0.5, 5, -0.5):
        values = np.exp(random.uniform(-3, 9, (1 + len(path.covariates), 512)))
        values = np.where(random.random(values.shape) < 0.5, random.integers(-1, 5, values.shape), values)
        p: Any = tuple(size * random.uniform(0.6, 1.8, len(path.names)))
        moved |= (np.nan_to_num(_derivatives(probe, Own(p, weights, values[1:]), values[0])) != 0).any(2)
    return replace(path, moves=tuple(tuple(np.flatnonzero(traits | ~traits.any()).tolist()) for traits in moved))


@program
def _derivatives(path: Path, own: Own, times: Array) -> Array:
    def traits(p: tuple[Array, ...]) -> Array:
        if not path.compartments:
            return path.along(own._replace(p=p), times)
        doses, visits = jnp.ones((len(times), path.compartments)), jnp.arange(len(times))
        steps = Steps(jnp.abs(times), jnp.full(len(times), 1e-6), doses / len(times), doses, visits)
        return path.along(own._replace(p=p), times, path.states(own._replace(p=p), steps, visits, None)[0])

    return jnp.stack(jax.jacfwd(traits)(own.p))
