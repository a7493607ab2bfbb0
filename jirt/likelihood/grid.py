"""The marginal likelihood of constant traits. Subjects share nodes, so it is made of matrix products.

Nodes are in prior SDs from the mean trait at the `middle` covariates, and move with the parameters.
"""

import math
from functools import partial
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.elimination import Factor, Halves, Traits, mass, plan, summed
from jirt.likelihood.posteriors import Posteriors, Totals, weighted
from jirt.likelihood.tables import at_nodes
from jirt.model.structure import Structure, Values
from jirt.numerics.arrays import AnyArray, cubic_weights
from jirt.numerics.batched import Matrices, Vectors, apply, inverse_root

Setting = tuple[Structure, bool]  # the second says whether every visit has all its answers or none


class SharedNodes(NamedTuple):
    points: list[AnyArray]  # for each trait
    widths: list[AnyArray]
    middle: Float[AnyArray, " coefficient"]


class _Frame(NamedTuple):
    centres: Float[Array, " trait"]  # of the working traits
    units: Float[Array, " trait"]
    means: Vectors  # each subject's prior mean among the nodes
    root: Float[Array, "trait trait"]  # times its transpose, the inverse of the traits' correlations


def integrate_on_grid(setting: Setting, values: Values, rule: SharedNodes, block: Block) -> tuple[Totals, Posteriors]:
    """The gradient of the block's log-likelihood, and each subject's part."""
    structure, subjects = setting[0], block.design.shape[1]
    # The derivative in a term that is added at each of a trait's nodes is that node's posterior probability.
    probes = [jnp.zeros((len(points), subjects)) for points in rule.points]
    logliks, pull_back, parts = jax.vjp(partial(_summed, setting, rule, block), values, probes, has_aux=True)
    gradient, posteriors = pull_back(weights := weighted(jnp.ones(subjects), block))
    moments = [
        jnp.stack([points, points**2, np.isin(np.arange(len(points)), [0, len(points) - 1]).astype(float)]) @ posterior
        for points, posterior in zip(rule.points, posteriors, strict=True)
    ]
    mean, square, lost = jnp.stack(moments, 1) / weights[None, None]
    variance = jnp.maximum(square - mean**2, 0)
    covariance = jnp.eye(len(mean))[..., None] * variance[None]
    for (one, other), product in _products(structure, rule, *parts).items():
        covariance = covariance.at[[one, other], [other, one]].set((product - mean[one] * mean[other])[None])

    frame, latent = _frame(structure, rule, block, values.latent), structure.unpack(values.latent)
    scores = _latent_scores(structure, block, values.latent, frame, mean - frame.means, covariance)
    centres, units = (frame.centres / latent.scale - latent.shift)[:, None], (frame.units / latent.scale)[:, None]
    own = jnp.stack([centres + units * mean, units * jnp.sqrt(variance)])
    traits = jnp.broadcast_to(own[:, :, None], (2, len(mean), *block.times.shape))
    return Totals.of(gradient, scores, block), Posteriors(weights * logliks, lost.sum(0), traits, own, None, None)


def logliks_on_grid(setting: Setting, values: Values, rule: SharedNodes, block: Block) -> Float[Array, " subject"]:
    return _summed(setting, rule, block, values, [])[0]


def effects_on_grid(
    setting: Setting, values: Values, rule: SharedNodes, block: Block, uniforms: Float[Array, "2 subject"]
) -> Float[Array, "effect subject"]:
    """For one trait, a draw from each posterior: one of the nodes, after each subject's have slid by a random share of
    the spacing.
    """
    frame, cubic = _frame(setting[0], rule, block, values.latent), cubic_weights(uniforms[:1])
    factors = [*_answers(setting, rule, block, values, frame), *_prior(setting[0], rule, frame)[0]]
    joint, points = (
        sum((weight * table[k : len(table) - 3 + k] for k, weight in enumerate(cubic)), jnp.zeros(()))
        for table in (sum((array for _, array in factors), jnp.zeros(())), rule.points[0][:, None])
    )
    below = lax.associative_scan(jnp.add, jax.nn.softmax(joint, axis=0))
    return jnp.take_along_axis(points, (below[:-1] < uniforms[1:]).sum(0, keepdims=True), 0) - frame.means


def _summed(
    setting: Setting, rule: SharedNodes, block: Block, values: Values, probes: list[Array]
) -> tuple[Array, tuple[Halves, Array | None]]:
    frame = _frame(setting[0], rule, block, values.latent)
    own, prior = _prior(setting[0], rule, frame)
    factors = [*own, *(((trait,), probe) for trait, probe in enumerate(probes))]
    logliks, halves = summed(plan(setting[0]), factors + _answers(setting, rule, block, values, frame), prior)
    return logliks - ((frame.root.T @ frame.means) ** 2).sum(0) / 2, (halves, prior)


