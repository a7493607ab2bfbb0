"""An item's categories in a model: those that were chosen, and those that given parameters name."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from jirt.data.coding import Level, plain
from jirt.errors import DataError, listing

Levels = tuple[Level, ...]
CUT_KINDS = ("b", "intercept")
_LABEL = re.compile(r"(\w+)\[(.*)\]", re.DOTALL)


def named_cuts(labels: Iterable[str], items: Collection[str] = ()) -> dict[str, dict[Level, Level]]:
    """The items whose cut-offs these labels name, each with the categories either side: none for `b[item]`."""
    parts = [found.groups() for found in map(_LABEL.fullmatch, labels) if found]
    known = {*items, *(inside for kind, inside in parts if kind == "a")}
    named: dict[str, dict[Level, Level]] = {}
    for inside in (inside for kind, inside in parts if kind in CUT_KINDS):
        # Names of items and of categories may both hold commas.
        commas = [place for place, mark in enumerate(inside.rpartition("|")[0]) if mark == ","]
        if inside in known or not commas:
            named.setdefault(inside, {})
            continue
        comma = next((place for place in commas[::-1] if inside[:place] in known), commas[-1])
        low, _, high = inside[comma + 1 :].partition("|")
        named.setdefault(inside[:comma], {})[_level(low)] = _level(high)
    return named


def _level(text: str) -> Level:
    try:
        return plain(float(text))
    except ValueError:
        return text


def merged(item: str, seen: Levels, declared: Levels, pairs: dict[Level, Level]) -> Levels:
    """The categories of an item with given cut-offs, which count even if nobody chose them."""
    named = {*pairs, *pairs.values()}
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
            f"{listing(f'{low}|{high}' for low, high in pairs.items())}. Recode the answers to match or, if all these "
            "are its categories, list them in order in levels=."
        )
    return tuple(sorted(named, key=float, reverse=all(float(low) > float(high) for low, high in pairs.items())))


def is_uneven(levels: Levels) -> bool:
    """Codes such as 1, 2, 3, 9 may hide a missing value, a typing error or a measurement."""
    if len(levels) < 3 or any(isinstance(level, str) for level in levels):
        return False
    gaps = [abs(float(high) - float(low)) for low, high in pairwise(levels)]
    return max(gaps) > 1.5 * min(gaps)
