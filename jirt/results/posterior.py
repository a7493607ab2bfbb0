"""`Posterior`: what users hold after sampling."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from jirt.analysis.scores import Moments, effect_table, marginals_at, mixed, trait_table, with_new_data
from jirt.data.source import as_list, matching
from jirt.data.table import Data
from jirt.errors import ModelError, one_of
from jirt.model.problem import Problem
from jirt.numerics.arrays import Floats
from jirt.present import arviz_bridge, sampling_words, words
from jirt.present.page import Page
from jirt.present.progress import progress_line
from jirt.present.tables import draw_tables
from jirt.results.draws import Draws
from jirt.sampling.diagnostics import Mixing, mixing
from jirt.sampling.effects import subjects_of_draws, with_effects
from jirt.sampling.run import Sample

Names = str | Sequence[str] | None


class Posterior(Draws):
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
        self._sample = sample
        self._free = self.summary()[space.estimated[labels.shown]]
        weights = labels.weights[space.estimated[labels.weights]]
        hidden = pd.DataFrame(mixing(labelled[..., weights])._asdict(), [labels.names[slot] for slot in weights])
        self._failures = sampling_words.failures(sample, pd.concat([self._free, hidden]), labels.item_slopes(labelled))
        self.divergences: int = int(sample.stats["diverging"].sum())
        self.converged: bool = not self._failures

    @property
    def notes(self) -> list[str]:
        """What needs attention."""
        cautions = sampling_words.cautions(self._sample, self._flat[:, self._labels.leads])
        return [*self._failures, *words.directions(self._problem, self._space, self._typical), *cautions]

    def scores(self, data: Data | None = None) -> pd.DataFrame:
        """The trait's posterior mean and SD at each visit, with the parameters' uncertainty included."""
        return trait_table(*self._moments(data))

    def effects(self, data: Data | None = None) -> pd.DataFrame:
        """The posterior mean and SD of each subject's own parameters, such as their baseline and slope."""
        return effect_table(*self._moments(data))

    def trait_draws(self) -> pd.DataFrame:
        """A row for each draw, joint with that row of `draws()`, and a column for each row of `scores()`, under
        each trait's name if they have names.
        """
        numbers = with_effects(self._sample)
        traits = np.empty((len(numbers), self._labels.dimensions * len(self.data.subject)))
        for row, own in zip(traits, subjects_of_draws(self._sample, numbers), strict=True):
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
        random, numbers = self._chosen(with_effects(self._sample), replicates, seed)
        return self._replicated(self.data, numbers, subjects_of_draws(self._sample, numbers), random)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """The free parameters and the sampler's statistics. The log-likelihood is each subject's, with their random
        effects integrated out, so that `arviz.loo` leaves out one subject at a time.
        """
        problem, stats = self._problem, dict[str, Any](self._sample.stats)
        stats |= {name: stats[name].astype(int) for name in ("n_steps", "tree_depth")}
        stats["diverging"] = stats["diverging"] > 0
        answered, logliks = np.flatnonzero(problem.answers_by_subject), None
        if log_likelihood:
            with progress_line() as progress:
                rows = [one.by_subject("loglik")[answered] for one in marginals_at(problem, self._flat, progress)]
            logliks = np.reshape(rows, (*self._chains.shape[:2], -1))
        keys = self.data.subject_keys()
        names = (
            keys.index
            if not self.data.id
            else keys.iloc[:, 0]
            if keys.shape[1] == 1
            else keys.astype(str).agg("/".join, axis=1)
        )
        return arviz_bridge.inference_data(
            self._by_label(self._free.index), stats, logliks, np.asarray(names)[answered].tolist()
        )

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
        return arviz_bridge.plot(kind, chosen, self._sample.stats["diverging"] > 0)

    def _by_label(self, names: Any) -> dict[str, Floats]:
        return {name: self._chains[..., self._labels.slots[name]] for name in names}

    def _moments(self, data: Data | None) -> tuple[Problem, Moments]:
        if data is None:
            return self._problem, self._own_moments
        problem = with_new_data(self._problem, data)
        return problem, self._mixed(problem)

    @cached_property
    def _own_moments(self) -> Moments:
        return self._mixed(self._problem)

    def _mixed(self, problem: Problem) -> Moments:
        """The larger a study, the less its draws differ."""
        draws = self._thinned(int(np.clip(2e7 // self.n_answers, 100, 1000)))
        with progress_line() as progress:
            return mixed(marginals_at(problem, draws, progress))

    def _summarised(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        is_own = table.shape[1] == len(self._labels.shown) and np.array_equal(table, self._flat[:, self._labels.shown])
        measured = self._mixing if is_own else mixing(table.to_numpy().reshape(*self._chains.shape[:2], -1))
        return super()._summarised(table, level).assign(**measured._asdict())

    @cached_property
    def _mixing(self) -> Mixing:
        return mixing(self._chains[..., self._labels.shown])

    def _page(self) -> Page:
        sample = self._sample
        facts = [
            ("Sampler", sampling_words.sampler(sample)),
            ("Random effects", sampling_words.effects(sample)),
            ("Mixing", sampling_words.mixing(sample, self._free)),
        ]
        title = f"jirt posterior: {'converged' if self.converged else 'NOT CONVERGED'}"
        return Page(
            title, self._facts() + facts, draw_tables(self._problem, self.summary(), self._space.estimated), self.notes
        )
