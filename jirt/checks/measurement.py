"""How much the answers tell of the subjects: reliability, shrinkage, and where items lie among the subjects."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.stats import normaltest

from jirt.analysis.curves import Cut, Kind, as_draws, item_tables
from jirt.checks.case import Case, effective, holm, tested
from jirt.data.names import labelled
from jirt.numerics.arrays import Floats, Ints

_BINS, _NODES, _FEWEST_SUBJECTS = 30, 401, 20


def _variance(values: Floats, weights: Floats) -> Floats:
    return np.average((values - np.average(values, -1, weights, keepdims=True)) ** 2, -1, weights)


def reliability_table(case: Case) -> pd.DataFrame:
    """`empirical` is that of the EAP scores. `marginal` averages I / (I + 1 / variance) over the subjects, where I is
    the information in the items that they answered at one visit.
    """
    labels, rows = case.labels, []
    for trait, measured in enumerate(case.problem.measured):
        (means, sds), weights = case.moments.traits[:, trait, measured], case.weights[measured]
        noise = np.average(sds**2, weights=weights)
        variance = _variance(means, weights) + noise
        drawn, items = case.traits[:, trait, measured], np.flatnonzero(labels.loads[:, trait])
        cut = _along(case, trait, drawn.min(), drawn.max())
        information = sum(
            np.interp(drawn, cut.points[trait], own) * case.seen[j, measured]
            for j, own in zip(items, _curves(case, "item", items, cut), strict=True)
        )
        marginal = np.average(np.mean(information / (information + 1 / variance), 0), weights=weights)
        rows.append({"empirical": 1 - noise / variance, "marginal": marginal, "sem": np.sqrt(noise)})
    return pd.DataFrame(rows, pd.Index(labels.traits or ["trait"], name="trait"))


def _curves(case: Case, kind: Kind, items: Ints, cut: Cut) -> Iterator[Floats]:
    for part in item_tables(case.problem, kind, items, cut, as_draws([case.values])):
        yield from part[0]


def _along(case: Case, trait: int, low: float, high: float) -> Cut:
    points = np.repeat(case.moments.traits[0].mean(1)[:, None], _NODES, 1)
    points[trait] = np.linspace(low, high, _NODES)
    return Cut(trait, points)


@np.errstate(invalid="ignore", divide="ignore")
def _standard_effects(case: Case) -> tuple[list[str], Floats, Floats, Floats]:
    """The effects' names and SDs; and in those SDs, the posterior means and one draw, [effect, answering subject]."""
    structure, problem = case.problem.structure, case.problem
    order = np.argsort(structure.random)
    chosen, sds = np.array(structure.random)[order], case.labelled[case.labels.sds][order]
    (means, errors), drawn = case.moments.parameters[:, chosen], case.draws[0].parameters[chosen]
    logs = np.array(structure.logs)[chosen]
    # The mean of a logarithm, if the posterior is log-normal.
    means[logs] = np.log(means[logs]) - np.log1p((errors[logs] / means[logs]) ** 2) / 2
    drawn[logs] = np.log(drawn[logs])
    centres = problem.subjects_at(case.values, np.zeros((len(chosen), 1)))[chosen]
    units = np.where(sds > 1e-9 * np.abs(centres).max(1), sds, np.nan)[:, None]
    standard = ((np.stack([means, drawn]) - centres) / units)[..., problem.answers_by_subject > 0]
    return [structure.path.names[k] for k in chosen], sds, standard[0], standard[1]


def shrinkage_table(case: Case) -> pd.DataFrame:
    names, sds, means, drawn = _standard_effects(case)
    weights = case.problem.weights[case.problem.answers_by_subject > 0]
    z = (drawn - np.average(drawn, 1, weights, keepdims=True)) / np.sqrt(_variance(drawn, weights))[:, None]
    skewness, kurtosis = (np.average(z**power, 1, weights) for power in (3, 4))
    p = np.full(len(names), np.nan)
    if effective(weights).sum() >= _FEWEST_SUBJECTS and not case.problem.data.is_sampled:
        p = normaltest(drawn, axis=1).pvalue
    columns = {
        "sd": sds,
        "shrinkage": 1 - np.sqrt(_variance(means, weights)),
        "skewness": skewness,
        "kurtosis": kurtosis - 3,
    }
    tests = tested(p, holm(p))
    return pd.DataFrame(columns | tests, pd.Index(names, name="effect"))


def effect_table(case: Case) -> pd.DataFrame:
    names, _, means, drawn = _standard_effects(case)
    keys = case.problem.data.subject_keys()[case.problem.answers_by_subject > 0]
    columns = {"effect": np.repeat(names, len(keys)), "mean": means.ravel(), "draw": drawn.ravel()}
    return labelled(pd.concat([keys] * len(names), ignore_index=bool(len(keys.columns))), columns)


def map_table(case: Case, items: Ints) -> pd.DataFrame:
    """An item's thresholds are the traits at which the answers above a step are as likely as those below it."""
    labels, parts = case.labels, []
    items = items[(labels.categories[items] > 1) & labels.is_ordered[items]]
    for trait, measured in enumerate(case.problem.measured):
        (means, sds), weights = case.moments.traits[:, trait, measured], case.weights[measured]
        shares, edges = np.histogram(means, _BINS, weights=weights / weights.sum())
        middles = (edges[1:] + edges[:-1]) / 2
        rows = [("subjects", None, None, *both) for both in zip(middles, shares, strict=True)]
        reach = 8 * np.sqrt(means.var() + (sds**2).mean())
        cut = _along(case, trait, means.mean() - reach, means.mean() + reach)
        rows += _thresholds(case, items[labels.loads[items, trait]], cut)
        table = pd.DataFrame(rows, columns=["kind", "item", "step", "trait", "share"])
        parts.append(table.assign(along=labels.traits[trait]) if labels.traits else table)
    return pd.concat(parts, ignore_index=True)


def _thresholds(case: Case, items: Ints, cut: Cut) -> list[Any]:
    labels, found = case.labels, []
    steps = [(j, f"{low}|{high}") for j in items for low, high in pairwise(labels.levels[j])]
    for (j, step), curve in zip(steps, _curves(case, "cumulative", items, cut), strict=True):
        rising = slice(None, None, 1 if curve[-1] > curve[0] else -1)
        place = np.interp(0.5, curve[rising], cut.points[cut.along][rising], np.nan, np.nan)
        found.append(("threshold", labels.items[j], step, place, np.nan))
    return [found[k] for k in case.in_order(np.array([j for j, _ in steps], int))]
