"""Each subject's random effects at a draw of the parameters: those that were sampled, or else drawn given it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jirt.data.blocks import Block
from jirt.likelihood.conditional import Subjects
from jirt.likelihood.grid import effects_on_grid
from jirt.likelihood.marginal import shared_nodes
from jirt.likelihood.reduce import reduce_blocks
from jirt.model.structure import Structure, Values
from jirt.numerics.arrays import Ints
from jirt.numerics.compiled import program
from jirt.sampling.density import by_stack
from jirt.sampling.run import Sample
from jirt.sampling.transport import Quadratic, joint_at_errors

_on_grid = program(effects_on_grid)


def with_effects(sample: Sample) -> Ints:
    """The draws, numbered through the chains, that have effects. Very large samples keep only some."""
    chains, draws = sample.u.shape[:2]
    return np.arange(chains * draws).reshape(chains, draws)[:, :: sample.thinning].ravel()


def subjects_of_draws(sample: Sample, numbers: Ints) -> Iterator[Subjects]:
    problem, shape, target = sample.mode.point.objective.problem, sample.shape, sample.target
    structure, layout = problem.structure, problem.layout(grid=sample.grid is not None)
    for number in numbers.tolist():
        chain, draw = divmod(number, sample.u.shape[1])
        u = sample.u[chain, draw]
        values = shape.space.values(shape.straight(u, target.knees))
        if sample.grid is None:
            errors = by_stack(shape, target, sample.errors[chain, draw // sample.thinning].astype(float))
            stacks = zip(errors, target.stacks, strict=True)
            sampled = [_sampled(structure, values, u - target.mode, *part) for part in stacks]
            parameters, traits = ([own for part in sampled for own in np.asarray(part[k])] for k in (0, 1))
            yield Subjects(layout.by_subject(parameters), layout.by_row(traits))
        else:
            nodes = shared_nodes(problem, replace(sample.grid, nodes=2 * sample.grid.nodes))
            random = np.random.default_rng([sample.plan.seed, number])
            uniforms = [random.random((2, block.times.shape[1])) for block in layout.blocks]
            given = (structure, problem.is_complete), values, nodes
            parts: list[Any] = reduce_blocks(
                lambda *block, given=given: (None, _on_grid(*given, *block)), layout.blocks, uniforms
            )[1]
            levels = problem.subjects_at(values, layout.by_subject(parts))
            yield Subjects(levels, levels[:, problem.study.subject])


@program
def _sampled(structure: Structure, values: Values, u: Array, errors: Array, stack: tuple[Block, Quadratic]) -> Subjects:
    def of_block(errors: Array, block: tuple[Block, Quadratic]) -> Subjects:
        return joint_at_errors(structure, values, u, *block, errors)[1]

    with jax.numpy_rank_promotion("allow"):
        return jax.vmap(of_block)(errors, stack)
