"""The log-likelihood of each subject's answers at nodes that all subjects share."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jirt.data.blocks import Block
from jirt.items.family import Answers
from jirt.items.regression import Separable
from jirt.model.structure import Group

Working = Float[Array, "trait node"]
ByNode = Float[Array, "node subject"]
Seen = Bool[Array, "item visit subject"]
_ROWS = 320  # of one table, which keeps it in cache
_MOST_COUNTED = 10  # categories; with more, looking up each answer's row beats a product with its counts


def predictors(group: Group, own: Float[Array, "item value"], working: Working) -> Float[Array, "item 1 node"]:
    traits = sorted({trait for run in group.runs for trait in run.traits})
    first, *rest = (own[:, trait, None, None] * working[None, None, trait] for trait in traits)
    return sum(rest, first)


def own_params(group: Group, own: Float[Array, "item value"]) -> Array:
    return own[:, group.dimensions : group.dimensions + group.width]


def rows_each(group: Group) -> int:
    """What one item costs, in rows of a matrix product."""
    if isinstance(group.family, Separable):
        return 8
    return min(group.categories, _MOST_COUNTED) or _ROWS // 2


def at_nodes(group: Group, complete: bool, items: Array, block: Block, working: Working) -> ByNode:
    """For a group's items. `complete` says that every visit has all its answers or none."""

    @partial(jax.checkpoint, prevent_cse=False)
    def of_some(own: Array, answers: Answers, seen: Seen, real: Array) -> ByNode:
        params, eta = own_params(group, own), predictors(group, own, working)
        if isinstance(group.family, Separable):
            return _separated(group.family, params, eta, answers, seen)
        if not group.categories:
            log_probs = group.family.log_probs(params, eta[..., None], answers[:, :, None])
            return jnp.where(seen[:, :, None], log_probs, 0).sum((0, 1))
        table = group.family.log_probs(params, eta, group.family.outcomes(params, eta, group.categories)[0])
        if group.categories > _MOST_COUNTED:
            return _looked_up(table, answers, seen)
        return _counted(table, complete, jnp.where(seen, answers, -1), real)

    own, answers, seen = items[group.rows], group.answers(block), block.answers[group.rows] >= 0
    real = jnp.ones(len(own))  # 0 for padding
    size = -(-len(own) // min(-(-len(own) * rows_each(group) // _ROWS), len(own)))
    if size == len(own):
        return of_some(own, answers, seen, real)

    def chunked(array: Array, padding: Array) -> Array:
        return jnp.concatenate([array, padding[: -len(array) % size]]).reshape(-1, size, *array.shape[1:])

    chunks = chunked(own, own), chunked(answers, answers), *(chunked(x, jnp.zeros_like(x)) for x in (seen, real))
    start = jnp.zeros((working.shape[1], answers.shape[-1]))
    return lax.scan(lambda total, chunk: (total + of_some(*chunk), None), start, chunks)[0]


def _counted(table: Float[Array, "item category node"], complete: bool, answers: Answers, real: Array) -> ByNode:
    """The table times how often each subject chose each category."""
    chosen = answers[:, None] == np.arange(complete, table.shape[1], dtype=np.int8)[None, :, None, None]
    counts = chosen.astype(float).sum(2).reshape(-1, answers.shape[-1])
    if not complete:
        return table.reshape(len(counts), -1).T @ counts
    # The lowest categories are implied, which halves the product for two categories.
    lowest = (real @ table[:, 0])[:, None] * (answers[0] >= 0).astype(float).sum(0)[None]
    return (table[:, 1:] - table[:, :1]).reshape(len(counts), -1).T @ counts + lowest


def _looked_up(table: Float[Array, "item category node"], answers: Answers, seen: Seen) -> ByNode:
    """An item and a visit at a time: XLA takes thirty times as long over them all at once."""

    def rows_of(item: tuple[Array, Array]) -> Array:
        rows, index = item
        visits = (rows.at[own].get(mode="promise_in_bounds") for own in index)
        return sum(visits, jnp.zeros(())) if len(index) <= 8 else rows[index].sum(0)

    items = jnp.pad(table, ((0, 0), (0, 1), (0, 0))), jnp.where(seen, answers.astype(jnp.int32), table.shape[1])
    start = jnp.zeros((answers.shape[-1], table.shape[2]))
    return lax.scan(lambda total, item: (total + rows_of(item), None), start, items, unroll=4)[0].T


def _separated(family: Separable, params: Array, eta: Array, answers: Answers, seen: Seen) -> ByNode:
    columns = family.columns(params, answers)
    rest, *weights = (jnp.where(seen, part, 0).sum(1) for part in family.statistics(columns, answers.astype(float)))
    basis = [part[:, 0] for part in family.basis(columns, eta)]
    return jnp.concatenate(basis).T @ jnp.concatenate(weights) + rest.sum(0)[None]
