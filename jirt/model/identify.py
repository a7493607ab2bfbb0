"""Pins each trait's origin and unit where nothing else does, and refuses models that the data cannot identify.

Free items absorb the change of trait f to f + s + t f. The model is unidentified if the trajectory's free parameters
can make that same change, which a regression on the trait's derivatives reveals for any course.
"""

import math
from itertools import zip_longest

import numpy as np

from jirt.data.blocks import Study
from jirt.data.entries import by_visit
from jirt.errors import ModelError, counted, listing
from jirt.model.labels import Labels
from jirt.model.pattern import generic_slopes
from jirt.model.probe import Course, Follow, Typical, natural
from jirt.model.structure import Structure
from jirt.numerics.arrays import Bools, Floats, Ints

_NEGLIGIBLE = 1e-11  # a squared length, for columns of unit length


def anchor_pins(labels: Labels) -> Floats:
    """A different item for each trait: its first, or its first with no other slope if it has one."""
    pins, items = labels.nothing(), labels.shown[labels.shown < labels.edge] // labels.width
    left = sorted(dict.fromkeys(items.tolist()), key=(labels.loads.sum(1) > 1).__getitem__)
    for trait in np.argsort(labels.loads.sum(0), kind="stable"):
        if (item := next((item for item in left if labels.loads[item, trait]), None)) is None:
            raise ModelError(f'No item is left to anchor the trait "{labels.traits[trait]}". Use scale="auto".')
        labels.item_rows(pins)[item, [trait, labels.dimensions]] = 1, 0
        left.remove(item)
    return pins


def landmarks(labels: Labels, pinned: Floats) -> tuple[Ints, Floats]:
    """For each pinned location, its item and the trait value that it ties down. An intercept is the predictor at 0."""
    if np.isnan(pinned[: labels.edge]).all():
        return np.zeros(0, int), np.zeros(0)
    slots = np.flatnonzero(labels.locations & ~np.isnan(pinned))
    return slots // labels.width, pinned[slots] * labels.difficulties[slots]


def _ties(labels: Labels, pinned: Floats) -> Floats:
    """Rows of weights on the traits' changes of origin and then of unit, whose sums pinned items hold at 0."""
    (items, marks), slopes = landmarks(labels, pinned), labels.item_slopes(pinned)
    weights = (
        np.where(labels.loads.sum(1, keepdims=True) > 1, generic_slopes(labels, pinned), labels.loads)
        if labels.dimensions > 1
        else np.ones(slopes.shape)
    )
    held = (np.nan_to_num(slopes) != 0).any(0)
    if not labels.is_ordered.all():
        others = labels.item_rows((np.nan_to_num(pinned) != 0) & labels.every_slope)[:, labels.dimensions :]
        held |= others.any(1) @ labels.loads
    held[list(labels.structure.occasions)] |= pinned[labels.occasions] > 0
    units = np.eye(labels.tail)[labels.dimensions :][held]
    ties = np.vstack([np.hstack([weights[items], weights[items] * marks[:, None]]), units])
    return np.unique(ties[ties.any(1)], axis=0) if len(ties) else ties


