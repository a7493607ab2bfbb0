"""Which of a table's items a model can use, and with which categories."""

from collections.abc import Mapping
from typing import NamedTuple

from jirt.data.coding import Levels
from jirt.data.entries import tally
from jirt.data.names import assigned, spelling
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, counted, listing
from jirt.items.family import Family
from jirt.items.support import Categories, is_measured
from jirt.model.answers import check_categories, own_levels, scale
from jirt.model.categories import LOCATION_KINDS, is_uneven, merged, named_pairs
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.strays import refuse_strays


class Kept(NamedTuple):
    levels: Levels  # empty for a measurement
    centre: float = 0.0
    unit: float = 1.0


def kept_items(model: Model, data: Data, params: Given, covered: tuple[str, ...]) -> tuple[dict[str, Kept], list[str]]:
    """And notes on what is left out."""
    given, calibrated = [*model.fixed, *params], {**model.fixed.levels, **params.levels}
    named, names_all = named_pairs(given, data.items), any(kind in given for kind in LOCATION_KINDS)
    families = item_families(model, data.items)
    facts = {id(one): (one.support, _is_covered(one, covered)) for one in {id(f): f for f in families}.values()}
    counts = tally(data.codes, min(max([1, *map(len, data.levels)]), Categories().most)).tolist()
    kept, empty, constant, unseen = dict[str, Kept](), list[str](), list[str](), list[str]()
    for j, (item, declared, family) in enumerate(zip(data.items, data.levels, families, strict=True)):
        support, keep_unseen = facts[id(family)]
        seen, own = declared, counts[j][: len(declared)] if len(declared) <= len(counts[j]) else data.item_counts(j)
        if 0 in own:
            seen = tuple(level for level, count in zip(declared, own, strict=True) if count)
        levels = declared if keep_unseen and seen else seen
        if not isinstance(support, Categories):
            centre, unit = scale(data, j, family) if is_measured(support) else (0.0, 1.0)
            levels = levels if unit else levels[:1]
            if len(levels) > 1 or item in named or (names_all and seen):
                own_range = own_levels(data, j, family, calibrated.get(item, ()))
                kept[item] = Kept(own_range, centre, unit or 1.0)
                continue
        elif (item in named and not (keep_unseen and len(levels) > len(seen))) or (names_all and len(levels) == 1):
            levels = calibrated.get(item) or merged(item, seen, declared, named.get(item, []))
        if len(levels) < 2:
            (constant if levels else empty).append(item)
            continue
        if len(levels) > 2:
            check_categories(data, j, family, levels)
            if item not in named:
                refuse_strays(data, j)
        if len(levels) < len(declared):
            unseen += [f"{level} in {item}" for level in declared if level not in levels]
        kept[item] = Kept(levels)
    if not kept:
        raise DataError(
            f"No item has two different answers ({listing(data.items) or 'no items'}). Check items= and where=."
        )
    reasons = [
        (empty, "item", "with no answers"),
        (constant, "item", "that everyone answered alike"),
        (unseen, "level", "that nobody chose"),
    ]
    notes = [f"Left out {counted(len(names), noun)} {why}: {listing(names)}." for names, noun, why in reasons if names]
    odd = {own for own in {one.levels for one in kept.values()} if is_uneven(own)}
    if uneven := [f"{item} ({listing(one.levels, 8)})" for item, one in kept.items() if one.levels in odd]:
        notes.append(f"Unevenly spaced codes were each taken as a category: {listing(uneven, 4)}.")
    return kept, notes + _calibration_notes(model.fixed, dict(zip(data.items, families, strict=True)))


def _calibration_notes(fixed: Given, families: Mapping[str, Family]) -> list[str]:
    """Fixed values from a fit mean the same only under the curves that they were fitted with."""
    for item in (item for item in families if item in fixed.curves and item in fixed.items_named):
        if (own := families[item].curve(len(fixed.levels[item]))) != fixed.curves[item]:
            raise ModelError(
                f'The fixed values of item "{item}" are for {fixed.curves[item]} curves, but this model gives it '
                f"{own} ones. Use the calibration's families, as in jirt.Model(calibration.model.items, fixed=...)."
            )
    absent = [item for item in fixed.items_named if item not in families]
    if absent and len(absent) == len(fixed.items_named):
        raise DataError(
            f"The data have none of the calibrated items ({listing(absent)}), but {listing(families)}. Name them alike."
        )
    fresh = [item for item in families if item not in fixed.items_named]
    for item in (item for item in (fresh if absent else ()) if spelling(item, absent)):
        raise DataError(
            f'The data have an item "{item}", and the calibration "{spelling(item, absent)}". Spell them alike.'
        )
    estimated = f" Items that the calibration lacks are estimated: {listing(fresh)}." * bool(fresh)
    return [f"The data lack {counted(len(absent), 'calibrated item')}: {listing(absent)}.{estimated}"] * bool(absent)


def _is_covered(family: Family, covered: tuple[str, ...]) -> bool:
    kind, declared = next(iter(family.kinds.items()))
    return kind in covered or declared.role in covered


def item_families(model: Model, items: tuple[str, ...]) -> list[Family]:
    if not isinstance(model.items, Mapping):
        return [model.items] * len(items)
    chosen = assigned(model.items, items, "the model's items")
    if absent := [item for item in items if item not in chosen]:
        raise ModelError(f'The model gives no family for {listing(absent)}. Add "*": jirt.Graded() as its last entry.')
    return [chosen[item] for item in items]
