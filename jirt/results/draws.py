"""`Draws`: many sets of parameters, from the prior or the posterior."""

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs, as_draws
from jirt.analysis.simulate import answered, design_problem
from jirt.data.table import Data
from jirt.errors import ModelError, whole_number
from jirt.items.family import Form
from jirt.likelihood.conditional import Subjects
from jirt.model.given import Given
from jirt.model.prior import Prior
from jirt.model.problem import Problem, values_of
from jirt.model.space import Space
from jirt.numerics.arrays import Floats, Ints
from jirt.present.page import Page
from jirt.present.tables import draw_tables
from jirt.results.base import Derivation, Kept, Result, tails

_FOR_BANDS = 1000  # draws


class Draws(Result):
    """Made by `jirt.sample_prior`."""

    def __init__(self, problem: Problem, space: Space, prior: Prior, labelled: Floats) -> None:
        """`labelled` is [chain, draw, slot]."""
        super().__init__(problem, space, prior)
        self._chains, self._flat = labelled, labelled.reshape(-1, labelled.shape[-1])

    def draws(self, form: Form | None = None) -> pd.DataFrame:
        """A row a draw and a column a parameter, fixed ones included. `form` converts the items, draw by draw."""
        labels, flat = self._labels, self._flat.copy()
        labels.item_rows(flat)[:] = self._in_form(form)(labels.item_rows(flat))
        table = pd.DataFrame(flat[:, labels.shown], self._draw_index(), self._index(form))
        table.attrs = self._coding
        return table

    def summary(self, level: float = 0.95, *, form: Form | None = None) -> pd.DataFrame:
        """By label. `lower` and `upper` are the quantiles that enclose `level` of the draws."""
        return self._summarised(self.draws(form), level)

    def derive(self, function: Derivation, level: float = 0.95) -> pd.DataFrame:
        """The summary of `function(params)` over the draws. It returns a number, or a dict or Series of them."""
        return self._summarised(self._derived(function, self._flat), level)

    def simulate(self, replicates: int = 100, design: Any = None, *, seed: int = 0) -> list[Data]:
        """Studies of new subjects, each at a different draw. `design` is as in `jirt.simulate`, or the data's."""
        random, numbers = self._chosen(np.arange(len(self._flat)), replicates, seed)
        return self._replicated(self.data if design is None else design, numbers, repeat(None), random)

    def _chosen(self, numbers: Ints, replicates: int, seed: int) -> tuple[np.random.Generator, Ints]:
        random = np.random.default_rng(whole_number("seed", seed, 0))
        if whole_number("replicates", replicates, 1) > len(numbers):
            raise ModelError(f"replicates={replicates} is more than the {len(numbers):,} draws. Ask for fewer.")
        return random, random.choice(numbers, replicates, replace=False)

    def _replicated(
        self, design: Any, numbers: Ints, subjects: Iterable[Subjects | None], random: np.random.Generator
    ) -> list[Data]:
        problem = design_problem(self.model, Given(self.params, "params"), design, self._problem.data)
        return [
            answered(problem, problem.values_at(Given(self._series(self._flat[number]), "params")), random, own)
            for number, own in zip(numbers, subjects, strict=False)
        ]

    def _summarised(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        draws = table.to_numpy()
        lower, median, upper = np.quantile(draws, np.insert(tails(level), 1, 0.5), axis=0)
        centred = draws - median  # so that a constant keeps its value, with an SD of exactly 0
        columns = {"mean": median + centred.mean(0), "median": median, "sd": centred.std(0, ddof=1)}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, table.columns)

    def _draw_index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product([range(size) for size in self._chains.shape[:2]], names=["chain", "draw"])

    def _thinned(self, most: int) -> Floats:
        return self._flat[:: -(-len(self._flat) // most)]

    @cached_property
    def _values(self) -> Floats:
        """b = -intercept / a has no mean when a may be 0, so it comes from the means of those two."""
        labels, means = self._labels, self._flat.mean(0)
        intercepts = labels.converted(labels.item_rows(self._flat), "intercept").mean(0)
        labels.item_rows(means)[:] = labels.converted(intercepts, "intercept", back=True)
        return np.where(self._space.varying, means, self._flat[0])

    @property
    def _typical(self) -> Floats:
        return np.median(self._flat, axis=0)

    @cached_property
    def _beliefs(self) -> Beliefs:
        draws = as_draws([values_of(self._labels, row) for row in self._thinned(_FOR_BANDS)])
        return Beliefs(draws, None, np.zeros(len(self._labels.items), bool))

    def _page(self) -> Page:
        tables = draw_tables(self._problem, self.summary(), self._estimated)
        notes = list(self._problem.encoding.learnt.notes)
        return Page(f"jirt prior: {len(self._flat):,} draws", self._facts, tables, notes)

    def _kept(self) -> Kept:
        return super()._kept() | {"draws": self._chains[..., self._labels.every]}

    def _restore(self, kept: Kept) -> None:
        super()._restore(kept)
        self._chains = self._by_slot(kept, kept["draws"])
        self._flat = self._chains.reshape(-1, self._chains.shape[-1])
