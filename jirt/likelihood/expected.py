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
def expected_information(
    structure: Structure, items: Array, categories: Array, working: Points, shares: Points
) -> Expected:
    """`shares` of the answers are given at the `working` traits. Each item has so many `categories`."""
    parts = [_of_group(group, items[group.rows], categories[group.rows], working, shares) for group in structure.groups]
    return Expected(*map(jnp.concatenate, zip(*parts, strict=True)))


def _of_group(group: Group, own: Array, categories: Array, working: Points, shares: Points) -> Expected:
    scores = slopes_of(lambda columns: tabulate(group, columns.T, working), own.T)[1]
    probs, information = item_curves(group, own, categories, working)
    weighted = scores * (probs * shares[None, None])[None]
    return Expected(jnp.einsum("ajkn,bjkn->jab", weighted, scores), information)


def item_curves(
    group: Group, own: Array, categories: Array, working: Points
) -> tuple[Float[Array, "item category node"], Float[Array, "item node"]]:
    """Each category's probability, and each item's information about the working trait."""
    log_probs, by_trait = jax.jvp(lambda working: tabulate(group, own, working), (working,), (jnp.ones_like(working),))
    probs = jnp.where(np.arange(group.categories)[None, :, None] < categories[:, None, None], jnp.exp(log_probs), 0)
    return probs, (probs * by_trait**2).sum(1)
