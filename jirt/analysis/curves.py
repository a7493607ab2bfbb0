"""Item and test curves, from any family's log-probability, at one or many sets of parameters."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from jirt.items.regression import AVERAGED
from jirt.likelihood.expected import item_curves
from jirt.model.probe import ROUGH
from jirt.model.problem import Problem
from jirt.model.structure import Group, Values
from jirt.numerics.arrays import Bools, Floats, Ints
from jirt.numerics.compiled import program

Kind = Literal["category", "cumulative", "mean", "score", "item", "test", "sem"]
_CELLS = 1 << 22  # probabilities in memory at once
_BANDED = 500_000  # items times draws, beyond which the draws are thinned


class Beliefs(NamedTuple):
    """Parameters with a first axis of draws."""

    draws: Values
    estimate: Values | None  # without one, a curve is the mean over the draws
    unknown: Bools  # by item: its draws do not show its uncertainty
    is_course_unknown: bool = False  # nor do those of the trajectory


class Cut(NamedTuple):
    """A line through the traits, along one of them."""

    along: int
    points: Floats  # [trait, point]


def trait_moments(problem: Problem, labelled: Floats) -> tuple[Floats, Floats]:
    """Roughly each trait's mean and SD, over all subjects and visits."""
    labels, coefficients = problem.labels, labelled.copy()
    coefficients[labels.log_means] = np.log(labelled[labels.log_means])
    means = labels.subject_means(coefficients[labels.edge : labels.sds[0]], problem.study.design)
    course = problem.follow(means, labelled[labels.weights], ROUGH)
    between = labelled[labels.sds] ** 2 @ (course.slopes[list(problem.structure.random)] ** 2).mean(2)
    between[list(problem.structure.occasions)] += labelled[labels.occasions] ** 2
    traits, weights = (
        np.where(problem.measured, course.traits, 0),
        problem.measured * problem.weights[problem.study.subject],
    )
    centres = np.average(traits, 1, weights)
    sds = np.sqrt(np.average((traits - centres[:, None]) ** 2, 1, weights) + between)
    return centres, np.where(sds > 0, sds, 1)


