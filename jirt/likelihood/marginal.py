"""The marginal log-likelihood of a whole study under one rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np

from jirt.data.blocks import Layout
from jirt.errors import ModelError, counted, listing
from jirt.likelihood.adaptive import integrate_adaptively
from jirt.likelihood.grid import SharedNodes, integrate_on_grid
from jirt.likelihood.posteriors import Posteriors, Totals
from jirt.likelihood.quasi import random_turns
from jirt.likelihood.reduce import over_blocks
from jirt.likelihood.rules import Grid, OwnRule, Quasi, Rule, evaluations, padded_rule, solutions
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Bools, Floats

_adaptive, _on_grid = over_blocks(integrate_adaptively), over_blocks(integrate_on_grid)
_turns = lru_cache(maxsize=256)(random_turns)
_WORTH_A_PROGRAM = 5e8  # answers times nodes, from which leaving out the gradient repays a compilation


def _without_gradient(integrate: Callable[..., tuple[Totals, Posteriors]]) -> Callable[..., Any]:
    return over_blocks(lambda *arguments: (None, integrate(*arguments)[1]))


_adaptive_value, _grid_value = _without_gradient(integrate_adaptively), _without_gradient(integrate_on_grid)


@dataclass(frozen=True)
class Marginal:
    values: Values
    rule: Rule
    layout: Layout
    held: list[Posteriors]  # by block, where they were computed

    @property
    def parts(self) -> list[Posteriors]:
        return self._fetched(self.held)

    def field(self, name: str) -> list[Floats]:
        """One field of the parts. The others stay on their devices."""
        return self._fetched([getattr(part, name) for part in self.held])

    def _fetched(self, arrays: list[Any]) -> list[Any]:
        return arrays if self.layout.place.is_home else jax.device_get(arrays)

    def by_subject(self, name: str) -> Floats:
        """A field of `Posteriors`, with subjects in the data's order."""
        return self.layout.by_subject(self.field(name))

    @property
    def traits(self) -> Floats:
        """[moment, trait, row]"""
        return self.layout.by_row(self.field("traits"))

    @cached_property
    def loglik(self) -> float:
        """NaN if some subject has no mode."""
        return self._total("loglik") if isinstance(self.rule, Grid) or not self.lost else np.nan

    @cached_property
    def lost(self) -> float:
        return self._total("lost")

    def _total(self, name: str) -> float:
        pairs = zip(self.field(name), self.layout.subjects, strict=True)
        return float(sum(part[: len(subjects)].sum() for part, subjects in pairs))

    def only(self, subjects: Bools) -> "Marginal":
        layout, parts = self.layout.packed(subjects, self.parts)
        return Marginal(self.values, self.rule, layout, parts)

    def of_blocks(self, chosen: list[int]) -> "Marginal":
        return Marginal(self.values, self.rule, self.layout.of_blocks(chosen), [self.held[k] for k in chosen])


def differentiated(problem: Problem, values: Values, rule: Rule, near: Marginal | None) -> tuple[Marginal, Totals]:
    """The search for modes starts from those of `near`."""
    if not isinstance(rule, Grid):
        return _adaptively(_adaptive, problem, values, rule, near)
    return _on_shared_nodes(_on_grid, problem, values, rule)


def marginal(problem: Problem, values: Values, rule: Rule, near: Marginal | None = None, passes: float = 1) -> Marginal:
    """`passes` is how many such calls there will be. With 0, no program is compiled that a fit has not."""
    if isinstance(rule, Grid) and passes:
        return _on_shared_nodes(_grid_value, problem, values, rule)[0]
    if not isinstance(rule, Grid) and passes * work(problem, rule) > _WORTH_A_PROGRAM:
        return _adaptively(_adaptive_value, problem, values, rule, near)[0]
    return differentiated(problem, values, rule, near)[0]


def shared_nodes(problem: Problem, grid: Grid) -> SharedNodes:
    return SharedNodes(*grid.axes(problem.structure), problem.mean_design)


def work(problem: Problem, rule: OwnRule) -> int:
    """In answers at one node. A step of an ODE costs about as much as five, and a weight at a visit as a third."""
    study, structure = problem.study, problem.structure
    steps = int(study.mesh.counts.sum()) if study.mesh else 0
    networks = len(study.times) * len(problem.labels.weights) // 3 * rule.size(len(structure.random))
    return study.answers.size * evaluations(rule, structure) + networks + 5 * steps * solutions(rule, structure)


def _on_shared_nodes(integrate: Any, problem: Problem, values: Values, rule: Grid) -> tuple[Marginal, Totals]:
    layout, setting = problem.layout(grid=True), (problem.structure, problem.is_complete)
    totals, parts = integrate(layout.place, setting, (values, shared_nodes(problem, rule)), layout.blocks)
    return Marginal(values, rule, layout, parts), totals


def _adaptively(
    integrate: Any, problem: Problem, values: Values, rule: OwnRule, near: Marginal | None
) -> tuple[Marginal, Totals]:
    effects = len(problem.structure.random)
    if near is not None and not isinstance(near.rule, Grid):
        layout, starts = near.layout, [part.centre for part in near.held]
    else:
        layout = problem.layout(grid=False)
        shapes, occasions = (block.times.shape for block in layout.blocks), len(problem.structure.occasions)
        starts = [np.zeros((effects + occasions * visits, subjects)) for visits, subjects in shapes]
    shared = values, padded_rule(rule, problem.structure)
    turns = [
        _turns(effects, block.times.shape[1], int(subjects[0]) if rule.turned else None)
        if isinstance(rule, Quasi)
        else None
        for block, subjects in zip(layout.blocks, layout.subjects, strict=True)
    ]
    totals, parts = integrate(layout.place, problem.structure, shared, layout.blocks, starts, turns)
    return Marginal(values, rule, layout, parts), totals


def finite(problem: Problem, result: Marginal, where: str) -> Marginal:
    """The result, or an error that names the subjects for whom it failed."""
    if np.isfinite(result.loglik):
        return result
    wrong = [(part.lost == 1) | ~np.isfinite(part.loglik) for part in result.parts]
    failed = np.flatnonzero(result.layout.by_subject(wrong, np.zeros(len(problem.weights))))
    stiff = " If the ODE has very fast rates, pass stiff=True." * bool(problem.study.mesh)
    raise ModelError(
        f"The likelihood cannot be computed {where} for {counted(len(failed), 'subject')} (first: "
        f"{listing(map(problem.data.subject_name, failed[:3].tolist()))}). Try less extreme values, and give log=True "
        f"to parameters of the course that must be positive.{stiff}"
    )
