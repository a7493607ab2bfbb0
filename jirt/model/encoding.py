"""How a table becomes numbers. It is learnt once, so that scoring and simulation agree with the fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jirt.data.blocks import Study
from jirt.data.coding import MISSING, Level, recode, tally
from jirt.data.covariates import Design, learn_design, visit_covariates
from jirt.data.source import assigned
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, counted, listing
from jirt.items.family import Family
from jirt.latent.parameters import Random
from jirt.model.categories import CUT_KINDS, is_uneven, merged, named_cuts
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.structure import Group, Structure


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


def learn_encoding(model: Model, data: Data, params: Given, covered: tuple[str, ...] = ()) -> Encoding:
    """The categories and factor levels that `params` or the model's fixed values name count even if nobody has them.
    So do all declared categories of items whose kind of cut-off is `covered` by priors.
    """
    given, calibrated = [*model.fixed, *params], {**model.fixed.levels, **params.levels}
    named, names_all = named_cuts(given, data.items), any(kind in given for kind in CUT_KINDS)
    families = _families(model, data.items)
    with_priors = {family for family in set(families) if family.labels("", (0, 1))[0].partition("[")[0] in covered}
    counts = tally(data.codes, max([1, *map(len, data.levels)])).tolist()
    kept: dict[Family, list[tuple[int, tuple[Level, ...]]]] = {}
    empty, constant, unseen = list[str](), list[str](), list[str]()
    for j, (item, declared) in enumerate(zip(data.items, data.levels, strict=True)):
        seen = declared
        if 0 in counts[j][: len(declared)]:
            seen = tuple(level for level, count in zip(declared, counts[j], strict=False) if count)
        keep_unseen = families[j] in with_priors
        levels = declared if keep_unseen and seen else seen
        if (item in named and not (keep_unseen and len(levels) > len(seen))) or (names_all and len(levels) == 1):
            levels = calibrated.get(item) or merged(item, seen, declared, named.get(item, {}))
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
        start, (j, widest) = groups[-1].stop if groups else 0, max(members, key=lambda member: len(member[1]))
        groups.append(
            Group(family, start, start + len(members), len(family.labels(data.items[j], widest)), len(widest))
        )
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
    odd = {levels for levels in set(all_levels) if is_uneven(levels)}
    if uneven := [
        f"{item} ({listing(levels, 8)})" for item, levels in zip(items, all_levels, strict=True) if levels in odd
    ]:
        notes += (f"Unevenly spaced codes were each taken as a category: {listing(uneven, 4)}.",)
    return Encoding(structure, items, all_levels, order, designs, notes)


def _families(model: Model, items: tuple[str, ...]) -> list[Family]:
    if not isinstance(model.items, Mapping):
        return [model.items] * len(items)
    chosen = assigned(model.items, items, "the model's items")
    if absent := [item for item in items if item not in chosen]:
        raise ModelError(f'The model gives no family for {listing(absent)}. Add "*": jirt.Graded() as its last entry.')
    return [chosen[item] for item in items]
