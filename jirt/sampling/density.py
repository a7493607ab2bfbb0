"""The log posterior density at the sampler's position, with the trait integrated out or the effects included."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.likelihood.grid import SharedNodes, logliks_on_grid
from jirt.likelihood.reduce import sum_blocks
from jirt.model.prior import Densities, Prior, log_density
from jirt.model.problem import Problem
from jirt.model.space import Space
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray, Ints
from jirt.sampling.metric import Whitening
from jirt.sampling.straight import Straight
from jirt.sampling.transport import Quadratic, joint_at_errors


class Shape:
    """All that compiled programs take as constant. Equal shapes share them, as between studies of one design."""

    def __init__(self, problem: Problem, space: Space, prior: Prior) -> None:
        self.space, self.prior, self.straight = space, prior, Straight(space, prior)
        self.structure, self.is_complete = problem.structure, problem.is_complete
        self.free: Ints = np.flatnonzero(space.free[: -space.labels.tail])
        labels, constants = space.labels, map(space.labels.constants, self.structure.groups)
        arrays: tuple[Any, ...] = (
            labels.sizes,
            labels.centres,
            labels.units,
            *constants,
            space.pinned,
            *space.limits,
            prior.weak,
        )
        arrays += tuple(part for part in problem.networks if part is not None)
        self._key = self.structure, self.is_complete, prior.places, *(array.tobytes() for array in arrays)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._key == other._key


class Target(NamedTuple):
    whitening: Whitening
    mode: AnyArray  # in straight coordinates
    knees: AnyArray
    densities: Densities
    grid: SharedNodes | None  # None if the effects are sampled
    stacks: list[tuple[Block, Any]]  # blocks of one shape, with their subjects' weights on a grid or else `Quadratic`s


def log_posterior(shape: Shape, target: Target, position: Float[Array, " dimension"]) -> Array:
    u = target.whitening(position[: len(shape.free)])
    values, log_prior = _values_and_prior(shape, target, u)
    if (grid := target.grid) is not None:

        def integrated(values: Values, _: None, fixed: tuple[Block, Array]) -> Array:
            return fixed[1] @ logliks_on_grid((shape.structure, shape.is_complete), values, grid, fixed[0])

        return log_prior + sum(sum_blocks(integrated, values, None, stack) for stack in target.stacks)

    def with_effects(shared: tuple[Values, Array], errors: Array, fixed: tuple[Block, Quadratic]) -> Array:
        return joint_at_errors(shape.structure, *shared, *fixed, errors)[0]

    pairs = zip(by_stack(shape, target, position[len(shape.free) :]), target.stacks, strict=True)
    return log_prior + sum(
        sum_blocks(with_effects, (values, u - target.mode), errors, stack) for errors, stack in pairs
    )


def error_shapes(shape: Shape, target: Target) -> list[tuple[int, int, int]]:
    """For each stack, [block, effect, subject]."""
    effects, occasions = len(shape.structure.random), len(shape.structure.occasions)
    sizes = (blocks.times.shape for blocks, _ in target.stacks)
    return [(count, effects + occasions * visits, subjects) for count, visits, subjects in sizes]


def by_stack(shape: Shape, target: Target, errors: AnyArray) -> list[AnyArray]:
    shapes = error_shapes(shape, target)
    ends = np.cumsum([0, *map(np.prod, shapes)])
    return [errors[start:stop].reshape(own) for start, stop, own in zip(ends, ends[1:], shapes, strict=False)]


def _values_and_prior(shape: Shape, target: Target, u: Array) -> tuple[Values, Array]:
    """The prior includes the volume of the map from u to the keyed quantities."""
    space, labels = shape.space, shape.space.labels

    def keyed_at(u: Array) -> tuple[Array, Values]:
        x = shape.straight(u, target.knees)
        items, latent = space.labelled(x)
        return jnp.concatenate([shape.prior.keyed(items).ravel(), latent]), space.values(x)

    # Items do not depend on each other, nor means and SDs, so a few tangents give every derivative that matters.
    colours = np.append(np.arange(labels.edge) % labels.width, np.zeros(len(u) - labels.edge, int))
    colours[labels.correlations] = np.arange(len(labels.correlations))
    free, estimated = space.free[: -labels.tail], space.estimated
    tangents = (colours == np.arange(colours.max() + 1)[:, None]) & np.append(free, np.zeros(labels.tail, bool))
    keyed, slopes, values = jax.vmap(lambda t: jax.jvp(keyed_at, (u,), (t,), has_aux=True), out_axes=(None, 0, None))(
        tangents.astype(float)
    )
    # A quantity depends only on its own coordinate and those before, unless a later cut-off of its item is pinned.
    tangled = labels.item_rows(labels.cuts & ~estimated)[:, labels.dimensions + 1 :].any(1)
    simple = free & np.append(np.repeat(~tangled, labels.width), free[labels.edge :])
    diagonal = jnp.where(tangents[:, : -labels.tail], slopes, 0).sum(0)
    volume = jnp.log(jnp.abs(jnp.where(simple, diagonal, 1))).sum()
    if tangled.any():
        moved, moving = (np.argsort(~labels.item_rows(mask)[tangled], kind="stable") for mask in (estimated, free))
        slots = np.flatnonzero(tangled)[:, None] * labels.width + moved
        inside = estimated[slots][:, :, None] & estimated[slots][:, None]
        matrices = jnp.where(inside, slopes[moving[:, None], slots[:, :, None]], np.eye(labels.width))
        volume += jnp.linalg.slogdet(matrices)[1].sum()
    return values, log_density(shape.prior.places, target.densities, keyed) + volume
