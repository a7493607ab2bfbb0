"""A subject's trait at each visit: all that the engine knows of a trajectory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jirt.latent.network import Net
from jirt.numerics.arrays import AnyArray
from jirt.numerics.stepping import State, Steps, System, march, march_adaptively


class Own(NamedTuple):
    """What one subject brings to a path."""

    p: tuple[Array, ...]  # apart, so that no derivative is carried for a parameter that does not vary
    weights: Float[AnyArray, " value"]  # of the networks
    x: Float[AnyArray, "covariate ..."]  # by visit, or at one
    calls: list[list[Array]] | None = None  # for each network, collects its inputs


@dataclass(frozen=True)
class Path(ABC):
    """The traits are read from a state, which is empty unless it follows an ODE. Equal paths share programs."""

    names: tuple[str, ...]  # of its parameters
    covariates: tuple[str, ...]
    uses_time: bool
    size: int  # how many traits
    moves: tuple[tuple[int, ...], ...]  # for each parameter, the traits that depend on it
    networks: tuple[Net, ...]
    inner: tuple[int, ...]  # the parameters that act only through networks
    driving: tuple[int, ...]  # the parameters that its state depends on
    compartments: int  # that can be dosed; 0 without a state

    def first(self, own: Own) -> State:
        return ()

    def jumped(self, state: State, amounts: Float[Array, " compartment"]) -> State:
        return state

    def advanced(self, own: Own, state: State, step: Steps) -> State:
        return state

    @abstractmethod
    def at(self, own: Own, time: Array, state: State) -> Float[Array, " trait"]: ...

    def states(
        self, own: Own, steps: Steps, reads: Int[Array, " visit"], tolerance: Array | None
    ) -> tuple[State, Array | None]:
        """At each visit, which comes after so many steps. With a `tolerance`, also the steps that it needs."""
        system = System(
            self.jumped, lambda state, step: self.advanced(own._replace(x=own.x[:, step.visit]), state, step)
        )
        first = self.first(own._replace(x=own.x[:, 0]))
        if tolerance is None:
            states, spent = march(system, first, steps), None
        else:
            states, spent = march_adaptively(system, first, steps, tolerance)
        return jax.tree.map(lambda part: part.at[reads].get(mode="promise_in_bounds"), states), spent

    def along(self, own: Own, times: Float[Array, " visit"], states: State = None) -> Float[Array, "trait visit"]:
        return jax.vmap(lambda x, *rest: self.at(own._replace(x=x), *rest), -1, -1)(own.x, times, states)

    def inputs(self, own: Own, times: Array, states: State = None) -> list[Float[Array, "call input visit"]]:
        """What each network is called with."""

        def at(x: Array, time: Array, state: State) -> list[Array]:
            calls: list[list[Array]] = [[] for _ in self.networks]
            self.at(Own(own.p, own.weights, x, calls), time, state)
            return [jnp.stack(own) for own in calls]

        return jax.vmap(at, -1, -1)(own.x, times, states)


@dataclass(frozen=True)
class Beside(Path):
    """A path for each trait, each with parameters of its own."""

    parts: tuple[Path, ...]

    @classmethod
    def of(cls, traits: tuple[str, ...], parts: tuple[Path, ...]) -> "Beside":
        pairs = list(zip(traits, parts, strict=True))
        firsts = np.cumsum([0, *(len(part.names) for part in parts)]).tolist()
        return cls(
            tuple(f"{trait}.{name}" for trait, part in pairs for name in part.names),
            tuple(dict.fromkeys(name for part in parts for name in part.covariates)),
            any(part.uses_time for part in parts),
            len(parts),
            tuple((trait,) for trait, part in enumerate(parts) for _ in part.names),
            tuple(replace(net, name=f"{trait}.{net.name}") for trait, part in pairs for net in part.networks),
            tuple(first + k for first, part in zip(firsts, parts, strict=False) for k in part.inner),
            tuple(first + k for first, part in zip(firsts, parts, strict=False) for k in part.driving),
            min((part.compartments for part in parts if part.compartments), default=0),
            parts,
        )

    def first(self, own: Own) -> State:
        return tuple(part.first(share) for part, share, _ in self._each(own, None))

    def jumped(self, state: State, amounts: Array) -> State:
        return tuple(part.jumped(one, amounts) for part, one in zip(self.parts, state, strict=True))

    def advanced(self, own: Own, state: State, step: Steps) -> State:
        return tuple(part.advanced(share, one, step) for part, share, one in self._each(own, state))

    def at(self, own: Own, time: Array, state: State) -> Array:
        return jnp.concatenate([part.at(share, time, one) for part, share, one in self._each(own, state)])

    def _each(self, own: Own, state: State) -> Iterator[tuple[Path, Own, State]]:
        p, weights, _, calls = own
        for part, one in zip(self.parts, state or [()] * len(self.parts), strict=True):
            x = own.x[np.array([self.covariates.index(name) for name in part.covariates], int)]
            yield part, Own(p[: len(part.names)], weights, x, calls), one
            p, weights = p[len(part.names) :], weights[sum(net.size for net in part.networks) :]
            calls = calls and calls[len(part.networks) :]
