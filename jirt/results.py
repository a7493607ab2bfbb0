"""`Fit`: what users hold after fitting."""

import math
import warnings
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from jirt.analysis.scores import effect_table, trait_table, with_new_data
from jirt.data.table import Data
from jirt.errors import ConvergenceWarning, ModelError, counted, listing
from jirt.inference.estimate import Estimate
from jirt.inference.uncertainty import Covariance, Uncertainty, bounds, intervals, uncertainty
from jirt.likelihood.accuracy import accurate_marginal
from jirt.likelihood.marginal import Marginal
from jirt.model.given import coding_attrs
from jirt.model.problem import Problem
from jirt.numerics.arrays import Bools, Floats
from jirt.present import words
from jirt.present.page import Page
from jirt.present.progress import progress_line
from jirt.present.tables import estimate_tables

StandardErrors = Literal["information", "sandwich"]


class Fit:
    """Made by `jirt.fit`. Standard errors are computed when first needed."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._space = estimate, estimate.point.objective.space
        self._problem = problem = estimate.point.objective.problem
        self._labels = problem.labels
        self.model, self.data = problem.model, problem.data
        self.loglik: float = estimate.final.marginal.loglik
        self.converged: bool = not words.failures(estimate)
        self.n_parameters: int = int(self._space.estimated.sum())
        self.n_subjects: int = int(np.count_nonzero(problem.answers_by_subject))
        self.n_answers: int = int(problem.counts.sum())

    @property
    def params(self) -> "pd.Series[float]":
        """Every parameter by label, fixed ones included."""
        params = pd.Series(self._values[self._labels.shown], self._index(), name="estimate")
        params.attrs = coding_attrs(self._problem.encoding.items, self._problem.encoding.levels)
        return params

    @property
    def item_params(self) -> "pd.Series[float]":
        return self.params[self._labels.shown < self._labels.edge]

    @property
    def aic(self) -> float:
        return -2 * self.loglik + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """With n the number of subjects."""
        return -2 * self.loglik + math.log(self.n_subjects) * self.n_parameters

    @property
    def bic_answers(self) -> float:
        """With n the number of answers, as in Pumas."""
        return -2 * self.loglik + math.log(self.n_answers) * self.n_parameters

    @property
    def integration(self) -> str:
        """The rule, and the error that was measured."""
        return words.integration(self._estimate)

    @property
    def notes(self) -> list[str]:
        """What needs attention. This needs the standard errors."""
        singular = words.singularity(self._labels.named(self._reasons["not determined"]))
        return [*words.failures(self._estimate), *singular, *words.cautions(self._estimate, self._values)]

    def summary(self, se: StandardErrors = "information", level: float = 0.95) -> pd.DataFrame:
        """Estimates, standard errors and intervals by label. `note` says why a parameter has no interval."""
        if not 0 < level < 1:
            raise ModelError(f"level={level} must lie between 0 and 1, as in 0.95.")
        errors = np.sqrt(
            np.select([self._unknown, self._space.estimated], [np.nan, self._covariance(se).variances()], 0)
        )
        lower, upper = intervals(self._labels, self._values, errors, level)
        note = np.select(list(self._reasons.values()), list(self._reasons), "")
        columns = {"estimate": self._values, "se": errors, "lower": lower, "upper": upper, "note": note}
        return pd.DataFrame({name: column[self._labels.shown] for name, column in columns.items()}, self._index())

    def cov(self, se: StandardErrors = "information") -> pd.DataFrame:
        """The covariance matrix of the estimated parameters."""
        matrix = self._covariance(se).dense()
        if self._unknown.any():
            names = listing(self._labels.named(self._unknown))
            warnings.warn(f"The covariances of {names} are NaN; fit.notes says why.", ConvergenceWarning, stacklevel=2)
            matrix[self._unknown] = matrix[:, self._unknown] = np.nan
        free = self._space.estimated[self._labels.shown]
        slots, index = self._labels.shown[free], self._index()[free]
        return pd.DataFrame(matrix[np.ix_(slots, slots)], index, index)

    def scores(self, data: Data | None = None) -> pd.DataFrame:
        """The trait's posterior mean (EAP) and SD at each visit, given all the subject's answers."""
        return trait_table(*self._posteriors(data))

    def effects(self, data: Data | None = None) -> pd.DataFrame:
        """The posterior mean and SD of each subject's own parameters, such as their baseline and slope."""
        return effect_table(*self._posteriors(data))

    def describe(self, se: StandardErrors = "information") -> str:
        """What `print` shows, with a choice of standard errors."""
        return self._page(se).text()

    def __repr__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        return self._page("information").html()

    def _page(self, se: StandardErrors) -> Page:
        problem, visits = self._problem, len(self.data.subject)
        sizes = [
            (self.n_subjects, "subject"),
            *[(visits, "visit")] * (self.data.time is not None),
            (self.n_answers, "answer"),
        ]
        criteria = f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, {counted(self.n_parameters, 'free parameter')}"
        facts = [
            ("Data", ", ".join(counted(*size) for size in sizes)),
            ("Items", words.items(problem)),
            ("Trait", words.trait(problem)),
            ("Fixed", words.constraints(problem, self._space)),
            ("Log-likelihood", f"{self.loglik:.4f} ({criteria})"),
            ("Integration", self.integration),
            ("Standard errors", "observed information" if se == "information" else "sandwich"),
        ]
        title = f"jirt fit: {'converged' if self.converged else 'NOT CONVERGED'}"
        return Page(title, [fact for fact in facts if fact[1]], estimate_tables(problem, self.summary(se)), self.notes)

    def _index(self) -> "pd.Index[str]":
        return pd.Index(list(self._labels.slots), name="parameter")

    @cached_property
    def _values(self) -> Floats:
        return self._space.reported(self._estimate.point.x)[0]

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        with progress_line() as progress:
            return uncertainty(self._estimate, progress)

    @cached_property
    def _reasons(self) -> dict[str, Bools]:
        limits = bounds(self._estimate.point)
        bound = limits.steep | limits.edge
        return {
            "fixed": ~self._space.estimated,
            "on a bound": bound,
            "not determined": self._uncertainty.singular & ~bound,
        }

    @property
    def _unknown(self) -> Bools:
        return self._reasons["on a bound"] | self._reasons["not determined"]

    def _covariance(self, se: StandardErrors) -> Covariance:
        if se not in ("information", "sandwich"):
            raise ModelError(f'se={se!r} is not known. Use "information" or "sandwich".')
        return self._uncertainty.covariances[se]

    def _posteriors(self, data: Data | None) -> tuple[Problem, Marginal]:
        """Always by an accurate rule: one node has no spread to give a standard error."""
        final = self._estimate.final
        if data is None and self._estimate.move is not None and math.isfinite(final.error):
            return self._problem, final.marginal
        problem = self._problem if data is None else with_new_data(self._problem, data)
        settled = accurate_marginal(problem, final.marginal.values)
        for message in words.inaccuracy(problem, settled):
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return problem, settled.marginal