class Symmetry:
    """The changes of origin and unit that leave a model's likelihood as it is, once `pinned` is held."""

    def __init__(
        self, labels: Labels, pinned: Floats, study: Study, follow: Follow, typical: Typical, seen: Floats | None = None
    ) -> None:
        """Each row of `seen` is a sum of traits that the items can see. By default they see each."""
        self._labels, seen = labels, np.eye(labels.dimensions) if seen is None else seen
        draws = -(-8 // study.design.shape[1])  # too few subjects cannot show an SD apart from a mean
        self._gram = np.sum(
            [_gram(labels, pinned, study, follow, typical, seen, draw) for draw in range(draws)], axis=0
        )
        self._free = np.isnan(pinned[labels.edge : labels.sds[-1] + 1])
        self._ties = _ties(labels, pinned)
        self.count = _freedom(self._gram, self._free, self._ties)

    def pins(self) -> Floats:
        """The trajectory's values that remove them."""
        labels, structure = self._labels, self._labels.structure
        options: list[tuple[int, float]] = []
        for k in (k for rank in zip_longest(*structure.ranks) for k in rank if k is not None):
            if k in structure.random and not structure.logs[k]:
                options.append((int(labels.sds[structure.random.index(k)]), 1.0))
            options.append((int(labels.means[k]), float(structure.logs[k])))
        pins, free, left = labels.nothing(), self._free, self.count
        for slot, value in options:
            fewer = free & (np.arange(len(free)) != slot - labels.edge)
            if left and (now := _freedom(self._gram, fewer, self._ties)) < left:
                pins[slot], free, left = value, fewer, now
        if left:
            raise ModelError(
                'Nothing sets the origin and unit of a trait. Use scale="anchor", or fix some values. If its SD is '
                "fixed at 0, drop the trait or fix its slopes."
            )
        return pins

    def refuse_redundancy(self) -> None:
        if self._labels.structure.path.networks:
            return
        slots = np.flatnonzero(self._free)
        lengths = np.sqrt(self._gram.diagonal()[slots])
        names = np.array([self._labels.names[self._labels.edge + slot] for slot in slots])
        if (lengths == 0).any():
            raise ModelError(
                f"The model is not identified: the trait does not depend on {listing(names[lengths == 0])} at any "
                "answered visit. Drop or fix them; a change over time needs visits at different times."
            )
        sizes, directions = np.linalg.eigh(self._gram[np.ix_(slots, slots)] / np.outer(lengths, lengths))
        if (flat := sizes < _NEGLIGIBLE / 100).any():
            tangled = names[np.abs(directions[:, flat]).max(1) > 1e-3]
            raise ModelError(
                f"The model is not identified: the data cannot tell {listing(tangled)} apart. "
                "Drop or fix one of them. Look for covariates that repeat each other, or visits all at one time."
            )


def visible_sums(labels: Labels, pinned: Floats) -> Floats | None:
    """Sums of traits that span what the items see, if fixed slopes hide some, as a Rasch bifactor model's do."""
    if labels.dimensions == 1:
        return None
    _, sizes, sums = np.linalg.svd(generic_slopes(labels, pinned), full_matrices=False)
    seen = sums[sizes > 1e-9 * sizes[0]]
    return None if len(seen) == labels.dimensions else seen


def refuse_too_few_items(labels: Labels, estimated: Bools, study: Study) -> None:
    """At one sitting with no covariates, the data are a table of answer patterns."""
    alike = len(study.subject) == study.design.shape[1] and len(study.design) == len(labels.means)
    if (
        alike
        and len(labels.items) < 4
        and labels.categories.all()
        and not (np.ptp(study.times) or study.covariates.size)
    ):
        cells = math.prod(labels.categories.tolist()) - 1
        if estimated.sum() > cells:
            raise ModelError(
                f"The model is not identified: it has {estimated.sum()} free parameters, but one sitting of "
                f"{counted(len(labels.items), 'item')} ({listing(labels.items)}) can determine only {cells}. "
                "Add items or visits, use jirt.Rasch(), or fix some parameters."
            )


def refuse_hidden_occasions(labels: Labels, estimated: Bools, study: Study) -> None:
    for slot, trait in zip(labels.occasions, labels.structure.occasions, strict=True):
        items = np.flatnonzero(labels.loads[:, trait])
        visits = np.bincount(study.subject, by_visit(study.answers[items]) > 0).max()
        has_own_noise = (
            labels.categories[items[0]] or labels.item_rows(estimated & labels.of_role("shape"))[items[0]].any()
        )
        if estimated[slot] and visits < 2 and estimated[: labels.edge].any():
            reason = "the differences between subjects, since nobody has two visits"
        elif estimated[slot] and len(items) == 1 and has_own_noise and estimated[: labels.edge].any():
            reason = f'the noise of its only item, "{labels.items[items[0]]}"'
        else:
            continue
        raise ModelError(
            f"The model is not identified: {labels.names[slot]} cannot be told from {reason}. Pass occasion=False, "
            "or a list of the traits that should have it."
        )


def _gram(
    labels: Labels, pinned: Floats, study: Study, follow: Follow, typical: Typical, seen: Floats, draw: int
) -> Floats:
    """Cross-products of the traits' derivatives in each coefficient and log SD, of 1 in each, and of each trait itself,
    at a point with nothing special about it.
    """
    structure, random = labels.structure, np.random.default_rng(0)
    owners, effects = np.array(structure.owners), list(structure.random)
    gentle = 0.1 * np.where(typical.means == 0, typical.units, np.minimum(typical.units, np.abs(typical.means)))
    largest = np.abs(study.design).max(1)
    coefficients = gentle[owners] * random.uniform(0.5, 1, len(owners)) / np.where(largest > 0, largest, 1)
    coefficients[labels.means - labels.edge] += typical.means
    coefficients[labels.means[structure.levels] - labels.edge] = 0  # where it would be pinned
    held = pinned[labels.edge : labels.sds[0]].copy()
    held[labels.log_means - labels.edge] = np.log(pinned[labels.log_means])
    coefficients = np.where(np.isnan(held), coefficients, held)
    sds = np.where(np.isnan(pinned[labels.sds]), gentle[effects], pinned[labels.sds])
    deviations = sds[:, None] * random.uniform(-1, 1, (draw + 1, len(effects), study.design.shape[1]))[draw]
    linear = labels.subject_means(coefficients, study.design)
    linear[effects] += deviations
    course = _levels(structure, study, linear) if structure.path.networks else follow(linear)
    per_subject = np.concatenate([study.design, deviations])
    gram = np.zeros((len(per_subject) + labels.tail,) * 2)
    for weights in seen:
        slopes, traits = weights @ course.slopes, np.flatnonzero(weights)
        moving = np.flatnonzero(slopes.any(1)[np.append(owners, effects)])
        columns = slopes[np.append(owners, effects)[moving]] * per_subject[moving].take(study.subject, 1)
        own = course.traits[traits]
        columns = np.concatenate([columns, weights[traits, None] * np.ones_like(own), weights[traits, None] * own])
        answers = study.answers if len(weights) == 1 else study.answers[labels.loads[:, traits].any(1)]
        columns = np.where(np.isfinite(columns).all(0) & (by_visit(answers) > 0), columns, 0)
        places = np.concatenate([moving, traits - labels.tail, traits - labels.dimensions])
        gram[places[:, None], places] += columns @ columns.T
    return gram


def _levels(structure: Structure, study: Study, linear: Floats) -> Course:
    """A network can follow any change of scale, so only the parameters that set each trait's level and spread count."""
    own, counts = natural(structure, linear)[:, study.subject], np.zeros((len(linear), structure.dimensions))
    for trait, (level, main) in enumerate(zip(structure.levels, structure.main_effects, strict=True)):
        counts[[level, structure.random[main]], trait] = 1
    return Course(counts.T @ own, counts[..., None] * np.where(np.array(structure.logs)[:, None], own, 1)[:, None])


def _freedom(gram: Floats, free: Bools, ties: Floats) -> int:
    """How many independent changes (s, t) neither the items' `ties` nor the trajectory resist."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    unit, slots = gram / np.outer(lengths, lengths), np.flatnonzero(free)
    tail = slice(len(free), None)
    cross, own = unit[slots, tail], unit[np.ix_(slots, slots)] + 1e-14 * np.eye(len(slots))
    resistance = unit[tail, tail] - cross.T @ np.linalg.solve(own, cross)
    if len(ties):
        rows = ties / lengths[tail]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        resistance += rows.T @ rows / max(1, (rows**2).sum(0).max())
    return int((np.linalg.eigvalsh(resistance) < _NEGLIGIBLE).sum())
