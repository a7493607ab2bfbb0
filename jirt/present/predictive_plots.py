"""Drawings of predictive checks and of counts."""

import math
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.drawn import shortened
from jirt.present.figures import ALARM, DATA, MODEL, label_edges, legend_below, panel_axes

Facts = dict[Any, Any]
_NAMES = {"categories": "share of answers", "mean": "mean answer", "total": "total score", "percentiles": "answer"}
_WIDEST, _MOST_TICKS = 7, 60


def predictive(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    kind, by, time = facts["kind"], facts["by"], facts["time"]
    x = time or {"categories": "category", "mean": "item"}.get(kind, "percentile")
    keys = [name for name in ("item", *by, "category") if name in table and name != x]
    panels, columns = _arranged(table, keys)
    size = None if len(panels) == 1 and x != "item" else (2.3, 1.9) if (columns or 0) > 4 else (2.9, 2.3)
    if x == "item":
        size, columns = (float(np.clip(0.22 * table["item"].nunique(), 4, 10)), 3.4), 1
    axes = panel_axes(len(panels), axes, kind in ("categories", "total"), columns, size)
    firsts: dict[str, Any] = {}
    for ax, panel in zip(axes, panels, strict=True):
        if panel is None:
            ax.set_visible(False)
            continue
        if kind in ("mean", "percentiles") and "item" in keys and len(ax.get_shared_y_axes().get_siblings(ax)) == 1:
            ax.sharey(firsts.setdefault(panel["item"].iloc[0], ax))
        _panel(ax, panel, x, time is not None, f"simulated, {facts['level']:.0%} interval")
        ax.set_title(_title(panel, keys), fontsize="small" if len(panels) > 6 else "medium")
    label_edges([ax for ax in axes if ax.get_visible()], shortened(x), _NAMES[kind])
    return legend_below(axes)


def _arranged(table: pd.DataFrame, keys: list[str]) -> tuple[list[Any], int | None]:
    """The panels, and how many are in a row. Where it fits, the last key runs along each row."""
    if len(keys) < 2:
        return [rows for _, rows in table.groupby(keys, sort=False)] if keys else [table], None
    lines = [
        [rows for _, rows in line.groupby(keys[-1], sort=False)] for _, line in table.groupby(keys[:-1], sort=False)
    ]
    longest = max(map(len, lines))
    width = math.ceil(longest / math.ceil(longest / _WIDEST))
    panels = [panel for line in lines for panel in (*line, *[None] * (-len(line) % width))]
    return panels, 4 if width <= 2 and len(lines) > 2 else width


def _title(panel: pd.DataFrame, keys: list[str]) -> str:
    values = {name: shortened(panel[name].iloc[0], 22) for name in keys}
    item = " = ".join(values.pop(name) for name in ("item", "category") if name in values)
    strata = [value if len(value) > 4 else f"{shortened(name, 16)} {value}" for name, value in values.items()]
    return "\n".join(filter(None, [item, *strata]))


def _panel(ax: Any, panel: pd.DataFrame, x: str, is_timed: bool, band: str) -> None:
    lines = [rows for _, rows in panel.groupby("percentile")] if is_timed and "percentile" in panel else [panel]
    observed = "observed"
    if is_timed and "percentile" in panel:
        observed += f", percentiles {', '.join(f'{one:g}' for one in panel['percentile'].unique())}"
    for k, line in enumerate(lines):
        places = line[x].to_numpy() if is_timed else np.arange(len(line))
        is_outer, is_joined = len(lines) > 1 and k != len(lines) // 2, is_timed and len(line) > 1
        shade = {"color": MODEL, "alpha": 0.18 if is_outer else 0.35, "linewidth": 0, "label": band}
        if is_joined:
            ax.fill_between(places, line["lower"], line["upper"], **shade)
            ax.plot(places, line["simulated"], color=MODEL, linewidth=0.9)
        else:
            width = min((270 if x == "item" else 90) / len(line), 14)
            ax.vlines(places, line["lower"], line["upper"], **shade | {"linewidth": width})
            ax.plot(places, line["simulated"], "_", color=MODEL)
        style = "none" if not is_joined else "--" if is_outer else "-"
        ax.plot(places, line["observed"], "o", color=DATA, linestyle=style, markersize=3, linewidth=1, label=observed)
        if (flagged := line["flagged"].to_numpy()).any():
            ax.plot(places[flagged], line["observed"][flagged], "D", color=ALARM, markersize=5, label="beyond chance")
    if not is_timed:
        name_ticks(ax, list(panel[x]), _MOST_TICKS if x == "item" else 12)
        ax.set_xlim(-0.6, len(panel) - 0.4)


def name_ticks(ax: Any, names: list[Any], most: int) -> None:
    """At 0, 1, 2, ... on the x axis, turned if they would touch."""
    places = range(0, len(names), math.ceil(len(names) / most))
    texts = [
        shortened(f"{float(f'{names[k]:.3g}'):g}" if isinstance(names[k], float) else names[k], 16) for k in places
    ]
    is_crowded = (max(map(len, texts)) + 1) * len(texts) > 28
    ax.set_xticks(places, texts, rotation=90 * is_crowded, fontsize="x-small" if len(texts) > 12 else "small")


def counts(table: pd.DataFrame, axes: Any, facts: Facts) -> Any:
    time, by = facts["time"], facts["by"]
    keys = ["item", *by] if time else by
    panels = [rows for _, rows in table.groupby(keys, sort=False)] if keys else [table]
    x, categories = time or "item", table["category"].nunique()
    width = float(np.clip(0.8 + 0.36 * table[x].nunique(), 2.6, 11))
    columns = min(max(int(11.5 // width), 1), len(panels))
    axes = panel_axes(len(panels), axes, False, columns, (width, 1.2 + 0.2 * min(categories, 15) + 0.5 * (not time)))
    for ax, panel in zip(axes, panels, strict=True):
        (column, names), (row, levels) = panel[x].factorize(sort=bool(time)), panel["category"].factorize()
        grid = np.full((len(levels), len(names)), np.nan)
        grid[row, column] = panel["count"]
        shares = grid / np.nansum(grid, 0)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1.5 * np.nanmax(shares), aspect="auto", origin="lower")
        sparse, is_written = panel["sparse"].to_numpy(), len(names) <= 32
        if sparse.any():
            style = {"markerfacecolor": "none", "markersize": 11 if is_written else 3, "label": "fewer than 5 answers"}
            ax.plot(column[sparse], row[sparse], "o", color=ALARM, **style)
        for k, j, count in zip(column, row, panel["count"] if is_written else [], strict=False):
            text = f"{count:.0f}" if count < 1e4 else f"{count / 1e3:.0f}k"
            ax.text(k, j, text, ha="center", va="center", fontsize=7)
        name_ticks(ax, list(names), _MOST_TICKS)
        ax.set_yticks(range(len(levels)), [shortened(level, 16) for level in levels], fontsize="small")
        ax.set_title(_title(panel, keys), fontsize="small")
    label_edges(axes, shortened(x), "category")
    return legend_below(axes)
