"""Variation from visit to visit. Given the subject's effects visits are independent, so their cost adds up.

A visit's deviation is its SD times a standard normal effect, shaped [occasion, visit, subject] with an occasion for
each trait that has one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jirt.likelihood.rules import Nodes
from jirt.model.structure import Structure
from jirt.numerics.arrays import AnyArray
from jirt.numerics.batched import apply, inverse_root, positive_pivot, solve


class Local(NamedTuple):
    """Each visit's log-likelihood to second order in the working traits. Arrays end in [visit, subject]."""

    traits: AnyArray
    first: AnyArray
    second: AnyArray


class Within(NamedTuple):
    """How to treat the visits' effects: integrate them over `nodes`, or else hold them at these standard `errors`."""

    local: Local
    nodes: Nodes | None = None
    errors: Array | None = None


def lifted(structure: Structure, by_occasion: Array) -> Array:
    """With a row for every trait."""
    rows = dict(zip(structure.occasions, by_occasion, strict=True))
    return jnp.stack([rows.get(trait, jnp.zeros_like(by_occasion[0])) for trait in range(structure.dimensions)])


def chosen(structure: Structure, by_trait: Array) -> Array:
    return jnp.stack([by_trait[trait] for trait in structure.occasions])


def posterior_root(structure: Structure, sds: Array, second: Array) -> Array:
    """Of the covariance of a visit's effects, given the subject's. `sds` are in working units."""
    bend = chosen(structure, chosen(structure, second).swapaxes(0, 1)) * sds[:, None] * sds[None]
    return inverse_root(jnp.eye(len(sds))[..., None, None] - bend, positive_pivot)


def visit_logliks(
    structure: Structure, log_probs: Callable[..., Array], given: Any, course: Array, sds: Array, within: Within
) -> tuple[Array, Array]:
    """The log-likelihood of each subject, and the first two moments of their visits' effects.

    `log_probs(*given, traits)` is [part, visit, subject], with a part for each trait if they are apart. The effects'
    frame follows the `course`, as the posterior would if each visit's log-likelihood were quadratic.
    """
    local = within.local
    root = posterior_root(structure, sds, local.second)
    centre = solve(root, sds * chosen(structure, local.first + apply(local.second, course - local.traits)))
    at, frame = partial(_at_errors, structure, log_probs), (course, sds, centre, root)
    if within.nodes is None:
        logliks, effects = at(given, frame, jnp.zeros_like(centre) if within.errors is None else within.errors)
        moments = jnp.stack([effects, effects**2])
    else:
        logliks, moments = _integrated(structure, at, given, frame, within.nodes)
    return logliks.sum((0, 1)) + jnp.log(jnp.diagonal(root)).sum((0, 2)), moments


def _at_errors(
    structure: Structure, log_probs: Callable[..., Array], given: Any, frame: tuple[Array, ...], errors: Array
) -> tuple[Array, Array]:
    course, sds, centre, root = frame
    effects = centre + apply(root, errors)
    priors = lifted(structure, effects**2 / 2) if structure.is_apart else (effects**2 / 2).sum(0, keepdims=True)
    return log_probs(*given, course + lifted(structure, sds * effects)) - priors, effects


def _at_node(structure: Structure, at: Callable[..., Any], nodes: Nodes, n: Array, given: Any, frame: Any) -> Any:
    """Where traits are apart, one dimension's node serves them all at once."""
    logliks, effects = at(given, frame, jnp.broadcast_to(nodes.points[n][:, None, None], frame[2].shape))
    if not structure.is_apart:
        return logliks + nodes.log_weights[n], effects
    varies = np.isin(range(structure.dimensions), structure.occasions)[:, None, None]
    return logliks + jnp.where(varies, nodes.log_weights[n], -jnp.log(nodes.used.astype(float))), effects


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _integrated(structure: Structure, at: Callable[..., Any], given: Any, frame: Any, nodes: Nodes) -> Any:
    def add(n: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        logliks, effects = _at_node(structure, at, nodes, n, given, frame)
        total = jnp.logaddexp(sums[0], logliks)
        share = jnp.exp(chosen(structure, logliks - total) if structure.is_apart else logliks - total)
        return total, sums[1] + share[None] * (jnp.stack([effects, effects**2]) - sums[1])

    nothing = jnp.full_like(frame[0][: None if structure.is_apart else 1], -1e300)
    return lax.fori_loop(0, nodes.used, add, (nothing, jnp.zeros((2, *frame[2].shape))))


def _forward(structure: Structure, at: Callable[..., Any], *arguments: Any) -> Any:
    logliks, moments = _integrated(structure, at, *arguments)
    return (logliks, moments), (*arguments, logliks)


def _backward(structure: Structure, at: Callable[..., Any], kept: Any, cotangents: Any) -> Any:
    """A second loop, since the number of nodes is known only at run time."""
    (params, block), frame, nodes, total = kept

    def add(n: Array, sums: Any) -> Any:
        logliks, pull_back = jax.vjp(lambda p, f: _at_node(structure, at, nodes, n, (p, block), f)[0], params, frame)
        return jax.tree.map(jnp.add, sums, pull_back(cotangents[0] * jnp.exp(logliks - total)))

    by_params, by_frame = lax.fori_loop(0, nodes.used, add, jax.tree.map(jnp.zeros_like, (params, frame)))
    return (by_params, None), by_frame, None


_integrated.defvjp(_forward, _backward)
