"""An item's answers against its family's support. What does not fit is refused, with a family that would."""

import numpy as np

from jirt.data.coding import Levels, plain
from jirt.data.correlations import mid_ranks
from jirt.data.entries import MISSING, given
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, listing
from jirt.items.family import Family
from jirt.items.support import MOST_INTEGERS, Categories, Integers, is_measured
from jirt.model.categories import is_falling
from jirt.numerics.arrays import Floats, Ints

SIZE_GROUPS = 16  # into which a measurement is sorted for its starting values
_FEW_CATEGORIES = 12


def own_levels(data: Data, item: int, family: Family, calibrated: Levels) -> Levels:
    """For a family that sets its own range: all its scores, falling for a reversed item; none for a measurement."""
    support, levels = family.support, calibrated or data.levels[item]
    is_reversed = is_falling(levels) if len(levels) > 1 else data.items[item] in data.reverse
    if isinstance(support, Integers) and not is_measured(support):
        own = tuple(range(support.low, int(support.high) + 1))[:: -1 if is_reversed else 1]
        if calibrated and calibrated != own:
            raise ModelError(
                f'The given parameters of item "{data.items[item]}" are for the answers {calibrated[0]} to '
                f"{calibrated[-1]}, but its family here takes {support}. Use the family that they were fitted with."
            )
        return own
    if is_reversed and not calibrated:
        raise DataError(
            f'Item "{data.items[item]}" is reversed, but {family!r} has no top from which to count down. '
            "Leave it out of reverse=: its slope may be negative."
        )
    return ()


def check_categories(data: Data, item: int, family: Family, levels: Levels) -> None:
    support = family.support
    assert isinstance(support, Categories)
    name, many = data.items[item], len(levels)
    if many > Categories().most or (many >= 20 and _is_like_an_id(data, item)):
        raise DataError(
            f'Item "{name}" has {many:,} different values ({listing(levels, 3)}; see {_first(data, item)}), so it '
            f"looks like an id or a measurement. If it is no item, name it in id= or exclude=, or choose the items "
            f"with items=. Otherwise give it {_suited(levels)}."
        )
    if many > support.most:
        counts = data.item_counts(item)
        rarest = int(np.where(counts > 0, counts, np.inf)[::-1].argmin())
        rarest = len(counts) - 1 - rarest
        where = f"; {data.levels[item][rarest]} is in {data.rows_with(item, rarest)}" if counts.any() else ""
        raise DataError(
            f'Item "{name}" has {many} categories ({listing(levels)}{where}), but {type(family).__name__}() takes '
            f"two. Give it {_suited(levels)}, or pass stray codes in missing=."
        )


def _is_like_an_id(data: Data, item: int) -> bool:
    """If no value repeats, or each fills one run of rows."""
    codes = given(data.codes, item)[1]
    runs = 1 + np.count_nonzero(np.diff(codes))
    return data.items[item] not in data.declared and runs == len(data.levels[item])


def check_numbers(data: Data, item: int, family: Family) -> None:
    support = family.support
    assert not isinstance(support, Categories)
    levels, seen = data.levels[item], data.item_counts(item) > 0
    for place in np.flatnonzero(seen & ~support.holds(data.level_values(item))).tolist():
        chosen = tuple(level for level, is_seen in zip(levels, seen, strict=True) if is_seen)
        is_logged = str(support) == "numbers above 0" and type(family).__name__ == "Continuous"
        censoring = " If it is below a limit of measurement, pass that as lower=." * is_logged
        raise DataError(
            f'Item "{data.items[item]}" has the value {levels[place]} in {data.rows_with(item, place)}, but its '
            f"family, {family.describe(0)}, takes {support}. Correct it, pass it in missing=, or give the item "
            f"{_suited(chosen, support)}.{censoring}"
        )


def measured(data: Data, item: int | None, family: Family) -> tuple[Ints, Floats]:
    """Each visit's group by size, and its value."""
    support = family.support
    assert not isinstance(support, Categories)
    if item is None or not _answers(data, item):
        return np.full(len(data.subject), MISSING), np.full(len(data.subject), float(support.examples[0]))
    codes, counts = data.codes[item], data.item_counts(item)
    values = data.level_values(item)
    order = np.argsort(values, kind="stable")
    groups = np.empty(len(values), int)
    groups[order] = np.minimum((mid_ranks(counts[order]) + 0.5) * SIZE_GROUPS, SIZE_GROUPS - 1)
    return np.append(groups, MISSING)[codes], np.append(values, values[counts.argmax()])[codes]


def scale(data: Data, item: int, family: Family) -> tuple[float, float]:
    """A measurement's centre and unit. The unit is 0 if its answers are all alike, as when all are censored."""
    check_numbers(data, item, family)
    codes = given(data.codes, item)[1]
    return family.scale(data.level_values(item)[codes]) if len(codes) else (0.0, 1.0)


def _answers(data: Data, item: int) -> int:
    return int(data.item_counts(item).sum())


def _first(data: Data, item: int) -> str:
    counts = data.item_counts(item)
    return data.rows_with(item, int(np.argmax(counts > 0))) if counts.any() else "levels="


def _suited(levels: Levels, tried: object = None) -> str:
    if any(isinstance(level, str) for level in levels):
        return "jirt.Graded() or jirt.Nominal()"
    values = np.array(levels, float)
    if (values != values.round()).any() or np.ptp(values) >= MOST_INTEGERS:
        return "jirt.Continuous()" + " or jirt.Count()" * bool(Integers().holds(values).all())
    if isinstance(tried, Integers) and not is_measured(tried):
        low, high = min(tried.low, values.min()), max(tried.high, values.max())
        return (
            f"jirt.BoundedInteger({plain(low)}, {plain(high)})" if high - low < MOST_INTEGERS else "jirt.Continuous()"
        )
    if 1 < len(values) <= _FEW_CATEGORIES:
        return "jirt.Graded()"
    wide = f"jirt.BoundedInteger({plain(values.min())}, {plain(values.max())}), " * (len(values) > 1)
    return wide + "jirt.Count() or " * bool(values.min() >= 0) + "jirt.Continuous()"
