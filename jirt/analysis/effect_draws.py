"""Draws of subjects' effects from the population or given their answers, and the courses that they make."""

from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Array
lazy from scipy.special import ndtri
lazy from scipy.stats import qmc

from jirt.data.blocks import Block
from jirt.latent.path import Own
from jirt.likelihood.conditional import log_joint, spread
from jirt.likelihood.ladder import coarsest
from jirt.likelihood.marginal import Marginal, marginal
from jirt.likelihood.occasions import Within
from jirt.likelihood.posteriors import Posteriors
from jirt.likelihood.reduce import reduce_blocks
from jirt.likelihood.rules import Quadrature, padded_rule
from jirt.model.probe import solved
from jirt.model.problem import Problem
from jirt.model.structure import Structure, Values
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.compiled import program

AT_ONCE = 32  # draws
_TOLERANCE = 1e-7  # of an ODE's steps


def normal_points(count: int, size: int, seed: int) -> Floats:
    """[draw, dimension]: scrambled Sobol points in opposite pairs."""
    half = ndtri(qmc.Sobol(size, rng=seed).random_base2((count // 2 - 1).bit_length())[: count // 2].clip(1e-10))
    return np.stack([half, -half], 1).reshape(count, size)


@np.errstate(invalid="ignore")
def given_answers(
    problem: Problem, values: Values, points: Floats, near: Marginal | None
) -> tuple[Floats, Floats, Marginal]:
    """Effects [draw, effect, subject] with importance weights, from `points` in each subject's slightly widened frame.
    The weights are NaN for a subject with no mode.
    """
    structure, count = problem.structure, len(problem.structure.random)
    frames = marginal(problem, values, coarsest(problem), near)
    wide, nodes = (
        points * (1 + 0.35 / np.sqrt(count)),
        padded_rule(Quadrature(3), structure).visits if structure.occasions else None,
    )

    def of_block(block: Block, part: Posteriors) -> tuple[None, Floats]:
        effects, within = (
            part.centre[:count] + np.einsum("ijs,nj->nis", part.root, wide),
            part.local and Within(part.local, nodes),
        )
        joint = np.concatenate([_joint(structure, values, block, some, within) for some in _in_turn(effects)])
        return None, np.concatenate([effects, joint[:, None]], 1)

    both = frames.layout.by_subject(reduce_blocks(of_block, frames.layout.blocks, frames.parts)[1])
    log_weights = np.nan_to_num(both[:, -1], nan=-np.inf) + (points**2).sum(1, keepdims=True) / 2
    weights = np.exp(log_weights - log_weights.max(0))
    return both[:, :-1], np.where(frames.by_subject("lost") == 0, weights / weights.sum(0), np.nan), frames


def courses(problem: Problem, values: Values, effects: Floats) -> Floats:
    """[draw, trait, row], from effects shaped [draw, effect, subject]."""
    layout = problem.layout(grid=False)

    def of_block(block: Block, subjects: Ints) -> tuple[None, Floats]:
        own, block = effects.take(np.resize(subjects, block.times.shape[1]), 2), block._replace(mesh=None)
        return None, np.concatenate([_courses(problem.structure, values.latent, block, some) for some in _in_turn(own)])

    return layout.by_row(reduce_blocks(of_block, layout.blocks, layout.subjects)[1])


def _in_turn(effects: Floats) -> list[Floats]:
    return np.split(effects, range(AT_ONCE, len(effects), AT_ONCE))


@program
def _joint(structure: Structure, values: Values, block: Block, effects: Array, within: Any) -> Array:
    params = spread(structure, values, block)
    return lax.map(lambda z: log_joint(structure, params, block, z, within)[0], effects)


@program
def _courses(structure: Structure, latent: Array, block: Block, effects: Array) -> Array:
    parts = structure.unpack(jax.numpy.broadcast_to(latent[:, None], (len(latent), effects.shape[-1])))

    def at(z: Array) -> Array:
        own = Own(structure.parameters(parts, block.design, z), parts.weights, block.covariates)
        return solved(structure, own, block, jax.numpy.asarray(_TOLERANCE))[0]

    return jax.vmap(at)(effects)
