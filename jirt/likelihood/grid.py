"""The marginal likelihood of a constant trait. Subjects share nodes, so it is a matrix product."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jirt.data.blocks import Block
from jirt.likelihood.posteriors import Posteriors, Totals
from jirt.model.structure import Group, Structure, Values

Points = Float[Array, " node"]
SharedNodes = tuple[Points, Points, Float[Array, " coefficient"]]
_ROWS = 320  # items times categories in one product, which keeps its table in cache


def tabulate(group: Group, own: Float[Array, "item value"], working: Points) -> Float[Array, "item category node"]:
    """The log-probability of every category of some of a group's items, at each value of the working trait."""
    categories = np.broadcast_to(np.arange(group.categories)[:, None], (len(own), group.categories, 1))
    eta = own[:, :1, None] * working[None, None]
    return group.family.log_prob(own[:, 1 : 1 + group.width], eta, jnp.asarray(categories))


def integrate_on_grid(
    setting: tuple[Structure, bool],
    values: Values,
    rule: SharedNodes,
    block: Block,
) -> tuple[Totals, Posteriors]:
    """The gradient of the block's log-likelihood, and each subject's part.

    `setting` also says whether every visit has all its answers or none. `rule` has points in prior SDs, their widths,
    and the covariates on whose mean the grid is centred.
    """
    structure, (points, _, middle) = setting[0], rule
    own = jnp.broadcast_to(values.latent[:, None], (len(values.latent), block.design.shape[1]))
    (offset, _), through_frame = jax.vjp(partial(_frame, structure, middle, block), values.latent, own)
    joint, through_answers = jax.vjp(partial(_answers, setting, rule, block), values)
    joint += _log_weights(rule, offset)
    top = joint.max(0)
    density = jnp.exp(joint - top[None])
    ends = np.isin(np.arange(len(points)), [0, len(points) - 1]).astype(float)
    mass, *moments = jnp.stack([jnp.ones_like(points), points, points**2, ends]) @ density
    mean, square, lost = (moment / mass for moment in moments)

    # Fisher's identity: the gradient is the posterior mean of the joint density's.
    (gradient,) = through_answers(density / mass[None])
    by_shared, scores = through_frame((-(offset + mean), 1 - offset * mean - square))
    totals = Totals(gradient._replace(latent=gradient.latent + by_shared + scores.sum(1)), scores @ scores.T)

    parts, sd = structure.unpack(values.latent), jnp.sqrt(jnp.maximum(square - mean**2, 0))
    trait = jnp.stack([parts.coefficients @ middle + parts.factor[0, 0] * mean, parts.factor[0, 0] * sd])[:, None]
    traits = jnp.broadcast_to(trait[:, :, None], (2, 1, *block.times.shape))
    return totals, Posteriors(top + jnp.log(mass), lost, traits, trait, None, None)


def joint_on_grid(
    setting: tuple[Structure, bool], values: Values, rule: SharedNodes, block: Block
) -> Float[Array, "node subject"]:
    """The logarithms of the terms whose sum is each subject's marginal likelihood."""
    offset = _frame(setting[0], rule[2], block, values.latent, values.latent[:, None])[0]
    return _answers(setting, rule, block, values) + _log_weights(rule, offset)


def effects_on_grid(
    setting: tuple[Structure, bool],
    values: Values,
    rule: SharedNodes,
    block: Block,
    uniforms: Float[Array, "2 subject"],
) -> Float[Array, "effect subject"]:
    """A draw from each posterior: one of the nodes, after each subject's have slid by a random share of the spacing."""
    t = uniforms[:1]
    cubic = [-t * (t - 1) * (t - 2) / 6, (t * t - 1) * (t - 2) / 2, -t * (t + 1) * (t - 2) / 2, t * (t * t - 1) / 6]
    joint, points = (
        sum((weight * table[k : len(table) - 3 + k] for k, weight in enumerate(cubic)), jnp.zeros(()))
        for table in (joint_on_grid(setting, values, rule, block), rule[0][:, None])
    )
    below = lax.associative_scan(jnp.add, jax.nn.softmax(joint, axis=0))
    chosen = jnp.take_along_axis(points, (below[:-1] < uniforms[1:]).sum(0, keepdims=True), 0)
    return chosen + _frame(setting[0], rule[2], block, values.latent, values.latent[:, None])[0][None]


def _prior(structure: Structure, latent: Array, design: Array) -> tuple[Array, Array]:
    """The working trait's mean and SD."""
    parts = structure.unpack(latent)
    return parts.scale * ((parts.coefficients * design).sum(0) + parts.shift), parts.scale * parts.factor[0, 0]


def _frame(structure: Structure, middle: Array, block: Block, shared: Array, own: Array) -> tuple[Array, Array]:
    """A subject's standard normal effect at point x is offset + ratio * x, where the ratio is 1."""
    (centre, unit), (mean, sd) = _prior(structure, shared, middle), _prior(structure, own, block.design)
    return (centre - mean) / sd, unit / sd


def _log_weights(rule: SharedNodes, offset: Array) -> Float[Array, "node subject"]:
    return jnp.log(rule[1] / math.sqrt(2 * math.pi))[:, None] - (offset[None] + rule[0][:, None]) ** 2 / 2


def _answers(
    setting: tuple[Structure, bool], rule: SharedNodes, block: Block, values: Values
) -> Float[Array, "node subject"]:
    (structure, complete), (points, _, middle) = setting, rule
    centre, unit = _prior(structure, values.latent, middle)
    first, *rest = (
        _log_likelihoods(group, complete, values.items[group.rows], block.answers[group.rows], centre + unit * points)
        for group in structure.groups
    )
    return sum(rest, first)


def _log_likelihoods(
    group: Group, complete: bool, own: Array, answers: Int[Array, "item visit subject"], working: Points
) -> Float[Array, "node subject"]:
    """The table of log-probabilities times how often each subject chose each category."""

    @partial(jax.checkpoint, prevent_cse=False)
    def product(own: Array, answers: Array, real: Array) -> Array:
        table = tabulate(group, own, working)
        chosen = answers[:, None] == np.arange(complete, group.categories, dtype=np.int8)[None, :, None, None]
        counts = chosen.astype(float).sum(2).reshape(-1, answers.shape[-1])
        if not complete:
            return table.reshape(len(counts), -1).T @ counts
        # The lowest categories are implied, which halves the product for two categories.
        lowest = (real @ table[:, 0])[:, None] * (answers[0] >= 0).astype(float).sum(0)[None]
        return (table[:, 1:] - table[:, :1]).reshape(len(counts), -1).T @ counts + lowest

    count = min(-(-len(own) * group.categories // _ROWS), len(own))
    if count == 1:
        return product(own, answers, jnp.ones(len(own)))
    size = -(-len(own) // count)
    count = -(-len(own) // size)

    def chunked(array: Array, fill: int) -> Array:
        padding = jnp.full((count * size - len(array), *array.shape[1:]), fill, array.dtype)
        return jnp.concatenate([array, padding]).reshape(count, size, *array.shape[1:])

    own = jnp.concatenate([own, own[: count * size - len(own)]]).reshape(count, size, -1)
    chunks = own, chunked(answers, -1), chunked(jnp.ones(len(answers)), 0)
    start = jnp.zeros((len(working), answers.shape[-1]))
    return lax.scan(lambda total, chunk: (total + product(*chunk), None), start, chunks)[0]
