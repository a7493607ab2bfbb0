"""A table [item, visit] that is nearly all gaps, held by its entries. The functions take it or an array alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jirt.errors import DataError
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints

MISSING = -1
MOST_CELLS = 2_000_000_000
_FEWEST_CELLS, _CELLS_AN_ENTRY = 1 << 24, 32  # from which entries are quicker and smaller than an array


@dataclass(frozen=True, eq=False)
class Entries:
    """Indexed like an array. One item's row comes out whole, and any other selection as entries."""

    starts: Ints  # [item + 1]
    visits: Ints
    values: Ints  # none of them MISSING
    width: int

    @classmethod
    def of(cls, items: Ints, visits: Ints, values: Ints, shape: tuple[int, int]) -> Entries:
        """From entries in any order."""
        order = np.argsort(items.astype(np.min_scalar_type(shape[0])), kind="stable")
        order = order[values[order] != MISSING]
        starts = np.append(0, np.bincount(items[order], minlength=shape[0]).cumsum())
        return cls(starts, visits[order].astype(np.int32), values[order], shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def size(self) -> int:
        """Of what is held, as for SciPy's sparse arrays."""
        return len(self.values)

    @property
    def items(self) -> Ints:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Ints]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            some = self[key[0]]
            if isinstance(key[1], slice) and key[1] == slice(None):
                return some
            return some._of_visits(np.arange(self.width)[key[1]]) if isinstance(some, Entries) else some[key[1]]
        if isinstance(key, int | np.integer):
            row, (visits, values) = np.full(self.width, MISSING, self.values.dtype), given(self, int(key))
            row[visits] = values
            return row
        if np.array_equal(items := np.arange(len(self))[key], np.arange(len(self))):
            return self
        sizes = np.diff(self.starts)[items]
        places = spans(self.starts[items], sizes)
        return Entries(np.append(0, sizes.cumsum()), self.visits[places], self.values[places], self.width)

    def _of_visits(self, chosen: Ints) -> Entries:
        """They may repeat."""
        counts, order = np.bincount(chosen, minlength=self.width), np.argsort(chosen, kind="stable")
        kept = np.flatnonzero((counts > 0)[self.visits])
        copies = counts[self.visits[kept]]
        visits, kept = order[spans((counts.cumsum() - counts)[self.visits[kept]], copies)], kept.repeat(copies)
        return Entries(np.searchsorted(kept, self.starts), visits.astype(np.int32), self.values[kept], len(chosen))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        if len(self) * self.width > MOST_CELLS:
            raise DataError(
                f"This needs a cell for each of {self.width:,} visits and {len(self):,} items, and the limit is "
                f"{MOST_CELLS:,} cells. Use fewer subjects, as with data.subset(ids)."
            )
        table = np.full(self.shape, MISSING, dtype or self.values.dtype)
        table[self.items, self.visits] = self.values
        return table


Codes = Ints | Entries


def is_sparse(cells: int, entries: int) -> bool:
    return cells > min(max(_FEWEST_CELLS, _CELLS_AN_ENTRY * entries), MOST_CELLS)


def code_type(categories: int) -> type[np.signedinteger[Any]]:
    return np.int8 if categories < 1 << 7 else np.int16 if categories < 1 << 15 else np.int32


def spans(starts: Ints, sizes: Ints) -> Ints:
    """So many numbers in a row from each start."""
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def given(codes: Codes, item: int) -> tuple[Ints, Ints]:
    """The visits at which an item was answered, and the answers."""
    if isinstance(codes, Entries):
        own = slice(*codes.starts[item : item + 2])
        return codes.visits[own], codes.values[own]
    return (visits := np.flatnonzero(codes[item] != MISSING)), codes[item][visits]


def of_items(rows: Iterable[tuple[Ints, Ints]], levels: Sequence[Sequence[Any]], width: int, as_entries: bool) -> Codes:
    """The inverse of `given`, for items with these levels."""
    kind = code_type(max(map(len, levels)))
    if as_entries:
        visits, values = zip(*((where[own != MISSING], own[own != MISSING]) for where, own in rows), strict=True)
        starts = np.cumsum([0, *map(len, visits)])
        return Entries(starts, np.concatenate(visits, dtype=np.int32), np.concatenate(values, dtype=kind), width)
    table = np.full((len(levels), width), MISSING, kind)
    for row, (where, own) in zip(table, rows, strict=True):
        row[where] = own
    return table


def only_at(codes: Codes, kept: Bools) -> Codes:
    """With no answers at the other visits."""
    if not isinstance(codes, Entries):
        return np.where(kept, codes, MISSING)
    return Entries.of(codes.items, codes.visits, np.where(kept[codes.visits], codes.values, MISSING), codes.shape)


def n_given(codes: Codes) -> int:
    return codes.size if isinstance(codes, Entries) else int(sum(np.count_nonzero(x >= 0) for x in _pieces(codes)))


def _pieces(codes: Ints) -> Iterator[Ints]:
    step = max(1, (1 << 22) // max(codes.shape[1], 1))
    return (codes[start : start + step] for start in range(0, len(codes), step))


def by_visit(codes: Codes) -> Ints:
    """How many answers each visit has."""
    if isinstance(codes, Entries):
        return np.bincount(codes.visits, minlength=codes.width)
    counts = np.zeros(codes.shape[1], np.min_scalar_type(len(codes)))
    for part in _pieces(codes):
        counts += (part >= 0).sum(0, dtype=counts.dtype)
    return counts.astype(np.int32)


def tally(codes: Codes, categories: int, weights: Floats | None = None) -> AnyArray:
    """How often each item got each of the first so many categories."""
    if isinstance(codes, Entries):
        cells = codes.items * np.intp(categories + 1) + np.minimum(codes.values, np.int32(categories))
        counts = np.bincount(cells, None if weights is None else weights[codes.visits], len(codes) * (categories + 1))
        return counts.reshape(len(codes), -1)[:, :-1]
    if weights is not None:
        return np.stack([np.bincount(row.astype(np.intp) + 1, weights, categories + 1)[1:] for row in codes])
    if categories > 16:
        return np.stack([np.bincount(row[row >= 0], minlength=categories)[:categories] for row in codes])
    if codes.shape[1] > 1 << 14:  # counting is far quicker without an axis
        return np.array([[np.count_nonzero(row == k) for k in range(categories)] for row in codes])
    return np.stack([(codes == k).sum(1, dtype=np.int32) for k in range(categories)], axis=1)