def _working_prior(structure: Structure, latent: Array, design: Array) -> tuple[Vectors, Matrices]:
    """The working traits' means, and the Cholesky factor of their covariance."""
    parts = structure.unpack(latent)
    means = jnp.stack(structure.means(parts.coefficients, design))
    return parts.scale * (means + parts.shift), parts.scale[:, None] * parts.factor


def _frame(structure: Structure, rule: SharedNodes, block: Block, latent: Array) -> _Frame:
    centres, factor = _working_prior(structure, latent[:, None], rule.middle[:, None])
    units = jnp.sqrt((factor**2).sum(1))
    means = (_working_prior(structure, latent[:, None], block.design)[0] - centres) / units
    if not structure.pairs:
        return _Frame(centres[:, 0], units[:, 0], means, jnp.eye(len(units)))
    lower = factor[..., 0] / units
    return _Frame(centres[:, 0], units[:, 0], means, inverse_root((lower @ lower.T)[..., None])[..., 0])


def _mesh(points: list[Array], traits: Traits) -> Float[Array, "trait node"]:
    """Every combination of these traits' points; other traits are 0."""
    own = dict(zip(traits, jnp.meshgrid(*(points[trait] for trait in traits), indexing="ij"), strict=True))
    size = math.prod(len(points[trait]) for trait in traits)
    return jnp.stack([own[trait].ravel() if trait in own else jnp.zeros(size) for trait in range(len(points))])


def _answers(setting: Setting, rule: SharedNodes, block: Block, values: Values, frame: _Frame) -> list[Factor]:
    structure, complete = setting
    working = [frame.centres[trait] + frame.units[trait] * points for trait, points in enumerate(rule.points)]
    return [
        (
            run.traits,
            at_nodes(group.only(run), complete, values.items, block, _mesh(working, run.traits)).reshape(
                *(len(working[trait]) for trait in run.traits), -1
            ),
        )
        for group in structure.groups
        for run in group.runs
    ]


def _prior(structure: Structure, rule: SharedNodes, frame: _Frame) -> tuple[list[Factor], Array | None]:
    """A factor for each trait, and the weights that join those that correlate. A subject's own means tilt them.

    The factor that is the same at all a subject's nodes is left out.
    """
    order = plan(structure)
    joined = order.core if len(order.core) > 1 else ()
    pulls, factors = frame.root @ (frame.root.T @ frame.means), list[Factor]()
    for trait, (points, widths) in enumerate(zip(rule.points, rule.widths, strict=True)):
        tilt = points[:, None] @ pulls[None, trait]  # as a product, so that its derivative is one too
        alone = jnp.log(widths / math.sqrt(2 * math.pi)) - points**2 / 2
        factors.append(((trait,), tilt if trait in joined else tilt + alone[:, None]))
    if not joined:
        return factors, None
    log_widths = _mesh([jnp.log(widths) for widths in rule.widths], joined).sum(0)
    # Made to add up to 1, or a correlation near 1 would gain from nodes that happen to lie on its ridge.
    weights = jax.nn.softmax(log_widths - ((frame.root.T @ _mesh(rule.points, joined)) ** 2).sum(0) / 2)
    return factors, weights.reshape(math.prod(len(rule.points[trait]) for trait in order.halves[0]), -1)


def _products(
    structure: Structure, rule: SharedNodes, halves: Halves, prior: Array | None
) -> dict[tuple[int, int], Array]:
    """The posterior mean of the product of each two traits that correlate."""
    order, products = plan(structure), {}
    for pair in combinations(order.core, 2):
        weighted = list(halves)
        for trait in pair:
            half = int(trait in order.halves[1])
            weighted[half] = weighted[half] * _mesh(rule.points, order.halves[half])[trait, :, None]
        products[pair[0], pair[1]] = mass(Halves(*weighted), prior) / mass(halves, prior)
    return products


def _latent_scores(
    structure: Structure, block: Block, latent: Array, frame: _Frame, errors: Vectors, covariance: Matrices
) -> Float[Array, "value subject"]:
    """By Fisher's identity, from the posterior moments of the traits' distances from their prior means."""
    own = jnp.broadcast_to(latent[:, None], (len(latent), block.design.shape[1]))
    squares = jnp.einsum("ia,ijs,jb->abs", frame.root, covariance + errors[:, None] * errors[None], frame.root)
    back = frame.root / frame.units[:, None]
    by_factor = jnp.tensordot(back, squares - np.eye(len(errors))[..., None], 1)
    by_mean = apply((back @ frame.root.T)[..., None], errors)
    scores: Array = jax.vjp(lambda own: _working_prior(structure, own, block.design), own)[1]((by_mean, by_factor))[0]
    return scores
