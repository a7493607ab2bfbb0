"""Drawings of residuals, of items' fit and of whole models' fit."""

from typing import Any

import numpy as np
import pandas as pd

from jirt.checks.cells import time_bins
from jirt.data.drawn import shortened
from jirt.data.heat_map import heat_map
from jirt.errors import ModelError, one_of
from jirt.present.figures import ALARM, DATA, FAINT, MODEL, label_edges, legend_below, panel_axes
from jirt.present.findings import worst_first
from jirt.present.predictive_plots import Facts

_MOST_DOTS, _MOST_ROWS, _TRAIT_BINS = 3000, 40, 12


def smooths(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    panels = [rows for _, rows in table.groupby("item", sort=False)]
    axes = panel_axes(len(panels), axes, False)
    label_edges(axes, "trait", "mean answer")
    for ax, panel in zip(axes, panels, strict=True):
        band = f"data, {facts['level']:.0%} band"
        ax.fill_between(panel["trait"], panel["lower"], panel["upper"], color=FAINT, alpha=0.4, linewidth=0, label=band)
        ax.plot(panel["trait"], panel["observed"], "--", color=DATA, linewidth=1.1, label="data, smoothed")
        ax.plot(panel["trait"], panel["model"], color=MODEL, label="model")
        ax.set_title(shortened(panel["item"].iloc[0]))
        if "along" in panel:
            ax.set_xlabel(shortened(panel["along"].iloc[0]))
    return legend_below(axes)


def residuals(table: pd.DataFrame, axes: Any, facts: Facts, *, kind: str = "quantile", by: str | None = None) -> Any:
    """Against the trait and any time; `by` a column, such as "item", gives a row of panels for each of its values."""
    one_of("kind", kind, "quantile", "pearson")
    if by is not None and by not in table:
        raise ModelError(f'The residuals have no column "{by}". Use by="item", or add the column to the table.')
    time = facts["time"] if facts["time"] and table[facts["time"]].nunique() > 1 else None
    against, groups = [*filter(None, [time]), "trait"], list(table.groupby(by, observed=True)) if by else [("", table)]
    panels = [(name, rows, x) for name, rows in groups for x in against]
    size = None if by else (4.2, 3.2)
    axes = panel_axes(len(panels), axes, True, min(len(panels), 4), size)
    for ax, (name, rows, x) in zip(axes, panels, strict=True):
        places, values = rows[x].to_numpy(float), rows[kind].to_numpy()
        some = np.random.default_rng(0).permutation(len(rows))[: _MOST_DOTS // (1 + 2 * bool(by))]
        ax.plot(places[some], values[some].clip(-6, 6), ".", color=FAINT, markersize=2, alpha=0.5, rasterized=True)
        count = np.clip(len(rows) // 40, 1, _TRAIT_BINS)
        bins = time_bins(places) if x == time else places.argsort().argsort() * count // len(rows)
        parts = pd.DataFrame({"x": places, "y": values}).groupby(bins)
        middles, means, sizes = parts["x"].median(), parts["y"].mean(), parts.size()
        ax.axhline(0, color=MODEL, linewidth=1, label="expected")
        style = {"color": DATA, "linewidth": 1, "markersize": 3}
        ax.errorbar(middles, means, 1.96 / np.sqrt(sizes), fmt="o-", label="mean, 95% interval", **style)
        for share, score in [(0.05, -1.645), (0.95, 1.645)] * (kind == "quantile"):
            ax.axhline(score, color=MODEL, linewidth=1)
            ax.plot(middles, parts["y"].quantile(share), "--", label="5th and 95th percentiles", **style)
        ax.set(xlabel=shortened(x), title=shortened(name))
        if (place := ax.get_subplotspec()) is None or place.is_first_col():
            ax.set_ylabel("quantile residual" if kind == "quantile" else "Pearson residual")
    return legend_below(axes)


def pairs(table: pd.DataFrame, axes: Any, facts: Facts, *, clustered: bool = True) -> Any:
    codes, names = pd.factorize(pd.concat([table["item"], table["other"]]))
    (first, second), matrix = codes.reshape(2, -1), np.full((len(names),) * 2, np.nan)
    matrix[first, second] = matrix[second, first] = table["q3"]
    square, limit = pd.DataFrame(matrix, list(names), list(names)), np.nanmax(np.abs(matrix), initial=0.25)
    return heat_map(square, axes, clustered=clustered, label="residual correlation (Q3)", limit=limit)


def dot_rows(ax: Any, names: Any) -> Any:
    """Names down the side. Returns their places."""
    ax.set_yticks(places := np.arange(len(names)), [shortened(name, 28) for name in names], fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    return places


def items(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    count = len(table)
    if count > _MOST_ROWS:
        table = table.loc[worst_first(table)[:_MOST_ROWS]]
    axes = panel_axes(2, axes, True, 2, (4.2, 1.1 + 0.19 * len(table)))
    places, flagged = dot_rows(axes[0], table.index), table["flagged"].to_numpy()
    for ax, name, label, marker, colour in [
        (axes[0], "rmsea", "S-X² (RMSEA)", "o", MODEL),
        (axes[0], "curve_error", "curve error", "x", DATA),
        (axes[1], "infit", "infit", "s", MODEL),
        (axes[1], "outfit", "outfit", "+", DATA),
    ]:
        if table[name].notna().any():
            ax.plot(table[name].clip(upper=3), places, marker, color=colour, markersize=5, label=label, clip_on=False)
    for place in places[flagged]:
        axes[0].axhspan(place - 0.5, place + 0.5, color=ALARM, alpha=0.2, linewidth=0, label="beyond chance")
    axes[0].set(xlabel="size of misfit", xlim=(0, max(0.1, axes[0].get_xlim()[1])))
    axes[0].set_title(f"the {len(table)} of {count:,} items with the lowest p" * (count > len(table)))
    axes[0].locator_params("x", nbins=5)
    axes[1].axvline(1, color=FAINT, linewidth=1)
    axes[1].grid(axis="y", color="0.92")
    low, high = axes[1].get_xlim()
    axes[1].set(xlabel="mean square", xlim=(min(low, 0.7), max(high, 1.3)), axisbelow=True)
    return legend_below(axes)


def margins(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    axes = panel_axes(1, axes, False, size=(5, 1.1 + 0.3 * len(table)))
    places = dot_rows(ax := axes[0], table.index)
    ax.hlines(places, table["lower"], table["upper"], color=MODEL)
    ax.plot(table["rmsea"], places, "o", color=MODEL, clip_on=False)
    ax.axvline(0.05, color=FAINT, linestyle="--", label="usual limit of a close fit")
    ax.set(xlabel="RMSEA, with its 90% interval", xlim=(0, max(0.1, ax.get_xlim()[1])))
    return legend_below(axes)


def comparison(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    axes = panel_axes(1, axes, False, size=(5.5, 1.2 + 0.35 * len(table)))
    places = dot_rows(ax := axes[0], table.index)
    if "elpd" in table:
        ax.errorbar(table["difference"], places, xerr=2 * table["difference_se"], fmt="o", color=MODEL)
        ax.set_xlabel("expected log density less the best, ± 2 SE")
    else:
        for name, marker, colour in [("aic", "o", MODEL), ("bic", "x", DATA)]:
            ax.plot(table[name] - table[name].min(), places, marker, color=colour, label=name.upper())
        ax.set_xlabel("criterion less the lowest")
    ax.axvline(0, color=FAINT, linewidth=1, zorder=0)
    return legend_below(axes)
