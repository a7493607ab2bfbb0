"""Estimates laid out for reading."""

import math

import numpy as np
import pandas as pd

from jirt.model.problem import Problem
from jirt.numerics.arrays import Bools
from jirt.present.page import Table

_LISTED, _ITEMS, _COLUMNS = 24, 30, 6  # the most item parameters to list in full; the most items and columns to show


def estimate_tables(problem: Problem, summary: pd.DataFrame) -> list[Table]:
    labels = problem.labels
    latent = int((labels.shown >= labels.edge).sum())
    listed = summary if len(summary) - latent <= _LISTED else summary.iloc[:latent]
    rows = []
    for label, (estimate, se, lower, upper, note) in zip(listed.index, listed.to_numpy(), strict=True):
        digits = _decimals(estimate, se)
        rest = [note, "", ""] if note else [f"{value:.{digits}f}" for value in (se, lower, upper)]
        rows.append([label, f"{estimate:.{6 if note == 'fixed' else 4}g}" if note else f"{estimate:.{digits}f}", *rest])
    table = Table(["", "estimate", "se", "2.5%", "97.5%"], rows)
    if len(listed) == len(summary):
        return [table]
    if labels.dimensions > 1:  # the pins are among the facts above
        table = table._replace(rows=[row for row in rows if row[2] != "fixed"])
    return [table] * bool((listed["note"] != "fixed").any()) + _item_tables(problem, summary, "Estimate (se)")


def draw_tables(problem: Problem, summary: pd.DataFrame, estimated: Bools) -> list[Table]:
    labels = problem.labels
    free, is_latent = estimated[labels.shown], labels.shown >= labels.edge
    is_short = (free & ~is_latent).sum() <= 2 * _LISTED
    mixing = {"ess_bulk": ",.0f", "ess_tail": ",.0f", "rhat": ".3f"} if "rhat" in summary else {}
    rows = []
    for label, row in summary[free & (is_latent | is_short)].iterrows():
        digits = _decimals(row["mean"], row["sd"])
        values = [f"{row[name]:.{digits}f}" for name in ("mean", "sd", "lower", "median", "upper")]
        rows.append([str(label), *values, *(format(row[name], style) for name, style in mixing.items())])
    tables = [Table(["", "mean", "sd", "2.5%", "50%", "97.5%", *mixing], rows)] * bool(rows)
    brief = summary[["mean", "sd", "lower", "upper"]].assign(note=np.where(free, "", "fixed"))
    return tables if is_short else tables + _item_tables(problem, brief, "Mean (sd)")


def _item_tables(problem: Problem, summary: pd.DataFrame, cells_are: str) -> list[Table]:
    """A row an item, and a table for each set of families whose parameters have the same names."""
    labels, sets = problem.labels, dict[tuple[str, ...], list[int]]()
    for item in problem.encoding.table_order:
        sets.setdefault(tuple(labels.families[item].kinds), []).append(item)
    tables, left = [], set[str]()
    for items in sets.values():
        rows = np.array(labels.names[: labels.edge]).reshape(-1, labels.width)[items[:_ITEMS]]
        used = np.flatnonzero((rows != "").any(0))
        shown = used[: (used < labels.dimensions).sum() + _COLUMNS]
        left |= {word for word, more in [("items", len(items) > _ITEMS), ("columns", len(used) > len(shown))] if more}
        header = [f"a[{labels.traits[k]}]" if labels.traits else "a" for k in shown[shown < labels.dimensions]]
        kinds = ["/".join(dict.fromkeys(n.partition("[")[0] for n in rows[:, k] if n)) for k in used[len(header) :]]
        header += [
            f"{kind}{kinds[: k + 1].count(kind)}" if kinds.count(kind) > 1 else kind for k, kind in enumerate(kinds)
        ]
        cells = [
            [labels.items[item], *(name and _brief(*summary.loc[name]) for name in names)]
            for item, names in zip(items, rows[:, shown].tolist(), strict=False)
        ]
        tables.append(Table(["item", *header[: len(shown)]], cells))
    more = f"more {' and '.join(sorted(left))}, and " * bool(left)
    return [*tables[:-1], tables[-1]._replace(footnote=f"{cells_are}. The summary has {more}the intervals.")]


def _brief(value: float, error: float, lower: float, upper: float, note: str) -> str:
    digits = 3 if note or 0.002 < error < 10 else _decimals(value, error)
    return f"{value:.{digits}f} ({'fixed' if note == 'fixed' else '-' if note else format(error, f'.{digits}f')})"


def _decimals(estimate: float, se: float) -> int:
    """Enough for three digits of the standard error."""
    size = se if 0 < se < math.inf else abs(estimate) if 0 < abs(estimate) < math.inf else 1
    return min(max(2 - math.floor(math.log10(size)), 3 if size < 100 else 0), 9)
