"""Gradients of the joint density at fixed nodes: the pieces of Louis's (1982) formula for the information."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Spread, log_joint, spread
from jirt.likelihood.occasions import Local, Within
from jirt.likelihood.reduce import over_blocks
from jirt.model.space import Jacobian
from jirt.model.structure import Structure, Values
from jirt.numerics.batched import Matrices, Vectors
from jirt.numerics.compiled import program

Effects = Float[Array, "node effect subject"]
Frame = tuple[Vectors, Matrices]  # the centre and the root


def _node_scores(
    structure: Structure, values: Values, jacobian: Jacobian, block: Block, effects: Effects, local: Local | None = None
) -> tuple[Float[Array, "node subject"], Float[Array, "node subject coordinate"]]:
    """The log joint density at each node, and its gradient. Visits' effects are at their centres."""

    def one(values: Values, subject: tuple[Block, Local | None], z: Array) -> Array:
        alone, own = jax.tree.map(lambda array: array[..., None], subject)
        return log_joint(structure, spread(structure, values, alone), alone, z[:, None], own and Within(own))[0][0]

    def at_node(z: Array) -> tuple[Array, Array]:
        joint, scores = jax.vmap(jax.value_and_grad(one), (None, -1, -1))(values, (block, local), z)
        items = (scores.items[:, :, None] * jacobian.items.mT[None]).sum(-1)
        tail = structure.tail
        rest = (scores.latent @ jacobian.latent).at[:, -tail:].add(items[..., -tail:].sum(1))
        return joint, jnp.concatenate([items[..., :-tail].reshape(len(joint), -1), rest], axis=1)

    return lax.map(at_node, effects)


node_scores = program(_node_scores)


def _placed(points: Array, frame: Frame) -> Effects:
    return frame[0][None] + (frame[1][None] * points[:, None, :, None]).sum(2)


@over_blocks
def spread_of_scores(
    setting: tuple[Structure, bool],
    values: Values,
    jacobian: Jacobian,
    nodes: tuple[Array, Array],
    block: Block,
    frame: Frame,
    counts: Float[Array, "2 subject"],
) -> tuple[list[Array], list[Array]]:
    """The sums of the scores' posterior variances and of the squares of their means, and the nodes' weights. If the
    setting says so, the rows of those sums' roots are given instead.

    `counts` are the subjects' weights and their factors in a sandwich.
    """
    (structure, in_rows), (points, log_weights) = setting, nodes
    joint, scores = _node_scores(structure, values, jacobian, block, _placed(points, frame))
    weights = jax.nn.softmax(joint + log_weights[:, None], axis=0)
    means = (weights[..., None] * scores).sum(0)
    weights *= counts[:1]
    rows, means = (scores - means[None]) * jnp.sqrt(weights)[..., None], means * counts[1, :, None]
    if in_rows:
        return [], [weights, rows.swapaxes(1, 2), means.T]
    rows = rows.reshape(-1, rows.shape[-1])
    return [rows.T @ rows, means.T @ means], [weights]


@over_blocks
def mean_score(
    structure: Structure,
    values: Values,
    points: Array,
    block: Block,
    frame: Frame,
    weights: Float[Array, "node subject"],
) -> tuple[Values, None]:
    """The weighted sum of the gradients, over nodes and subjects."""
    params, gather = jax.vjp(lambda values: spread(structure, values, block), values)

    def add(total: Spread, node: tuple[Array, Array]) -> tuple[Spread, None]:
        score = jax.grad(lambda params: log_joint(structure, params, block, node[0])[0] @ node[1])(params)
        return jax.tree.map(jnp.add, total, score), None

    zeros = jax.tree.map(jnp.zeros_like, params)
    return gather(lax.scan(add, zeros, (_placed(points, frame), weights))[0])[0], None
