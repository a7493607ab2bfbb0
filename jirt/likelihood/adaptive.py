"""The marginal likelihood by nodes placed in each subject's own frame, with its exact gradient."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Spread, Subjects, expand, log_joint, spread
from jirt.likelihood.modes import find_modes
from jirt.likelihood.occasions import Local, Within
from jirt.likelihood.posteriors import Posteriors, Totals
from jirt.likelihood.rules import Nodes
from jirt.model.structure import Structure, Values
from jirt.numerics.batched import Matrices, Vectors, apply, inverse_root, product


def integrate_adaptively(
    structure: Structure, values: Values, nodes: Nodes, block: Block, start: Vectors, turns: Matrices | None
) -> tuple[Totals, Posteriors]:
    """The gradient of the block's log-likelihood, and each subject's part.

    The frame is the mode and the root of the inverse Hessian there. The nodes move with it, so the gradient has a
    part at fixed nodes and a part through the frame, where the mode is differentiated implicitly. `turns` rotate
    each subject's nodes.
    """
    params, gather = jax.vjp(lambda values: spread(structure, values, block), values)
    mode, found = find_modes(partial(expand, structure, params, block), start)
    peak, through_expansion = jax.vjp(lambda params, z: expand(structure, params, block, z), params, mode)
    root, through_root = jax.vjp(partial(inverse_root, pivot=partial(jnp.maximum, nodes.least_pivot)), peak.precision)

    placing = root if turns is None else product(root, turns)
    mass, (direct, by_centre, by_placing, by_local, moments, squares) = _average(
        structure, params, nodes, block, mode[: len(root)], placing, peak.local, peak.value
    )
    by_root = by_placing if turns is None else product(by_placing, turns.swapaxes(0, 1))
    diagonal = jnp.diagonal(root).T
    (by_precision,) = through_root(by_root + jnp.eye(len(root))[..., None] / diagonal[None])
    still = jax.tree.map(jnp.zeros_like, peak)._replace(precision=by_precision, local=by_local)
    by_mode = jnp.pad(by_centre, ((0, len(mode) - len(root)), (0, 0))) + through_expansion(still)[1]
    through_frame = through_expansion(still._replace(gradient=peak.solve(by_mode)))[0]
    scores: Spread = jax.tree.map(jnp.add, direct, through_frame)

    summary = jax.tree.map(lambda m, s: jnp.stack([m, jnp.sqrt(jnp.maximum(s - m * m, 0))]), moments, squares)
    loglik = peak.value + jnp.log(mass * diagonal.prod(0))
    lost = jnp.where(found, 0.0, 1.0)
    totals = Totals(gather(scores)[0], scores.latent.sum(1), scores.latent @ scores.latent.T)
    return totals, Posteriors(loglik, lost, summary.traits, summary.parameters, mode, placing, peak.local)


def _average(
    structure: Structure,
    params: Spread,
    nodes: Nodes,
    block: Block,
    mode: Vectors,
    root: Matrices,
    local: Local | None,
    peak: Array,
) -> tuple[Array, Any]:
    """The integral over the nodes relative to the peak, and posterior means of the gradients and of the subjects."""

    def joint(params: Spread, z: Vectors, local: Local | None) -> tuple[Array, Subjects]:
        return log_joint(structure, params, block, z, local and Within(local, nodes.visits))

    @jax.jit  # traced once for its shapes and its loop
    def at_node(n: Array) -> tuple[Array, Any]:
        point = nodes.points[n][:, None]
        z = mode + apply(root, point)
        value, pull_back, (*subjects, variances) = jax.vjp(joint, params, z, local, has_aux=True)
        weight = jnp.exp(value - peak + nodes.log_weights[n])
        by_params, by_z, by_local = pull_back(weight)
        squares = Subjects(subjects[0] ** 2, subjects[1] ** 2 + (0 if variances is None else variances))
        moments = jax.tree.map(lambda x: x * _like(weight, x), (Subjects(*subjects), squares))
        return weight, (by_params, by_z, by_z[:, None] * point[None], by_local, *moments)

    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape), jax.eval_shape(at_node, nodes.used))
    mass, sums = lax.fori_loop(0, nodes.used, lambda n, sums: jax.tree.map(jnp.add, sums, at_node(n)), zeros)
    return mass, jax.tree.map(lambda x: x * _like(1 / mass, x), sums)


def _like(by_subject: Array, array: Array) -> Array:
    return jnp.broadcast_to(by_subject, array.shape)
