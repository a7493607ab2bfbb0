"""In a sparse design, a block has rows only for the items that its subjects answered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jirt.data.entries import MISSING, Entries, spans
from jirt.numerics.arrays import Ints, round_up


class Shelf(NamedTuple):
    """Adjacent items that differ only in their parameters, so that a row can hold any of them."""

    start: int
    stop: int
    is_whole: bool  # whether each keeps a row of its own


class Slots:
    """Numbers the items that each subject answered, shelf by shelf."""

    def __init__(self, answers: Entries, subject: Ints, visit: Ints, shelves: Sequence[Shelf]) -> None:
        """`visit` is each row's place among its subject's."""
        self._shelves, (starts, _, is_whole) = shelves, np.array(shelves, np.int32).T
        order = np.argsort(subject[answers.visits], kind="stable")
        rows, self._items, self._values = answers.visits[order], answers.items[order], answers.values[order]
        self._visits, owner = visit.astype(np.int32)[rows], subject.astype(np.int32)[rows]
        self._firsts = np.searchsorted(owner, np.arange(subject.max() + 2))
        self._shelf = shelf = (np.searchsorted(starts, self._items, "right") - 1).astype(np.int32)
        is_first = (np.diff(owner, prepend=-1) != 0) | (np.diff(shelf, prepend=-1) != 0)
        number = np.cumsum(is_first | (np.diff(self._items, prepend=-1) != 0), dtype=np.int32)
        number -= np.maximum.accumulate(number * is_first)
        self._slot = np.where(is_whole[shelf], self._items - starts[shelf], number)
        self.needed = np.zeros((len(shelves), len(self._firsts) - 1), np.int32)  # [shelf, subject]
        np.maximum.at(self.needed, (shelf, owner), self._slot + 1)
        for own, one in zip(self.needed, shelves, strict=True):
            own[:] = one.stop - one.start if one.is_whole else own

    def sizes(self, subjects: Ints) -> list[int]:
        """How many rows each shelf needs for these subjects."""
        most = self.needed[:, subjects].max(1).tolist()
        return [min(round_up(max(n, 1)), one.stop - one.start) for n, one in zip(most, self._shelves, strict=True)]

    def block(self, subjects: Ints, sizes: list[int], length: int, width: int) -> tuple[Ints, list[Ints] | None]:
        """The answers [slot, visit, subject], and for each shelf the items in its slots, unless all are whole."""
        counts, edges = self._firsts[subjects + 1] - self._firsts[subjects], np.cumsum([0, *sizes])
        own, column = spans(self._firsts[subjects], counts), np.arange(len(subjects)).repeat(counts)
        slot = edges[self._shelf[own]] + self._slot[own]
        answers = np.full((edges[-1], length, width), MISSING, self._values.dtype)
        answers[slot, self._visits[own], column] = self._values[own]
        if all(one.is_whole for one in self._shelves):
            return answers, None
        unused = spans(np.array([one.start for one in self._shelves]), np.array(sizes))
        items = np.tile(unused.astype(np.int32)[:, None], width)
        items[slot, column] = self._items[own]
        return answers, np.split(items, edges[1:-1])
