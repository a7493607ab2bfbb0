"""Draws from each subject's posterior, by a Metropolis chain that proposes from a t distribution round their mode.

The proposal's tails are heavier than the posterior's, so the chain forgets its start at a steady rate.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Subjects, log_joint, spread
from jirt.likelihood.ladder import coarsest
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.occasions import Within
from jirt.likelihood.posteriors import Posteriors
from jirt.likelihood.reduce import reduce_blocks
from jirt.model.problem import Problem
from jirt.model.structure import Structure, Values
from jirt.numerics.arrays import Floats
from jirt.numerics.batched import apply
from jirt.numerics.compiled import program


def plausible_subjects(
    problem: Problem, points: Iterable[Values], random: np.random.Generator, length: int = 4
) -> Iterator[Subjects]:
    """One draw at each of the `points`, with traits by row. The chain's steps are in proportion to `length`."""
    structure, frames = problem.structure, None
    for values in points:
        if frames is None or frames.values is not values:
            frames = finite(
                problem, marginal(problem, values, coarsest(problem), frames, math.inf), "at these parameters"
            )
        yield _drawn(structure, frames, random, length)


def _drawn(structure: Structure, frames: Marginal, random: np.random.Generator, length: int) -> Subjects:
    layout = frames.layout

    def of_block(block: Block, part: Posteriors, own: np.random.Generator) -> tuple[None, Any]:
        size, subjects = part.centre.shape
        steps, freedom = length * (6 + min(size, 20)), 3 + 2 * size
        errors = own.normal(size=(steps, size, subjects)) * np.sqrt(
            freedom / own.chisquare(freedom, (steps, 1, subjects))
        )
        # Proposal densities and acceptance thresholds, as logarithms.
        densities = -(freedom + size) / 2 * np.log1p((errors**2).sum(1) / freedom)
        return None, _chain(
            structure, frames.values, block, part, (errors, densities, -own.exponential(size=densities.shape))
        )

    parts = reduce_blocks(of_block, layout.blocks, frames.parts, random.spawn(len(layout.blocks)))[1]
    return Subjects(layout.by_subject([part[0] for part in parts]), layout.by_row([part[1] for part in parts]))


@program
def _chain(structure: Structure, values: Values, block: Block, frame: Posteriors, proposals: tuple[Floats, ...]) -> Any:
    params, count = spread(structure, values, block), len(structure.random)

    def at(errors: Array) -> tuple[Array, Subjects]:
        within = frame.local and Within(frame.local, errors=errors[count:].reshape(-1, *block.times.shape))
        return log_joint(structure, params, block, frame.centre[:count] + apply(frame.root, errors[:count]), within)

    def step(state: tuple[Array, Array], proposal: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
        errors, density, threshold = proposal
        ratio = at(errors)[0] - density
        is_taken = ratio - state[1] > threshold
        return (jnp.where(is_taken[None], errors, state[0]), jnp.where(is_taken, ratio, state[1])), None

    start = jnp.zeros_like(frame.centre), jnp.full(frame.loglik.shape, -jnp.inf)
    return at(lax.scan(step, start, jax.tree.map(jnp.asarray, proposals))[0][0])[1][:2]
