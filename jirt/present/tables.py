"""Estimates laid out for reading, and tables written for spreadsheets."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jirt.errors import counted
from jirt.model.problem import Problem
from jirt.numerics.arrays import Bools
from jirt.present.page import Table

_LISTED, _ITEMS, _COLUMNS = 24, 30, 7  # the most item parameters to list in full; the most items and columns to show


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
    return [table] * bool((listed["note"] != "fixed").any()) + [_item_table(problem, summary, "Estimate (se)")]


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
    return tables if is_short else [*tables, _item_table(problem, brief, "Mean (sd)")]


def _item_table(problem: Problem, summary: pd.DataFrame, cells_are: str) -> Table:
    """A row an item."""
    labels, order = problem.labels, problem.encoding.table_order
    width = min(labels.width, _COLUMNS)
    names = [labels.names[j * labels.width :][:width] for j in order[:_ITEMS]]
    rows = []
    for j, own in zip(order, names, strict=False):
        values = summary.loc[[name for name in own if name]]
        cells = [
            f"{v:.3f} ({'fixed' if note == 'fixed' else '-' if note else format(se, '.3f')})"
            for v, se, _, _, note in values.to_numpy()
        ]
        rows.append([labels.items[j], *cells, *[""] * (width - len(cells))])
    header = ["item"]
    for k in range(width):
        kinds = dict.fromkeys(own[k].partition("[")[0] for own in names if own[k])
        header.append("/".join(kinds) + (str(k) if k and labels.width > 2 and kinds else ""))
    left = [counted(len(order) - _ITEMS, "more item")] * (len(order) > _ITEMS) + ["more cut-offs"] * (
        labels.width > width
    )
    return Table(
        header, rows, f"{cells_are}. The summary has {', '.join(left) + ' and ' if left else ''}the intervals."
    )


def _decimals(estimate: float, se: float) -> int:
    """Enough for three digits of the standard error."""
    size = se if 0 < se < math.inf else abs(estimate) if 0 < abs(estimate) < math.inf else 1
    return min(max(2 - math.floor(math.log10(size)), 3 if size < 100 else 0), 9)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    table = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(inert))
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        table.rename(columns=inert).to_csv(unfinished, index=False)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
