"""A table of correlations that draws itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps, pyplot
lazy from scipy.cluster import hierarchy

from jirt.data.drawn import Drawn, shortened

_MOST_NAMED, _MOST_WRITTEN = 80, 16  # items


class Correlations(Drawn):
    """`plot(axes=None, clustered=True)` draws a heat map, with alike items together, and returns the figure."""

    def _drawing(self) -> Callable[..., Any] | None:
        return heat_map if len(self) and self.index.equals(self.columns) else None


def heat_map(
    table: pd.DataFrame, axes: Any = None, *, clustered: bool = True, label: str = "rank correlation", limit: float = 1
) -> Any:
    if clustered and len(table) > 2:
        order = _alike_together(table.to_numpy(float))
        table = table.iloc[order, order]
    values, count = table.to_numpy(float), len(table)
    if axes is None or hasattr(axes, "subplots"):
        side = float(np.clip(2.5 + 0.36 * min(count, _MOST_WRITTEN) + 0.04 * count, 4, 11))
        figure = pyplot.figure() if axes is None else axes
        figure.set(layout_engine="constrained", size_inches=(side + 1, side))
        axes = figure.subplots()
    colours = colormaps["RdBu_r"].with_extremes(bad="0.8")
    image = axes.imshow(values, cmap=colours, vmin=-limit, vmax=limit, interpolation="nearest", aspect="auto")
    axes.figure.colorbar(image, ax=axes, shrink=0.7, label=label)
    places = np.arange(0, count, -(-count // _MOST_NAMED))
    names = [shortened(name) for name in table.index[places]]
    style = {"fontsize": "small" if count <= 30 else "x-small", "parse_math": False}
    axes.set_xticks(places, names, rotation=90, **style)
    axes.set_yticks(places, names, **style)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for row, column in np.argwhere(np.isfinite(values) & ~np.eye(count, dtype=bool) & (count <= _MOST_WRITTEN)):
        value = values[row, column]
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="x-small", color=colour)
    return axes.figure


def _alike_together(correlations: Any) -> Any:
    """Average linkage on the sizes, so that a reversed item stays with its group, as a stripe of the other colour."""
    sizes = np.abs(correlations[np.triu_indices(len(correlations), 1)])
    known = sizes[np.isfinite(sizes)]
    distances = 1 - np.nan_to_num(sizes, nan=known.mean() if len(known) else 0)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=len(correlations) <= 300))
