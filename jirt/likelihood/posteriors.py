"""What either integrator gives for one block."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.occasions import Local
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray


def weighted[T](by_subject: T, block: Block) -> T:
    if (weights := block.weights) is None:
        return by_subject
    return jax.tree.map(lambda array: array * jnp.broadcast_to(weights, array.shape), by_subject)


class Totals(NamedTuple):
    """Sums over subjects."""

    gradient: Values
    latent_sum: AnyArray  # of the subjects' scores in `Values.latent`; on a coarse grid it is not the gradient
    latent_outer: AnyArray  # of their outer products

    @classmethod
    def of(cls, gradient: Values, scores: Float[Array, "value subject"], block: Block) -> "Totals":
        counted = weighted(scores, block)
        return cls(gradient, counted.sum(1), counted @ scores.T)


class Posteriors(NamedTuple):
    """Each array ends in the subject axis. Moments hold the mean, then the SD."""

    loglik: AnyArray  # times the subject's weight
    lost: AnyArray  # 1 where no mode was found; on a grid, the posterior mass at its ends
    traits: AnyArray  # [moment, trait, visit, subject]
    parameters: AnyArray  # [moment, parameter, subject]
    centre: AnyArray  # [effect, subject]: with `root`, the frame that places the subject's own nodes
    root: AnyArray  # [effect, effect, subject]
    local: Local | None = None  # places the visits' nodes; their effects follow the subject's in `centre`
