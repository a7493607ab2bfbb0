"""The marginal log-likelihood, plus any log prior, as a function of the free coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jirt.inference.penalty import Penalty, penalty
from jirt.inference.scoring import ItemInformation, Scoring, item_information
from jirt.likelihood.marginal import Marginal, differentiated
from jirt.likelihood.posteriors import Totals
from jirt.likelihood.rules import Rule
from jirt.model.prior import Prior
from jirt.model.problem import Problem
from jirt.model.space import Jacobian, Space
from jirt.numerics.arrays import Floats

# Told of each pass over the data: what it was for, and the log-likelihood if that means anything.
Progress = Callable[[str, float | None], None]


@dataclass(frozen=True)
class Objective:
    problem: Problem
    space: Space
    prior: Prior | None
    progress: Progress

    def at(self, x: Floats, rule: Rule, near: "Evaluation | None" = None) -> "Evaluation":
        with np.errstate(all="ignore"):  # a wild step gives NaN, which the optimiser backs away from
            values, jacobian = self.space.linearised(x)
            result, totals = differentiated(self.problem, values, rule, near.marginal if near else None)
            added = penalty(self.prior, self.space, x) if self.prior else None
            gradient = jacobian.pull_back(totals.gradient) + (added.gradient if added else 0)
            gradient = np.where(self.space.free, gradient, 0)
        self.progress(str(rule), result.loglik)
        return Evaluation(self, x, result, totals, jacobian, added, gradient, near.scoring.items if near else None)


@dataclass(frozen=True)
class Evaluation:
    objective: Objective
    x: Floats
    marginal: Marginal
    totals: Totals
    jacobian: Jacobian
    penalty: Penalty | None
    gradient: Floats
    known: ItemInformation | None  # from an earlier point

    @property
    def value(self) -> float:
        return self.marginal.loglik + self.logprior

    @property
    def logprior(self) -> float:
        return self.penalty.density.value if self.penalty else 0.0

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(
            self.objective.space,
            self.x,
            self.marginal.values,
            self.gradient,
            self.jacobian,
            self.totals,
            self._items(),
            self.penalty,
        )

    def _items(self) -> ItemInformation:
        if self.known is not None and self.known.holds_at(self.x):
            return self.known
        return item_information(self.objective.problem, self.objective.space, self.x, self.marginal)
