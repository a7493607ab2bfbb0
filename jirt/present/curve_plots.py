"""Tables of curves that draw themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps

from jirt.data.drawn import Drawn, shortened
from jirt.present.figures import panel_axes

_TITLES = {
    "probability": "probability",
    "mean": "expected answer",
    "score": "expected total score",
    "information": "information",
    "sem": "standard error of measurement",
}


class Curves(Drawn):
    """A tidy table. `plot(axes=None)` draws it, a panel an item, and returns the Matplotlib figure."""

    def _drawing(self) -> Callable[..., Any] | None:
        is_whole = {"trait", "lower", "upper"} <= {*self.columns} and any(name in self for name in _TITLES)
        return _plot if is_whole else None


def _plot(table: pd.DataFrame, axes: Any = None) -> Any:
    value = next(name for name in _TITLES if name in table)
    keys = [name for name in ("item", "along") if name in table]
    panels = [rows for _, rows in table.groupby(keys, sort=False)] if keys else [table]
    axes = panel_axes(len(panels) * bool(len(table)), axes, share_y=value != "mean")
    for panel, ax in zip(panels, axes, strict=False):
        item = panel["item"].iloc[0] if "item" in table else ""
        sign = "=" if "category" in table else "≤" if item in table.attrs.get("reversed", ()) else "≥"
        _panel(ax, panel, value, sign)
        ax.set_title(shortened(item), fontsize="medium", parse_math=False)
    return axes[0].figure


def _panel(ax: Any, table: pd.DataFrame, value: str, sign: str) -> None:
    by = next((name for name in ("category", "at_least") if name in table), None)
    curves: list[tuple[Any, pd.DataFrame]] = list(table.groupby(by, sort=False)) if by else [("", table)]
    if by == "category" and len(curves) == 2:
        curves = curves[1:]  # the other is its mirror image
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(curves)) if len(curves) > 1 else [0.3])
    for (category, curve), colour in zip(curves, colours, strict=True):
        ax.fill_between(curve["trait"], curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
        ax.plot(
            curve["trait"],
            curve[value],
            color=colour,
            label=f"{sign} {shortened(category)}" if by else None,
        )
    for k, (_, curve) in enumerate(curves if "truth" in table else []):
        ax.plot(curve["trait"], curve["truth"], "k--", linewidth=0.9, label=None if k else "truth")
    ax.set_xlabel(table["along"].iloc[0] if "along" in table else "trait", parse_math=False)
    ax.set_xmargin(0)
    if value == "probability":
        ax.set_ylim(-0.02, 1.02)
    elif value not in ("mean", "score"):
        # The standard error grows without limit where the items say nothing.
        ax.set_ylim(0, min(ax.get_ylim()[1], 6 * table[value].min()) if value == "sem" else None, auto=value != "sem")
    if (place := ax.get_subplotspec()) is None or place.is_first_col():
        ax.set_ylabel(_TITLES[value])
    if (by or "truth" in table) and len(curves) <= 12:
        legend = ax.legend(fontsize="x-small", frameon=False, handlelength=1.4, labelspacing=0.2)
        for text in legend.get_texts():
            text.set_parse_math(False)
