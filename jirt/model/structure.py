"""What compiled programs know of a model: a hashable structure, and parameters as two arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.items.family import Family
from jirt.latent.path import Path
from jirt.numerics.arrays import AnyArray
from jirt.numerics.batched import apply


class Group(NamedTuple):
    """Adjacent items of one family."""

    family: Family
    start: int
    stop: int
    width: int  # the most parameters that one of them has, beside its slope
    categories: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def params(self, items: AnyArray) -> AnyArray:
        """The family's part of an array shaped like `Values.items`."""
        return items[..., self.rows, 1 : 1 + self.width]

    def slopes(self, items: AnyArray) -> AnyArray:
        return items[..., self.rows, :1]


class Values(NamedTuple):
    """Items see the working trait, scale * (trait + shift), which stays near standard whatever the user's scale."""

    items: AnyArray  # [item, slope and parameters]
    latent: AnyArray  # see Latent


class Latent(NamedTuple):
    """`Values.latent` taken apart. Each part may end in a subject axis."""

    coefficients: AnyArray  # of the means; for a log parameter, of its logarithm's
    factor: AnyArray  # [effect, effect]: the Cholesky factor of the random effects' covariance
    shift: AnyArray
    scale: AnyArray


@dataclass(frozen=True)
class Structure:
    groups: tuple[Group, ...]
    path: Path
    logs: tuple[bool, ...]  # for each parameter of the path
    owners: tuple[int, ...]  # each coefficient's parameter; a parameter's first coefficient is its mean
    random: tuple[int, ...]  # each random effect's parameter

    @property
    def by_rank(self) -> list[int]:
        """The parameters, first those likeliest to set the trait's level."""
        names = self.path.names
        return sorted(range(len(names)), key=lambda k: (names[k] != "baseline", k not in self.random))

    @property
    def main_effect(self) -> int:
        """The random effect likeliest to set the trait's spread."""
        return self.random.index(next(k for k in self.by_rank if k in self.random))

    def unpack(self, latent: AnyArray) -> Latent:
        count, effects = len(self.owners), len(self.random)
        factor = latent[count:-2].reshape(effects, effects, *latent.shape[1:])
        return Latent(latent[:count], factor, latent[-2], latent[-1])

    def means(self, coefficients: AnyArray, design: AnyArray) -> list[AnyArray]:
        """Each parameter's mean for each subject, or its logarithm's. Both arguments end in a subject axis."""
        terms = coefficients * design
        return [terms[self.owners.index(k) :][: self.owners.count(k)].sum(0) for k in range(len(self.logs))]

    def parameters(
        self, latent: Latent, design: Float[Array, "coefficient subject"], z: Float[Array, "effect subject"]
    ) -> Float[Array, "parameter subject"]:
        """Each subject's parameters, on the natural scale, at standard normal effects `z`."""
        effects, rows = apply(latent.factor, z), []
        for k, mean in enumerate(self.means(latent.coefficients, design)):
            row = mean + effects[self.random.index(k)] if k in self.random else mean
            rows.append(jnp.exp(row) if self.logs[k] else row)
        return jnp.stack(rows)

    def traits(
        self, parameters: Float[Array, "parameter subject"], block: Block
    ) -> Float[Array, "trait visit subject"]:
        return jax.vmap(lambda *subject: self.path(*subject).T, -1, -1)(parameters, block.times, block.covariates)
