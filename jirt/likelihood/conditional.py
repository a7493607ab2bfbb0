"""The density of a block's answers and random effects, and its derivatives in the effects."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.items.family import Terms
from jirt.latent.path import Own
from jirt.likelihood.occasions import Local, Within, chosen, lifted, posterior_root, visit_logliks
from jirt.model.structure import Group, Run, Structure, Values
from jirt.numerics.arrays import AnyArray, Floats
from jirt.numerics.batched import Matrices, Vectors, apply, inverse_root, solve, taylor
from jirt.numerics.stepping import State

Traits = Float[Array, "trait visit subject"]
BySubject = Float[Array, " subject"]


class Spread(NamedTuple):
    """The parameters as each subject sees them. Every array ends in the subject axis, and so does its gradient."""

    slopes: list[Float[Array, "item slope subject"]]  # for each group of items
    terms: list[Terms]
    latent: Float[Array, "value subject"]


class Subjects(NamedTuple):
    parameters: Float[AnyArray, "parameter subject"]
    traits: AnyArray  # [trait, visit, subject] in a block, and [trait, row] on the host
    variances: Traits | None = None  # of the traits, where visits' effects are integrated out


class Expansion(NamedTuple):
    """Effects list the subject's, then any that visits have, which are eliminated from the precision."""

    value: BySubject
    gradient: Vectors
    precision: Matrices  # minus the Hessian
    local: Local | None = None
    roots: Array | None = None  # of the covariance of each visit's effects, given the subject's
    links: Array | None = None  # [effect, occasion, visit, subject]: the Hessian between the two, times those roots

    def solve(self, vector: Vectors, pivot: Callable[[Array], Array] = lambda p: p) -> Vectors:
        """Multiply by the inverse of the whole precision."""
        root, count = inverse_root(self.precision, pivot), len(self.precision)
        if self.roots is None or self.links is None:
            return solve(root, vector)
        own = apply(self.roots.swapaxes(0, 1), vector[count:].reshape(self.links.shape[1:]))
        shared = solve(root, vector[:count] + (self.links * own[None]).sum((1, 2)))
        own = apply(self.roots, own + (self.links * shared[:, None, None]).sum(0))
        return jnp.concatenate([shared, own.reshape(-1, own.shape[-1])])


def _places(group: Group) -> Floats | None:
    """[item, slope, trait]: 1 for the trait of each of an item's slopes. None where that would save little."""
    loads, most = group.loads, max(len(run.traits) for run in group.runs)
    if 4 * most > group.dimensions:
        return None
    return 1.0 * (loads[:, None] & (loads.cumsum(1)[:, None] == np.arange(1, most + 1)[:, None]))


def _groups(structure: Structure, block: Block) -> tuple[Group, ...]:
    """With their runs as rows of the block's answers, which in a sparse design are slots and not items."""
    if block.items is None:
        return structure.groups
    spans = pairwise(accumulate(map(len, block.items), initial=0))
    return tuple(g._replace(runs=tuple(Run(*next(spans), run.traits) for run in g.runs)) for g in structure.groups)


def spread(structure: Structure, values: Values, block: Block) -> Spread:
    groups = _groups(structure, block)
    if block.items is None:
        return _spread(groups, values, block)

    def of_subject(own: Array, subject: Block) -> Spread:
        alone = _spread(groups, Values(own, values.latent), jax.tree.map(lambda array: array[..., None], subject))
        return jax.tree.map(lambda array: array[..., 0], alone)

    return jax.vmap(of_subject, (1, -1), -1)(values.items[jnp.concatenate(block.items)], block)


def _spread(groups: tuple[Group, ...], values: Values, block: Block) -> Spread:
    def each(array: Array) -> Array:
        return jnp.broadcast_to(array[..., None], (*array.shape, block.answers.shape[-1]))

    def terms(group: Group) -> Terms:
        own = group.family.at_answers(group.params(values.items), group.answers(block))
        return tuple(jnp.broadcast_to(term, (*term.shape[:-1], block.answers.shape[-1])) for term in own)

    def own_slopes(group: Group) -> Array:
        slopes, places = group.slopes(values.items), _places(group)
        return each(slopes if places is None else (places * slopes[:, None]).sum(2))

    slopes = [own_slopes(group) for group in groups]
    return Spread(slopes, [terms(group) for group in groups], each(values.latent))


def subjects_at(structure: Structure, latent: Array, block: Block, z: Vectors, states: State = None) -> Subjects:
    """On their courses, without any deviation at a visit. An ODE is solved unless its `states` are given."""
    parts = structure.unpack(latent)
    own = Own(structure.parameters(parts, block.design, z), parts.weights, block.covariates)
    return Subjects(jnp.stack(own.p), structure.traits(own, block, states or structure.states(parts, block, z)))


def _working(structure: Structure, latent: Array, traits: Traits) -> Traits:
    parts = structure.unpack(latent[:, None])
    return parts.scale * (traits + parts.shift)


def _occasion_sds(structure: Structure, latent: Array) -> Float[Array, "occasion 1 subject"]:
    parts = structure.unpack(latent[:, None])
    return parts.occasion * chosen(structure, parts.scale)


