"""The marginal likelihood by nodes placed in each subject's own frame, with its exact gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Spread, Subjects, expand, log_density, log_joint, spread
from jirt.likelihood.modes import find_modes
from jirt.likelihood.occasions import Local, Within
from jirt.likelihood.posteriors import Posteriors, Totals, weighted
from jirt.likelihood.rules import Nodes
from jirt.model.structure import Structure, Values
from jirt.numerics.batched import Matrices, Vectors, apply, inverse_root, product
from jirt.numerics.stepping import State


class _Sums(NamedTuple):
    """Over nodes, each with its weight."""

    mass: Array
    by_params: Spread
    by_centre: Vectors
    by_root: Matrices
    by_local: Local | None
    means: Subjects
    squares: Subjects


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
    root, through_root = jax.vjp(partial(_root, structure, nodes), peak.precision)

    placing = root if turns is None else product(root, turns)
    mass, (direct, by_centre, by_placing, by_local, moments, squares) = _average(
        structure, params, nodes, block, mode[: len(root)], placing, peak.local, peak.value
    )
    by_root = by_placing if turns is None else product(by_placing, turns.swapaxes(0, 1))
    diagonal = jnp.diagonal(root).T
    (by_precision,) = through_root(by_root + jnp.eye(len(root))[..., None] / diagonal[None])
    still = jax.tree.map(jnp.zeros_like, peak)._replace(precision=by_precision, local=by_local)
    through_curvature, by_mode = through_expansion(still)
    pull = peak.solve(by_mode + jnp.pad(by_centre, ((0, len(mode) - len(root)), (0, 0))))
    through_mode = jax.grad(lambda p: jax.jvp(partial(log_density, structure, p, block), (mode,), (pull,))[1].sum())(
        params
    )
    scores: Spread = jax.tree.map(lambda *parts: sum(parts), direct, through_curvature, through_mode)

    summary = jax.tree.map(lambda m, s: jnp.stack([m, jnp.sqrt(jnp.maximum(s - m * m, 0))]), moments, squares)
    loglik = peak.value + jnp.log(mass * diagonal.prod(0))
    lost = jnp.where(found, 0.0, 1.0)
    totals = Totals.of(gather(weighted(scores, block))[0], scores.latent, block)
    return totals, Posteriors(
        weighted(loglik, block), lost, summary.traits, summary.parameters, mode, placing, peak.local
    )


def _root(structure: Structure, nodes: Nodes, precision: Matrices) -> Matrices:
    """For an ODE it is lower triangular: nodes that differ only in their last coordinates then share its solution."""
    turn = slice(None, None, -1 if structure.path.compartments else 1)
    return inverse_root(precision[turn, turn], partial(jnp.maximum, nodes.least_pivot))[turn, turn]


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

    def joint(params: Spread, z: Vectors, local: Local | None, states: State) -> tuple[Array, Subjects]:
        return log_joint(structure, params, block, z, local and Within(local, nodes.visits), states)

    def at_node(states: State, n: Array) -> tuple[_Sums, State]:
        point = nodes.points[n][:, None]
        z = mode + apply(root, point)
        value, pull_back, subjects = jax.vjp(joint, params, z, local, states, has_aux=True)
        weight = jnp.exp(value - peak + nodes.log_weights[n])
        by_params, by_z, by_local, by_states = pull_back(weight)
        squares = Subjects(subjects.parameters**2, subjects.traits**2 + (subjects.variances if local else 0))
        moments = jax.tree.map(lambda x: x * _like(weight, x), (Subjects(*subjects[:2]), squares))
        return _Sums(weight, by_params, by_z, by_z[:, None] * point[None], by_local, *moments), by_states

    def at_run(run: Array) -> _Sums:
        point = nodes.points[first := run * nodes.run][:, None]
        states, pull_back = jax.vjp(
            lambda latent, z: structure.states(structure.unpack(latent), block, z),
            params.latent,
            mode + apply(root, point),
        )
        sums, by_states = _sum_over(partial(at_node, states), first, first + nodes.run)
        by_latent, by_z = pull_back(by_states)
        return sums._replace(
            by_params=sums.by_params._replace(latent=sums.by_params.latent + by_latent),
            by_centre=sums.by_centre + by_z,
            by_root=sums.by_root + by_z[:, None] * point[None],
        )

    if block.mesh is None:
        mass, *sums = _sum_over(partial(at_node, None), 0, nodes.used)[0]
    else:
        mass, *sums = _sum_over(at_run, 0, nodes.used // nodes.run)
    return mass, jax.tree.map(lambda x: x * _like(1 / mass, x), sums)


def _sum_over(term: Callable[[Array], Any], start: Array | int, stop: Array) -> Any:
    term = jax.jit(term)  # traced once for its shapes and its loop
    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape), jax.eval_shape(term, stop))
    return lax.fori_loop(start, stop, lambda n, sums: jax.tree.map(jnp.add, sums, term(n)), zeros)


def _like(by_subject: Array, array: Array) -> Array:
    return jnp.broadcast_to(by_subject, array.shape)
