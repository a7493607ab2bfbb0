"""Visual predictive checks: summaries of the data beside the same summaries of simulated studies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.curves import points_of
from jirt.checks.case import Case, tested
from jirt.checks.cells import Cells
from jirt.checks.replicates import Replicator
from jirt.data.names import labelled
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.threads import one_blas_thread

Kind = Literal["categories", "mean", "total", "percentiles"]
_BATCH = 500  # replicates whose summaries are in memory at once
SPARSE = 5


class Wanted(NamedTuple):
    kind: Kind
    items: Ints
    percentiles: Sequence[float] = (5, 50, 95)


def predictive_checks(
    case: Case, wanted: Sequence[Wanted], cells: Cells, replicates: int, tails: tuple[float, float], seed: int
) -> list[pd.DataFrame]:
    """All from the same replicates. Beyond one batch of them, the batches' quantiles are averaged."""
    visits = _Visits(case, np.unique(np.concatenate([one.items for one in wanted])), cells)
    summaries, random = [_SUMMARIES[one.kind](visits, one) for one in wanted], case.random(seed, "studies")
    places = np.cumsum([len(one.cell) for one in summaries])[:-1]

    def summarised(answers: list[AnyArray]) -> Floats:
        return np.concatenate([one(answers) for one in summaries])

    observed = np.split(summarised(visits.replicator.observed()), places)
    sums, batches = [np.zeros((6, len(one))) for one in observed], -(-replicates // _BATCH)
    with one_blas_thread():
        for batch in range(batches):
            simulated = visits.replicator.summaries(summarised, (replicates + batch) // batches, random)
            for total, one, own, part in zip(sums, summaries, observed, np.split(simulated, places, 1), strict=True):
                total += len(part) * _compared(own, part, one.step, tails)
    tables = []
    for one, own, total in zip(summaries, observed, sums, strict=True):
        lower, middle, upper = total[:3] / replicates
        below, above, anywhere = (1 + total[3:]) / (1 + replicates)
        numbers = {"observed": own, "simulated": middle, "lower": lower, "upper": upper}
        p = np.minimum(2 * np.minimum(below, above), 1)
        tables.append(one.table(numbers | tested(p, np.maximum(p, anywhere))))
    return tables


def category_counts(case: Case, items: Ints, cells: Cells) -> pd.DataFrame:
    visits = _Visits(case, items, cells)
    shares = _Categories(visits, Wanted("categories", items))
    counts = (shares(visits.replicator.observed()) * shares.total).round(9)
    counts = counts if case.problem.data.is_sampled else counts.astype(int)
    return shares.table({"count": counts, "sparse": counts < SPARSE})


def _compared(observed: Floats, simulated: Floats, step: Floats, tails: tuple[float, float]) -> Floats:
    """The quantiles; and the shares of replicates that are as low, as high, and as far out in any of the numbers."""
    both = np.vstack([observed, simulated])
    # One step of a discrete summary is never far out, however rare it is.
    distances = np.abs(both - both.mean(0)) / np.sqrt(both.var(0) + step**2 + 1e-300)
    farthest, rounding = np.sort(distances[1:].max(1)), 1e-9 * np.abs(observed)
    return np.vstack(
        [
            np.quantile(simulated, [tails[0], 0.5, tails[1]], axis=0, method="weibull"),
            (simulated <= observed + rounding).mean(0),
            (simulated >= observed - rounding).mean(0),
            1 - np.searchsorted(farthest, distances[0] - 1e-9) / len(simulated),
        ]
    )


class _Visits:
    """The rows that are in a cell, cell by cell."""

    def __init__(self, case: Case, items: Ints, cells: Cells) -> None:
        self.case, self.keys = case, cells.keys
        self.rows = np.argsort(cells.of_row, kind="stable")[np.count_nonzero(cells.of_row < 0) :]
        self.cell = cells.of_row[self.rows]
        self.edges = np.searchsorted(self.cell, np.arange(len(self.keys) + 1))
        self.weights = case.weights[self.rows] if case.problem.data.is_sampled else None
        self.replicator = Replicator(case, items, self.rows)

    def sums(self, values: AnyArray) -> Floats:
        """[..., cell], with any weights."""
        return np.add.reduceat(values if self.weights is None else values * self.weights, self.edges[:-1], -1, float)


class _Part:
    """The wanted items of one piece."""

    def __init__(self, visits: _Visits, number: int, wanted: Ints) -> None:
        piece, case = visits.replicator.pieces[number], visits.case
        places = np.flatnonzero(np.isin(piece, wanted))
        self._number, self._places = number, slice(None) if len(places) == len(piece) else places
        self.items, self.seen = piece[places], case.seen[piece[places]][:, visits.rows]
        points = [points_of(case.labels.levels[j]) for j in self.items]
        self.steps = np.array([np.diff(own).min() if len(own) > 1 else 0 for own in points])
        self._firsts = np.array([[own[0] if len(own) else 0] for own in points]) * self.seen
        self._scales = np.where(self.steps, self.steps, 1)[:, None] * self.seen
        self._uneven = [(k, own) for k, own in enumerate(points) if np.diff(own, 2).any()]

    def codes(self, answers: list[AnyArray]) -> AnyArray:
        return answers[self._number][self._places]

    def scores(self, answers: list[AnyArray]) -> Floats:
        """In the user's codes, and 0 in the gaps."""
        scores = (codes := self.codes(answers)) * self._scales
        scores += self._firsts
        for k, points in self._uneven:
            scores[k] = points.take(codes[k]) * self.seen[k]
        return scores


class _Summary(ABC):
    """A list of numbers, each for a `cell`, perhaps of an `item`, and perhaps with a further label."""

    cell: Ints
    item: Ints | None = None
    label: tuple[str, Any] | None = None
    size: Ints  # how many answers or visits each is from
    step: Floats  # the least by which each can change

    def __init__(self, visits: _Visits, wanted: Wanted) -> None:
        self.visits, self.wanted, pieces = visits, wanted, visits.replicator.pieces
        self.parts = [
            _Part(visits, k, wanted.items) for k, own in enumerate(pieces) if np.isin(own, wanted.items).any()
        ]
        seen = np.concatenate([part.seen for part in self.parts])
        self.sizes, self.totals = np.add.reduceat(seen, visits.edges[:-1], 1, int), visits.sums(seen)
        self.steps = np.concatenate([part.steps for part in self.parts])
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def __call__(self, answers: list[AnyArray]) -> Floats: ...

    def table(self, columns: dict[str, AnyArray]) -> pd.DataFrame:
        case, keys = self.visits.case, self.visits.keys.iloc[self.cell]
        names = {} if self.item is None else {"item": case.names(self.item)}
        table = labelled(keys, names | dict([self.label] if self.label else []) | {"n": self.size} | columns)
        return (table if self.item is None else table.iloc[case.in_order(self.item)]).reset_index(drop=True)


class _Categories(_Summary):
    def _prepare(self) -> None:
        labels, items, cells = self.visits.case.labels, self.wanted.items, len(self.visits.keys)
        self._width = labels.categories[items].max()
        exists = (self.sizes > 0)[..., None] & (np.arange(self._width) < labels.categories[items, None])[:, None]
        self._kept, (place, self.cell, code) = np.flatnonzero(exists), np.nonzero(exists)
        self.item, self.size, self.total = items[place], self.sizes[place, self.cell], self.totals[place, self.cell]
        self.label = "category", np.array([labels.levels[j][k] for j, k in zip(self.item, code, strict=True)], object)
        self.step, self._offsets = 1 / self.size, []
        for part in self.parts:  # gaps are counted after all the cells
            own = np.arange(len(part.items))[:, None] * cells + self.visits.cell
            self._offsets.append(self._width * np.where(part.seen, own, len(part.items) * cells))

    def __call__(self, answers: list[AnyArray]) -> Floats:
        counts, weights = [], self.visits.weights
        for part, offsets in zip(self.parts, self._offsets, strict=True):
            size = len(part.items) * len(self.visits.keys) * self._width
            each = None if weights is None else np.tile(weights, len(part.items))
            counts.append(np.bincount((offsets + part.codes(answers)).ravel(), each, size)[:size])
        return np.concatenate(counts)[self._kept] / self.total


class _Means(_Summary):
    def _prepare(self) -> None:
        place, self.cell = self._kept = np.nonzero(self.sizes)
        self.item, self.size = self.wanted.items[place], self.sizes[self._kept]
        self.step = self.steps[place] / self.size

    def __call__(self, answers: list[AnyArray]) -> Floats:
        sums = np.concatenate([self.visits.sums(part.scores(answers)) for part in self.parts])
        return sums[self._kept] / self.totals[self._kept]


class _Percentiles(_Summary):
    """Of each item."""

    def _prepare(self) -> None:
        place = self._series(np.concatenate([part.seen for part in self.parts]), self.steps)
        self.item = self.wanted.items[place]

    def _series(self, seen: AnyArray, steps: Floats) -> Ints:
        """Lays out the numbers for series shaped [series, row]. Returns each one's series."""
        spans, count = list(pairwise(self.visits.edges)), len(self.wanted.percentiles)
        places, cells = np.nonzero(np.add.reduceat(seen, self.visits.edges[:-1], 1, int))
        self._rows = [
            (place, spans[cell][0] + np.flatnonzero(seen[place, slice(*spans[cell])]))
            for place, cell in zip(places.tolist(), cells.tolist(), strict=True)
        ]
        self.cell, self.size = cells.repeat(count), np.repeat([len(rows) for _, rows in self._rows], count)
        self.step = steps[places].repeat(count) / 2
        self.label = "percentile", np.tile(self.wanted.percentiles, len(cells))
        return places.repeat(count)

    def _scores(self, answers: list[AnyArray]) -> Floats:
        return np.concatenate([part.scores(answers) for part in self.parts])

    def __call__(self, answers: list[AnyArray]) -> Floats:
        scores, shares, found = self._scores(answers), np.divide(self.wanted.percentiles, 100), []
        for place, rows in self._rows:
            own = scores[place].take(rows)
            if self.visits.weights is None:
                ordered, ranks = np.sort(own), np.arange(len(own), dtype=float)
            else:
                ordered, weights = own[order := np.argsort(own, kind="stable")], self.visits.weights[rows][order]
                ranks = weights.cumsum() - (weights + weights[0]) / 2
            found.append(np.interp(shares * ranks[-1], ranks, ordered))
        return np.concatenate(found)


class _Totals(_Percentiles):
    """A gap counts as its item's observed mean, in the data and the replicates alike."""

    def _prepare(self) -> None:
        seen, observed = np.concatenate([part.seen for part in self.parts]), self.visits.replicator.observed()
        sums = self.visits.sums(super()._scores(observed)).sum(1)
        self._filling = (sums / self.totals.sum(1).clip(1e-300)) @ ~seen
        self._series(seen.any(0)[None], self.steps.min(keepdims=True))

    def _scores(self, answers: list[AnyArray]) -> Floats:
        return sum((part.scores(answers).sum(0) for part in self.parts), self._filling)[None]


_SUMMARIES: dict[Kind, type[_Summary]] = {
    "categories": _Categories,
    "mean": _Means,
    "percentiles": _Percentiles,
    "total": _Totals,
}
