"""Subjects packed into padded blocks of a few shapes, small enough to stay in cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jirt.data.entries import MISSING, Codes, Entries
from jirt.data.schedule import Schedule
from jirt.data.slots import Shelf, Slots
from jirt.numerics.arrays import Bools, Floats, Ints, round_up
from jirt.numerics.devices import Place
from jirt.numerics.stepping import Steps

_LANES = 8  # doubles in the widest vector register
_CELLS_WORTH_A_SHAPE = 1_000_000  # padding that costs a fit about as much as compiling for one more shape
_SAMPLED, _RUNS, _RUN, _PRIME = 300, 8, 128, 7919  # visits; runs; subjects in each; the shift from visit to visit


class Study(NamedTuple):
    """The numbers that a model needs of a table."""

    answers: Codes  # [item, row]: categories; for a measurement, which of a few groups by size it is in
    measurements: Floats  # [measured item, row], with a harmless value where there is none
    subject: Ints  # [row]
    times: Floats  # [row]
    covariates: Floats  # [covariate, row]
    design: Floats  # [coefficient, subject]
    weights: Floats | None = None  # [subject]
    events: Schedule | None = None  # for an ODE, the steps from each dose or visit to the next
    mesh: Schedule | None = None  # the same, divided into the solver's steps


class Timeline(NamedTuple):
    steps: Steps
    reads: Int[Array, "visit subject"]


class Block(NamedTuple):
    """Padding repeats a real visit or subject, so that the trait is finite there, and has no answers."""

    answers: Int[Array, "item visit subject"]
    measurements: Float[Array, "measured visit subject"]
    times: Float[Array, "visit subject"]
    covariates: Float[Array, "covariate visit subject"]
    design: Float[Array, "coefficient subject"]
    weights: Float[Array, " subject"] | None
    events: Timeline | None
    mesh: Timeline | None
    items: list[Int[Array, "slot subject"]] | None = None  # in a sparse design, those in the rows of `answers`


@dataclass(frozen=True)
class Layout:
    place: Place
    blocks: list[Block]
    subjects: list[Ints]  # each block's real subjects, which come first in it
    rows: list[Ints]  # [visit, subject]: the row of the table in each place, or -1

    def of_blocks(self, chosen: Sequence[int]) -> "Layout":
        by_block: Any = self.blocks, self.subjects, self.rows
        return Layout(self.place, *([each[k] for k in chosen] for each in by_block))

    @cached_property
    def sample(self) -> dict[int, Bools]:
        """By block, the places of a few hundred visits. They are the same visits whatever the size of the blocks, and
        in a large study they lie in a few runs of subjects, and so in a few blocks.
        """
        period = max(sum(map(len, self.subjects)) // _RUNS, 1)
        runs = {k: near for k, own in enumerate(self.subjects) if (near := own % period < _RUN).any()}
        real = {k: (self.rows[k][:, : len(near)] >= 0) & near for k, near in runs.items()}
        stride = sum(map(np.count_nonzero, real.values())) // _SAMPLED | 1
        return {
            k: own & ((self.subjects[k] + _PRIME * np.arange(len(own))[:, None]) % stride == 0)
            for k, own in real.items()
        }

    def by_subject(self, parts: Sequence[Floats], joined: Floats | None = None) -> Floats:
        """Join arrays that end in a block's subject axis. A layout of some subjects needs an array to fill."""
        if joined is None:
            joined = np.empty((*parts[0].shape[:-1], sum(map(len, self.subjects))), parts[0].dtype)
        for part, subjects in zip(parts, self.subjects, strict=True):
            joined[..., subjects] = part[..., : len(subjects)]
        return joined

    def by_row(self, parts: Sequence[Floats], joined: Floats | None = None) -> Floats:
        """Join arrays that end in a block's visit and subject axes."""
        if joined is None:
            joined = np.empty((*parts[0].shape[:-2], 1 + max(rows.max() for rows in self.rows)), parts[0].dtype)
        for part, rows in zip(parts, self.rows, strict=True):
            joined[..., rows[rows >= 0]] = part[..., rows >= 0]
        return joined

    def packed(self, chosen: Bools, parts: Sequence[Any]) -> tuple["Layout", list[Any]]:
        """The `chosen` subjects alone, in blocks of the same shapes; and their share of each block's `parts`."""
        layout, shares, by_shape = Layout(self.place, [], [], []), [], dict[Any, list[Any]]()
        for block, subjects, rows, part in zip(self.blocks, self.subjects, self.rows, parts, strict=True):
            if len(places := np.flatnonzero(chosen[subjects])):
                shape = tuple(leaf.shape for leaf in jax.tree.leaves(block))
                by_shape.setdefault(shape, []).append(_columns((block, part, rows, subjects), places))
        for shape, members in by_shape.items():
            whole, width = jax.tree.map(lambda *leaves: np.concatenate(leaves, -1), *members), shape[0][-1]
            for start in range(0, len(whole[3]), width):
                places = np.arange(start, min(start + width, len(whole[3])))
                block, part, rows, subjects = _columns(whole, np.resize(places, width))
                rows[:, len(places) :] = -1
                layout.blocks.append(self.place.divided(block))
                layout.subjects.append(subjects[: len(places)])
                layout.rows.append(rows)
                shares.append(part)
        return layout, shares


