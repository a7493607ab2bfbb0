"""`jirt.compare`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.checks.nesting import Nesting, nesting
from jirt.data.entries import given
from jirt.errors import DataError, ModelError, listing, true_or_false
from jirt.inference.estimate import estimate
from jirt.items.support import Reals
from jirt.model.problem import Problem
from jirt.present import words
from jirt.present.arviz_bridge import left_out
from jirt.present.check_tables import Check, as_check
from jirt.present.progress import progress_line
from jirt.results.fit import Fit
from jirt.results.posterior import Posterior

_ROUNDING = 0.02  # of a likelihood-ratio statistic


def compare(*results: Fit | Posterior | Mapping[str, Any], nested: bool = False, **named: Fit | Posterior) -> Check:
    """Fits by AIC, BIC and likelihood ratio; or posteriors by leaving out one subject at a time.

    Name them by keyword or in a dict. Each fit is tested against the largest that is found to be a special case of it.
    With `nested`, one that is not found to be so is taken to be.
    """
    true_or_false("nested", nested)
    every: dict[str, Any] = {}
    for number, one in enumerate([*results, named], 1):
        more = one if isinstance(one, Mapping) else {f"model {number}": one}
        if twice := every.keys() & more.keys():
            raise ModelError(f'Two results are called "{twice.pop()}". Give each a name of its own.')
        every |= more
    kinds = {type(one) for one in every.values()}
    if len(every) < 2 or kinds not in ({Fit}, {Posterior}):
        found = listing(type(one).__name__ for one in every.values()) or "nothing"
        raise ModelError(
            f"compare takes two or more fits, or two or more posteriors, as in compare(a, b); not {found}."
        )
    _refuse_other_data(every)
    table = _by_likelihood(every, nested) if kinds == {Fit} else _by_leaving_out(every)
    return as_check("compare", table.rename_axis("model"))


def _refuse_other_data(every: Mapping[str, Any]) -> None:
    for name, result in every.items():
        if not len(result._problem.data.subject):
            raise DataError(
                f'"{name}" was saved without its subjects, so its data are unknown. Save it with data=True.'
            )
    (first, one), *others = ((name, result._problem) for name, result in every.items())
    patterns, measures = _patterns(one), _measures(one)
    for name, other in others:
        own, start = _measures(other), f'"{first}" and "{name}" cannot be compared:'
        if apart := sorted(measures.keys() ^ own.keys()):
            raise DataError(f"{start} only one of them has {listing(apart)}. Fit both to the same items.")
        if apart := [item for item in measures if measures[item] != own[item]]:
            raise ModelError(
                f"{start} they differ in which answers to {listing(apart)} have a density, and which a probability. "
                "Compare their predictive checks."
            )
        counts = _patterns(other)
        if not (counts.index.equals(patterns.index) and np.allclose(counts, patterns)):
            sizes = f" ({one.n_answers:,} and {other.n_answers:,})" * (one.n_answers != other.n_answers)
            raise DataError(f"{start} they were fitted to different answers{sizes}. Fit both to the same table.")


def _measures(problem: Problem) -> dict[str, Any]:
    """For each item with answers: None if they have probabilities, and else where their density is censored."""
    items = zip(problem.labels.items, problem.labels.families, problem.counts.any(1), strict=True)
    return {item: one.constants if isinstance(one.support, Reals) else None for item, one, is_seen in items if is_seen}


def _patterns(problem: Problem) -> "pd.Series[float]":
    """How often each visit's answers occur, by a hash that ignores the order of rows and items, ids and times."""
    data, marks, kept = problem.data, np.zeros(len(problem.data.subject), np.uint64), set(problem.labels.items)
    for j, (item, levels) in enumerate(zip(data.items, data.levels, strict=True)):
        if item in kept:
            texts = [f"{item}={level if isinstance(level, str) else float(level)}" for level in levels]
            visits, codes = given(data.codes, j)
            marks[visits] += pd.util.hash_array(np.array(texts, object))[codes]
    return pd.Series(problem.weights[data.subject]).groupby(marks).sum().drop(0, errors="ignore")


