"""Residuals at draws from the subjects' posteriors: one by one, between items, and smoothed along the trait."""

from statistics import NormalDist

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr, ndtri

from jirt.checks.answers import Errors, each_item, probabilities
from jirt.checks.case import Case, holm, tested
from jirt.data.names import labelled
from jirt.errors import ModelError
from jirt.numerics.arrays import AnyArray, Floats, Ints

MOST_PAIRED, _FEWEST_PAIRS, _CELLS = 2000, 10, 1 << 22
_POINTS, _BINS = 41, 128


def residual_table(case: Case, items: Ints, seed: int) -> pd.DataFrame:
    """A quantile residual is the normal score of a random point within the answer's step (Dunn and Smyth 1996)."""
    traits, random = case.drawn(1, seed)[0].traits, case.random(seed, "residuals")
    parts: list[tuple[AnyArray, ...]] = []
    steps = probabilities(case.problem, case.values, items, traits, tails=True)
    for one, step in zip(each_item(case, items, traits[None]), steps, strict=True):
        (below, upto), errors = step[:, one.rows], one.errors[0]
        quantile = ndtri(np.clip(below + random.random(len(errors)) * (upto - below), 1e-15, 1 - 1e-15))
        own = one.along[0], one.observed, one.observed - errors, errors / np.sqrt(one.variances[0]), quantile
        parts.append((one.rows, np.full(len(errors), len(parts)), *own))
    order = case.in_order(items)
    rows, place, *numbers = (np.concatenate(column) for column in zip(*(parts[k] for k in order), strict=True))
    names = pd.Categorical.from_codes(np.argsort(order)[place], pd.Index(case.names(items[order])))
    columns = dict(zip(("trait", "observed", "expected", "pearson", "quantile"), numbers, strict=True))
    keys = case.problem.data.visit_keys()
    keys = keys if case.problem.data.id else keys.assign(row=keys.index)
    return labelled(keys.iloc[rows].reset_index(drop=True), {"item": names, **columns})


@np.errstate(invalid="ignore", divide="ignore")
def pair_table(case: Case, items: Ints) -> pd.DataFrame:
    """Q3 (Yen 1984), with the sums of products averaged over the draws."""
    if not 2 <= len(items) <= MOST_PAIRED:
        raise ModelError(f"Residual correlations need 2 to {MOST_PAIRED:,} items, not {len(items):,}. Check items=.")
    draws, rows = len(case.traits), len(case.weights)
    errors, variances = np.zeros((2, draws, len(items), rows), np.float32)
    for k, one in enumerate(each_item(case, items, case.traits)):
        unit = np.sqrt(one.variances.mean()) if len(one.rows) else 1
        errors[:, k, one.rows], variances[:, k, one.rows] = one.errors / unit, one.variances / unit**2
    pairs, products, squares, modelled, empirical, lasting = np.zeros((6, len(items), len(items)))
    for start in range(0, rows, width := max(_CELLS // len(items), 1)):
        part = slice(start, start + width)
        weights, seen = case.weights[part].astype(np.float32), case.seen[items, part].astype(np.float32)
        pairs += seen @ seen.T
        for draw in range(draws):
            own = errors[draw, :, part] * np.sqrt(weights)
            square, successive = own**2, own * errors[draw - 1, :, part] * np.sqrt(weights)
            variance = variances[draw, :, part] * weights
            products += own @ own.T
            squares += square @ seen.T
            modelled += variance @ variance.T
            empirical += square @ square.T
            lasting += successive @ successive.T
    z = products / np.sqrt(draws * _variance_left(modelled, empirical, lasting, draws))
    order = case.in_order(items)
    first, second = np.triu_indices(len(items), 1)
    at, names = (order[first], order[second]), pd.Index(case.names(items[order]))
    is_known = pairs[at] >= _FEWEST_PAIRS
    q3, p = np.where(is_known, [(products / np.sqrt(squares * squares.T))[at], 2 * ndtr(-np.abs(z[at]))], np.nan)
    keys = {"item": pd.Categorical.from_codes(first, names), "other": pd.Categorical.from_codes(second, names)}
    tests = tested(p, holm(p))
    return pd.DataFrame(keys | {"n": pairs[at].astype(int), "q3": q3} | tests)


def _variance_left(modelled: Floats, empirical: Floats, lasting: Floats, draws: int) -> Floats:
    """Of a sum, once it is averaged over the draws. The part of one draw's variance that is `lasting` is measured by
    products of successive draws' terms. That variance is the model's or the data's, whichever is larger: a few rare
    answers can make the second much larger.
    """
    return np.maximum(modelled, empirical) * (1 + (draws - 1) * (lasting / (empirical + 1e-300)).clip(0, 1)) / draws


def smooth_table(case: Case, items: Ints, level: float) -> pd.DataFrame:
    width, traits = NormalDist().inv_cdf((1 + level) / 2), np.array(case.labels.traits)
    parts = [_smoothed(case, one, width) for one in each_item(case, items, case.traits)]
    names = {"item": case.names(items)}
    if len(traits):
        names["along"] = [" + ".join(traits[loads]) for loads in case.labels.loads[items]]
    order = [k for k in case.in_order(items) if parts[k].size]
    numbers = np.concatenate([parts[k] for k in order], 1)
    keys = pd.DataFrame(names).iloc[np.repeat(order, _POINTS)].reset_index(drop=True)
    return keys.assign(**dict(zip(("trait", "model", "observed", "lower", "upper"), numbers, strict=True)))


def _smoothed(case: Case, one: Errors, width: float) -> Floats:
    """The model's curve plus a kernel smooth of the residuals, so that smoothing bends no curve that fits."""
    if not len(one.rows):
        return np.empty(0)
    weights, (low, high), draws = case.weights[one.rows], np.quantile(one.along, [0.005, 0.995]), len(one.along)
    bandwidth = 1.2 * (one.along.std() + 1e-9) * len(one.rows) ** -0.2
    points = np.linspace(low, high, _POINTS)
    centres, step = np.linspace(low - 3 * bandwidth, high + 3 * bandwidth, _BINS, retstep=True)
    bins = ((one.along - centres[0]) / step).round().clip(0, _BINS - 1).astype(int)
    kernel, terms = np.exp(-(((centres[:, None] - points) / bandwidth) ** 2) / 2) + 1e-100, one.errors * weights

    def binned(values: Floats) -> Floats:
        return np.bincount(bins.ravel(), np.broadcast_to(values, bins.shape).ravel(), _BINS)

    pairs = np.bincount((bins * _BINS + np.roll(bins, 1, 0)).ravel(), (terms * np.roll(terms, 1, 0)).ravel(), _BINS**2)
    lasting = (pairs.reshape(_BINS, _BINS) @ kernel * kernel).sum(0)
    modelled, empirical = binned(one.variances * weights**2) @ kernel**2, binned(terms**2) @ kernel**2
    error = np.sqrt(draws * _variance_left(modelled, empirical, lasting, draws))
    model = one.moments.at(one.moments.answer[0], one.slope * points)
    curves = model + (binned(terms) @ kernel + width * error * np.array([[0], [-1], [1]])) / (binned(weights) @ kernel)
    ends = min(one.observed.min(), model.min()), max(one.observed.max(), model.max())
    return np.vstack([points, model, curves.clip(*ends)])
