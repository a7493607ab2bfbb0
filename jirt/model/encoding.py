"""How a table becomes numbers. It is learnt once, so that scoring and simulation agree with the fit."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from jirt.data.blocks import Study
from jirt.data.coding import MISSING, Level, plain, recode, tally
from jirt.data.covariates import Design, learn_design, visit_covariates
from jirt.data.source import matching
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, counted, listing
from jirt.items.family import Family
from jirt.latent.parameters import Random
from jirt.model.model import Model
from jirt.model.structure import Group, Structure

_CUT = re.compile(r"\w+\[(.*),([^,|]*)\|([^,|]*)\]")
_ONLY_CUT = re.compile(r"(?:b|intercept)\[(.*)\]")


@dataclass(frozen=True)
class Encoding:
    structure: Structure
    items: tuple[str, ...]  # grouped by family
    levels: tuple[tuple[Level, ...], ...]
    table_order: tuple[int, ...]  # the items as the table lists them
    designs: tuple[Design, ...]  # for each parameter of the trajectory
    notes: tuple[str, ...]

    def study(self, data: Data) -> Study:
        """Items that the table lacks count as not answered."""
        if self.structure.path.uses_time and data.time is None:
            raise DataError(
                "The trait changes with time, but the data have no time column. Pass id= and time= to jirt.read "
                "or, for one sitting, use jirt.Static()."
            )
        answers = data.codes
        if (data.items, data.levels) != (self.items, self.levels):
            answers = np.full((len(self.items), len(data.subject)), MISSING, np.int8)
            place = {item: j for j, item in enumerate(data.items)}
            for row, item, levels in zip(answers, self.items, self.levels, strict=True):
                if (j := place.get(item)) is not None:
                    remedy = "The model has no parameter for it: correct it, or pass it in missing=."
                    same = data.levels[j] == levels
                    row[:] = data.codes[j] if same else recode(item, data.codes[j], data.levels[j], levels, remedy)
        ones = np.ones((1, data.n_subjects))
        design = np.concatenate([part for design in self.designs for part in (ones, design.matrix(data))])
        return Study(answers, data.subject, data.times, visit_covariates(self.structure.path.covariates, data), design)


def learn_encoding(model: Model, data: Data, given: list[str]) -> Encoding:
    """`given` are the labels with known values: the categories that they name count even if nobody chose them."""
    named = {item: {*pairs, *pairs.values()} for item, pairs in named_cuts(given).items()}
    families = _families(model, data.items)
    counts = tally(data.codes, max([1, *map(len, data.levels)])).tolist()
    kept: dict[Family, list[tuple[int, tuple[Level, ...]]]] = {}
    empty, constant, unseen = list[str](), list[str](), list[str]()
    for j, (item, declared) in enumerate(zip(data.items, data.levels, strict=True)):
        seen = declared
        if 0 in counts[j][: len(declared)]:
            seen = tuple(level for level, count in zip(declared, counts[j], strict=False) if count)
        levels = _merged(item, seen, declared, named[item]) if item in named else seen
        if len(levels) < 2:
            (constant if levels else empty).append(item)
            continue
        if len(levels) < len(declared):
            unseen += [f"{level} in {item}" for level in declared if level not in levels]
        kept.setdefault(families[j], []).append((j, levels))
    if not kept:
        raise DataError(
            f"No item has two different answers ({listing(data.items) or 'no items'}). Check items= and where=."
        )

    groups: list[Group] = []
    for family, members in kept.items():
        start, widest = groups[-1].stop if groups else 0, max((levels for _, levels in members), key=len)
        groups.append(Group(family, start, start + len(members), len(family.labels("", widest)), len(widest)))
    places, all_levels = zip(*(member for members in kept.values() for member in members), strict=True)
    parameters = list(model.latent.parameters.values())
    designs = tuple(learn_design(parameter.formula, data, given) for parameter in parameters)
    structure = Structure(
        tuple(groups),
        model.latent.path,
        tuple(parameter.log for parameter in parameters),
        tuple(k for k, design in enumerate(designs) for _ in range(1 + len(design.columns))),
        tuple(k for k, parameter in enumerate(parameters) if isinstance(parameter, Random)),
    )
    reasons = [
        (empty, "item", "with no answers"),
        (constant, "item", "that everyone answered alike"),
        (unseen, "level", "that nobody chose"),
    ]
    notes = tuple(
        f"Left out {counted(len(names), noun)} {why}: {listing(names)}." for names, noun, why in reasons if names
    )
    items, order = tuple(data.items[j] for j in places), tuple(np.argsort(places).tolist())
    return Encoding(structure, items, all_levels, order, designs, notes)


def named_cuts(labels: Iterable[str]) -> dict[str, dict[Level, Level]]:
    """The items whose cut-offs these labels name, each with the categories either side: none for `b[item]`."""
    named: dict[str, dict[Level, Level]] = {}
    for label in labels:
        if cut := _CUT.fullmatch(label):
            named.setdefault(cut[1], {})[_level(cut[2])] = _level(cut[3])
        elif only := _ONLY_CUT.fullmatch(label):
            named.setdefault(only[1], {})
    return named


def _level(text: str) -> Level:
    try:
        return plain(float(text))
    except ValueError:
        return text


def _merged(item: str, seen: tuple[Level, ...], declared: tuple[Level, ...], named: set[Level]) -> tuple[Level, ...]:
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
    if any(isinstance(level, str) for level in (*named, *declared)):
        raise DataError(
            f'The parameters name the categories {listing(named)} of item "{item}". List them in order in levels=.'
        )
    return tuple(
        sorted({*named, *seen}, key=float, reverse=len(declared) > 1 and float(declared[0]) > float(declared[1]))
    )


def _families(model: Model, items: tuple[str, ...]) -> list[Family]:
    """An item's own name beats a pattern, and an earlier pattern beats a later one."""
    if not isinstance(model.items, Mapping):
        return [model.items] * len(items)
    chosen: dict[str, Family] = {}
    for pattern, family in sorted(model.items.items(), key=lambda entry: entry[0] not in items):
        for item in matching(pattern, items, "the model's items"):
            chosen.setdefault(item, family)
    if absent := [item for item in items if item not in chosen]:
        raise ModelError(f'The model gives no family for {listing(absent)}. Add "*": jirt.Graded() as its last entry.')
    return [chosen[item] for item in items]
