"""An ODE's steps: choosing them, and measuring what their error does to the log-likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Array

from jirt.data.blocks import Block
from jirt.likelihood.conditional import log_probability, spread, subjects_at
from jirt.likelihood.ladder import coarsest, tolerance
from jirt.likelihood.marginal import Marginal, finite, marginal
from jirt.likelihood.occasions import Within
from jirt.likelihood.reduce import reduce_blocks
from jirt.model.probe import Course, refuse_failure
from jirt.model.problem import Problem
from jirt.model.structure import Structure, Values
from jirt.numerics.arrays import Floats
from jirt.numerics.compiled import program

_FIRST, _FINEST = 1e-6, 1e-11  # local tolerances
_WIDE = 2.0  # SDs from the centre, at which a mesh must hold too


def allowed_error(problem: Problem) -> float:
    return tolerance(problem, coarsest(problem)) / 2


def meshed(problem: Problem, values: Values, near: Marginal | None = None, error: float = 0.0) -> Problem:
    """With steps for the subjects' posteriors in `near`, or else their prior; finer if the last had this `error`."""
    events, old = problem.study.events, problem.study.mesh
    if events is None:
        return problem
    local = problem.step_tolerance or _FIRST
    local = max(local * float(np.clip(allowed_error(problem) / 3 / (error + 1e-300), 1e-2, 1)) ** 1.25, _FINEST)
    centre, *others = (_course(problem, values, z, local) for z in _points(problem, near, _WIDE))
    refuse_failure(problem.structure, problem.data, centre.failed, "at these parameters")
    spent = np.fmax.reduce(np.array([course.spent for course in (centre, *others)]))
    # Keeping the old shape saves a compilation.
    mesh = events.divided(spent, problem.study.subject, max(int(old.counts.max()), old.room) if old else 0)
    return replace(problem, study=problem.study._replace(mesh=mesh), step_tolerance=local, _layouts={})


def step_error(problem: Problem, result: Marginal) -> float:
    """Against a far tighter adaptive solution, averaged over points that have each posterior's mean and covariance."""
    if problem.study.mesh is None:
        return 0.0
    layout, values, changes = result.layout, result.values, []
    for z in _points(problem, result, np.sqrt(len(problem.structure.random)))[1:]:
        exact = _course(problem, values, z, problem.step_tolerance / 300).traits

        def change(block: Block, subjects: Any, rows: Any, part: Any, z: Floats = z, exact: Floats = exact) -> Any:
            own = z.take(np.resize(subjects, rows.shape[1]), 1), exact[:, rows]
            return None, _change(problem.structure, values, block, *own, part.local and Within(part.local))

        changes.append(
            layout.by_subject(reduce_blocks(change, layout.blocks, layout.subjects, layout.rows, result.parts)[1])
        )
    mean = np.mean(changes, 0) * problem.weights
    # Errors that cancel in the total still move estimates, by about their root sum of squares in standard errors.
    return float(np.nan_to_num(max(abs(mean.sum()), np.sqrt((mean**2).sum())), nan=np.inf, posinf=np.inf))


def can_refine(problem: Problem) -> bool:
    return problem.step_tolerance > _FINEST


def accurately_meshed(problem: Problem, values: Values) -> tuple[Problem, float]:
    """For the likelihood at given values; and the error that is left."""
    if problem.study.events is None:
        return problem, 0.0
    problem = meshed(problem, values)
    while True:
        result = finite(problem, marginal(problem, values, coarsest(problem)), "at these parameters")
        if (error := step_error(problem, result)) <= allowed_error(problem) or not can_refine(problem):
            return problem, error
        problem = meshed(problem, values, result, error)


def _points(problem: Problem, near: Marginal | None, reach: float) -> list[Floats]:
    """The subjects' effects at their centres, and then either way along each axis of their frames."""
    count, subjects = len(problem.structure.random), problem.study.design.shape[1]
    centre, root = np.zeros((count, subjects)), np.eye(count)[..., None]
    if near is not None:
        centre, root = near.layout.by_subject([part.centre[:count] for part in near.parts]), near.by_subject("root")
    return [centre, *(centre + side * reach * root[:, k] for k in range(count) for side in (-1, 1))]


def _course(problem: Problem, values: Values, z: Floats, local: float) -> Course:
    return problem.follow(problem.subjects_at(values, z), problem.structure.unpack(values.latent).weights, local)


@program
def _change(structure: Structure, values: Values, block: Block, z: Array, exact: Array, within: Any) -> Array:
    params = spread(structure, values, block)
    stepped = subjects_at(structure, params.latent, block, z).traits
    return (
        log_probability(structure, params, block, exact, within)[0]
        - log_probability(structure, params, block, stepped, within)[0]
    )
