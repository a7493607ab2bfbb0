"""The marginal likelihood of a constant trait. Subjects share nodes, so it is a matrix product."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.posteriors import Posteriors
from jirt.model.structure import Group, Structure, Values

Points = Float[Array, " node"]


def tabulate(group: Group, items: Array, working: Points) -> Float[Array, "item category node"]:
    """The log-probability of every category of a group's items, at each value of the working trait."""
    categories = np.broadcast_to(np.arange(group.categories)[:, None], (group.stop - group.start, group.categories, 1))
    eta = group.slopes(items)[..., None] * working[None, None]
    return group.family.log_prob(group.params(items), eta, jnp.asarray(categories))


def integrate_on_grid(
    structure: Structure, values: Values, rule: tuple[Points, Points, Float[Array, " coefficient"]], block: Block
) -> tuple[Values, Posteriors]:
    """The gradient of the block's log-likelihood, and each subject's part.

    `rule` has points in prior SDs, their widths, and the covariates on whose mean the grid is centred.
    """
    points, widths, middle = rule

    def prior(latent: Array, design: Array) -> tuple[Array, Array]:
        """The working trait's mean and SD."""
        parts = structure.unpack(latent)
        return parts.scale * ((parts.coefficients * design).sum(0) + parts.shift), parts.scale * parts.factor[0, 0]

    def frame(shared: Array, own: Array) -> tuple[Array, Array]:
        """A subject's standard normal effect at point x is offset + ratio * x."""
        (centre, unit), (mean, sd) = prior(shared, middle), prior(own, block.design)
        return (centre - mean) / sd, unit / sd

    def tables(values: Values) -> list[Array]:
        centre, unit = prior(values.latent, middle)
        return [tabulate(g, values.items, centre + unit * points).reshape(-1, len(points)) for g in structure.groups]

    own = jnp.broadcast_to(values.latent[:, None], (len(values.latent), block.design.shape[1]))
    (offset, _), through_frame = jax.vjp(frame, values.latent, own)
    log_probs, through_tables = jax.vjp(tables, values)
    chosen = [_indicators(group, block) for group in structure.groups]
    joint = jnp.log(widths / math.sqrt(2 * math.pi))[:, None] - (offset[None] + points[:, None]) ** 2 / 2
    joint += sum(table.T @ counts for table, counts in zip(log_probs, chosen, strict=True))
    top = joint.max(0)
    density = jnp.exp(joint - top[None])
    ends = np.isin(np.arange(len(points)), [0, len(points) - 1]).astype(float)
    mass, *moments = jnp.stack([jnp.ones_like(points), points, points**2, ends]) @ density
    mean, square, lost = (moment / mass for moment in moments)

    # Fisher's identity: the gradient is the posterior mean of the joint density's.
    (gradient,) = through_tables([counts @ (density / mass[None]).T for counts in chosen])
    by_shared, scores = through_frame((-(offset + mean), 1 - offset * mean - square))
    gradient = gradient._replace(latent=gradient.latent + by_shared + scores.sum(1))

    parts, sd = structure.unpack(values.latent), jnp.sqrt(jnp.maximum(square - mean**2, 0))
    trait = jnp.stack([parts.coefficients @ middle + parts.factor[0, 0] * mean, parts.factor[0, 0] * sd])[:, None]
    traits = jnp.broadcast_to(trait[:, :, None], (2, 1, *block.times.shape))
    return gradient, Posteriors(top + jnp.log(mass), lost, scores, traits, trait, (offset + mean)[None], sd[None, None])


def _indicators(group: Group, block: Block) -> Float[Array, "item_and_category subject"]:
    """How often each subject chose each category."""
    hits = block.answers[group.rows, None] == np.arange(group.categories, dtype=np.int8)[None, :, None, None]
    return hits.astype(float).sum(2).reshape(-1, hits.shape[-1])
