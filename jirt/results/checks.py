"""The checks that every result with subjects offers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from jirt.checks import margins, measurement, predictive, residuals
from jirt.checks.case import FEW_CATEGORIES, Case
from jirt.checks.cells import Bins, Cells, cells_of
from jirt.checks.items import item_table
from jirt.checks.persons import observed_table, person_table
from jirt.data.names import as_list
from jirt.data.table import require_subjects
from jirt.errors import ModelError, listing, one_of, whole_number
from jirt.numerics.arrays import Ints
from jirt.numerics.threads import one_blas_thread
from jirt.present.check_tables import Check, as_check
from jirt.results.base import Items, tails
from jirt.results.scoring import Scorer

By = str | Sequence[str] | None
_SHOWN_SUBJECTS = 12


class Checked(Scorer):
    """Each check is a table with `.plot()`. `flagged` marks what chance would give anywhere in it 1 time in 20."""

    def vpc(
        self,
        kind: predictive.Kind | None = None,
        items: Items = None,
        *,
        by: By = None,
        bins: Bins = None,
        percentiles: Sequence[float] = (5, 50, 95),
        replicates: int = 500,
        level: float = 0.95,
        seed: int = 0,
    ) -> Check:
        """A visual predictive check: the data beside studies simulated with the same visits and the same gaps.

        Args:
            kind: the "total" score's percentiles, each item's "categories" or "mean", or each item's "percentiles".
                By default the first over time, the second at one sitting, and the last for measurements.
            by: columns to stratify by. A number with many values is cut in thirds.
            bins: of time: how many, their edges, or a column that names the visits. By default they follow the data.
        """
        case, band, chosen = self._case, tails(level), self._chosen_items(items)
        if kind is None:
            has_categories = self._labels.categories[chosen] > 0
            is_timed = bool(np.ptp(case.problem.study.times))
            is_few = (has_categories & (self._labels.categories[chosen] <= FEW_CATEGORIES)).any()
            can_add = (has_categories & self._labels.is_ordered[chosen]).sum() > 1
            kind = "total" if can_add and (is_timed or not is_few) else "categories" if is_few else "percentiles"
        chosen = self._suited(one_of("kind", kind, "total", "categories", "mean", "percentiles"), items)
        shares = pd.to_numeric(np.ravel(percentiles), errors="coerce")
        if not (len(shares) and ((shares >= 0) & (shares <= 100)).all()) or 0 < shares.max() < 1:
            raise ModelError(f"percentiles must lie from 0 to 100, as in (5, 50, 95); not {percentiles!r}.")
        cells, wanted = self._cells(chosen, by, bins), predictive.Wanted(kind, chosen, np.unique(shares).tolist())
        counts = whole_number("replicates", replicates, 20), band, whole_number("seed", seed, 0)
        (table,) = predictive.predictive_checks(case, [wanted], cells, *counts)
        return as_check("vpc", table, kind=kind, by=cells.by, time=cells.time, level=level)

    def category_counts(self, items: Items = None, *, by: By = None, bins: Bins = None) -> Check:
        """How often each category was given at each time. Those given fewer than 5 times are `sparse`."""
        chosen = self._suited("categories", items)
        cells = self._cells(chosen, by, bins)
        table = predictive.category_counts(self._case, chosen, cells)
        return as_check("category_counts", table, by=cells.by, time=cells.time)

    def item_curves(self, items: Items = None, *, level: float = 0.95) -> Check:
        """Each item's mean answer along the trait: the model's, and a smooth of the data with a pointwise band."""
        tails(level)
        return as_check("item_curves", residuals.smooth_table(self._case, self._answered(items), level), level=level)

    def residuals(self, items: Items = None, *, seed: int = 0) -> Check:
        """Each answer's `pearson` and randomised `quantile` residual, at a draw from its subject's posterior.

        `plot` also takes `kind="pearson"`, and `by="item"`.
        """
        table = residuals.residual_table(self._case, self._answered(items), whole_number("seed", seed, 0))
        return as_check("residuals", table, time=self.data.time)

    def q3(self, items: Items = None) -> Check:
        """The correlation of each pair of items' residuals, which is 0 if the traits explain all that they share."""
        return as_check("q3", residuals.pair_table(self._case, self._answered(items)))

    @one_blas_thread()
    def item_fit(self, items: Items = None) -> Check:
        """For each item: S-X2 by the total of these items, infit and outfit, and a test of the shape of its curve."""
        return as_check("item_fit", item_table(self._case, self._answered(items)))

    def m2(self, items: Items = None, *, kind: margins.Kind = "C2") -> Check:
        """The limited-information test of the whole model, with its RMSEA. For binary items both kinds are M2."""
        one_of("kind", kind, "C2", "M2*")
        return as_check("m2", margins.margin_table(self._case, self._answered(items), kind))

    def person_fit(self, *, seed: int = 0) -> Check:
        """Each subject's `lz`, which is low for an unlikely pattern of answers. The lowest 1 in 100 are `flagged`."""
        return as_check("person_fit", person_table(self._case, whole_number("seed", seed, 0)))

    def reliability(self) -> Check:
        """For each trait: that of the scores (`empirical`), and that of one visit's answers alone (`marginal`)."""
        return as_check("reliability", measurement.reliability_table(self._case))

    def shrinkage(self) -> Check:
        """For each random effect: how far its estimates shrink, and a test of its normal distribution."""
        return as_check("shrinkage", measurement.shrinkage_table(self._case))

    def standard_effects(self) -> Check:
        """Each subject's random effects in their SDs: the posterior `mean`, and a `draw`, which should look normal."""
        return as_check("standard_effects", measurement.effect_table(self._case))

    def person_item_map(self, items: Items = None) -> Check:
        """The subjects' scores and the items' thresholds, on the trait's scale."""
        return as_check("person_item_map", measurement.map_table(self._case, self._chosen_items(items)))

    def individuals(
        self,
        ids: Iterable[Any] | None = None,
        *,
        scale: Literal["total", "item", "trait"] | None = None,
        items: Items = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> Check:
        """Subjects' own courses with bands, beside what was `observed`; by default those of 12 taken at random."""
        case, data = self._case, self.data
        if data.time is None:
            raise ModelError("The data have no time, so there are no courses. Use scores() or person_fit().")
        if ids is None:
            random = np.random.default_rng(whole_number("seed", seed, 0))
            order = random.permutation(np.flatnonzero(case.given.answers_by_subject))
            data = data.of_subjects(np.isin(np.arange(data.n_subjects), order[:_SHOWN_SUBJECTS]))
        else:
            data = data.subset([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids)
        if scale is None:
            can_add = items is not None or ((self._labels.categories > 0) & self._labels.is_ordered).any()
            scale = "total" if can_add else "item"
        if one_of("scale", scale, "total", "item", "trait") != "trait":
            items = case.names(chosen := self._suited("total" if scale == "total" else "mean", items))
        interval: Any = "confidence" if scale == "trait" else "prediction"
        table = pd.DataFrame(self.predict(scale=scale, items=items, data=data, interval=interval, level=level))
        if scale == "trait":
            table = table.assign(observed=np.nan)
        else:
            observed = observed_table(case.of(replace(data, weights=None)), chosen, scale == "total")
            table = table.merge(observed, "left", list(observed.columns[:-1]))
        facts = {"time": data.time, "id": list(data.id), "scale": scale, "interval": interval, "level": level}
        return as_check("individuals", table, **facts)

    @cached_property
    def _case(self) -> Case:
        require_subjects(self._problem.data, "its params and a table to model.at")
        return Case(self._problem, self._values, self._estimated, self._frozen, self._some_values)

    def _answered(self, items: Items) -> Ints:
        chosen = self._chosen_items(items)
        if not len(chosen := chosen[self._case.seen[chosen].any(1)]):
            raise ModelError("Nobody answered these items, so there is nothing to check. Choose others.")
        return chosen

    def _suited(self, kind: predictive.Kind, items: Items) -> Ints:
        """By default, those for which this kind of check makes sense."""
        chosen, labels = self._answered(items), self._labels
        sizes, is_ordered = labels.categories[chosen], labels.is_ordered[chosen]
        allowed = sizes > 0 if kind == "categories" else is_ordered
        preferred = {"categories": sizes <= FEW_CATEGORIES, "total": sizes > 0}.get(kind, allowed) & allowed
        if items is None and allowed.any():
            return chosen[preferred if preferred.any() else allowed]
        if not allowed.all():
            names = listing(self._case.names(chosen[~allowed]))
            lack, other = ("no categories", "percentiles") if kind == "categories" else ("no order", "categories")
            raise ModelError(f'The answers to {names} have {lack}. Use vpc("{other}") for them, or choose other items.')
        return chosen

    def _cells(self, items: Ints, by: By, bins: Bins) -> Cells:
        return cells_of(self._case.problem.data, self._case.seen[items].any(0), as_list(by), bins)
