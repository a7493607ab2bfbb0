"""What every check starts from: a study, and parameters to hold it against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jirt.analysis.curves import points_of
from jirt.analysis.plausible import plausible_subjects
from jirt.analysis.scores import Frozen
from jirt.analysis.simulate import repeated
from jirt.data.table import Data
from jirt.likelihood.conditional import Subjects
from jirt.likelihood.each import Moments, accurately, stepped
from jirt.model.labels import Labels
from jirt.model.problem import Problem, values_of
from jirt.model.structure import Values
from jirt.numerics.arrays import Bools, Floats, Ints
from jirt.numerics.seeds import seeded

FEW_CATEGORIES = 15  # that are worth showing one by one
_DRAWN_ANSWERS, _FEWEST_DRAWS, _MOST_DRAWS = 1_000_000, 2, 20


@dataclass(frozen=True, eq=False)
class Case:
    given: Problem  # with any counts as weights
    labelled: Floats  # by slot: the estimates, or the posterior means
    estimated: Bools  # by slot
    frozen: Frozen
    some_values: Callable[[int, np.random.Generator], Iterable[Values]]  # to simulate with

    @cached_property
    def problem(self) -> Problem:
        """With each subject as often as they are counted."""
        data = self.given.data
        return self.given if data.weights is None or data.is_sampled else self.given.with_data(repeated(data))

    @property
    def labels(self) -> Labels:
        return self.given.labels

    @cached_property
    def values(self) -> Values:
        return values_of(self.labels, self.labelled)

    @cached_property
    def slopes(self) -> Floats:
        """[item, trait]"""
        return self.values.items[:, : self.labels.dimensions]

    @cached_property
    def weights(self) -> Floats:
        """By row: 1, or the sampling weight."""
        return self.problem.weights[self.problem.study.subject]

    @cached_property
    def seen(self) -> Bools:
        """[item, row]"""
        return np.asarray(self.problem.study.answers) >= 0

    def scored(self, item: int) -> Floats:
        """By row, the answers as they count in a total; NaN where there is none."""
        study = self.problem.study
        if levels := self.labels.levels[item]:
            return np.append(points_of(levels), np.nan)[study.answers[item]]
        measured = np.count_nonzero(self.labels.categories[:item] == 0)
        return np.where(self.seen[item], study.measurements[measured], np.nan)

    def in_order(self, items: Ints) -> Ints:
        """The places that sort these items as the user's table has them."""
        return np.argsort(np.argsort(self.given.encoding.table_order)[items], kind="stable")

    def names(self, items: Ints) -> list[str]:
        return [self.labels.items[j] for j in items]

    def moments_of(self, problem: Problem) -> Moments:
        problem = stepped(problem, self.values, self.frozen.step_tolerance)
        return accurately(problem, self.values, self.frozen.grid).moments

    @cached_property
    def moments(self) -> Moments:
        return self.moments_of(self.problem)

    def drawn(self, count: int, seed: int) -> list[Subjects]:
        """From each subject's posterior. If the model is right, a draw and the answers are jointly distributed as the
        true effects and the answers are. No point estimate has that property, since it shrinks.
        """
        # A short chain will do, since the checks add up over subjects.
        return list(plausible_subjects(self._stepped, [self.values] * count, self.random(seed, "traits"), length=1))

    def random(self, seed: int, purpose: str) -> np.random.Generator:
        """The data have a say, or studies of one size would share their noise and so a wrong rate of alarms."""
        return seeded(seed, bytearray(purpose, "ascii"), self.given.counts.round().astype(np.int64))

    @cached_property
    def draws(self) -> list[Subjects]:
        """A large study needs few."""
        return self.drawn(int(np.clip(_DRAWN_ANSWERS // self.problem.n_answers, _FEWEST_DRAWS, _MOST_DRAWS)), 0)

    @cached_property
    def traits(self) -> Floats:
        """[draw, trait, row]"""
        return np.stack([one.traits for one in self.draws])

    @cached_property
    def _stepped(self) -> Problem:
        return stepped(self.problem, self.values, self.frozen.step_tolerance)

    def thinned(self, count: int) -> Case:
        """With no more than so many subjects, chosen at random."""
        if (subjects := len(self.problem.weights)) <= count:
            return self
        chosen = np.random.default_rng(0).permutation(subjects) < count
        return self.of(self.problem.data.of_subjects(chosen))

    def of(self, data: Data) -> Case:
        return replace(self, given=self.given.with_data(data))


def effective(weights: Floats) -> Floats:
    """Scaled to add up to Kish's effective sample size, so that they can stand for counts in a test."""
    return weights * weights.sum() / (weights @ weights + 1e-300)


def tested(p: Floats, adjusted: Floats) -> dict[str, Any]:
    """The columns of a table of tests."""
    return {"p": p, "p_adjusted": adjusted, "flagged": adjusted <= 0.05}


def holm(p: Floats) -> Floats:
    """Adjusted for all the tests among them that are not NaN (Holm 1979)."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p))))
    return np.minimum(adjusted, 1)
