"""Warm's (1989) weighted likelihood estimate: the root of score + J / 2I, where J is the sum of P' P'' / P.

All three terms are as smooth as one item's curve, however many items there are, so they are tabulated and interpolated.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.errors import ModelError
from jirt.likelihood.expected import item_curves
from jirt.likelihood.reduce import reduce_blocks
from jirt.likelihood.tables import ByNode, Working, at_nodes, own_params, predictors
from jirt.model.problem import Problem
from jirt.model.structure import Group, Structure, Values
from jirt.numerics.arrays import Floats, cubic_weights
from jirt.numerics.compiled import program

_EVEN = np.linspace(-5, 5, 321)  # its sinh is the trait, in units over which a typical item's predictor moves by 1
_FAINTEST = 1e-10  # information, below which rounding could make roots


def weighted_estimates(problem: Problem, values: Values, centres: Floats) -> Floats:
    """[estimate or SE, trait, subject], from all a subject's answers; NaN where they have none for a trait."""
    structure, labels, latent = problem.structure, problem.labels, problem.structure.unpack(values.latent)
    if not structure.is_apart:
        raise ModelError(
            'method="wle" needs each item to measure one trait: without a prior, traits that share items are barely '
            'told apart. Use "eap" or "map".'
        )
    slopes = np.where(labels.loads, np.abs(values.items[:, : labels.dimensions]) / labels.units[:, None], np.nan)
    units = 1 / np.maximum(np.nanmedian(slopes, 0), np.nanmax(slopes, 0) / 8 + 1e-12)
    middles, layout = latent.scale * (centres + latent.shift), problem.layout(grid=True)
    working = middles[:, None] + units[:, None] * np.sinh(_EVEN)
    tables = _tables(structure, values.items, labels.categories, working)
    parts: Any = reduce_blocks(
        lambda block: (None, _roots(structure, values.items, working, tables, block)), layout.blocks
    )
    places, information = layout.by_subject(parts[1])
    estimates = (middles[:, None] + units[:, None] * np.sinh(places)) / latent.scale[:, None] - latent.shift[:, None]
    return np.stack([estimates, information**-0.5 / latent.scale[:, None]])


@program
def _tables(structure: Structure, items: Array, categories: Array, working: Working) -> Float[Array, "2 item node"]:
    """I and J of one answer to each item."""

    def of_group(group: Group) -> Array:
        own = items[group.rows]
        answers, probabilities, _ = item_curves(group, own, categories[group.rows], working)
        log_probs, eta = (
            partial(group.family.log_probs, own_params(group, own), answers=answers),
            predictors(group, own, working),
        )
        first, second = jax.jvp(lambda eta: jax.jvp(log_probs, (eta,), (1 + 0 * eta,))[1], (eta,), (1 + 0 * eta,))
        first, second = (part * group.summed(items)[..., None] ** k for k, part in enumerate((first, second), 1))
        terms = probabilities * first**2, probabilities * first * (second + first**2)
        return jnp.nan_to_num(jnp.stack([jnp.where(probabilities > 0, term, 0).sum(1) for term in terms]))

    return jnp.concatenate([of_group(group) for group in structure.groups], 1)


@program
def _roots(structure: Structure, items: Array, working: Working, tables: Array, block: Block) -> Array:
    """[place or information, trait, subject]"""
    counts, sums = (block.answers >= 0).sum(1).astype(float), [jnp.zeros(())] * structure.dimensions
    for own in (group.only(run) for group in structure.groups for run in group.runs):
        score = jax.jvp(partial(at_nodes, own, False, items, block), (working,), (jnp.ones_like(working),))[1]
        sums[own.runs[0].traits[0]] += jnp.stack([score, *(table[own.rows].T @ counts[own.rows] for table in tables)])
    pairs = zip(sums, working, strict=True)
    return jnp.stack([_root(score + bend / (2 * known), known, points) for (score, known, bend), points in pairs], 1)


def _root(slope: ByNode, information: ByNode, points: Float[Array, " node"]) -> Array:
    """Of several, the one with the highest weighted likelihood."""
    unit, nodes = points[len(points) // 2 + 1] - points[len(points) // 2], jnp.arange(len(points) - 1)[:, None]
    is_root = (slope[:-1] > 0) & (slope[1:] <= 0) & (information[1:] * unit**2 > _FAINTEST * (_EVEN[1] - _EVEN[0]) ** 2)
    is_inside = (nodes >= is_root.argmax(0)[None]) & (nodes < len(nodes) - 1 - is_root[::-1].argmax(0)[None])
    rises = jnp.where(is_inside, jnp.nan_to_num(slope[:-1] + slope[1:]) * jnp.diff(points)[:, None], 0)
    heights = jax.lax.associative_scan(jnp.add, rises) - rises
    best = jnp.where(is_root, heights, -jnp.inf).argmax(0).clip(1, len(points) - 3)
    near, known = (
        jnp.take_along_axis(part, best[None] + np.arange(-1, 3)[:, None], 0) for part in (slope, information)
    )

    def between(table: Array, share: Array) -> Array:
        return (jnp.stack(cubic_weights(share)) * table).sum(0)

    share = near[1] / (near[1] - near[2])
    for _ in range(4):
        value, change = jax.jvp(partial(between, near), (share,), (jnp.ones_like(share),))
        share = jnp.clip(share - value / change, 0, 1)
    found = _EVEN[0] + (best + share) * (_EVEN[1] - _EVEN[0]), jnp.exp(between(jnp.log(known), share))
    return jnp.where(is_root.any(0)[None], jnp.stack(found), jnp.nan)
