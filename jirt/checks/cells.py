"""Visits sorted into cells: a stratum at a time."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.table import Data
from jirt.errors import ModelError, whole_number
from jirt.numerics.arrays import Bools, Floats, Ints

Bins = int | str | Sequence[float] | None
_MOST_STRATA, _MOST_VALUES = 24, 8  # in all; of a number that is taken as it is
_USUAL_BINS, _MOST_BINS, _FEWEST_VISITS, _CANDIDATES = 8, 24, 10, 200
_OWN = {"start", "end", "item", "category", "percentile", "n", "count", "sparse"}  # columns of the checks by cell
_OWN |= {"observed", "simulated", "lower", "upper", "p", "p_adjusted", "flagged"}


class Cells(NamedTuple):
    keys: pd.DataFrame  # a row a cell: the strata; and with times, their median, `start` and `end`
    of_row: Ints  # -1 outside the bins
    by: list[str]
    time: str | None


def cells_of(data: Data, answered: Bools, by: Sequence[str], bins: Bins) -> Cells:
    """Of the rows that are `answered`."""
    strata = {str(column.name): _strata(column) for column in map(data.covariate, map(str, by))}
    frame, times = pd.DataFrame(strata, pd.RangeIndex(len(answered))), data.times
    stratum = frame.groupby(list(strata), observed=True).ngroup().to_numpy() if strata else np.zeros(len(times), int)
    if (count := stratum.max() + 1) > _MOST_STRATA:
        raise ModelError(
            f"by= makes {count:,} strata, and the most is {_MOST_STRATA}. Choose columns with fewer values."
        )
    if data.time is None and bins is not None:
        raise ModelError("The data have no time to be put in bins. Leave bins= out.")
    time = data.time if bins is not None or np.ptp(times) else None
    if time in strata:
        raise ModelError(f'The check already runs over "{time}". Leave it out of by=; bins= says how to group it.')
    bin_of = np.full(len(times), -1)
    bin_of[answered] = _binned(data, answered, bins, count)
    if not (inside := bin_of >= 0).any():
        raise ModelError(f"No answer lies within bins={bins!r}. The times run from {times.min():g} to {times.max():g}.")
    of_row = np.full(len(times), -1)
    _, firsts, of_row[inside] = np.unique((stratum * (bin_of.max() + 1) + bin_of)[inside], True, True)
    keys = frame.take(np.flatnonzero(inside)[firsts]).reset_index(drop=True)
    keys = keys.rename(columns=_apart)
    if time is not None:
        spans = pd.Series(times[inside]).groupby(bin_of[inside]).agg(["median", "min", "max"])
        middles, starts, ends = spans.loc[bin_of[inside][firsts]].to_numpy().T
        keys = keys.assign(**{_apart(time): middles}, start=starts, end=ends)
    return Cells(keys, of_row, list(map(_apart, strata)), time and _apart(time))


def _apart(name: str) -> str:
    return f"{name}_" if name in _OWN else name


def _strata(column: "pd.Series[Any]") -> Any:
    """A number with many values is cut in thirds."""
    if column.dtype.kind in "iuf" and column.nunique() > _MOST_VALUES:
        thirds = pd.qcut(column.astype(float), 3, labels=False, duplicates="drop").to_numpy()
        ends = column.groupby(thirds).agg(["min", "max"]).to_numpy()
        names = [f"{low:.6g} to {high:.6g}" for low, high in ends]
        values = pd.Categorical.from_codes(np.nan_to_num(thirds, nan=-1).astype(int), pd.Index(names))
    else:
        values = pd.Categorical(column).remove_unused_categories()
    return values.add_categories(["(missing)"]).fillna("(missing)") if values.isna().any() else values


def _binned(data: Data, answered: Bools, bins: Bins, strata: int) -> Ints:
    times = data.times[answered]
    if isinstance(bins, str):
        names = pd.factorize(data.covariate(bins).array)[0][answered]
        medians = pd.Series(times[names >= 0]).groupby(names[names >= 0]).median().sort_values()
        return medians.index.get_indexer(pd.Index(names))
    if bins is None or isinstance(bins, Integral):
        return time_bins(times, None if bins is None else whole_number("bins", bins, 1), strata)
    edges = pd.to_numeric(np.ravel(bins), errors="coerce").astype(float)
    if len(edges) < 2 or not all(low < high for low, high in pairwise(edges)):
        raise ModelError(f"bins must be a number, a column of visits, or rising edges as in [0, 4, 12]; not {bins!r}.")
    places = np.searchsorted(edges[:-1], times, "right") - 1
    return np.where(times <= edges[-1], places, -1)


def time_bins(times: Floats, count: int | None = None, strata: int = 1) -> Ints:
    """The bins with the least spread within them, by dynamic programming (Fisher 1958).

    Times without clusters have a spread that falls as 1 / count^2. A count at which it falls much faster is the
    number of planned visits.
    """
    values, places, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(values) == 1:
        return places
    scaled = (values - values.mean()) / np.ptp(values)
    by_share = np.searchsorted(sizes.cumsum(), np.linspace(0, len(times), _CANDIDATES))
    cuts = np.unique([0, len(values), *by_share, *(1 + np.argsort(np.diff(values))[-_CANDIDATES:])])
    sums = np.pad(np.cumsum([sizes, sizes * scaled, sizes * scaled**2], 1), ((0, 0), (1, 0)))[:, cuts]
    size, first, second = sums[:, None] - sums[:, :, None]
    fewest = 1 if count else min(max(_FEWEST_VISITS * strata, len(times) // 50), len(times))
    spread = np.where(size >= fewest, (second - first**2 / size.clip(1)).clip(0), np.inf)
    best, totals, starts = np.where(cuts == 0, 0, np.inf), [], []
    for _ in range(min(count or _MOST_BINS, len(values))):
        starts.append((both := best[:, None] + spread).argmin(0))
        totals.append((best := both.min(0))[-1])
    if not count:
        misfit = (np.array(totals)[np.isfinite(totals)] + 1e-9) * np.arange(1, np.isfinite(totals).sum() + 1) ** 2
        is_clustered = misfit.min() < misfit[0] / 3
        count = int((misfit < 1.3 * misfit.min()).argmax()) + 1 if is_clustered else min(_USUAL_BINS, len(misfit))
    ends = [len(cuts) - 1]
    for start in starts[:count][::-1]:
        ends.append(start[ends[-1]])
    return np.searchsorted(cuts[ends[::-1]], places, "right") - 1