def _by_likelihood(results: Mapping[str, Fit], nested: bool) -> pd.DataFrame:
    fits, rows = {name: _accurate(fit) for name, fit in results.items()}, {}
    by_size = sorted(fits, key=lambda name: (-fits[name].n_parameters, -fits[name].loglik))
    subjects = min(fit.n_subjects for fit in fits.values())
    for name, fit in fits.items():
        notes = [f"refitted, from {results[name].loglik:.2f}"] * (fit is not results[name])
        notes += ["not converged"] * (not fit.converged)
        bic = fit.bic + fit.n_parameters * np.log(subjects / fit.n_subjects)
        row: dict[str, Any] = {"parameters": fit.n_parameters, "loglik": fit.loglik, "aic": fit.aic, "bic": bic}
        row["against"] = ""
        smaller = {other: fits[other] for other in by_size if fits[other].n_parameters < fit.n_parameters}
        test, note = _tested(fit, smaller, nested)
        rows[name] = row | test | {"note": "; ".join(filter(None, [*notes, note]))}
    columns = ["parameters", "loglik", "aic", "bic", "against", "chi2", "df", "p", "note"]
    return pd.DataFrame(list(rows.values()), list(rows), columns)


def _accurate(fit: Fit) -> Fit:
    """Estimates from a rule that the user chose do not maximise the likelihood, so it is not enough to evaluate it."""
    if words.UNMEASURED not in fit.integration:
        return fit
    problem = replace(fit._problem.with_data(fit.data), middle=None)
    start = fit.params[fit._estimated[fit._labels.every] & ~fit._unknown[fit._labels.every]]
    with progress_line() as progress:
        return Fit(estimate(problem, "auto", dict(start), progress))


def _tested(fit: Fit, smaller: Mapping[str, Fit], nested: bool) -> tuple[dict[str, Any], str]:
    if fit._is_map:
        return {}, "at a posterior mode: no test"
    if not (smaller := {name: one for name, one in smaller.items() if not one._is_map}):
        return {}, ""
    if fit.data.is_sampled:
        return {}, "sampling weights: no test"
    found = ((name, nesting(one._case, one.loglik, fit._case)) for name, one in smaller.items())
    name, how = next(((name, how) for name, how in found if how is not None), (next(iter(smaller)), None))
    if how is None and not nested:
        return {}, "no smaller model is known to be nested in it"
    statistic, df = 2 * (fit.loglik - smaller[name].loglik), fit.n_parameters - smaller[name].n_parameters
    test = {"against": name, "chi2": statistic, "df": df}
    if statistic < -25 * _ROUNDING:
        return test, "fits worse than a special case of it: try other values in init="
    if how is not None and not how.is_regular:
        return test, "a parameter has no effect in the smaller model: no p"
    note = "taken to be nested" if how is None else "p allows for a boundary" * bool(how.edges)
    test["chi2"] = statistic = statistic if statistic > _ROUNDING else 0.0
    return test | {"p": (how or Nesting()).p(statistic, df)}, note


def _by_leaving_out(posteriors: Mapping[str, Posterior]) -> pd.DataFrame:
    if any(one.data.is_sampled for one in posteriors.values()):
        raise ModelError("Leaving out subjects does not allow for sampling weights. Compare the predictive checks.")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `unreliable` says the same
        found = {name: left_out(one.to_arviz()) for name, one in posteriors.items()}
    each = pd.concat({name: one.by_subject for name, one in found.items()}, axis=1)
    if each.isna().any(axis=None):
        raise DataError(
            "The posteriors have different subjects to leave out. Read the table with the same id= for all."
        )
    behind = each.sub(each[each.sum().idxmax()], axis=0)
    table = pd.DataFrame({"elpd": each.sum(), "se": each.std(ddof=0) * len(each) ** 0.5})
    return table.assign(
        p_loo=[one.parameters for one in found.values()],
        difference=behind.sum(),
        difference_se=behind.std(ddof=0) * len(each) ** 0.5,
        unreliable=[one.unreliable for one in found.values()],
        note=["not converged" * (not one.converged) for one in posteriors.values()],
    )
