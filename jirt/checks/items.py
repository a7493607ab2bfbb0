"""How well each item fits."""

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from jirt.checks.answers import Errors, each_item
from jirt.checks.by_total import by_total
from jirt.checks.case import Case, holm
from jirt.numerics.arrays import Floats, Ints

_FEWEST_SUBJECTS = 20


@np.errstate(invalid="ignore", divide="ignore")
def item_table(case: Case, items: Ints) -> pd.DataFrame:
    statistic, cells, visits = by_total(case, items)
    df = cells - case.labels.item_rows(case.estimated)[items].sum(1)
    statistic, df = np.where(df > 0, [statistic, df], np.nan)
    by_item = [_of_item(case, one) for one in each_item(case, items, case.traits)]
    size, infit, outfit, bend, bend_df = np.transpose(by_item)
    p = chdtrc([df, bend_df], [statistic, bend])
    adjusted = np.fmin(*holm(p.ravel()).reshape(2, -1))
    columns = {
        "n": size.astype(int),
        "s_x2": statistic,
        "df": df,
        "p": p[0],
        "rmsea": rmsea(statistic, df, visits),
        "infit": infit,
        "outfit": outfit,
        "curve_error": np.sqrt((bend - bend_df).clip(0) / size),
        "curve_p": p[1],
        "p_adjusted": adjusted,
        "flagged": adjusted <= 0.05,
    }
    return pd.DataFrame(columns, pd.Index(case.names(items), name="item")).iloc[case.in_order(items)]


def rmsea(statistic: Floats, df: Floats | int, size: Floats | float) -> Floats:
    return np.sqrt(np.maximum(statistic - df, 0) / (df * (size - 1)))


def _of_item(case: Case, one: Errors) -> tuple[float, ...]:
    weights, squares = case.weights[one.rows], one.errors**2
    infit = (squares @ weights).sum() / (one.variances @ weights).sum()
    outfit = ((squares / one.variances) @ weights).mean() / weights.sum()
    return len(one.rows), infit, outfit, *_curve_test(case, one, weights)


def _curve_test(case: Case, one: Errors, weights: Floats) -> tuple[float, float]:
    """A score test for a shift, a tilt, a bow and a wave in the item's curve, less those that the fit could absorb.

    Subjects are independent, so their sums give the variance. Where some answers are rare that can be far too small;
    so the model's variance, less what averaging over draws removes, is tried too, and the smaller statistic kept.
    """
    subject, labels, draws = case.problem.study.subject[one.rows], case.labels, len(one.along)
    squares = np.bincount(subject, (one.errors * one.errors).mean(0))
    if not squares.sum() ** 2 > _FEWEST_SUBJECTS * (squares @ squares):  # a few subjects have nearly all the error
        return np.nan, np.nan
    free = labels.item_rows(case.estimated)[one.item]
    absorbed = 2 if free[: labels.dimensions].any() else int(free.any())
    z = (one.along - one.along.mean()) / (one.along.std() + 1e-100)
    bounded = z / np.sqrt(3 + z * z)
    shapes = np.stack([np.ones_like(z), z, bounded * bounded, bounded * bounded * bounded])
    shapes *= weights if case.problem.data.is_sampled else 1
    terms, flat = shapes * one.errors, shapes.reshape(4, -1)
    has_visits = len(case.weights) > len(case.problem.weights)
    sums = np.apply_along_axis(lambda own: np.bincount(subject, own), 2, terms) if has_visits else terms
    means = sums.mean(1)
    empirical, each = means @ means.T, sums.reshape(4, -1)
    modelled = ((flat * one.variances.ravel()) @ flat.T - each @ each.T) / draws + empirical
    statistics = [
        (np.linalg.solve(np.linalg.cholesky(variance), means.sum(1))[absorbed:] ** 2).sum()
        for variance in (empirical, modelled)
        if (sizes := np.linalg.eigvalsh(variance))[0] > 1e-12 * abs(sizes[-1])
    ]
    return min(statistics, default=np.nan), 4 - absorbed
