"""Tables of predicted courses that draw themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps

from jirt.data.drawn import Drawn
from jirt.errors import ModelError
from jirt.present.figures import panel_axes

_MOST_NAMED = 8  # lines in a panel


class Courses(Drawn):
    """A tidy table. `plot(axes=None)` draws it against time, a panel an item or trait, and returns the figure."""

    def _drawing(self) -> Callable[..., Any] | None:
        is_whole = {"estimate", "lower", "upper", self.attrs.get("time")} <= {*self.columns, None} and self.attrs
        return _plot if is_whole else None


def _plot(table: pd.DataFrame, axes: Any = None) -> Any:
    time, outputs = table.attrs["time"], [name for name in table.attrs["outputs"] if name in table]
    if time is None:
        raise ModelError("These predictions have no time to be drawn against. Plot the table's columns yourself.")
    lines = [name for name in table.attrs["lines"] if name in table]
    panels = [rows for _, rows in table.groupby(outputs, sort=False)] if outputs else [table]
    axes = panel_axes(len(panels) * bool(len(table)), axes, share_y=False)
    for panel, ax in zip(panels, axes, strict=False):
        curves = list(panel.groupby(lines, sort=False, dropna=False, observed=True)) if lines else [((), panel)]
        is_few = len(curves) <= _MOST_NAMED
        colours = colormaps["viridis"](np.linspace(0, 0.85, len(curves)) if len(curves) > 1 else [0.3])
        for (key, curve), colour in zip(curves, colours, strict=True):
            curve, name = (
                curve.sort_values(time),
                ", ".join(f"{n} {value}" for n, value in zip(lines, key, strict=True)),
            )
            if is_few:
                ax.fill_between(curve[time], curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
            style = {"color": colour, "label": name} if is_few else {"color": "0.3", "alpha": 0.3, "linewidth": 0.7}
            ax.plot(curve[time], curve["estimate"], marker="o" * (len(curve) < 12 and is_few), markersize=3, **style)
        ax.set_xlabel(time, parse_math=False)
        ax.set_title(" ".join(str(panel[name].iloc[0]) for name in outputs), fontsize="medium", parse_math=False)
        if (place := ax.get_subplotspec()) is None or place.is_first_col():
            ax.set_ylabel(table.attrs["scale"])
        if lines and is_few and ax is axes[0]:
            for text in ax.legend(fontsize="small", frameon=False).get_texts():
                text.set_parse_math(False)
    return axes[0].figure
