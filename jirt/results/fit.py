"""`Fit`: what users hold after fitting."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs, as_draws
from jirt.errors import ConvergenceWarning, counted, listing, one_of
from jirt.inference.estimate import Estimate
from jirt.inference.objective import Evaluation
from jirt.inference.uncertainty import Covariance, Spread, Uncertainty, bounds, intervals, is_out_of_reach, uncertainty
from jirt.items.family import Form
from jirt.likelihood.rules import Rule
from jirt.model.labels import Labels
from jirt.model.problem import Problem, pinned_values
from jirt.numerics.arrays import AnyArray, Bools, Floats
from jirt.numerics.hosts import rank
from jirt.present import words
from jirt.present.page import Page
from jirt.present.progress import progress_line
from jirt.present.tables import estimate_tables
from jirt.results.base import Derivation, Kept, tails
from jirt.results.report import Reported
from jirt.storage.covariances import covariance_record, recorded_covariance

StandardErrors = Literal["information", "sandwich"] | None  # by default the first, but with sampling weights the second
_PLAIN = ("loglik", "logprior", "converged", "integration", "notes")
_FOR_BANDS = 1000  # draws from the estimates' normal approximation


class Fit(Reported):
    """Made by `jirt.fit`. Standard errors are computed when first needed."""

    def __init__(self, estimate: Estimate, whole: Problem | None = None) -> None:
        """The `whole` study is given if the estimate is from its distinct patterns."""
        objective = estimate.point.objective
        problem = objective.problem if whole is None else replace(whole, rotation=objective.problem.rotation)
        super().__init__(problem, objective.space, objective.prior)
        self._estimate, self._is_map = estimate, objective.prior is not None
        self.loglik: float = estimate.final.marginal.loglik
        self.logprior: float = estimate.point.logprior
        self._ran_on = words.place(objective.problem.place, rank()[1])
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

    @cached_property
    def integration(self) -> str:
        """The rule, and the error that was measured."""
        return words.integration(self._estimate)

    @cached_property
    def notes(self) -> list[str]:
        """What needs attention. This needs the standard errors."""
        singular = words.singularity(self._labels.named(self._reasons["not determined"]))
        if is_out_of_reach(self._estimate):
            singular = [words.NO_ERRORS]
        return [*words.failures(self._estimate), *singular, *words.cautions(self._estimate, self._values)]

    def summary(self, se: StandardErrors = None, level: float = 0.95, *, form: Form | None = None) -> pd.DataFrame:
        """Estimates, standard errors and intervals by label. `note` says why a parameter has no interval.

        `form` reports the items' cut-offs as "difficulty" or "intercept", whichever form was fitted.
        """
        tails(level)
        labels, reasons, values, covariance = self._labels, self._reasons, self._values, self._covariance(se)
        changed = np.zeros(len(labels.names), bool)
        if form is not None:
            values, covariance = _converted(self._in_form(form), labels, values, covariance)
            changed = np.not_equal(labels.names_in(form), labels.names)
            # A converted cut-off depends on the slope too, unless it is 0.
            mixes = changed & (values != 0)
            slope = np.arange(len(mixes))
            slope[mixes] = labels.leads[slope[mixes] // labels.width]
            reasons = {
                why: (np.logical_and if why == "fixed" else np.logical_or)(own, own[slope])
                for why, own in reasons.items()
            }
        errors = np.sqrt(np.select(list(reasons.values()), [0, np.nan, np.nan], covariance.variances()))
        limits = np.where(changed, [[-np.inf], [np.inf]], self._limits)
        lower, upper = intervals(limits[0], limits[1], values, errors, level)
        note = np.select(list(reasons.values()), list(reasons), "")
        columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper, "note": note}
        return pd.DataFrame({name: column[labels.shown] for name, column in columns.items()}, self._index(form))

    def derive(self, function: Derivation, level: float = 0.95, *, se: StandardErrors = None) -> pd.DataFrame:
        """`function(params)` with standard errors by the delta method. It returns a number, or a dict or Series."""
        covariance, values = self._covariance(se), self._values
        at = self._derived(function, values[None]).iloc[0]
        steps = 1e-4 * np.where(self._unknown, np.abs(values) + 1e-300, np.sqrt(covariance.variances()))
        slopes = np.zeros((len(values), len(at)))
        for slot in np.intersect1d(np.flatnonzero(self._estimated & (steps > 0)), self._labels.shown):
            moved = values + np.outer([-1, 1], steps * (np.arange(len(values)) == slot))
            slopes[slot] = np.diff(self._derived(function, moved), axis=0)[0] / (2 * steps[slot])
        errors = np.where(slopes[self._unknown].any(0), np.nan, np.sqrt(covariance.along(slopes)))
        lower, upper = (at + NormalDist().inv_cdf(tail) * errors for tail in tails(level))
        return pd.DataFrame({"estimate": at, "se": errors, "lower": lower, "upper": upper})

    def cov(self, se: StandardErrors = None) -> pd.DataFrame:
        """The covariance matrix of the estimated parameters."""
        matrix = self._covariance(se).dense()
        if self._unknown.any():
            names = listing(self._labels.named(self._unknown))
            warnings.warn(f"The covariances of {names} are NaN; fit.notes says why.", ConvergenceWarning, stacklevel=2)
            matrix[self._unknown] = matrix[:, self._unknown] = np.nan
        free = self._estimated[self._labels.shown]
        slots, index = self._labels.shown[free], self._index()[free]
        return pd.DataFrame(matrix[np.ix_(slots, slots)], index, index)

    def describe(self, se: StandardErrors = None) -> str:
        """What `print` shows, with a choice of standard errors."""
        return self._page(se).text()

    def _page(self, se: StandardErrors = None) -> Page:
        curvature = "curvature of the log posterior" if self._is_map else "observed information"
        facts = [*self._facts, ("Standard errors", curvature if self._chosen(se) == "information" else "sandwich")]
        title = f"jirt fit{' (MAP)' * self._is_map}: {'converged' if self.converged else 'NOT CONVERGED'}"
        return Page(title, facts, estimate_tables(self._problem, self.summary(se)), self.notes)

    def _method_facts(self) -> list[tuple[str, str]]:
        criteria = f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, " * (not self._is_map)
        return [
            ("Log-likelihood", f"{self.loglik:.4f} ({criteria}{counted(self.n_parameters, 'free parameter')})"),
            ("Log prior", f"{self.logprior:.4f}" * self._is_map),
            ("Integration", self.integration),
            ("Networks", words.networks(self._estimate)),
            ("ODE solver", words.solver(self._estimate)),
            ("Ran on", self._ran_on),
        ]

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
    def _covariances(self) -> dict[str, Covariance]:
        return self._spread.covariances

    @cached_property
    def _limits(self) -> Floats:
        """[end, slot]: what intervals stay inside."""
        lower, upper, gap = self._space.limits
        return np.where(gap, [[-np.inf], [np.inf]], [lower, upper])

    @cached_property
    @np.errstate(all="ignore")
    def _for_bands(self) -> Floats:
        """[draw, slot]"""
        items, latent = self._space.labelled(self._moved())
        return np.hstack([items.reshape(len(items), -1), latent])

    @cached_property
    @np.errstate(all="ignore")
    def _beliefs(self) -> Beliefs:
        labels, reasons = self._labels, self._reasons
        if hasattr(self, "_estimate"):
            draws, centre = self._space.values(self._moved()), self._estimate.point.marginal.values
        else:
            draws, centre = as_draws([pinned_values(labels, row) for row in self._for_bands]), self._point
        # An asymptote or a dispersion at its limit is as good as fixed there.
        unknown = labels.item_rows(self._unknown & ~(labels.of_role("shape") & reasons["on a bound"])).any(1)
        return Beliefs(
            draws, centre, unknown, bool(reasons["not determined"][labels.shown[labels.shown >= labels.edge]].any())
        )

    def _moved(self) -> Floats:
        return self._estimate.point.x + self._uncertainty.moves(
            _FOR_BANDS, np.random.default_rng(0), self._chosen(None)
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

    def _chosen(self, se: StandardErrors) -> str:
        usual = "sandwich" if self._problem.data.is_sampled else "information"
        return usual if se is None else one_of("se", se, "information", "sandwich")

    def _covariance(self, se: StandardErrors) -> Covariance:
        return self._covariances[self._chosen(se)]

    @property
    def _own_rule(self) -> Rule:
        return self._estimate.final.marginal.rule

    @np.errstate(all="ignore")
    def _kept(self) -> Kept:
        every = self._labels.every
        return super()._kept() | {
            **{name: getattr(self, name) for name in _PLAIN},
            "is_map": self._is_map,
            "reasons": {why: own[every] for why, own in self._reasons.items()},
            "limits": self._limits[:, every],
            "covariances": {se: covariance_record(self._labels, own) for se, own in self._covariances.items()},
            "errors": (self._for_bands - self._values)[:, every].astype(np.float32),
        }

    def _restore(self, kept: Kept) -> None:
        super()._restore(kept)
        covariances = kept["covariances"].items()
        vars(self).update(
            {name: kept[name] for name in _PLAIN},
            _is_map=kept["is_map"],
            _reasons={why: self._by_slot(kept, own) for why, own in kept["reasons"].items()},
            _limits=self._by_slot(kept, kept["limits"]),
            _covariances={se: recorded_covariance(self._labels, kept["slots"], own) for se, own in covariances},
            _for_bands=self._values + self._by_slot(kept, kept["errors"]),
        )


def params_at(point: Evaluation) -> pd.Series[float]:
    """The estimated ones, by label."""
    space = point.objective.space
    slots = space.labels.shown[space.estimated[space.labels.shown]]
    return pd.Series(space.reported(point.x)[0][slots], [space.labels.names[slot] for slot in slots], name="estimate")


@np.errstate(all="ignore")
def _converted(
    change: Callable[[AnyArray], AnyArray], labels: Labels, values: Floats, covariance: Covariance
) -> tuple[Floats, Covariance]:
    """After a `change` to each item's row, which complex steps differentiate."""
    rows = change(labels.item_rows(values) + 1e-100j * np.eye(labels.width)[:, None])
    jacobian = np.nan_to_num(rows.imag.transpose(1, 2, 0) * 1e100)
    return np.append(rows[0].real, values[labels.edge :]), covariance.changed(jacobian)
