"""`Posterior`: what users hold after sampling."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from jirt.analysis.plausible import plausible_subjects
from jirt.analysis.scores import at_each, mixed
from jirt.data.names import as_list, matching
from jirt.data.table import Data
from jirt.errors import ModelError, one_of
from jirt.likelihood.conditional import Subjects
from jirt.likelihood.each import Moments
from jirt.likelihood.ladder import first_rule
from jirt.likelihood.rules import Rule
from jirt.model.problem import Problem, values_of
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints
from jirt.present import arviz_bridge, sampling_words, words
from jirt.present.page import Page
from jirt.present.progress import progress_line
from jirt.present.tables import draw_tables
from jirt.results.base import Kept
from jirt.results.draws import Draws
from jirt.results.report import Reported
from jirt.sampling.diagnostics import Mixing, mixing
from jirt.sampling.effects import subjects_of_draws, with_effects
from jirt.sampling.run import Sample

Names = str | Sequence[str] | None


class Posterior(Draws, Reported):
    """Made by `jirt.sample`. Plots take labels, patterns or kinds such as "a"; by default, the worst mixed."""

    def __init__(self, sample: Sample) -> None:
        space, labels = sample.shape.space, sample.shape.space.labels
        labelled = np.empty((*sample.u.shape[:2], len(labels.names)))
        for chain, u in zip(labelled, sample.u, strict=True):
            labels.item_rows(chain)[:], chain[:, labels.edge :] = space.labelled(
                sample.shape.straight(u, sample.target.knees)
            )
        labelled[..., ~space.varying] = np.nan_to_num(space.pinned[~space.varying])
        super().__init__(sample.mode.point.objective.problem, space, sample.shape.prior, labelled)
        self._sample: Sample | None = sample
        self._stats = sample.stats
        weights = labels.weights[space.estimated[labels.weights]]
        hidden = pd.DataFrame(mixing(labelled[..., weights])._asdict(), [labels.names[slot] for slot in weights])
        self._failures = sampling_words.failures(sample, pd.concat([self._free, hidden]), labels.item_slopes(labelled))
        self.converged: bool = not self._failures

    @property
    def divergences(self) -> int:
        return int(self._stats["diverging"].sum())

    @cached_property
    def notes(self) -> list[str]:
        """What needs attention."""
        assert self._sample is not None
        cautions = sampling_words.cautions(self._sample, self._flat[:, self._labels.leads])
        return [*self._failures, *words.directions(self._problem, self._space, self._typical), *cautions]

    def trait_draws(self) -> pd.DataFrame:
        """A row for each draw, joint with that row of `draws()`, and a column for each row of `scores()`, under
        each trait's name if they have names.
        """
        numbers = self._with_effects
        traits = np.empty((len(numbers), self._labels.dimensions * len(self.data.subject)))
        for row, own in zip(traits, self._joint(numbers), strict=True):
            row[:] = own.traits.ravel()
        names, rows = self._labels.traits, self.data.visits.index
        columns = pd.MultiIndex.from_product([names, rows], names=["trait", rows.name]) if names else rows
        return pd.DataFrame(traits, self._draw_index()[numbers], columns, copy=False)

    def simulate(
        self, replicates: int = 100, design: Any = None, *, seed: int = 0, subjects: Literal["new", "same"] = "new"
    ) -> list[Data]:
        """Posterior predictive studies, each at a different draw: of new subjects, or of the data's own again."""
        if one_of("subjects", subjects, "new", "same") == "new":
            return super().simulate(replicates, design, seed=seed)
        if design is not None:
            raise ModelError('subjects="same" repeats the data\'s own visits. Leave design out, or use subjects="new".')
        if self.data.weights is not None and not self.data.is_sampled:
            raise ModelError('With counts as weights a row is several subjects, who differ. Use subjects="new".')
        random, numbers = self._chosen(self._with_effects, replicates, seed)
        return self._replicated(self.data, numbers, self._joint(numbers), random)

    def to_arviz(self, log_likelihood: bool | None = None) -> Any:
        """The free parameters and the sampler's statistics. The log-likelihood is each subject's, with their random
        effects integrated out, so that `arviz.loo` leaves out one subject at a time.
        By default it is there unless the posterior was saved without its subjects.
        """
        stats, logliks, names = dict[str, Any](self._stats), None, []
        stats |= {name: stats[name].astype(int) for name in ("n_steps", "tree_depth")}
        stats["diverging"] = stats["diverging"] > 0
        if len(self._problem.data.subject) if log_likelihood is None else log_likelihood:
            problem, points = self._own_problem, (values_of(self._labels, row) for row in self._flat)
            answered, keys = np.flatnonzero(problem.answers_by_subject), problem.data.subject_keys()
            counts = np.ones(len(problem.weights)) if problem.data.is_sampled else problem.weights
            answered = answered.repeat(counts[answered].astype(int))
            with progress_line() as progress:
                rows = [
                    (one.loglik / counts)[answered]
                    for one in at_each(problem, points, self._steepest, self._frozen, progress)
                ]
            logliks = np.reshape(rows, (*self._chains.shape[:2], -1))
            joined = keys.astype(str).agg("/".join, axis=1) if keys.shape[1] > 1 else keys.squeeze(1)
            names = np.asarray(joined if problem.data.id else keys.index)[answered].tolist()
            if counts.max() > 1:
                copies = np.arange(len(answered)) - np.searchsorted(answered, answered)
                names = [f"{name}/{copy + 1}" for name, copy in zip(names, copies, strict=True)]
        return arviz_bridge.inference_data(self._by_label(self._free.index), stats, logliks, names)

    def plot_trace(self, params: Names = None) -> Any:
        """Each chain's density and path."""
        return self._plot("trace", params, 6)

    def plot_density(self, params: Names = None) -> Any:
        return self._plot("density", params, 12)

    def plot_pair(self, params: Names = None) -> Any:
        """Parameters against each other, with divergences marked."""
        return self._plot("pair", params, 4)

    def _plot(self, kind: arviz_bridge.Plot, params: Names, usual: int) -> Any:
        free = list(self._free.index)
        wanted = set(self._free["ess_bulk"].nsmallest(usual).index)
        if params is not None:
            patterns = [f"{key}[*" if key in self._labels.kinds else key for key in as_list(params)]
            wanted = set(matching(patterns, free, "params, which must be free parameters"))
        fewest, most = (2, 10) if kind == "pair" else (1, 48)
        if not fewest <= len(wanted) <= most:
            raise ModelError(
                f"This plot can show {fewest} to {most} parameters, not {len(wanted):,}. Name some in params."
            )
        chosen = self._by_label(name for name in free if name in wanted)
        return arviz_bridge.plot(kind, chosen, self._stats["diverging"] > 0)

    def _by_label(self, names: Any) -> dict[str, Floats]:
        return {name: self._chains[..., self._labels.slots[name]] for name in names}

    def _joint(self, numbers: Ints) -> Iterator[Subjects]:
        """The subjects at each of these draws. A saved posterior has no effects, so they are drawn given each."""
        if self._sample is not None:
            return subjects_of_draws(self._sample, numbers)
        points = (values_of(self._labels, self._flat[number]) for number in numbers)
        return plausible_subjects(self._stepped(self._own_problem), points, np.random.default_rng(0))

    @property
    def _with_effects(self) -> Ints:
        return np.arange(len(self._flat)) if self._sample is None else with_effects(self._sample)

    @cached_property
    def _steepest(self) -> Values:
        labels = self._labels
        slopes = np.abs(labels.item_slopes(self._flat) / labels.units[:, None]).max(1)
        steepness = (slopes * self._flat[:, labels.sds[labels.structure.main_effects]]).max(1)
        return values_of(labels, self._flat[steepness.argmax()])

    @property
    def _own_rule(self) -> Rule:
        return first_rule(self._problem, self._steepest)

    @cached_property
    def _scoring_points(self) -> list[Values]:
        """The larger a study, the less its draws differ."""
        return [values_of(self._labels, row) for row in self._thinned(int(np.clip(2e7 // self.n_answers, 100, 1000)))]

    def _means(self, problem: Problem) -> Moments:
        with progress_line() as progress:
            return mixed(at_each(problem, self._scoring_points, self._steepest, self._frozen, progress))

    def _some_values(self, count: int, random: np.random.Generator) -> Iterable[Values]:
        return (values_of(self._labels, row) for row in random.choice(self._flat, count, count > len(self._flat)))

    @cached_property
    def _free(self) -> pd.DataFrame:
        return self.summary()[self._estimated[self._labels.shown]]

    def _summarised(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        is_own = table.shape[1] == len(self._labels.shown) and np.array_equal(table, self._flat[:, self._labels.shown])
        measured = self._mixing if is_own else mixing(table.to_numpy().reshape(*self._chains.shape[:2], -1))
        return super()._summarised(table, level).assign(**measured._asdict())

    @cached_property
    def _mixing(self) -> Mixing:
        return mixing(self._chains[..., self._labels.shown])

    def _method_facts(self) -> list[tuple[str, str]]:
        assert self._sample is not None
        return [
            ("Sampler", sampling_words.sampler(self._sample)),
            ("Random effects", sampling_words.effects(self._sample)),
            ("Mixing", sampling_words.mixing(self._sample, self._free)),
        ]

    def _page(self) -> Page:
        title = f"jirt posterior: {'converged' if self.converged else 'NOT CONVERGED'}"
        return Page(title, self._facts, draw_tables(self._problem, self.summary(), self._estimated), self.notes)

    def _kept(self) -> Kept:
        return super()._kept() | {"converged": self.converged, "notes": self.notes, "sampler": self._stats}

    def _restore(self, kept: Kept) -> None:
        super()._restore(kept)
        self._sample, self._stats, self.converged, self.notes = None, kept["sampler"], kept["converged"], kept["notes"]
