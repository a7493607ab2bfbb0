"""An item's categories in a model: those that were chosen, and those that given parameters name."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from jirt.data.coding import Level, Levels, plain
from jirt.errors import DataError, ModelError, listing

Pairs = list[tuple[Level, Level]]
LOCATION_KINDS = ("b", "intercept")
_MIDDLE_KINDS = ("slope", "score")  # of a nominal item, for all its categories but the first and the last
_LABEL = re.compile(r"(\w+)\[(.*)\]", re.DOTALL)


def named_pairs(labels: Iterable[str], items: Collection[str] = ()) -> dict[str, Pairs]:
    """The items whose locations these labels name, each with the categories either side: none for `b[item]`."""
    parts = [found.groups() for found in map(_LABEL.fullmatch, labels) if found]
    known = {*items, *(inside for kind, inside in parts if kind == "a")}
    middle = {inside for kind, inside in parts if kind in _MIDDLE_KINDS}
    named: dict[str, dict[tuple[Level, Level], bool]] = {}
    for inside in (inside for kind, inside in parts if kind in LOCATION_KINDS):
        # Names of items and of categories may both hold commas.
        commas = [place for place, mark in enumerate(inside.rpartition("|")[0]) if mark == ","]
        if inside in known or not commas:
            named.setdefault(inside, {})
            continue
        comma = next((place for place in commas[::-1] if inside[:place] in known), commas[-1])
        low, _, high = inside[comma + 1 :].partition("|")
        named.setdefault(inside[:comma], {})[_level(low), _level(high)] = inside not in middle
    return {item: sorted(pairs, key=pairs.__getitem__) for item, pairs in named.items()}


def chained(item: str, pairs: Pairs) -> Levels:
    """The categories in the order that their labels imply: each against the one before, or all against the first."""
    following = dict(pairs)
    if len(following) <= 1:
        return (pairs[0][0], *(high for _, high in pairs)) if pairs else (0, 1)
    levels = [low for low in following if low not in following.values()][:1]
    while levels and levels[-1] in following and len(levels) <= len(pairs):
        levels.append(following[levels[-1]])
    if len(set(levels)) != len(pairs) + 1:
        raise ModelError(
            f'The cut-offs of item "{item}" ({_spelt(pairs)}) leave a gap. '
            "Give one between each two adjacent categories."
        )
    return tuple(levels)


def _spelt(pairs: Pairs) -> str:
    return listing(f"{low}|{high}" for low, high in pairs)


def _level(text: str) -> Level:
    try:
        return plain(float(text))
    except ValueError:
        return text


def merged(item: str, seen: Levels, declared: Levels, pairs: Pairs) -> Levels:
    """The categories of an item with given cut-offs, which count even if nobody chose them."""
    named = {level for pair in pairs for level in pair}
    if not named:
        if len(seen) == 1 and len(declared) != 2:
            raise DataError(
                f'Every answer to item "{item}" is {seen[0]}, so it is not clear whether that is the lower or the '
                "higher of its two categories. List both in levels=."
            )
        return seen if len(seen) > 1 else declared if len(declared) == 2 else (0, 1)
    wanted = {str(level) for level in (*named, *seen)}
    if wanted <= {str(level) for level in declared}:
        return tuple(level for level in declared if str(level) in wanted)
    if any(isinstance(level, str) for level in (*named, *declared)) or not named >= set(seen):
        raise DataError(
            f'Item "{item}" has the values {listing(seen, 12)}, but its given cut-offs are '
            f"{_spelt(pairs)}. Recode the answers to match or, if all these "
            "are its categories, list them in order in levels=."
        )
    return tuple(sorted(named, key=float, reverse=all(float(low) > float(high) for low, high in pairs)))


def is_falling(levels: Levels) -> bool:
    return len(levels) > 1 and str not in map(type, levels[:2]) and float(levels[0]) > float(levels[1])


def is_uneven(levels: Levels) -> bool:
    """Codes such as 1, 2, 3, 9 may hide a missing value, a typing error or a measurement."""
    if len(levels) < 3 or any(isinstance(level, str) for level in levels):
        return False
    gaps = [abs(float(high) - float(low)) for low, high in pairwise(levels)]
    return max(gaps) > 1.5 * min(gaps)
