"""Which checks a report runs, and on how much of the study."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from jirt.checks.case import FEW_CATEGORIES, Case
from jirt.checks.cells import Bins
from jirt.checks.predictive import Kind, Wanted, predictive_checks
from jirt.errors import FileError, JirtError, listing
from jirt.numerics.arrays import Bools
from jirt.present.check_tables import as_check
from jirt.present.findings import worst_first
from jirt.present.formulas import formulas
from jirt.present.progress import progress_line
from jirt.present.report_page import Contents, report_page
from jirt.results.base import tails
from jirt.results.checks import By, Checked
from jirt.storage.archive import replacing

_ANSWERS, _FEWEST_SUBJECTS = 500_000, 1000  # that the checks take from a larger study
_REPLICATES, _LEVEL = 400, 0.95
_CURVES, _PAIRED, _MARGINS = 16, 500, 60  # items
_PLAIN = ("residuals", "reliability", "shrinkage", "standard_effects", "person_fit", "person_item_map")
Progress = Callable[[str, None], None]


class Reported(Checked):
    def report(self, path: str | os.PathLike[str], *, by: By = None, bins: Bins = None) -> Path:
        """Write one HTML page that needs no network and names no subject. `by` and `bins` are as in `vpc`."""
        if (path := Path(path).expanduser()).suffix.lower() not in (".html", ".htm"):
            raise FileError(f'A report is a web page, so its name must end in .html, unlike "{path}".')
        try:
            with replacing(path) as file, progress_line() as progress:
                file.write(report_page(self._contents(by, bins, progress), progress).encode(errors="replace"))
        except OSError as error:
            raise FileError(f'Cannot write "{path}": {error.strerror}. Choose another folder.') from error
        return path

    def _contents(self, by: By, bins: Bins, progress: Progress) -> Contents:
        problem, tables, asides = self._problem, dict[str, Any](), dict[str, str]()
        shown = [self._labels.items[j] for j in problem.encoding.table_order]
        if len(problem.data.subject):
            some = self._with_fewer_subjects(asides)
            progress("report: simulating", None)
            tables |= some._simulated(self._usual_strata() if by is None else by, bins, asides)
            tables["item_fit"] = some.item_fit()
            shown = worst_first(tables["item_fit"])
            for name, check in self._further_checks(some, shown, bins, asides).items():
                progress(f"report: {name}", None)
                try:
                    tables[name] = check()
                except JirtError as error:
                    asides[name] = f"Left out. {error}"
        else:
            asides["attention"] = "This result was saved without its subjects, so the report has no checks."
        if len(shown) > _CURVES:
            which = "those that fit worst" if tables else "the first"
            asides["icc"] = asides["item_curves"] = f"{_CURVES} of the {len(shown):,} items: {which}."
        progress("report: curves", None)
        tables |= {"icc": self.icc(shown[:_CURVES]), "information": self.information()}
        is_sound = getattr(self, "converged", True)
        return Contents(self._page(), is_sound, formulas(problem), self.summary(), tables, asides)

    def _with_fewer_subjects(self, asides: dict[str, str]) -> Self:
        count = max(_ANSWERS * self.n_subjects // self.n_answers, _FEWEST_SUBJECTS)
        if (case := self._case.thinned(count)) is self._case:
            return self
        asides["attention"] = f"The checks use {count:,} of the {self.n_subjects:,} subjects, taken at random."
        other = object.__new__(type(self))
        vars(other).update(vars(self), _case=case)
        return other

    def _usual_strata(self) -> list[str]:
        """The first column with a few values that the model uses, later effects first, or that has a reference."""
        data = self._problem.data
        names = [name for design in self._problem.encoding.designs[::-1] for name in design.variables]
        names += data.reference
        return [name for name in names if name in data.visits and 1 < data.visits[name].nunique() <= 4][:1]

    def _simulated(self, by: By, bins: Bins, asides: dict[str, str]) -> dict[str, pd.DataFrame]:
        case, every = self._case, self._answered(None)
        cells, sizes = self._cells(every, by, bins), self._labels.categories[every]
        is_scored = (sizes > 0) & self._labels.is_ordered[every]
        is_few = (sizes > 0) & ((sizes <= FEW_CATEGORIES) | ~is_scored)
        is_against = is_scored & (case.slopes[every].sum(1) < 0)  # such items would cancel the others in a sum
        is_added = is_scored & (is_against if is_against.sum() > is_scored.sum() / 2 else ~is_against)
        has_total = is_added.sum() > 1 and case.seen[every[is_added]].mean() > 0.5
        if has_total and not is_added.all():
            remedy = " Items that run against the others count if named in reverse=." * bool(
                (is_scored & ~is_added).any()
            )
            asides["total"] = f"Without {listing(case.names(every[~is_added]))}.{remedy}"
        chosen: dict[Kind, Bools] = {
            "total": is_added & has_total,
            "mean": is_scored & bool(cells.time or cells.by),
            "categories": is_few,
            "percentiles": ~is_few,
        }
        wanted = [Wanted(kind, every[own]) for kind, own in chosen.items() if own.any()]
        tables = predictive_checks(case, wanted, cells, _REPLICATES, tails(_LEVEL), 0)
        return {
            one.kind: as_check("vpc", table, kind=one.kind, by=cells.by, time=cells.time, level=_LEVEL)
            for one, table in zip(wanted, tables, strict=True)
        }

    def _further_checks(
        self, some: Checked, worst: list[str], bins: Bins, asides: dict[str, str]
    ) -> dict[str, Callable[[], pd.DataFrame]]:
        """Those that make sense for these items and visits. They run on `some` of the subjects."""
        checks = {name: getattr(some, name) for name in _PLAIN}
        checks["item_curves"] = partial(some.item_curves, worst[:_CURVES])
        if self._labels.categories.any():
            checks["category_counts"] = partial(self.category_counts, bins=bins)
        if len(worst) > 1:
            checks["q3"] = partial(some.q3, worst[:_PAIRED])
        if len(worst) > _PAIRED:
            asides["q3"] = f"Only the {_PAIRED} items that fit worst were paired."
        if len(together := _given_together(some._case)) > 1:
            checks["m2"] = partial(some.m2, together)
            asides["m2"] = f"From {len(together)} of the {len(worst):,} items." * (len(together) < len(worst))
        if np.ptp(self._problem.study.times):
            checks["individuals"] = self.individuals
        return checks


def _given_together(case: Case) -> list[str]:
    """Items for M2: those of the visit with the most answers, as of one booklet; and of many, an even spread."""
    seen = case.seen & ((case.labels.categories > 1) & (case.labels.categories <= FEW_CATEGORIES))[:, None]
    items = np.flatnonzero(seen[:, seen.sum(0).argmax()])
    if len(items) > _MARGINS:
        items = items[np.linspace(0, len(items) - 1, _MARGINS).astype(int)]
    return case.names(items)
