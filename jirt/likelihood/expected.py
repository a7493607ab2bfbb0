"""Items' expected information, derived from their log-probabilities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.likelihood.grid import Points, tabulate
from jirt.model.structure import Structure
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program


class Expected(NamedTuple):
    """The information in one answer to each item."""

    parameters: Float[Array, "item value value"]  # about the item, averaged over the traits
    trait: Float[Array, "item node"]  # about the working trait, at each of its values


@program
def expected_information(structure: Structure, items: Array, sizes: Array, working: Points, shares: Points) -> Expected:
    """`shares` of the answers are given at the `working` traits. Items have `sizes` + 1 categories."""
    parts = []
    for group in structure.groups:
        log_probs, scores = slopes_of(lambda columns, g=group: tabulate(g, columns.T, working), items.T)  # type: ignore[misc]
        exists = np.arange(group.categories)[None, :, None] <= sizes[group.rows, None, None]
        probs = jnp.where(exists, jnp.exp(log_probs), 0)
        by_trait = jax.jvp(lambda f, g=group: tabulate(g, items, f), (working,), (jnp.ones_like(working),))[1]
        weighted = scores * (probs * shares[None, None])[None]
        parts.append(
            Expected((weighted[:, None] * scores[None]).sum((3, 4)).transpose(2, 0, 1), (probs * by_trait**2).sum(1))
        )
    return Expected(*map(jnp.concatenate, zip(*parts, strict=True)))
