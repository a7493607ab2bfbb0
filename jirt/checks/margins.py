"""M2: whether the model reproduces single items and pairs of them (Maydeu-Olivares and Joe 2006).

With more than two categories a pair counts through the product of its codes. An item counts through each of its
categories in C2 (Cai and Monroe 2014), and through its mean alone in M2* (Cai and Hansen 2013).
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
lazy from scipy.linalg import solve_triangular
lazy from scipy.special import chdtrc, chndtr, chndtrinc

from jirt.checks.case import FEW_CATEGORIES, Case, effective
from jirt.checks.items import rmsea
from jirt.checks.population import population
from jirt.errors import ModelError, counted
from jirt.model.space import Space
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints

Kind = Literal["C2", "M2*"]
MOST_ITEMS, _FEWEST_SUBJECTS, _STEP = 100, 30, 1e-4


def margin_table(case: Case, items: Ints, kind: Kind) -> pd.DataFrame:
    items = items[(case.labels.categories[items] > 1) & (case.labels.categories[items] <= FEW_CATEGORIES)]
    if not 2 <= len(items) <= MOST_ITEMS:
        raise ModelError(
            f"M2 needs 2 to {MOST_ITEMS} items with up to {FEW_CATEGORIES} categories, not {len(items):,}. "
            "Choose some with items=, or use q3()."
        )
    rows = _first_visits(case, items)
    margins, weights = _Margins(case, items, rows, kind), effective(case.weights[rows])
    answers = np.asarray(case.problem.study.answers[items][:, rows])
    size, (observed, squares) = weights.sum(), margins.observed(answers, weights)
    expected, covariance = margins.distribution()
    root = np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-14))
    rest, df = _unexplained(root, observed - expected, margins.derivatives(case))
    if df < 1:
        raise ModelError(
            f"M2 has no degrees of freedom: {len(items)} items have too few margins for their parameters. "
            + ('Use kind="C2", or more items.' if kind == "M2*" else "Use vpc() and item_fit().")
        )
    statistic = size * rest @ rest
    shifts = [chndtrinc(statistic, df, tail) if chndtr(statistic, df, 0) > tail else 0 for tail in (0.95, 0.05)]
    lower, estimate, upper = rmsea(np.array([shifts[0] + df, statistic, shifts[1] + df]), df, size)
    pairs = np.stack([margins.correlations(observed, squares), margins.correlations(expected, margins.squares)])
    numbers = {"n": len(rows), "items": len(items), "m2": statistic, "df": df, "p": chdtrc(df, statistic)}
    srmsr = np.sqrt(np.nanmean(np.diff(pairs, axis=0) ** 2))
    numbers |= {"rmsea": estimate, "lower": lower, "upper": upper, "srmsr": srmsr}
    return pd.DataFrame(numbers, pd.Index([kind if margins.sizes.max() > 2 else "M2"], name="kind"))


def _first_visits(case: Case, items: Ints) -> Ints:
    """Each subject's first with all the items, so that rows are independent."""
    study, rows = case.problem.study, np.flatnonzero(case.seen[items].all(0))
    rows = rows[np.argsort(study.times[rows], kind="stable")]
    rows = np.sort(rows[np.unique(study.subject[rows], return_index=True)[1]])
    if len(rows) < _FEWEST_SUBJECTS:
        raise ModelError(
            f"M2 needs {_FEWEST_SUBJECTS} subjects who answered all {len(items)} items at one visit, and there are "
            f"{counted(len(rows), 'subject')}. Choose items that were given together with items=, or use q3()."
        )
    return rows


def _unexplained(root: Floats, errors: Floats, derivatives: Iterator[Floats]) -> tuple[Floats, int]:
    """The whitened errors, less what the parameters could absorb; and their degrees of freedom."""
    rest, spanned = solve_triangular(root, errors, lower=True), np.empty((len(errors), 0))
    # Items' columns can be nearly alike. The traits' may repeat the items' exactly, but for rounding.
    for columns, least in zip(derivatives, (1e-7, 1e-5), strict=True):
        columns = solve_triangular(root, columns, lower=True)
        columns = columns[:, (sizes := np.linalg.norm(columns, axis=0)) > 1e-7] / sizes[sizes > 1e-7]
        axes, sizes, _ = np.linalg.svd(columns - spanned @ (spanned.T @ columns), full_matrices=False)
        spanned = np.hstack([spanned, axes[:, sizes > least]])
    return rest - spanned @ (spanned.T @ rest), len(errors) - spanned.shape[1]


