"""What every result can say of subjects: its own, or new ones."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.plausible import plausible_subjects
from jirt.analysis.scores import Frozen, History, Method, beside, effect_table, trait_table, with_history, with_new_data
from jirt.analysis.sum_scores import sum_score_table
from jirt.data.entries import Entries
from jirt.errors import ConvergenceWarning, ModelError, one_of, whole_number
from jirt.likelihood.each import Moments, accurately, at_modes, stepped
from jirt.likelihood.rules import Grid, Rule
from jirt.likelihood.warm import weighted_estimates
from jirt.model.problem import Problem, values_of
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats
from jirt.numerics.seeds import seeded
from jirt.results.base import Items, Kept, Result

_UNSETTLED = 0.1  # posterior SDs


class Scorer(Result):
    """`data` is a `Data`, or any table or file, which is read as the result's own was. By default it is that one."""

    @property
    @abstractmethod
    def _own_rule(self) -> Rule:
        """One that suits the result's own data."""

    def _means(self, problem: Problem) -> Moments:
        is_fitted = problem is self._problem and hasattr(self, "_estimate")
        return accurately(self._stepped(problem), self._point, self._frozen.grid, is_fitted).moments

    def _some_values(self, count: int, random: np.random.Generator) -> Iterable[Values]:
        return [self._point] * count

    def scores(self, data: Any = None, method: Method = "eap", history: History = "all") -> pd.DataFrame:
        """The trait and its standard error at each visit.

        Args:
            method: "eap" is the posterior mean, and "map" the mode. "wle" is Warm's estimate, which takes nothing from
                the population or the course: where the trait changes, it uses each visit alone.
            history: the answers that count: "all" of the subject's, the "past" up to the visit, or that "visit" alone.
        """
        one_of("method", method, "eap", "map", "wle")
        one_of("history", history, "all", "past", "visit")
        problem = self._to_score(data)
        if method == "wle":
            problem = problem.with_study(events=None, mesh=None) if problem.study.events else problem
            history = history if problem.encoding.latent.is_constant else "visit"
        traits_of = self._weighted if method == "wle" else lambda problem: self._moments(problem, method).traits
        return trait_table(problem, with_history(problem, history, traits_of))

    def effects(self, data: Any = None, method: Method = "eap") -> pd.DataFrame:
        """Each subject's own parameters, such as their baseline and slope: the posterior mean or mode, and SD."""
        problem = self._to_score(data)
        return effect_table(problem, self._moments(problem, one_of("method", method, "eap", "map")).parameters)

    def plausible_values(self, data: Any = None, draws: int = 10, *, seed: int = 0) -> pd.DataFrame:
        """Draws of the trait at each visit from each subject's posterior, as `trait_1`, `trait_2` and so on."""
        problem = self._to_score(data)
        # The table has a say too, or subjects who are scored one by one would all get the same errors.
        keys = pd.util.hash_pandas_object(problem.data.visit_keys().assign(_=0), index=not problem.data.id)
        answers = problem.study.answers
        answers = answers.values if isinstance(answers, Entries) else answers
        random = seeded(whole_number("seed", seed, 0), keys, answers)
        points = self._some_values(whole_number("draws", draws, 1), random)
        drawn = [one.traits for one in plausible_subjects(self._stepped(problem), points, random)]
        names = self._labels.traits or ["trait"]
        columns = {f"{name}_{n}": one[k] for k, name in enumerate(names) for n, one in enumerate(drawn, 1)}
        return beside(problem.data.visit_keys(), columns)

    def sum_scores(self, items: Items = None, *, mean: float | None = None, sd: float | None = None) -> pd.DataFrame:
        """For each total `score` of the items at one visit: the posterior mean of the `trait`, its `se`, and the
        `share` of a normal population that gets it. The `mean` and `sd` are by default those over the study's visits.
        """
        if not all(isinstance(one, Real) and np.isfinite(one) for one in (mean or 0, sd or 1)) or (
            sd is not None and sd <= 0
        ):
            raise ModelError(f"mean= must be a number, and sd= one above 0; not {mean!r} and {sd!r}.")
        chosen, names, (means, sds), parts = self._chosen_items(items), self._labels.traits, self._trait_moments, []
        for k in range(len(means)):
            if len(own := chosen[self._labels.loads[chosen, k]]):
                table = sum_score_table(
                    self._problem, self._point, own, k, means[k] if mean is None else mean, sd or sds[k]
                )
                parts.append(
                    pd.concat([pd.Series(names[k], table.index, name="along"), table], axis=1) if names else table
                )
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def _frozen(self) -> Frozen:
        problem, rule = self._problem, self._own_rule
        return Frozen(rule if isinstance(rule, Grid) else None, problem.mean_design, problem.step_tolerance)

    @cached_property
    def _point(self) -> Values:
        return values_of(self._labels, self._values)

    @cached_property
    def _own_means(self) -> Moments:
        return self._means(self._problem)

    def _to_score(self, data: Any) -> Problem:
        if data is None:
            return self._own_problem
        return replace(with_new_data(self._problem, self._as_data(data)), middle=self._frozen.middle)

    def _stepped(self, problem: Problem) -> Problem:
        return stepped(problem, self._point, self._frozen.step_tolerance)

    def _moments(self, problem: Problem, method: Method) -> Moments:
        if method == "map":
            return at_modes(self._stepped(problem), self._point)
        moments = self._own_means if problem is self._problem else self._means(problem)
        if moments.error > _UNSETTLED:
            message = "Some subjects' posteriors are too irregular for the finest rule, so their scores may be off"
            amount = f" by {moments.error:.1g} of their standard error" * bool(np.isfinite(moments.error))
            warnings.warn(f"{message}{amount}.", ConvergenceWarning, stacklevel=5)
        return moments

    def _weighted(self, problem: Problem) -> Floats:
        return weighted_estimates(problem, self._point, self._trait_moments[0])[..., problem.study.subject]

    def _kept(self) -> Kept:
        grid, middle, step_tolerance = self._frozen
        frozen = {"grid": grid and [grid.nodes, grid.reach, grid.specific_nodes], "middle": middle}
        return super()._kept() | {"scoring": frozen | {"step_tolerance": step_tolerance}}

    def _restore(self, kept: Kept) -> None:
        super()._restore(kept)
        grid, middle, step_tolerance = (kept["scoring"][name] for name in Frozen._fields)
        frozen = Frozen(grid and Grid(grid[0], grid[1], specific_nodes=grid[2]), middle, step_tolerance)
        vars(self).update(_frozen=frozen, _problem=replace(self._problem, middle=middle))
