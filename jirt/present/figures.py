"""What all plots share: panels, colours that the colour-blind can tell apart (Okabe and Ito 2008), and short names."""

import math
from typing import Any

import numpy as np
lazy from matplotlib import pyplot

from jirt.errors import ModelError

MODEL, DATA, ALARM, FAINT = "#0072B2", "black", "#D55E00", "0.6"
_MOST_PANELS, _IN_A_ROW = 200, 4


def panel_axes(
    count: int, axes: Any, share_y: bool, columns: int | None = None, size: tuple[float, float] | None = None
) -> Any:
    """The user's axes; or new ones, in their empty figure or in a new one. `size` is a panel's."""
    is_new = axes is None or hasattr(axes, "subplots")
    if not count or (is_new and count > _MOST_PANELS):
        raise ModelError(f"A figure can show 1 to {_MOST_PANELS} panels, not {count:,}. Choose some with items=.")
    if is_new:
        columns = columns or math.ceil(count / math.ceil(count / (_IN_A_ROW + (count > 4))))
        rows, (width, height) = math.ceil(count / columns), size or ((2.9, 2.4) if count > 1 else (5, 3.3))
        figure = pyplot.figure() if axes is None else axes
        figure.set(layout_engine="constrained", size_inches=(width * columns + 0.5, height * rows + 0.4))
        axes = np.ravel(figure.subplots(rows, columns, sharey=share_y, gridspec_kw={"wspace": 0.05, "hspace": 0.06}))
        for spare in axes[count:]:
            figure.delaxes(spare)
    if (axes := np.ravel(axes)).size < count:
        raise ModelError(f"{count} panels need as many axes, not {axes.size}. Leave axes out, or choose items=.")
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
    return axes[:count]


def label_edges(axes: Any, x: str, y: str) -> None:
    """Names the axes at the left and at the bottom of the panels."""
    places = [ax.get_subplotspec() for ax in axes]
    for k, (ax, place) in enumerate(zip(axes, places, strict=True)):
        if place is None or place.is_first_col():
            ax.set_ylabel(y)
        if place is None or all(later is None or later.colspan != place.colspan for later in places[k + 1 :]):
            ax.set_xlabel(x)


def legend_below(axes: Any) -> Any:
    """One entry for each label in any panel. Returns the figure."""
    found = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    figure, style = axes[0].figure, {"frameon": False, "fontsize": "small"}
    if found and len(figure.axes) == len(axes) and figure.get_constrained_layout():
        columns = max(int(figure.get_figwidth() / (0.6 + 0.055 * max(map(len, found)))), 1)
        figure.legend(found.values(), found, loc="outside lower center", ncols=columns, **style)
    elif found:
        axes[0].legend(found.values(), found, **style)
    return figure
