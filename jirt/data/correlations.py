"""Correlations between items, each pair over the visits that answered both."""

import numpy as np

from jirt.data.entries import MISSING
from jirt.numerics.arrays import Floats, Ints

_FEWEST_PAIRS = 3
_CELLS = 1 << 22


def pairwise(codes: Ints, scores: list[Floats], weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Pearson correlations of each item's `scores` by category, NaN where undefined; and the numbers of pairs."""
    pairs, sums, squares, products = np.zeros((4, len(codes), len(codes)))
    roots, count = np.ones(codes.shape[1]) if weights is None else np.sqrt(weights), 1 + codes.size // _CELLS
    for part, root in zip(np.array_split(codes, count, axis=1), np.array_split(roots, count), strict=True):
        seen = (part != MISSING) * root
        values = np.stack([np.append(own, 0)[row] for own, row in zip(scores, part, strict=True)]) * root
        pairs += seen @ seen.T
        sums += values @ seen.T
        squares += values**2 / root @ seen.T
        products += values @ values.T
    spread = pairs * squares - sums**2
    spread = np.where((spread > 1e-12 * pairs * squares) & (pairs >= _FEWEST_PAIRS), spread, np.nan)
    return np.clip((pairs * products - sums * sums.T) / np.sqrt(spread * spread.T), -1, 1), pairs


def mid_ranks(counts: Ints) -> Floats:
    """Each category's middle rank, as a share less one half."""
    return (counts.cumsum() - counts / 2) / counts.sum().clip(1) - 0.5
