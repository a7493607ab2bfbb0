"""`Assumed`: a model at parameters that were given, not estimated."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs, as_draws
from jirt.data.table import Data
from jirt.likelihood.accuracy import Settled, accurate_marginal
from jirt.likelihood.ladder import first_rule
from jirt.likelihood.mesh import accurately_meshed
from jirt.likelihood.rules import Rule
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.problem import join, values_of
from jirt.model.space import Space
from jirt.numerics.arrays import Floats
from jirt.present import words
from jirt.present.page import Page
from jirt.present.tables import estimate_tables
from jirt.results.base import Kept
from jirt.results.report import Reported

_COPIES = 64  # predictions take fresh random effects for each draw of the parameters


class Assumed(Reported):
    """Made by `model.at(params, data)`. Its parameters count as known exactly."""

    def __init__(self, model: Model, params: Any, data: Data) -> None:
        problem = join(model, data, given := Given(params, "params"))
        self._given = problem.completed(given)
        problem, self._step_error = accurately_meshed(problem, values_of(problem.labels, self._given))
        super().__init__(problem, Space(problem.labels, self._given), None)

    @cached_property
    def loglik(self) -> float:
        return self._settled.marginal.loglik

    @cached_property
    def notes(self) -> list[str]:
        """What needs attention."""
        problem = self._problem
        errors = [*words.inaccuracy(problem, self._settled), *words.coarse_steps(problem, self._step_error)]
        return [*errors, *words.data_notes(problem)]

    def summary(self) -> pd.DataFrame:
        values = self._values[self._labels.shown]
        columns = {"estimate": values, "se": 0.0, "lower": values, "upper": values, "note": "fixed"}
        return pd.DataFrame(columns, self._index())

    @cached_property
    def _values(self) -> Floats:
        return np.nan_to_num(self._given)

    @cached_property
    def _settled(self) -> Settled:
        return accurate_marginal(self._problem, self._point)

    @cached_property
    def _beliefs(self) -> Beliefs:
        return Beliefs(as_draws([self._point] * _COPIES), self._point, np.zeros(len(self._labels.items), bool))

    @property
    def _own_rule(self) -> Rule:
        return first_rule(self._problem, self._point)

    def _method_facts(self) -> list[tuple[str, str]]:
        return [("Log-likelihood", f"{self.loglik:.4f}")]

    def _page(self) -> Page:
        facts = [fact for fact in self._facts if fact[0] != "Fixed"]
        return Page("jirt model at given values", facts, estimate_tables(self._problem, self.summary()), self.notes)

    def _kept(self) -> Kept:
        return super()._kept() | {"loglik": self.loglik, "notes": self.notes}

    def _restore(self, kept: Kept) -> None:
        super()._restore(kept)
        vars(self).update(loglik=kept["loglik"], notes=kept["notes"])
