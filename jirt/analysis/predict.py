"""Typical, population-average and individual courses, with intervals by simulation."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs, points_of
from jirt.analysis.designs import Rows
from jirt.analysis.effect_draws import AT_ONCE, courses, given_answers, normal_points
from jirt.analysis.moments import mean_answers
from jirt.data.names import labelled
from jirt.likelihood.marginal import Marginal, finite
from jirt.model.probe import refuse_failure
from jirt.model.problem import Problem
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints

Kind = Literal["typical", "population", "individual"]
Scale = Literal["trait", "item", "total"]
_FOR_MEANS, _FOR_POOLING, _AT_THE_ESTIMATE = 400, 64, 1024  # draws of the parameters; the same; of the effects
_SMALL = 0.01


class Request(NamedTuple):
    kind: Kind
    scale: Scale
    items: Ints
    is_observed: bool  # whether intervals are for a new observation
    tails: tuple[float, float]


def predictions(
    problem: Problem, rows: Rows, answered: Problem | None, beliefs: Beliefs, request: Request
) -> pd.DataFrame:
    """`answered` has the same subjects as the rows, with their answers."""
    draws, every = _Draws(problem.with_data(rows.data), rows, answered, request), len(beliefs.draws.items)

    # A network bends too much over its weights' errors for normal draws to suit it, so it gets the delta method.
    share = _SMALL if beliefs.estimate and problem.structure.path.networks else 1

    def thinned(count: int) -> list[Values]:
        places = np.linspace(0, every - 1, min(count, every), dtype=int)
        pairs = zip(beliefs.draws, beliefs.estimate or (0, 0), strict=True)
        return list(map(Values, *(centre + share * (part[places] - centre) for part, centre in pairs), strict=False))

    is_pooled, centre = request.is_observed or request.kind == "individual", beliefs.estimate or thinned(1)[0]
    middle = draws.mean(centre, _AT_THE_ESTIMATE, 0, is_estimate=True)
    if not is_pooled:
        # The same few effects serve every draw of the parameters, so their error is taken off again.
        means = np.array([draws.mean(values, AT_ONCE, 0) for values in thinned(_FOR_MEANS)])
        means = middle + (means - draws.mean(centre, AT_ONCE, 0)) / share
    elif beliefs.estimate is None:
        means = np.array([draws.mean(values, AT_ONCE, seed) for seed, values in enumerate(thinned(2 * _FOR_POOLING))])
    if beliefs.estimate is None:
        middle = np.nanmean(means, 0)
    if is_pooled:
        pool, weights = map(np.concatenate, zip(*draws.pooled(thinned(_FOR_POOLING)), strict=True))
        ends = np.stack(
            [np.quantile(one, request.tails, 0, weights=weights, method="inverted_cdf") for one in pool.swapaxes(0, 1)],
            1,
        )
    else:
        ends = np.quantile(means[np.isfinite(means).all((1, 2))], request.tails, 0)
    return _table(problem, rows.keys, request, np.stack([middle, *ends]), beliefs)


def _table(problem: Problem, keys: pd.DataFrame, request: Request, numbers: Floats, beliefs: Beliefs) -> pd.DataFrame:
    """`numbers` is [estimate or end, output, row]."""
    labels, order = problem.labels, np.arange(numbers.shape[1])
    table = pd.concat([keys] * len(order), ignore_index=len(order) > 1)
    if request.scale == "item":
        numbers[1:, beliefs.unknown[request.items]] = np.nan
        order = np.argsort(np.argsort(problem.encoding.table_order)[request.items])
        table = labelled(table, {"item": np.repeat([labels.items[j] for j in request.items[order]], len(keys))})
    elif request.scale == "trait" and labels.traits:
        table["trait"] = np.repeat(labels.traits, len(keys))
    if beliefs.is_course_unknown or (request.scale == "total" and beliefs.unknown[request.items].any()):
        numbers[1:] = np.nan
    return labelled(table, dict(zip(("estimate", "lower", "upper"), numbers[:, order].reshape(3, -1), strict=True)))


class _Draws:
    def __init__(self, design: Problem, rows: Rows, answered: Problem | None, request: Request) -> None:
        self._design, self._rows, self._answered, self._request = design, rows, answered, request
        self._near: Marginal | None = None
        self._random, self._order = np.random.default_rng(0), np.argsort(rows.cells, kind="stable")
        self._firsts = np.searchsorted(rows.cells[self._order], np.arange(len(rows.keys)))

    def mean(self, values: Values, count: int, seed: int, is_estimate: bool = False) -> Floats:
        """[output, result], over so many draws of the effects."""
        structure, kind = self._design.structure, self._request.kind
        if kind == "population":  # where many subjects are averaged, each needs few draws
            count = max(2, count >> int(1e-9 - np.log2(self._rows.shares.max())))
        traits, weights = self._traits(values, 1 if kind == "typical" else count, seed, kind == "population")
        if is_estimate:
            failed = self._rows.wanted[~np.isfinite(traits).all((0, 1))]
            refuse_failure(structure, self._design.data, failed, "in the design")
        by_row = sum(
            np.einsum("nor,nr->or", self._outputs(values, traits[k : k + AT_ONCE], False), weights[k : k + AT_ONCE])
            for k in range(0, len(traits), AT_ONCE)
        )
        return np.add.reduceat((by_row * self._rows.shares)[:, self._order], self._firsts, 1)

    def pooled(self, draws: list[Values]) -> Iterator[tuple[Floats, Floats]]:
        """Outputs [draw, output, result] with weights [draw, result]. An average draws one of its rows."""
        is_observed, ends = self._request.is_observed, self._rows.shares[self._order].cumsum()
        for seed, values in enumerate(draws):
            traits, weights = self._traits(values, AT_ONCE, seed, is_observed)
            places = np.arange(len(self._firsts)) + self._random.uniform(1e-6, 1 - 1e-6, (AT_ONCE, 1))
            chosen = self._order[np.searchsorted(ends, places)]
            traits, weights = np.take_along_axis(traits, chosen[:, None], 2), np.take_along_axis(weights, chosen, 1)
            outputs: Any = self._outputs(values, traits, is_observed).astype(np.float32)
            yield np.nan_to_num(outputs), np.nan_to_num(weights) * np.isfinite(outputs).all(1)

    def _traits(self, values: Values, count: int, seed: int, at_a_visit: bool) -> tuple[Floats, Floats]:
        """[draw, trait, wanted row], and weights [draw, wanted row]."""
        structure, data = self._design.structure, self._design.data
        size, subject = len(structure.random), data.subject[self._rows.wanted]
        # Subjects that are averaged take different points.
        sets = min(data.n_subjects, 512) if len(self._rows.keys) < len(subject) else 1
        points = normal_points(max(count, 2) * sets, size + len(structure.occasions), seed).reshape(
            sets, -1, size + len(structure.occasions)
        )
        points = points[np.arange(data.n_subjects) % sets, :count].transpose(1, 2, 0)
        effects, weights = (
            points[:, :size] * (self._request.kind != "typical"),
            np.full((count, data.n_subjects), 1 / count),
        )
        if self._answered is not None:
            effects, weights, frames = given_answers(self._answered, values, points[:, :size, 0], self._near)
            self._near = self._near or finite(self._answered, frames, "at these parameters")
        traits = courses(self._design, values, effects)[..., self._rows.wanted]
        if at_a_visit:
            traits[:, list(structure.occasions)] += (
                structure.unpack(values.latent).occasion[:, None] * points[:, size:, subject]
            )
        return traits, weights[:, subject]

    def _outputs(self, values: Values, traits: Floats, is_observed: bool) -> Floats:
        """[draw, output, row]"""
        problem, scale, items = self._design, self._request.scale, self._request.items
        if scale == "trait":
            return traits
        latent, failed = problem.structure.unpack(values.latent[:, None]), ~np.isfinite(traits).all(1, keepdims=True)
        working = latent.scale * (
            np.where(failed, 0, traits).swapaxes(0, 1).reshape(len(latent.scale), -1) + latent.shift
        )
        predictors = problem.labels.item_slopes(values.items.ravel()) @ working
        answers = (
            self._drawn(values, predictors)[items]
            if is_observed
            else mean_answers(problem, values, items, predictors[items])
        )
        answers = answers.sum(0, keepdims=True) if scale == "total" else answers
        return np.where(failed, np.nan, answers.reshape(len(answers), len(traits), -1).swapaxes(0, 1))

    def _drawn(self, values: Values, predictors: Floats) -> Floats:
        groups, levels = self._design.structure.groups, self._design.labels.levels
        drawn = (row for g in groups for row in g.family.draw(g.params(values.items), predictors[g.rows], self._random))
        return np.array([points_of(own)[row] if own else row for own, row in zip(levels, drawn, strict=True)])
