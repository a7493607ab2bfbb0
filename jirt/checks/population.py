"""The population's traits at some of the visits, as a rule for integrating."""

from typing import NamedTuple

import numpy as np

from jirt.analysis.curves import Cut, as_draws, item_tables
from jirt.analysis.effect_draws import courses, normal_points
from jirt.checks.case import Case
from jirt.likelihood.rules import axis
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints, cubic_weights, round_up

_POINTS, _SUBJECTS, _JOINT, _REACH = 1 << 16, 4096, 8192, 7.0


class Population(NamedTuple):
    traits: Floats  # [trait, node]
    weights: Floats  # [node], adding up to 1

    def probabilities(self, case: Case, items: Ints, values: list[Values]) -> Floats:
        """[one of the values, category of each item in turn, node]"""
        parts = item_tables(case.problem, "category", items, Cut(0, self.traits), as_draws(values))
        return np.concatenate(list(parts), 1)


def population(case: Case, rows: Ints, items: Ints) -> Population:
    """For categorical `items`. If they measure one trait, the rule is a grid; else it is quasi-random."""
    labels, problem = case.labels, case.problem
    (along, *others) = np.flatnonzero(labels.loads[items].any(0)).tolist()
    if not others and problem.encoding.latent.is_constant and (sd := case.labelled[labels.sds[along]]) > 0:
        means = problem.subjects_at(case.values, np.zeros((labels.dimensions, 1)))[along, problem.study.subject[rows]]
        if not np.ptp(means):  # one normal distribution
            points, widths = axis(_nodes(case, items, along, means[0] + sd * _REACH * np.array([-1, 1])), _REACH)
            weights = widths * np.exp(-(points**2) / 2)
            return Population(np.tile(means[0] + sd * points, (labels.dimensions, 1)), weights / weights.sum())
    traits, weights = _drawn(case, rows, _JOINT if others else _POINTS)
    if others:
        return Population(traits, weights)
    own = traits[along]
    count = _nodes(case, items, along, ends := np.array([own.min() - 1e-6, own.max() + 1e-6]))
    step = (ends[1] - ends[0]) / (count - 3)
    place = (own - ends[0]) / step
    below = place.astype(int)
    shares = sum(np.bincount(below + k, weights * part, count) for k, part in enumerate(cubic_weights(place - below)))
    return Population(np.tile(ends[0] + step * (np.arange(count) - 1), (labels.dimensions, 1)), np.asarray(shares))


def _nodes(case: Case, items: Ints, along: int, ends: Floats) -> int:
    """Enough to resolve the trait's distribution given all the items."""
    cut = Cut(along, np.tile(np.linspace(ends[0], ends[1], 96), (case.labels.dimensions, 1)))
    information = next(item_tables(case.problem, "test", items, cut, as_draws([case.values]))).max()
    return round_up(int(np.clip(1.5 * (ends[1] - ends[0]) * np.sqrt(information), 96, 1024)), 32)


def _drawn(case: Case, rows: Ints, count: int) -> tuple[Floats, Floats]:
    problem, structure = case.problem, case.problem.structure
    subjects = np.unique(problem.study.subject[rows])
    if len(subjects) > _SUBJECTS:
        subjects = np.random.default_rng(0).choice(subjects, _SUBJECTS, replace=False)
    is_chosen = np.isin(np.arange(len(problem.weights)), subjects)
    kept = np.flatnonzero(is_chosen[problem.study.subject])
    places = np.flatnonzero(np.isin(kept, rows))
    draws, effects = 2 * max(count // (2 * len(places)), 1), len(structure.random)
    points = normal_points(draws * len(subjects), effects + len(structure.occasions), 0)
    points = points.reshape(len(subjects), draws, -1).transpose(1, 2, 0)
    some = problem if is_chosen.all() else problem.with_data(problem.data.of_subjects(is_chosen))
    traits = courses(some, case.values, points[:, :effects])[..., places]
    sds = structure.unpack(case.values.latent).occasion[:, None]
    traits[:, list(structure.occasions)] += sds * points[:, effects:, some.study.subject[places]]
    traits = traits.swapaxes(0, 1).reshape(structure.dimensions, -1)
    weights = np.tile(case.weights[kept[places]], draws)[is_finite := np.isfinite(traits).all(0)]
    return traits[:, is_finite], weights / weights.sum()
