"""Drawings of what the answers tell of the subjects."""

from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import betaincinv, ndtri

from jirt.data.drawn import shortened
from jirt.present.figures import ALARM, DATA, FAINT, MODEL, label_edges, legend_below, panel_axes
from jirt.present.fit_plots import dot_rows
from jirt.present.predictive_plots import Facts, name_ticks

_MOST_POINTS, _MOST_ITEMS = 300, 60


def persons(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    axes, known = panel_axes(1, axes, False), table.dropna(subset="lz")
    parts = [known["lz"][known["flagged"] == side] for side in (False, True)]
    labels = ["usual", f"unusual: {known['flagged'].mean():.1%}, where 1% is expected"]
    axes[0].hist(parts, 40, stacked=True, color=[MODEL, ALARM], label=labels)
    axes[0].set(xlabel="person fit (lz)", ylabel="subjects")
    return legend_below(axes)


def _shares(table: pd.DataFrame, axes: Any, columns: list[str], label: str) -> Any:
    axes = panel_axes(1, axes, False, size=(5, 1.1 + 0.3 * len(table)))
    places = dot_rows(axes[0], table.index)
    for name, marker, colour in zip(columns, "ox", (MODEL, DATA), strict=False):
        axes[0].plot(table[name], places, marker, color=colour, label=name if columns[1:] else None, clip_on=False)
    axes[0].set(xlabel=label, xlim=(min(0, table[columns].min().min()), 1))
    return legend_below(axes)


def reliability(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    return _shares(table, axes, ["empirical", "marginal"], "reliability")


def shrinkage(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    return _shares(table, axes, ["shrinkage"], "shrinkage")


def effects(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    panels = list(table.dropna(subset="draw").groupby("effect", sort=False))
    axes = panel_axes(len(panels), axes, True, size=(3.2, 2.9) if len(panels) > 1 else None)
    for ax, (name, panel) in zip(axes, panels, strict=True):
        count = len(panel)
        spaced = np.geomspace(1, (count + 1) / 2, _MOST_POINTS // 2).astype(int)
        ranks = np.union1d(spaced, count + 1 - spaced)
        lower, middle, upper = ndtri(betaincinv(ranks, count + 1 - ranks, [[0.025], [0.5], [0.975]]))
        ax.fill_between(middle, lower, upper, color=MODEL, alpha=0.3, linewidth=0, label="normal, 95% band")
        ax.plot(middle, np.sort(panel["mean"])[ranks - 1], color=FAINT, label="posterior means")
        ax.plot(middle, np.sort(panel["draw"])[ranks - 1], ".", color=DATA, markersize=3, label="posterior draws")
        ax.set_title(shortened(name))
    label_edges(axes, "normal quantile", "effect, in its SDs")
    return legend_below(axes)


def item_map(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    traits = list(table.groupby("along", sort=False)) if "along" in table else [("trait", table)]
    count = max(part["item"].nunique() for _, part in traits)
    width = float(np.clip(1.5 + 0.2 * count, 4, 9)) if count <= _MOST_ITEMS else 5
    axes = panel_axes(len(traits), axes, False, 1, (width + 1.5, 3.8))
    for ax, (name, part) in zip(axes, traits, strict=True):
        subjects, steps = part[part["kind"] == "subjects"], part[part["kind"] == "threshold"].dropna(subset="trait")
        (places, names), style = (
            steps["item"].factorize(),
            {"color": MODEL, "label": "items' thresholds" * bool(len(steps))},
        )
        if 0 < len(names) <= _MOST_ITEMS:
            spans = steps["trait"].groupby(places).agg(["min", "max"])
            ax.vlines(spans.index, spans["min"], spans["max"], color=MODEL, linewidth=0.7)
            ax.plot(places, steps["trait"], "o", markersize=4 if len(steps) < 8 * len(names) else 2.5, **style)
            name_ticks(ax, list(names), _MOST_ITEMS)
            room, edge = max(len(names) / 4, 1), -0.8
            ax.set_xlim(edge - 1.05 * room, len(names) - 0.4)
        else:
            sizes, edges = np.histogram(steps["trait"], 40)
            ax.barh(edges[:-1], sizes / sizes.max(initial=1), np.diff(edges), align="edge", **style)
            ax.set_xticks([])
            room, edge = 1, 0
        lengths, height = room * subjects["share"] / subjects["share"].max(), np.diff(subjects["trait"]).mean()
        ax.barh(subjects["trait"], -lengths, height, edge, color=FAINT, label="subjects' scores")
        ax.set_ylabel(shortened(name))
    return legend_below(axes)


def individuals(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    time, keys = facts["time"], [*facts["id"], *(name for name in ("item", "trait") if name in table)]
    panels = list(table.groupby(keys, sort=False))
    axes = panel_axes(len(panels), axes, "item" not in table, size=(2.5, 2) if len(panels) > 4 else None)
    for ax, (key, panel) in zip(axes, panels, strict=True):
        curve, band = panel.dropna(subset="estimate"), f"{facts['level']:.0%} {facts['interval']} interval"
        ax.fill_between(curve[time], curve["lower"], curve["upper"], color=MODEL, alpha=0.25, linewidth=0, label=band)
        ax.plot(curve[time], curve["estimate"], color=MODEL, label="individual course")
        if panel["observed"].notna().any():
            ax.plot(panel[time], panel["observed"], "o", color=DATA, markersize=3.5, label="observed")
        ax.set_title(shortened(", ".join(map(str, key))), fontsize="small")
    label_edges(axes, shortened(time), {"total": "total score", "item": "answer", "trait": "trait"}[facts["scale"]])
    return legend_below(axes)
