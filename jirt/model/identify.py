"""Pins the trait's origin and unit where nothing else does, and refuses models that the data cannot identify.

Free items absorb the change of trait f to f + s + t f. The model is unidentified if the trajectory's free parameters
can make that same change, which a regression on the trait's derivatives reveals for any course.
"""

import math

import numpy as np

from jirt.data.blocks import Layout, Study
from jirt.errors import ModelError, counted, listing
from jirt.model.labels import Labels
from jirt.model.probe import Typical, follow
from jirt.numerics.arrays import Bools, Floats

_NEGLIGIBLE = 1e-11  # a squared length, for columns of unit length


def anchor_pins(labels: Labels) -> Floats:
    pins = labels.nothing()
    labels.item_rows(pins)[labels.shown[labels.shown < labels.edge][0] // labels.width, :2] = 1, 0
    return pins


class Symmetry:
    """The changes of origin and unit that leave a model's likelihood as it is, once `pinned` is held."""

    def __init__(self, labels: Labels, pinned: Floats, study: Study, layout: Layout, typical: Typical) -> None:
        self._labels = labels
        draws = -(-8 // study.design.shape[1])  # too few subjects cannot show an SD apart from a mean
        self._gram = np.sum([_gram(labels, pinned, study, layout, typical, draw) for draw in range(draws)], axis=0)
        self._free = np.isnan(pinned[labels.edge : labels.sds[-1] + 1])
        rows, groups = labels.item_rows(pinned), labels.structure.groups
        self._ties = [[1.0, mark] for group in groups for mark in np.unique(group.family.landmarks(group.params(rows)))]
        self._ties += [[0.0, 1.0]] * bool(np.nan_to_num(rows[:, 0]).any())
        self.count = _freedom(self._gram, self._free, self._ties)

    def pins(self) -> Floats:
        """The trajectory's values that remove them."""
        labels, structure = self._labels, self._labels.structure
        options: list[tuple[int, float]] = []
        for k in structure.by_rank:
            if k in structure.random and not structure.logs[k]:
                options.append((labels.sds[structure.random.index(k)], 1.0))
            options.append((labels.means[k], float(structure.logs[k])))
        pins, free, left = labels.nothing(), self._free, self.count
        for slot, value in options:
            fewer = free & (np.arange(len(free)) != slot - labels.edge)
            if left and (now := _freedom(self._gram, fewer, self._ties)) < left:
                pins[slot], free, left = value, fewer, now
        if left:
            raise ModelError('Nothing sets the origin and unit of the trait. Use scale="anchor", or fix some values.')
        return pins

    def refuse_redundancy(self) -> None:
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


def refuse_too_few_items(labels: Labels, estimated: Bools, study: Study) -> None:
    """At one sitting with no covariates, the data are a table of answer patterns."""
    alike = len(study.subject) == study.design.shape[1] and len(study.design) == len(labels.means)
    if alike and len(labels.items) < 4 and not (np.ptp(study.times) or study.covariates.size):
        cells = math.prod(labels.categories.tolist()) - 1
        if estimated.sum() > cells:
            raise ModelError(
                f"The model is not identified: it has {estimated.sum()} free parameters, but one sitting of "
                f"{counted(len(labels.items), 'item')} ({listing(labels.items)}) can determine only {cells}. "
                "Add items or visits, use jirt.Rasch(), or fix some parameters."
            )


def _gram(labels: Labels, pinned: Floats, study: Study, layout: Layout, typical: Typical, draw: int) -> Floats:
    """Cross-products of the trait's derivatives in each coefficient and log SD, of 1, and of the trait itself,
    at a point with nothing special about it.
    """
    structure, random = labels.structure, np.random.default_rng(0)
    owners, effects = np.array(structure.owners), list(structure.random)
    origin = structure.by_rank[0]
    gentle = 0.1 * np.where(typical.means == 0, typical.units, np.minimum(typical.units, np.abs(typical.means)))
    largest = np.abs(study.design).max(1)
    coefficients = gentle[owners] * random.uniform(0.5, 1, len(owners)) / np.where(largest > 0, largest, 1)
    coefficients[labels.means - labels.edge] += typical.means
    coefficients[labels.means[origin] - labels.edge] = 0  # where it would be pinned
    held = pinned[labels.edge : labels.sds[0]].copy()
    held[labels.log_means - labels.edge] = np.log(pinned[labels.log_means])
    coefficients = np.where(np.isnan(held), coefficients, held)
    sds = np.where(np.isnan(pinned[labels.sds]), gentle[effects], pinned[labels.sds])
    deviations = sds[:, None] * random.uniform(-1, 1, (draw + 1, len(effects), study.design.shape[1]))[draw]
    linear = labels.subject_means(coefficients, study.design)
    linear[effects] += deviations
    course = follow(structure, layout, linear)
    per_subject = np.concatenate([study.design, deviations])
    columns = course.slopes[[*owners, *effects]] * per_subject.take(study.subject, axis=1)
    columns = np.concatenate([columns, [np.ones_like(course.traits), course.traits]])
    columns = np.where(np.isfinite(columns).all(0) & (study.answers.max(0) >= 0), columns, 0)
    return columns @ columns.T


def _freedom(gram: Floats, free: Bools, ties: list[list[float]]) -> int:
    """How many independent changes (s, t) neither the items' `ties` nor the trajectory resist."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    unit, slots = gram / np.outer(lengths, lengths), np.flatnonzero(free)
    cross = unit[slots, -2:]
    resistance = unit[-2:, -2:] - cross.T @ np.linalg.solve(
        unit[np.ix_(slots, slots)] + 1e-14 * np.eye(len(slots)), cross
    )
    if ties:
        rows = np.array(ties) / lengths[-2:]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        resistance += rows.T @ rows / len(rows)
    return int((np.linalg.eigvalsh(resistance) < _NEGLIGIBLE).sum())