class _Margins:
    """Listed item by item, and then pair by pair."""

    def __init__(self, case: Case, items: Ints, rows: Ints, kind: Kind) -> None:
        self._items, self._nodes, self.sizes = items, population(case, rows, items), case.labels.categories[items]
        self._tables = self._by_item(self._nodes.probabilities(case, items, [case.values]))
        # [margin, category] for each item
        self._singles = [np.eye(size)[1:] if kind == "C2" else np.arange(size)[None] for size in self.sizes]
        self._own = [np.arange(*ends) for ends in pairwise(np.cumsum([0, *map(len, self._singles)]))]
        self._pairs = np.triu_indices(len(items), 1)
        places = np.zeros((len(items),) * 2, int)
        places[self._pairs] = self._own[-1][-1] + 1 + np.arange(len(self._pairs[0]))
        # The margins in which each item has a part.
        self._with = [
            np.append(own, np.delete(row, j))
            for j, (own, row) in enumerate(zip(self._own, places + places.T, strict=True))
        ]
        self._means, second = np.stack([np.arange(len(one[0])) ** [[1], [2]] @ one[0] for one in self._tables], 1)
        self._variances, self.squares = second - self._means**2, second @ self._nodes.weights

    def _by_item(self, probabilities: Floats) -> list[Floats]:
        return np.split(probabilities, self.sizes.cumsum()[:-1], 1)

    def observed(self, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """And each item's mean square."""
        shares, numbers = weights / weights.sum(), codes.astype(float)
        singles = [own @ np.bincount(row, shares, own.shape[1]) for own, row in zip(self._singles, codes, strict=True)]
        products = (numbers * shares) @ numbers.T
        return np.concatenate([*singles, products[self._pairs]]), products.diagonal()

    def distribution(self) -> tuple[Floats, Floats]:
        """The mean and covariance for one subject. Given the traits, margins covary only if they share an item."""
        weights, means, variances = self._nodes.weights, self._means, self._variances
        singles = [own @ table[0] for own, table in zip(self._singles, self._tables, strict=True)]
        given = np.concatenate([*singles, means[self._pairs[0]] * means[self._pairs[1]]])
        given -= (mean := given @ weights)[:, None]
        covariance = (given * weights) @ given.T
        for j, (own, (table,), single) in enumerate(zip(self._singles, self._tables, singles, strict=True)):
            others = np.delete(means, j, 0)
            alone = (own * (table @ weights)) @ own.T - (single * weights) @ single.T
            mixed = (((own * np.arange(len(table))) @ table - single * means[j]) * weights) @ others.T
            paired = (others * (variances[j] * weights)) @ others.T
            covariance[np.ix_(self._with[j], self._with[j])] += np.block([[alone, mixed], [mixed.T, paired]])
        both = np.arange(self._own[-1][-1] + 1, len(mean))
        covariance[both, both] += ((variances * weights) @ variances.T)[self._pairs]
        return mean, covariance

    def derivatives(self, case: Case) -> Iterator[Floats]:
        """[margin, parameter]: for the items' free parameters; then for the ways in which the traits are free."""
        labels, count = case.labels, self._own[-1][-1] + 1 + len(self._pairs[0])
        is_free = case.estimated & (np.arange(len(case.estimated)) < labels.edge)
        space = Space(labels, np.where(is_free, np.nan, case.labelled))
        with np.errstate(all="ignore"):
            x = np.nan_to_num(space.coordinates(case.values), posinf=30, neginf=-30)
        free, moves = labels.item_rows(space.free)[self._items], _trait_moves(case)
        # Items do not depend on each other, so one step serves them all.
        steps = [np.pad(np.tile(step, len(labels.items)), (0, len(x) - labels.edge)) for step in np.eye(labels.width)]
        ends = [
            [*(space.values(x + side * step) for step in steps), *(move(side) for move in moves)]
            for side in (_STEP, -_STEP)
        ]
        up, down = (self._nodes.probabilities(case, self._items, values) for values in ends)
        by_item, by_trait = [np.zeros((count, 0))], np.zeros((count, len(moves)))
        for j, change in enumerate(self._by_item((up - down) * (self._nodes.weights / (2 * _STEP)))):
            pairs = np.delete(self._means, j, 0) @ (np.arange(self.sizes[j]) @ change).T
            columns = np.zeros((count, len(change)))
            columns[self._with[j]] = np.vstack([self._singles[j] @ change.sum(2).T, pairs])
            by_item.append(columns[:, : labels.width][:, free[j]])
            by_trait += columns[:, labels.width :]
        yield from (np.nan_to_num(np.hstack(by_item)), by_trait)

    @np.errstate(invalid="ignore", divide="ignore")
    def correlations(self, margins: Floats, squares: Floats) -> Floats:
        means = np.array([np.arange(1, len(own) + 1) @ margins[own] for own in self._own])
        sds, (first, second) = np.sqrt(squares - means**2), self._pairs
        return (margins[-len(first) :] - means[first] * means[second]) / (sds[first] * sds[second])


def _trait_moves(case: Case) -> list[_Move]:
    """A shift for each trait with a free coefficient, a stretch for each with a free SD, and a shear for each free
    correlation. Whatever the course, that is how its parameters change the traits at one visit, to first order.
    """
    labels, structure, moves = case.labels, case.problem.structure, set[tuple[int, int | None]]()
    of_effect = [structure.path.moves[k] for k in structure.random]
    for slot, owner in enumerate(structure.owners, labels.edge):
        moves |= {(trait, None) for trait in structure.path.moves[owner] if case.estimated[slot]}
    for slot, traits in zip([*labels.sds, *labels.occasions], [*of_effect, *zip(structure.occasions)], strict=True):
        moves |= {(trait, trait) for trait in traits if case.estimated[slot]}
    for slot, (one, other) in zip(labels.correlations, labels.pairs, strict=True):
        moves |= {(a, b) for a in of_effect[one] for b in of_effect[other] if case.estimated[slot]}
    return [_Move(case.values, labels.dimensions, *move) for move in sorted(moves, key=str)]


class _Move:
    """Adds a little of a `source` trait, or of a constant, to one trait."""

    def __init__(self, values: Values, dimensions: int, trait: int, source: int | None) -> None:
        self._values, self._dimensions, self._trait, self._source = values, dimensions, trait, source

    def __call__(self, amount: float) -> Values:
        items, latent = (part.copy() for part in self._values)
        if self._source is None:
            latent[self._trait - 2 * self._dimensions] += amount
        else:
            items[:, self._source] += amount * items[:, self._trait]
        return Values(items, latent)