def curve_table(
    problem: Problem,
    kind: Kind,
    items: Ints,
    cut: Cut,
    beliefs: Beliefs,
    tails: tuple[float, float],
    truth: Values | None,
) -> pd.DataFrame:
    """A row for each trait and, where the curves are items' own, each item and category."""
    step = int(np.clip(len(items) * len(beliefs.draws.items) // _BANDED, 1, 5))
    draws = Values(*(part[::step] for part in beliefs.draws))
    bands = [[part.mean(0), *np.quantile(part, tails, 0)] for part in item_tables(problem, kind, items, cut, draws)]
    middle, lower, upper = map(np.concatenate, zip(*bands, strict=True))

    def at(values: Values) -> Floats:
        return np.concatenate([part[0] for part in item_tables(problem, kind, items, cut, as_draws([values]))])

    name = {"category": "probability", "cumulative": "probability", "mean": "mean", "score": "score"}.get(
        kind, "information"
    )
    curves = {name: middle if beliefs.estimate is None else at(beliefs.estimate), "lower": lower, "upper": upper}
    curves |= {} if truth is None else {"truth": at(truth)}
    if kind == "sem":
        with np.errstate(divide="ignore"):
            swapped = {"information": "sem", "lower": "upper", "upper": "lower"}
            curves = {swapped.get(key, key): curve**-0.5 for key, curve in curves.items()}
    (keys, owners), traits = _keys(problem, kind, items), cut.points[cut.along]
    if problem.labels.traits:
        keys = keys.assign(along=problem.labels.traits[cut.along])
    for end in ("lower", "upper"):
        curves[end][beliefs.unknown[items].any() if owners is None else beliefs.unknown[owners]] = np.nan
    table = keys.loc[keys.index.repeat(len(traits))].assign(trait=np.tile(traits, len(keys)))
    ordered = sorted(curves, key=lambda key: {"lower": 1, "upper": 2, "truth": 3}.get(key, 0))
    table = table.assign(**{key: curves[key].ravel() for key in ordered})
    if owners is not None:
        places = np.array(problem.encoding.table_order).argsort()[owners]
        table = table.iloc[np.argsort(places.repeat(len(traits)), kind="stable")]
    return table.reset_index(drop=True)


def as_draws(values: Sequence[Values]) -> Values:
    return Values(*map(np.stack, zip(*values, strict=True)))


def _keys(problem: Problem, kind: Kind, items: Ints) -> tuple[pd.DataFrame, Ints | None]:
    """What names each curve, and its item."""
    names, levels = problem.encoding.items, problem.encoding.levels
    if kind in ("item", "mean"):
        return pd.DataFrame({"item": [names[j] for j in items]}), items
    if kind in ("category", "cumulative"):
        rows = [(j, names[j], level) for j in items for level in levels[j][kind == "cumulative" :]]
        column = "category" if kind == "category" else "at_least"
        return pd.DataFrame([row[1:] for row in rows], columns=["item", column]), np.array([row[0] for row in rows])
    return pd.DataFrame(index=[0]), None


def item_batches(problem: Problem, items: Ints, cells: int) -> Iterator[tuple[Group, int, Ints, Floats]]:
    """A few of a group's items at a time, given the `cells` that each outcome takes: their number, the items padded to
    one length, and their categories' points.
    """
    labels = problem.labels
    for group in problem.structure.groups:
        own = items[(items >= group.start) & (items < group.stop)]
        size = max(min(_CELLS // (cells * (group.categories or AVERAGED)), len(own)), 1)
        for start in range(0, len(own), size):
            padded = np.resize(chosen := own[start : start + size], size)
            exists = np.arange(group.categories) < labels.categories[padded, None]
            points = np.zeros(exists.shape)
            points[exists] = np.concatenate([points_of(labels.levels[j]) for j in padded])
            yield group, len(chosen), padded, points


def item_tables(problem: Problem, kind: Kind, items: Ints, cut: Cut, draws: Values) -> Iterator[Floats]:
    """[draw, curve, trait], a few items at a time."""
    labels, total = problem.labels, np.zeros((len(draws.items), 1, cut.points.shape[1]))
    for group, count, padded, points in item_batches(problem, items, total.size):
        exists = np.arange(group.categories) < labels.categories[padded[:count], None]
        setting, known = (group, kind in ("category", "cumulative")), (labels.categories[padded], points, cut)
        parts = _tabulated(setting, draws.items[:, padded], draws.latent, *known)
        answers, information = (np.asarray(part)[:, :count] for part in parts)
        if kind == "category":
            yield answers[:, exists]
        elif kind == "cumulative":
            yield answers[:, :, :0:-1].cumsum(2)[:, :, ::-1][:, exists[:, 1:]]
        elif kind in ("mean", "item"):
            yield answers if kind == "mean" else information
        else:
            total[:, 0] += (answers if kind == "score" else information).sum(1)
    if kind in ("score", "test", "sem"):
        yield total


def points_of(levels: Sequence[object]) -> Floats:
    """The user's own codes, rising even for a reversed item; text counts from 0."""
    is_text = any(isinstance(level, str) for level in levels)
    return np.arange(len(levels), dtype=float) if is_text else np.sort(np.array(levels, float))


@program
def _tabulated(
    setting: tuple[Group, bool], items: Array, latent: Array, categories: Array, points: Array, cut: Cut
) -> tuple[Array, Array]:
    """The categories' probabilities if `setting` asks, or else the mean answers; and the information on the trait."""
    group, by_category = setting

    def one(draw: tuple[Array, Array]) -> tuple[Array, Array]:
        shift, scale = draw[1][-2 * group.dimensions :].reshape(2, -1, 1)
        answers, probs, information = item_curves(group, draw[0], categories, scale * (cut.points + shift))
        means = (probs * (points[..., None] if group.categories else answers)).sum(1)
        return probs if by_category else means, information * (draw[0][:, cut.along, None] * scale[cut.along, 0]) ** 2

    cells = items.shape[1] * cut.points.shape[1] * (group.categories or AVERAGED)
    return jax.lax.map(one, (items, latent), batch_size=max(min(_CELLS // cells, len(items)), 1))
