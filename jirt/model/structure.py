"""What compiled programs know of a model: a hashable structure, and parameters as two arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.items.family import Family
from jirt.latent.path import Own, Path
from jirt.numerics.arrays import AnyArray, Bools, Floats
from jirt.numerics.batched import apply
from jirt.numerics.stepping import State


class Run(NamedTuple):
    """Adjacent items of a group that load on the same traits."""

    start: int
    stop: int
    traits: tuple[int, ...]


class Group(NamedTuple):
    """Adjacent items that one family serves."""

    family: Family
    runs: tuple[Run, ...]
    width: int  # the most parameters and constants that one of them has, beside its slopes
    categories: int  # the most that one has; 0 for measurements
    dimensions: int  # how many traits the model has
    measured: int  # how many items before it are measurements

    @property
    def start(self) -> int:
        return self.runs[0].start

    @property
    def stop(self) -> int:
        return self.runs[-1].stop

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def is_crossed(self) -> bool:
        """Whether its items have several slopes each. If not, each has one."""
        return len(self.runs[0].traits) > 1

    @property
    def loads(self) -> Bools:
        """[item, trait]"""
        rows = [[trait in run.traits for trait in range(self.dimensions)] for run in self.runs]
        return np.repeat(rows, [run.stop - run.start for run in self.runs], axis=0)

    def only(self, run: Run) -> "Group":
        return self._replace(runs=(run,), measured=self.measured + run.start - self.start)

    def params(self, items: AnyArray) -> AnyArray:
        """The family's part of an array shaped like `Values.items`."""
        return items[..., self.rows, self.dimensions : self.dimensions + self.width]

    def slopes(self, items: AnyArray) -> AnyArray:
        return items[..., self.rows, : self.dimensions]

    def summed(self, items: AnyArray) -> AnyArray:
        """[..., item, 1]: each item's slope, or the sum of its slopes."""
        if self.dimensions == 1:
            return self.slopes(items)
        return items.__array_namespace__().where(self.loads, self.slopes(items), 0).sum(-1, keepdims=True)

    def answers(self, block: Block) -> Array:
        """As the family takes them. Missing ones have a harmless value."""
        if self.categories:
            return jnp.maximum(block.answers[self.rows], 0)
        return block.measurements[self.measured : self.measured + self.stop - self.start]


class Values(NamedTuple):
    """Items see the working traits, scale * (trait + shift), which stay near standard whatever the user's scale."""

    items: AnyArray  # [item, a slope for each trait and then the family's parameters]
    latent: AnyArray  # see Latent


class Latent(NamedTuple):
    """`Values.latent` taken apart. Each part may end in a subject axis."""

    coefficients: AnyArray  # of the means; for a log parameter, of its logarithm's
    factor: AnyArray  # [effect, effect]: the Cholesky factor of the random effects' covariance
    occasion: AnyArray  # the SD from visit to visit, for each trait that has one
    weights: AnyArray  # of the networks
    shift: AnyArray  # [trait]
    scale: AnyArray  # [trait]

    def packed(self) -> Floats:
        return np.concatenate([np.ravel(part) for part in self])


@dataclass(frozen=True)
class Structure:
    groups: tuple[Group, ...]
    path: Path
    logs: tuple[bool, ...]  # for each parameter of the path
    owners: tuple[int, ...]  # each coefficient's parameter; a parameter's first coefficient is its mean
    random: tuple[int, ...]  # each random effect's parameter
    pairs: tuple[tuple[int, int], ...]  # the effects that may correlate, the later first
    ranks: tuple[tuple[int, ...], ...]  # for each trait its parameters, first those likeliest to set its level
    specifics: tuple[int, ...]  # the traits whose items all load on one wider trait as well
    occasions: tuple[int, ...]  # the traits that vary from visit to visit

    @property
    def dimensions(self) -> int:
        return self.path.size

    @property
    def tail(self) -> int:
        """How many of the values, and of the coordinates, are the working traits' shifts and scales. They come last."""
        return 2 * self.path.size

    @property
    def levels(self) -> list[int]:
        """For each trait, the parameter likeliest to set its level."""
        return [own[0] for own in self.ranks]

    @property
    def main_effects(self) -> list[int]:
        """For each trait, the random effect likeliest to set its spread."""
        return [self.random.index(next(k for k in own if k in self.random)) for own in self.ranks]

    @property
    def homes(self) -> list[int]:
        """For each parameter, the first trait that it moves."""
        return [traits[0] for traits in self.path.moves]

    @property
    def driving(self) -> int:
        """How many of the effects an ODE's state depends on. They come first."""
        return len(set(self.random) & set(self.path.driving))

    @property
    def is_apart(self) -> bool:
        """Whether each item sees one trait, so that a visit's likelihood is a product over the traits."""
        return not any(group.is_crossed for group in self.groups)

    def unpack(self, latent: AnyArray) -> Latent:
        count, effects, tail = len(self.owners), len(self.random), self.tail
        factor, rest = latent[count : count + effects**2], latent[count + effects**2 : -tail]
        return Latent(
            latent[:count],
            factor.reshape(effects, effects, *latent.shape[1:]),
            rest[: len(self.occasions)],
            rest[len(self.occasions) :],
            latent[-tail : -tail // 2],
            latent[-tail // 2 :],
        )

    def means(self, coefficients: AnyArray, design: AnyArray) -> list[AnyArray]:
        """Each parameter's mean for each subject, or its logarithm's. Both arguments end in a subject axis."""
        terms = coefficients * design
        return [terms[self.owners.index(k) :][: self.owners.count(k)].sum(0) for k in range(len(self.logs))]

    def parameters(
        self, latent: Latent, design: Float[Array, "coefficient subject"], z: Float[Array, "effect subject"]
    ) -> tuple[Float[Array, " subject"], ...]:
        """Each subject's parameters, on the natural scale, at standard normal effects `z`."""
        effects, rows = apply(latent.factor, z), []
        for k, mean in enumerate(self.means(latent.coefficients, design)):
            row = mean + effects[self.random.index(k)] if k in self.random else mean
            rows.append(jnp.exp(row) if self.logs[k] else row)
        return tuple(rows)

    def states(self, latent: Latent, block: Block, z: Float[Array, "effect subject"]) -> State:
        """An ODE's at each visit, solved on the block's mesh. `z` needs only the `driving` effects."""
        if block.mesh is None:
            return None
        z = jnp.pad(z[: self.driving], ((0, len(self.random) - self.driving), (0, 0)))
        own = Own(self.parameters(latent, block.design, z), latent.weights, block.covariates)
        return jax.vmap(lambda own, mesh: self.path.states(own, mesh.steps, mesh.reads, None)[0], -1, -1)(
            own, block.mesh
        )

    def traits(self, own: Own, block: Block, states: State) -> Float[Array, "trait visit subject"]:
        return jax.vmap(self.path.along, -1, -1)(own, block.times, states)
