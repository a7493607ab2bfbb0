"""Items' expected information, derived from their log-probabilities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.likelihood.grid import Points, tabulate
from jirt.model.structure import Group, Structure
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program


class Expected(NamedTuple):
    """The information in one answer to each item."""

    parameters: Float[Array, "item value value"]  # about the item, averaged over the traits
    trait: Float[Array, "item node"]  # about the working trait, at each of its values


@program
def expected_information(structure: Structure, items: Array, sizes: Array, working: Points, shares: Points) -> Expected:
    """`shares` of the answers are given at the `working` traits. Items have `sizes` + 1 categories."""
    parts = [_of_group(group, items[group.rows], sizes[group.rows], working, shares) for group in structure.groups]
    return Expected(*map(jnp.concatenate, zip(*parts, strict=True)))


def _of_group(group: Group, own: Array, sizes: Array, working: Points, shares: Points) -> Expected:
    log_probs, scores = slopes_of(lambda columns: tabulate(group, columns.T, working), own.T)
    probs = jnp.where(np.arange(group.categories)[None, :, None] <= sizes[:, None, None], jnp.exp(log_probs), 0)
    by_trait = jax.jvp(lambda working: tabulate(group, own, working), (working,), (jnp.ones_like(working),))[1]
    weighted = scores * (probs * shares[None, None])[None]
    return Expected(jnp.einsum("ajkn,bjkn->jab", weighted, scores), (probs * by_trait**2).sum(1))