def _answers(structure: Structure, params: Spread, block: Block, working: Traits) -> Iterator[tuple[Group, Array]]:
    """The log-probability of each of a group's answers."""
    for group, slopes, terms in zip(_groups(structure, block), params.slopes, params.terms, strict=True):
        if (places := _places(group)) is None:
            eta = (slopes[:, :, None] * working[None]).sum(1)
        else:
            first, *rest = (
                slopes[:, k, None] * jnp.tensordot(places[:, k], working, 1) for k in range(places.shape[1])
            )
            eta = sum(rest, first)
        yield group, jnp.where(block.answers[group.rows] >= 0, group.family.log_density(terms, eta), 0)


def _visits(structure: Structure, params: Spread, block: Block, working: Traits) -> Float[Array, "visit subject"]:
    first, *rest = (log_probs.sum(0) for _, log_probs in _answers(structure, params, block, working))
    return sum(rest, first)


def _parts(structure: Structure, params: Spread, block: Block, working: Traits) -> Float[Array, "part visit subject"]:
    """The same, trait by trait where they are apart."""
    if not structure.is_apart:
        return _visits(structure, params, block, working)[None]
    sums = [jnp.zeros_like(working[0])] * len(working)
    for group, log_probs in _answers(structure, params, block, working):
        for run in group.runs:
            sums[run.traits[0]] += log_probs[run.start - group.start : run.stop - group.start].sum(0)
    return jnp.stack(sums)


def log_probability(
    structure: Structure, params: Spread, block: Block, course: Traits, within: Within | None
) -> tuple[BySubject, Traits, Traits | None]:
    """Of the answers, given the course; and the mean and variance of the traits."""
    working = _working(structure, params.latent, course)
    if within is None:
        return _visits(structure, params, block, working).sum(0), course, None
    given, sds = (params, block), _occasion_sds(structure, params.latent)
    logliks, (mean, square) = visit_logliks(structure, partial(_parts, structure), given, working, sds, within)
    sds = structure.unpack(params.latent[:, None]).occasion
    return logliks, course + lifted(structure, sds * mean), lifted(structure, sds**2 * (square - mean**2))


def log_joint(
    structure: Structure, params: Spread, block: Block, z: Vectors, within: Within | None = None, states: State = None
) -> tuple[BySubject, Subjects]:
    """log p(answers | z) - z'z / 2, and the subjects that these effects make."""
    subjects = subjects_at(structure, params.latent, block, z, states)
    logliks, *moments = log_probability(structure, params, block, subjects.traits, within)
    return logliks - (z * z).sum(0) / 2, Subjects(subjects.parameters, *moments)


def _apart(structure: Structure, params: Spread, block: Block, effects: Vectors) -> tuple[Vectors, Array, Any]:
    """The subject's effects, the visits', and the working traits' deviations that those make."""
    z, own = effects[: len(structure.random)], effects[len(structure.random) :].reshape(-1, *block.times.shape)
    return z, own, lifted(structure, _occasion_sds(structure, params.latent) * own) if structure.occasions else 0


def log_density(structure: Structure, params: Spread, block: Block, effects: Vectors) -> BySubject:
    """The value of `expand`."""
    z, _, deviations = _apart(structure, params, block, effects)
    working = _working(structure, params.latent, subjects_at(structure, params.latent, block, z).traits)
    return _visits(structure, params, block, working + deviations).sum(0) - (effects * effects).sum(0) / 2


def _working_taylor(structure: Structure, latent: Array, block: Block, z: Vectors) -> tuple[Array, Array, Array]:
    """An ODE carries derivatives only in the effects that drive it."""
    count, solved = structure.driving, partial(structure.states, structure.unpack(latent), block)
    terms = taylor(solved, z[:count]) if count else (solved(z),)

    def working(move: Vectors) -> Traits:
        def state(value: Array, first: Array, second: Array) -> Array:
            return value + (move[:count, None] * (first + apply(second, move[:count, None]) / 2)).sum(0)

        states = jax.tree.map(state, *terms) if count else terms[0]
        return _working(structure, latent, subjects_at(structure, latent, block, z + move, states).traits)

    return taylor(working, jnp.zeros_like(z))


@partial(jax.jit, static_argnums=0)  # traced once for the search and for the gradient
def expand(structure: Structure, params: Spread, block: Block, effects: Vectors) -> Expansion:
    """The joint density to second order. Items see a subject only through the trait at a visit, so their derivatives
    are taken in the trait and summed, and only then chained through the trajectory.
    """
    z, own, deviations = _apart(structure, params, block, effects)
    trait, moves, bends = _working_taylor(structure, params.latent, block, z)
    trait += deviations
    value, first, second = taylor(lambda trait: _visits(structure, params, block, trait), trait)
    pulls = (second[None] * moves[:, None]).sum(2)
    hessian = (moves[:, None] * pulls[None] + bends * first[None, None]).sum((2, 3))
    value, gradient = value.sum(0) - (effects * effects).sum(0) / 2, (moves * first[None]).sum((1, 2)) - z
    precision = jnp.eye(len(z))[..., None] - hessian
    if not structure.occasions:
        return Expansion(value, gradient, precision)
    sds = _occasion_sds(structure, params.latent)
    roots = posterior_root(structure, sds, second)
    links = jnp.stack([apply(roots.swapaxes(0, 1), sds * chosen(structure, pull)) for pull in pulls])
    gradient = jnp.concatenate([gradient, (sds * chosen(structure, first) - own).reshape(-1, len(value))])
    precision -= (links[:, None] * links[None]).sum((2, 3))
    return Expansion(value, gradient, precision, Local(trait, first, second), roots, links)
