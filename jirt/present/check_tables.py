"""The table that a check returns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
lazy from matplotlib import rc_context

from jirt.data.drawn import Drawn
from jirt.present import fit_plots, predictive_plots, subject_plots

_DRAWINGS: dict[str, Callable[..., Any]] = {
    "vpc": predictive_plots.predictive,
    "category_counts": predictive_plots.counts,
    "item_curves": fit_plots.smooths,
    "residuals": fit_plots.residuals,
    "q3": fit_plots.pairs,
    "item_fit": fit_plots.items,
    "m2": fit_plots.margins,
    "compare": fit_plots.comparison,
    "person_fit": subject_plots.persons,
    "reliability": subject_plots.reliability,
    "shrinkage": subject_plots.shrinkage,
    "standard_effects": subject_plots.effects,
    "person_item_map": subject_plots.item_map,
    "individuals": subject_plots.individuals,
}


class Check(Drawn):
    """A tidy table. `plot(axes=None)` draws it in the given axes or empty figure, and returns the figure."""

    def _drawing(self) -> Callable[..., Any] | None:
        is_whole = len(self) and "check" in self.attrs and set(self.attrs["columns"]) <= set(self.columns)
        return partial(_plot, _DRAWINGS[self.attrs["check"]]) if is_whole else None


def as_check(name: str, table: pd.DataFrame, **facts: Any) -> Check:
    """The `facts` are what its drawing needs to know."""
    check = Check(table)
    check.attrs.update(check=name, columns=tuple(table.columns), **facts)
    return check


def _plot(drawing: Callable[..., Any], table: pd.DataFrame, axes: Any = None, **options: Any) -> Any:
    with rc_context({"text.parse_math": False, "axes.titlesize": "medium"}):  # users' names may hold dollar signs
        return drawing(pd.DataFrame(table), axes, table.attrs, **options)
