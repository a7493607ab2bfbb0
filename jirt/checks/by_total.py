"""S-X2: each item's answers by total score (Orlando and Thissen 2000; Kang and Chen 2008)."""

from collections.abc import Iterator, Sequence

import numpy as np

from jirt.analysis.sum_scores import with_item
from jirt.checks.case import FEW_CATEGORIES, Case, effective
from jirt.checks.population import population
from jirt.numerics.arrays import Floats, Ints

_MOST_TOTALS, _FEWEST_VISITS, _LEAST_EXPECTED = 600, 30, 1.0
Row = tuple[list[float], list[float]]  # observed and expected counts


def by_total(case: Case, items: Ints) -> Floats:
    """[statistic, cells less rows or visits, item]; NaN where it is not defined.

    An item's total is over those of the `items` that have categories and the same one trait.
    """
    labels, found = case.labels, np.full((3, len(items)), np.nan)
    is_simple = (labels.categories[items] > 1) & (labels.categories[items] <= FEW_CATEGORIES)
    for loads in labels.loads[items].T & is_simple & (labels.loads[items].sum(1) == 1):
        own, sizes = items[loads], labels.categories[items[loads]]
        rows = np.flatnonzero(case.seen[own].all(0))
        if len(own) < 3 or (sizes - 1).sum() > _MOST_TOTALS or len(rows) < _FEWEST_VISITS:
            continue
        nodes, weights = population(case, rows, own), effective(case.weights[rows])
        tables = np.split(nodes.probabilities(case, own, [case.values])[0], sizes.cumsum()[:-1])
        answers = np.asarray(case.problem.study.answers[own][:, rows], np.intp)
        for k in np.flatnonzero(case.slopes[own].sum(1) < 0):  # or it would cancel the others in the total
            answers[k], tables[k] = sizes[k] - 1 - answers[k], tables[k][::-1]
        totals, results = answers.sum(0), []
        for codes, table, rest in zip(answers, tables, _without_each(nodes.weights[None], tables), strict=True):
            size, joint = len(table), np.zeros((len(rest) + len(table) - 1, len(table)))
            joint[np.arange(len(rest))[:, None] + np.arange(size), np.arange(size)] = (rest @ table.T).clip(1e-300)
            observed = np.bincount(totals * size + codes, weights, joint.size).reshape(joint.shape)
            expected = joint * (observed.sum(1) / joint.sum(1))[:, None]
            results.append((*_pearson(observed, expected), weights.sum()))
        found[:, loads] = np.transpose(results)
    return found


def _without_each(joint: Floats, tables: Sequence[Floats]) -> Iterator[Floats]:
    """[total, node] of all items but one, for each in turn. Halves share their work."""
    if len(tables) == 1:
        yield joint
        return
    halves = tables[: len(tables) // 2], tables[len(tables) // 2 :]
    for half, others in (halves, halves[::-1]):
        wider = joint
        for table in others:
            wider = with_item(wider, np.arange(len(table)), list(table))
        yield from _without_each(wider, half)


def _pearson(observed: Floats, expected: Floats) -> tuple[float, float]:
    """Over [total, category], merged until each cell expects an answer. The order of merging is that of R mirt."""
    size = observed.shape[1]
    if len(observed) < 2 * size - 1:
        return np.nan, np.nan
    # The two extreme totals say nothing. Those beside them, which rule out some categories, join the first that do not.
    starts = np.r_[0, size - 1 : len(observed) - size]
    both = np.add.reduceat(np.stack([observed, expected], 1)[1:-1], starts)
    rows = [_with_fewer_cells(*row.tolist()) for row in _without_singles(both[both[:, 0].sum(1) > 0])]
    both = np.array([[cells + [0] * (size - len(cells)) for cells in row] for row in rows]).reshape(-1, 2, size)
    while both.shape[2] > 2 and (
        both[:, 1, -1].sum() < np.ceil(len(both) / 10) or both[:, 1, -1].astype(bool).mean() < 0.05
    ):
        both = np.add.reduceat(both, np.arange(both.shape[2] - 1), 2)
    while len(both) > 1 and (sparse := ((both[:, 1] > 0) & (both[:, 1] < _LEAST_EXPECTED)).any(1)).any():
        row = int(sparse.argmax())
        both[_lesser_neighbour(both[:, 0].sum(1).tolist(), row)] += both[row]
        both = np.delete(both, row, 0)
    observed, expected = both[:, 0][both[:, 1] > 0], both[:, 1][both[:, 1] > 0]
    return ((observed - expected) ** 2 / expected).sum(), len(expected) - len(both)


def _without_singles(rows: Floats) -> list[Floats]:
    """A total that one visit has joins the next, or at the top the last."""
    kept: list[Floats] = []
    for row in rows:
        kept.append(row + kept.pop() if kept and kept[-1][0].sum() <= 1 else row)
    if len(kept) > 1 and kept[-1][0].sum() <= 1:
        kept.append(kept.pop() + kept.pop())
    return kept


def _with_fewer_cells(observed: list[float], expected: list[float]) -> Row:
    while len(expected) > 2 and (least := min(expected)) < _LEAST_EXPECTED:
        other = _lesser_neighbour(expected, cell := expected.index(least))
        for counts in (observed, expected):
            counts[other] += counts[cell]
            del counts[cell]
    return observed, expected


def _lesser_neighbour(sizes: list[float], place: int) -> int:
    return min((k for k in (place - 1, place + 1) if 0 <= k < len(sizes)), key=sizes.__getitem__)
