"""Whether one fitted model is a special case of another, and the distribution of their likelihood ratio."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from jirt.checks.case import Case
from jirt.errors import JirtError
from jirt.likelihood.accuracy import accurate_marginal
from jirt.likelihood.mesh import accurately_meshed
from jirt.model.problem import values_of
from jirt.numerics.arrays import Bools, Floats

_NEAR = 1e-9  # to a limit


class Nesting(NamedTuple):
    edges: int = 0  # how many of the larger model's parameters are at a limit in the smaller
    are_apart: bool = False  # whether those are all SDs of independent effects
    is_regular: bool = True  # false if some parameter has no effect in the smaller

    def p(self, statistic: float, df: int) -> float:
        """From a mixture of chi-squared distributions (Self and Liang 1987; Stram and Lee 1994). It is exact with one
        parameter at a limit. With more it errs towards a larger p.
        """
        count = min(self.edges if self.are_apart else min(self.edges, 1), df)
        tails = [chdtrc(df - k, statistic) if df > k else float(statistic <= 0) for k in range(count + 1)]
        return sum(math.comb(count, k) * tail for k, tail in enumerate(tails)) / 2**count


def nesting(small: Case, loglik: float, large: Case) -> Nesting | None:
    """The larger model takes the smaller's estimates, and switches off all else. If it then has the smaller's
    log-likelihood, they are nested.
    """
    labels, problem, known = large.labels, large.given, _by_label(small)
    forms = small.labels.names_in("difficulty"), small.labels.names_in("intercept")
    # An estimate that the larger model lacks may be near 0 by chance.
    if not np.logical_or(*(np.isin(names, labels.named(labels.exists)) for names in forms))[small.estimated].all():
        return None
    lower, upper, _ = labels.domain
    is_shared = np.array([name in known for name in labels.names]) & labels.exists
    off = np.where(upper == 1, 1.0 * (labels.kinds == "d"), 0)
    off[labels.log_means] = 1  # as for a power
    values = np.array([known.get(name, value) for name, value in zip(labels.names, off, strict=True)])
    is_held = ~np.isnan(problem.fixed)
    if (np.abs(values - problem.fixed) > 1e-9 * (1 + np.abs(values)))[is_held & is_shared].any():
        return None
    values = np.where(is_held, problem.fixed, values)
    was_free = np.isin(labels.names, small.labels.named(small.estimated))
    edges = large.estimated & ~was_free & ((values <= lower) | (values >= upper))
    inside = np.where(edges & labels.of_role("shape"), values.clip(lower + _NEAR, upper - _NEAR), values)
    if not _is_level(large, inside, loglik):
        return None
    # A rate or a shape that can take any value, once the change that it shapes is 0, upsets the distribution.
    for slot in labels.log_means[(large.estimated & ~was_free)[labels.log_means]]:
        if _is_level(large, np.where(np.arange(len(inside)) == slot, 3 * inside, inside), loglik, 1e-3):
            return Nesting(is_regular=False)
    return Nesting(int(edges.sum()), _are_apart(large, edges))


def _by_label(case: Case) -> dict[str, float]:
    """With items in both forms."""
    labels, known = case.labels, dict[str, float]()
    for form in ("difficulty", "intercept"):
        values = case.labelled.copy()
        labels.item_rows(values)[:] = labels.converted(labels.item_rows(values), form)
        known |= zip(labels.names_in(form), values.tolist(), strict=True)
    return {name: value for name, value in known.items() if name}


def _is_level(case: Case, labelled: Floats, loglik: float, slack: float = 0.05) -> bool:
    try:
        case.labels.check(np.where(case.labels.exists, labelled, np.nan), "params")
        values = values_of(case.labels, labelled)
        settled = accurate_marginal(accurately_meshed(case.given, values)[0], values)
    except JirtError:
        return False
    error = settled.error if math.isfinite(settled.error) else 0
    return abs(settled.marginal.loglik - loglik) <= max(slack, 0.03) + 5 * error + 2e-6 * case.given.n_subjects


def _are_apart(case: Case, edges: Bools) -> bool:
    labels = case.labels
    is_tied = any(edges[labels.sds[list(pair)]].all() for pair in labels.pairs)
    return not is_tied and edges[[*labels.sds, *labels.occasions]].sum() == edges.sum()
