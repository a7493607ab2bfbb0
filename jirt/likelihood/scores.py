"""Gradients of the joint density at fixed nodes: the pieces of Louis's (1982) formula for the information."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Spread, log_joint, spread
from jirt.likelihood.occasions import Local, Within
from jirt.model.space import Jacobian
from jirt.model.structure import Structure, Values
from jirt.numerics.compiled import program

Effects = Float[Array, "node effect subject"]


@program
def node_scores(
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


@program
def mean_score(
    structure: Structure, values: Values, block: Block, effects: Effects, weights: Float[Array, "node subject"]
) -> Values:
    """The weighted sum of the gradients, over nodes and subjects."""
    params, gather = jax.vjp(lambda values: spread(structure, values, block), values)

    def add(total: Spread, node: tuple[Array, Array]) -> tuple[Spread, None]:
        score = jax.grad(lambda params: log_joint(structure, params, block, node[0])[0] @ node[1])(params)
        return jax.tree.map(jnp.add, total, score), None

    return gather(lax.scan(add, jax.tree.map(jnp.zeros_like, params), (effects, weights))[0])[0]
