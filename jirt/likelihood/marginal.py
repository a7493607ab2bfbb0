"""The marginal log-likelihood of a whole study under one rule."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from jirt.data.blocks import Layout
from jirt.errors import ModelError, counted, listing
from jirt.likelihood.adaptive import integrate_adaptively
from jirt.likelihood.grid import integrate_on_grid
from jirt.likelihood.posteriors import Posteriors, Totals
from jirt.likelihood.reduce import reduce_blocks
from jirt.likelihood.rules import Grid, Rule, padded_rule
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats
from jirt.numerics.compiled import program

_adaptive, _on_grid = program(integrate_adaptively), program(integrate_on_grid)


@dataclass(frozen=True)
class Marginal:
    values: Values
    rule: Rule
    totals: Totals
    layout: Layout
    parts: list[Posteriors]

    def by_subject(self, name: str) -> Floats:
        """A field of `Posteriors`, with subjects in the data's order."""
        return self.layout.by_subject([getattr(part, name) for part in self.parts])

    @property
    def traits(self) -> Floats:
        """[moment, trait, row]"""
        return self.layout.by_row([part.traits for part in self.parts])

    @cached_property
    def loglik(self) -> float:
        """NaN if some subject has no mode."""
        total = float(
            sum(part.loglik[: len(own)].sum() for part, own in zip(self.parts, self.layout.subjects, strict=True))
        )
        return total if isinstance(self.rule, Grid) or not self.lost else np.nan

    @cached_property
    def lost(self) -> float:
        return float(
            sum(part.lost[: len(own)].sum() for part, own in zip(self.parts, self.layout.subjects, strict=True))
        )


def finite(problem: Problem, result: Marginal, where: str) -> Marginal:
    """The result, or an error that names the subjects for whom it failed."""
    if np.isfinite(result.loglik):
        return result
    failed = np.flatnonzero((result.by_subject("lost") == 1) | ~np.isfinite(result.by_subject("loglik")))
    raise ModelError(
        f"The likelihood cannot be computed {where} for {counted(len(failed), 'subject')} (first: "
        f"{listing(map(problem.data.subject_name, failed[:3].tolist()))}). Try less extreme values, and give log=True "
        "to parameters of the course that must be positive."
    )


def marginal(problem: Problem, values: Values, rule: Rule, near: Marginal | None = None) -> Marginal:
    """The search for modes starts from those of `near`."""
    structure, layout = problem.structure, problem.layout(isinstance(rule, Grid))
    if isinstance(rule, Grid):
        nodes = *rule.rule(), problem.mean_design
        totals, parts = reduce_blocks(partial(_on_grid, (structure, problem.is_complete), values, nodes), layout.blocks)
    else:
        effects = len(structure.random)
        if near is not None and near.layout is layout:
            starts = [part.centre for part in near.parts]
        else:
            starts = [np.zeros((effects, block.times.shape[1])) for block in layout.blocks]
        integrate = partial(_adaptive, structure, values, padded_rule(rule.nodes, effects))
        totals, parts = reduce_blocks(integrate, layout.blocks, starts)
    return Marginal(values, rule, totals, layout, parts)
