"""`Fit`: what users hold after fitting."""

import math
import warnings
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs
from jirt.analysis.scores import Moments, effect_table, mixed, trait_table, with_new_data
from jirt.data.table import Data
from jirt.errors import ConvergenceWarning, counted, listing, one_of
from jirt.inference.estimate import Estimate
from jirt.inference.uncertainty import Covariance, Spread, Uncertainty, bounds, intervals, uncertainty
from jirt.items.family import Form
from jirt.likelihood.accuracy import accurate_marginal
from jirt.likelihood.mesh import accurately_meshed
from jirt.model.problem import Problem
from jirt.numerics.arrays import Bools, Floats
from jirt.present import words
from jirt.present.page import Page
from jirt.present.progress import progress_line
from jirt.present.tables import estimate_tables
from jirt.results.base import Derivation, Result, tails

StandardErrors = Literal["information", "sandwich"]
_FOR_BANDS = 1000  # draws from the estimates' normal approximation


class Fit(Result):
    """Made by `jirt.fit`. Standard errors are computed when first needed."""

    def __init__(self, estimate: Estimate) -> None:
        objective = estimate.point.objective
        super().__init__(objective.problem, objective.space, objective.prior)
        self._estimate = estimate
        self.loglik: float = estimate.final.marginal.loglik
        self.logprior: float = estimate.point.logprior
        self.converged: bool = not words.failures(estimate)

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

    def summary(
        self, se: StandardErrors = "information", level: float = 0.95, *, form: Form | None = None
    ) -> pd.DataFrame:
        """Estimates, standard errors and intervals by label. `note` says why a parameter has no interval.

        `form` reports the items' cut-offs as "difficulty" or "intercept", whichever form was fitted.
        """
        tails(level)
        labels, space, reasons = self._labels, self._space, self._reasons
        values, spread, changed = self._values, self._spread, np.zeros(len(labels.names), bool)
        if form is not None:
            values, jacobian = space.reported(self._estimate.point.x, self._in_form(form))
            spread, changed = self._uncertainty.of(values, jacobian), np.not_equal(labels.names_in(form), labels.names)
            # A converted cut-off depends on the slope too, unless it is 0.
            mixes = changed & (values != 0)
            slope = np.arange(len(mixes))
            slope[mixes] = labels.leads[slope[mixes] // labels.width]
            reasons = {
                why: (np.logical_and if why == "fixed" else np.logical_or)(own, own[slope])
                for why, own in reasons.items()
            }
        variances = spread.covariances[one_of("se", se, *spread.covariances)].variances()
        errors = np.sqrt(np.select(list(reasons.values()), [0, np.nan, np.nan], variances))
        plain = changed | space.limits.gap
        limits = np.where(plain, -np.inf, space.limits.lower), np.where(plain, np.inf, space.limits.upper)
        lower, upper = intervals(*limits, values, errors, level)
        note = np.select(list(reasons.values()), list(reasons), "")
        columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper, "note": note}
        return pd.DataFrame({name: column[labels.shown] for name, column in columns.items()}, self._index(form))

    def derive(self, function: Derivation, level: float = 0.95, *, se: StandardErrors = "information") -> pd.DataFrame:
        """`function(params)` with standard errors by the delta method. It returns a number, or a dict or Series."""
        covariance, values = self._covariance(se), self._values
        at = self._derived(function, values[None]).iloc[0]
        steps = 1e-4 * np.where(self._unknown, np.abs(values) + 1e-300, np.sqrt(covariance.variances()))
        slopes = np.zeros((len(values), len(at)))
        for slot in np.intersect1d(np.flatnonzero(self._space.estimated & (steps > 0)), self._labels.shown):
            moved = values + np.outer([-1, 1], steps * (np.arange(len(values)) == slot))
            slopes[slot] = np.diff(self._derived(function, moved), axis=0)[0] / (2 * steps[slot])
        errors = np.where(slopes[self._unknown].any(0), np.nan, np.sqrt(covariance.along(slopes)))
        lower, upper = (at + NormalDist().inv_cdf(tail) * errors for tail in tails(level))
        return pd.DataFrame({"estimate": at, "se": errors, "lower": lower, "upper": upper})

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

    def _page(self, se: StandardErrors = "information") -> Page:
        criteria = f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, " * (self._prior is None)
        curvature = "observed information" if self._prior is None else "curvature of the log posterior"
        facts = [
            ("Log-likelihood", f"{self.loglik:.4f} ({criteria}{counted(self.n_parameters, 'free parameter')})"),
            ("Log prior", f"{self.logprior:.4f}" * (self._prior is not None)),
            ("Integration", self.integration),
            ("Networks", words.networks(self._estimate)),
            ("ODE solver", words.solver(self._estimate)),
            ("Standard errors", curvature if se == "information" else "sandwich"),
        ]
        title = f"jirt fit{' (MAP)' * (self._prior is not None)}: {'converged' if self.converged else 'NOT CONVERGED'}"
        return Page(title, self._facts() + facts, estimate_tables(self._problem, self.summary(se)), self.notes)

    @cached_property
    def _values(self) -> Floats:
        return self._space.reported(self._estimate.point.x)[0]

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        with progress_line() as progress:
            return uncertainty(self._estimate, progress)

    @cached_property
    def _spread(self) -> Spread:
        return self._uncertainty.of(*self._space.reported(self._estimate.point.x))

    @cached_property
    def _beliefs(self) -> Beliefs:
        point, unknown = self._estimate.point, self._labels.item_rows(self._unknown)
        with np.errstate(all="ignore"):
            draws = self._space.values(point.x + self._uncertainty.moves(_FOR_BANDS, np.random.default_rng(0)))
        # An asymptote or a dispersion at its limit is as good as fixed there.
        return Beliefs(
            draws,
            point.marginal.values,
            (unknown & ~self._labels.item_rows(self._labels.of_role("shape") & self._reasons["on a bound"])).any(1),
            bool(self._reasons["not determined"][self._labels.shown[self._labels.shown >= self._labels.edge]].any()),
        )

    @cached_property
    def _reasons(self) -> dict[str, Bools]:
        limits = bounds(self._estimate.point)
        bound = limits.steep | limits.edge
        return {
            "fixed": ~self._space.estimated,
            "on a bound": bound,
            "not determined": self._spread.singular & self._space.estimated & ~bound,
        }

    @property
    def _unknown(self) -> Bools:
        return self._reasons["on a bound"] | self._reasons["not determined"]

    def _covariance(self, se: StandardErrors) -> Covariance:
        return self._spread.covariances[one_of("se", se, *self._spread.covariances)]

    def _posteriors(self, data: Data | None) -> tuple[Problem, Moments]:
        """Always by an accurate rule: one node has no spread to give a standard error."""
        final = self._estimate.final
        if data is None and self._estimate.move is not None and math.isfinite(final.error):
            return self._problem, mixed([final.marginal])
        problem = self._problem if data is None else with_new_data(self._problem, data)
        problem, error = (problem, 0.0) if data is None else accurately_meshed(problem, final.marginal.values)
        settled = accurate_marginal(problem, final.marginal.values)
        for message in words.inaccuracy(problem, settled) + words.coarse_steps(problem, error):
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return problem, mixed([settled.marginal])