def _columns(tree: Any, places: Ints) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf).take(places, -1), tree)


class Sizes(NamedTuple):
    """Of a block: about so many answers, but at least so many subjects."""

    cells: int
    subjects: int = _LANES


def lay_out(
    study: Study, place: Place, sizes: Sizes, order: Ints | None = None, shelves: Sequence[Shelf] = ()
) -> Layout:
    """With subjects in this `order`, and each one's visits in order of time. On `shelves`, a sparse design's items
    share rows.
    """
    visits, by_time, slots = np.bincount(study.subject), _by_time(study), None
    first, devices = visits.cumsum() - visits, len(place.ids)
    if isinstance(study.answers, Entries):
        ranks = np.argsort(by_time) - first[study.subject]
        slots = Slots(study.answers, study.subject, ranks, shelves or [Shelf(0, len(study.answers), True)])
    layout = Layout(place, [], [], [])
    for members in _alike(visits, slots.needed.sum(0) if slots else len(study.answers)):
        members = members if order is None else order[np.isin(order, members)]
        length, heights = round_up(int(visits[members].max())), slots.sizes(members) if slots else [len(study.answers)]
        schedules = [(one, one.length(members) if one else 0) for one in (study.events, study.mesh)]
        # A visit costs about as much as four answers, whatever the number of items.
        count = -(-len(members) // (devices * max(sizes.subjects, sizes.cells // ((sum(heights) + 4) * length))))
        work = len(members) * (sum(heights) * length + 10 * schedules[0][1])
        count += count % 2 * (work > sizes.cells and place.is_home)  # to share between cores
        width = devices * round_up(-(-len(members) // (count * devices)), _LANES)
        for start in range(0, len(members), width):
            subjects = members[start : start + width]
            padded = np.concatenate([subjects, np.full(width - len(subjects), subjects[0])])
            visit = np.arange(length)[:, None]
            rows = by_time[first[padded] + np.minimum(visit, visits[padded] - 1)]
            real = (visit < visits[padded]) & (np.arange(width) < len(subjects))
            if slots:
                answers, items = slots.block(subjects, heights, length, width)
            else:
                answers, items = np.take(study.answers, rows, axis=1), None
                answers[:, ~real] = MISSING
            by_visit = study.measurements.take(rows, 1), study.times[rows], study.covariates.take(rows, 1)
            timelines = (one and Timeline(one.padded(padded, steps), one.reads[rows]) for one, steps in schedules)  # type: ignore[arg-type]
            weights = None if study.weights is None else study.weights[padded]
            arrays: Any = answers, *by_visit, study.design.take(padded, 1), weights, *timelines, items
            layout.blocks.append(Block(*place.divided(arrays)))
            layout.subjects.append(subjects)
            layout.rows.append(np.where(real, rows, -1))
    return layout


def _by_time(study: Study) -> Ints:
    """The rows by subject and time, as most tables already are."""
    steps = np.diff(study.subject)
    is_sorted = ((steps > 0) | ((steps == 0) & (np.diff(study.times) >= 0))).all()
    return np.arange(len(study.subject)) if is_sorted else np.lexsort((study.times, study.subject))


def _alike(visits: Ints, items: int | Ints) -> list[Ints]:
    """Groups of subjects with about as many visits and, in a sparse design, as many `items`."""
    groups = _similar_lengths(visits, int(np.mean(items)))
    if isinstance(items, int):
        return groups
    return [own[part] for own in groups for part in _similar_lengths(np.maximum(items[own], 1), int(visits[own].max()))]


def _similar_lengths(visits: Ints, items: int) -> list[Ints]:
    """Groups of subjects, split by number of visits wherever that saves enough padding."""
    subjects_with = np.bincount(visits)
    tops = [len(subjects_with) - 1]
    while True:
        lengths = np.arange(len(subjects_with))
        top = np.array(tops)[np.searchsorted(tops, lengths)]
        floor = np.array([0, *tops])[np.searchsorted(tops, lengths)]
        below = subjects_with.cumsum()
        saved = (below - below[floor]) * (top - lengths) * (items + 4)
        if saved.max() < _CELLS_WORTH_A_SHAPE:
            return [
                np.flatnonzero((visits > low) & (visits <= high)) for low, high in zip([0, *tops], tops, strict=False)
            ]
        tops = sorted([*tops, int(saved.argmax())])
