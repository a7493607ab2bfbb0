"""The density of a block's answers and random effects, and its derivatives in the effects."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.items.family import Terms
from jirt.model.structure import Group, Structure, Values
from jirt.numerics.arrays import Floats
from jirt.numerics.batched import Matrices, Vectors, taylor

Traits = Float[Array, "trait visit subject"]
BySubject = Float[Array, " subject"]


class Spread(NamedTuple):
    """The parameters as each subject sees them. Every array ends in the subject axis, and so does its gradient."""

    slopes: list[Float[Array, "item slope subject"]]  # for each group of items
    terms: list[Terms]
    latent: Float[Array, "value subject"]


class Subjects(NamedTuple):
    parameters: Float[Array, "parameter subject"]
    traits: Traits


class Expansion(NamedTuple):
    value: BySubject
    gradient: Vectors
    precision: Matrices  # minus the Hessian


def _places(group: Group) -> Floats | None:
    """[item, slope, trait]: 1 for the trait of each of an item's slopes. None where that would save little."""
    loads, most = group.loads, max(len(run.traits) for run in group.runs)
    if 4 * most > group.dimensions:
        return None
    return 1.0 * (loads[:, None] & (loads.cumsum(1)[:, None] == np.arange(1, most + 1)[:, None]))


def spread(structure: Structure, values: Values, block: Block) -> Spread:
    def each(array: Array) -> Array:
        return jnp.broadcast_to(array[..., None], (*array.shape, block.answers.shape[-1]))

    def terms(group: Group) -> Terms:
        own = group.family.at_answers(group.params(values.items), group.answers(block))
        return tuple(jnp.broadcast_to(term, (*term.shape[:-1], block.answers.shape[-1])) for term in own)

    def own_slopes(group: Group) -> Array:
        slopes, places = group.slopes(values.items), _places(group)
        return each(slopes if places is None else (places * slopes[:, None]).sum(2))

    slopes = [own_slopes(group) for group in structure.groups]
    return Spread(slopes, [terms(group) for group in structure.groups], each(values.latent))


def subjects_at(structure: Structure, latent: Array, block: Block, z: Vectors) -> Subjects:
    parameters = structure.parameters(structure.unpack(latent), block.design, z)
    return Subjects(parameters, structure.traits(parameters, block))


def _working(structure: Structure, latent: Array, traits: Traits) -> Traits:
    parts = structure.unpack(latent[:, None])
    return parts.scale * (traits + parts.shift)


def _visits(structure: Structure, params: Spread, block: Block, working: Traits) -> Float[Array, "visit subject"]:
    """The log-probability of each visit's answers."""
    sums = []
    for group, slopes, terms in zip(structure.groups, params.slopes, params.terms, strict=True):
        if (places := _places(group)) is None:
            eta = (slopes[:, :, None] * working[None]).sum(1)
        else:
            first, *rest = (
                slopes[:, k, None] * jnp.tensordot(places[:, k], working, 1) for k in range(places.shape[1])
            )
            eta = sum(rest, first)
        sums.append(jnp.where(block.answers[group.rows] >= 0, group.family.log_density(terms, eta), 0).sum(0))
    return sum(sums[1:], sums[0])


def log_joint(structure: Structure, params: Spread, block: Block, z: Vectors) -> tuple[BySubject, Subjects]:
    """log p(answers | z) - z'z / 2, and the subjects that these effects make."""
    subjects = subjects_at(structure, params.latent, block, z)
    visits = _visits(structure, params, block, _working(structure, params.latent, subjects.traits))
    return visits.sum(0) - (z * z).sum(0) / 2, subjects


@partial(jax.jit, static_argnums=0)  # traced once for the search and for the gradient
def expand(structure: Structure, params: Spread, block: Block, z: Vectors) -> Expansion:
    """`log_joint` to second order. Items see a subject only through the trait at a visit, so their derivatives are
    taken in the trait and summed, and only then chained through the trajectory.
    """

    def working(z: Vectors) -> Traits:
        return _working(structure, params.latent, subjects_at(structure, params.latent, block, z).traits)

    trait, moves, bends = taylor(working, z)
    value, first, second = taylor(lambda trait: _visits(structure, params, block, trait), trait)
    pulls = (second[None] * moves[:, None]).sum(2)
    hessian = (moves[:, None] * pulls[None] + bends * first[None, None]).sum((2, 3))
    return Expansion(
        value.sum(0) - (z * z).sum(0) / 2,
        (moves * first[None]).sum((1, 2)) - z,
        jnp.eye(len(z))[..., None] - hessian,
    )
