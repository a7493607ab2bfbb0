"""How a table becomes numbers. It is learnt once, so that scoring and simulation agree with the fit."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.blocks import Study
from jirt.data.coding import MISSING, code_type, recode, tally
from jirt.data.covariates import Design, Facts, factor_levels, learn_design, spelt, visit_covariates
from jirt.data.schedule import Schedule, schedule
from jirt.data.source import assigned, row_name
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, counted, listing
from jirt.items.family import Family
from jirt.items.support import Categories, is_measured
from jirt.latent.traits import Traits
from jirt.model.answers import check_categories, check_numbers, measured, own_levels, scale
from jirt.model.categories import LOCATION_KINDS, Levels, is_uneven, merged, named_pairs
from jirt.model.given import Given
from jirt.model.loadings import loaded_traits, specific_traits
from jirt.model.model import Model
from jirt.model.structure import Group, Run, Structure
from jirt.numerics.arrays import Floats


@dataclass(frozen=True)
class Encoding:
    structure: Structure
    latent: Traits
    traits: tuple[str, ...]  # empty for the one trait of a model without loadings
    items: tuple[str, ...]  # by group, then by the traits that they load on
    families: tuple[Family, ...]
    levels: tuple[Levels, ...]  # empty for a measurement
    scales: Floats  # [centre or unit, item]
    table_order: tuple[int, ...]  # the items as the table lists them
    designs: tuple[Design, ...]  # for each parameter of the trajectory
    notes: tuple[str, ...]
    factors: Mapping[str, list[str]]  # the levels of those that the course reads

    def study(self, data: Data) -> Study:
        """Items that the table lacks count as not answered."""
        if self.structure.path.uses_time and data.time is None:
            raise DataError(
                "The trait changes with time, but the data have no time column. Pass id= and time= to jirt.read "
                "or, for one sitting, use jirt.Static()."
            )
        answers, measurements = data.codes, []
        if (data.items, data.levels) != (self.items, self.levels) or () in self.levels:
            answers = np.full((len(self.items), len(data.subject)), MISSING, code_type(max(map(len, self.levels))))
            place = {item: j for j, item in enumerate(data.items)}
            for row, item, family, levels in zip(answers, self.items, self.families, self.levels, strict=True):
                j = place.get(item)
                if j is not None and not isinstance(family.support, Categories):
                    check_numbers(data, j, family)
                if not levels:
                    row[:], values = measured(data, j, family)
                    measurements.append(values)
                elif j is not None:
                    remedy = "The model has no parameter for it: correct it, or pass it in missing=."
                    same = data.levels[j] == levels
                    row[:] = data.codes[j] if same else recode(item, data.codes[j], data.levels[j], levels, remedy)
        ones = np.ones((1, data.n_subjects))
        design = np.concatenate([part for design in self.designs for part in (ones, design.matrix(data))])
        numbers = np.reshape(measurements, (-1, len(data.subject)))
        covariates = visit_covariates(self.structure.path.covariates, data)
        self._check_values(data)
        return Study(answers, numbers, data.subject, data.times, covariates, design, self._events(data))

    def _check_values(self, data: Data) -> None:
        for name in (name for trajectory in self.latent.trajectories for name in trajectory.needs.positive):
            for row in np.flatnonzero((numbers := visit_covariates((name,), data)[0]) <= 0)[:1].tolist():
                where = row_name(data.visits.index, row)
                raise DataError(
                    f'The kinetics need "{name}" above 0, but it is {numbers[row]:g} in {where}. Correct it.'
                )
        allowed: list[Any] = [
            (data.time, pd.Series(data.times), one.needs.times) for one in self.latent.trajectories if one.needs.times
        ]
        for column, values, known in allowed + [(name, spelt(name, data), own) for name, own in self.factors.items()]:
            if len(unseen := values[~values.isin(known)].unique()):
                raise DataError(
                    f'"{column}" has the value {listing(unseen)}, but the model knows only {listing(known, 12)}.'
                )

    def _events(self, data: Data) -> Schedule | None:
        if not (compartments := self.structure.path.compartments):
            return None
        if isinstance(dosing := data.dosing, str):
            raise DataError(dosing)
        if dosing is None and any(trajectory.needs.doses for trajectory in self.latent.trajectories):
            raise DataError(
                "The model has kinetics, but the data have no doses. Pass doses=jirt.Doses(...) to jirt.read."
            )
        if dosing and (last := dosing.compartment.max(initial=0) + 1) > compartments:
            raise DataError(
                f"A dose goes to compartment {last}, but the ODE has {counted(compartments, 'compartment')} to dose, "
                "counted from 1. Correct compartment=, or CMT."
            )
        return schedule(data.subject, data.times, dosing)


class _Item(NamedTuple):
    place: int  # in the table
    family: Family
    levels: Levels
    scale: tuple[float, float] = (0.0, 1.0)
    traits: tuple[int, ...] = (0,)


def learn_encoding(model: Model, data: Data, params: Given, covered: tuple[str, ...] = ()) -> Encoding:
    """The categories and factor levels that `params` or the model's fixed values name count even if nobody has them.
    So do all declared categories of items whose locations, by kind or by role, are `covered` by priors.
    """
    kept, notes = _usable_items(model, data, params, covered)
    traits, names = model.traits.met(Facts(data), [*model.fixed, *params]), [data.items[item.place] for item in kept]
    if model.loadings is not None:
        if clash := set(traits.names) & {*data.id, data.time}:
            raise ModelError(f'The trait "{clash.pop()}" has the name of an id or time column. Rename the trait.')
        loads = loaded_traits(model.loadings, data.items, names)
        kept = [
            item._replace(family=item.family.crossed() if len(own) > 1 else item.family, traits=own)
            for item, own in zip(kept, loads, strict=True)
        ]
    groups, kept = _grouped(kept, traits.path.size)
    # Labels with a parameter's name in one word, since a trait's name may hold dots.
    effects = [
        f"_{label[len(name) :]}"
        for label in (*model.fixed, *params)
        for name in traits.path.names
        if label.startswith(f"{name}.")
    ]
    by_formula = {one: learn_design(one, data, effects) for one in dict.fromkeys(p.formula for p in traits.parameters)}
    designs = tuple(by_formula[parameter.formula] for parameter in traits.parameters)
    specifics = specific_traits({item.traits for item in kept}, traits.path.size)
    structure = Structure(
        groups,
        traits.path,
        tuple(parameter.log for parameter in traits.parameters),
        tuple(k for k, design in enumerate(designs) for _ in range(1 + len(design.columns))),
        traits.random,
        traits.correlated_pairs(set(specifics)),
        tuple(tuple(traits.by_rank(trait)) for trait in range(traits.path.size)),
        specifics,
        traits.occasions,
    )
    places, families, levels, scales, _ = zip(*kept, strict=True)
    items, order = tuple(data.items[j] for j in places), tuple(np.argsort(places).tolist())
    odd = {own for own in set(levels) if is_uneven(own)}
    if uneven := [f"{item} ({listing(own, 8)})" for item, own in zip(items, levels, strict=True) if own in odd]:
        notes += (f"Unevenly spaced codes were each taken as a category: {listing(uneven, 4)}.",)
    factors = factor_levels(traits.path.covariates, data, is_fitted=not (params or model.fixed))
    return Encoding(
        structure, traits, traits.names, items, families, levels, np.array(scales).T, order, designs, notes, factors
    )


def _usable_items(
    model: Model, data: Data, params: Given, covered: tuple[str, ...]
) -> tuple[list[_Item], tuple[str, ...]]:
    """And notes on what is left out."""
    given, calibrated = [*model.fixed, *params], {**model.fixed.levels, **params.levels}
    named, names_all = named_pairs(given, data.items), any(kind in given for kind in LOCATION_KINDS)
    families = item_families(model, data.items)
    facts = {id(one): (one.support, _is_covered(one, covered)) for one in {id(f): f for f in families}.values()}
    counts = tally(data.codes, min(max([1, *map(len, data.levels)]), Categories().most)).tolist()
    kept, empty, constant, unseen = list[_Item](), list[str](), list[str](), list[str]()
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
                kept.append(_Item(j, family, own_range, (centre, unit or 1.0)))
                continue
        elif (item in named and not (keep_unseen and len(levels) > len(seen))) or (names_all and len(levels) == 1):
            levels = calibrated.get(item) or merged(item, seen, declared, named.get(item, []))
        if len(levels) < 2:
            (constant if levels else empty).append(item)
            continue
        if len(levels) > 2:
            check_categories(data, j, family, levels)
        if len(levels) < len(declared):
            unseen += [f"{level} in {item}" for level in declared if level not in levels]
        kept.append(_Item(j, family, levels))
    if not kept:
        raise DataError(
            f"No item has two different answers ({listing(data.items) or 'no items'}). Check items= and where=."
        )
    reasons = [
        (empty, "item", "with no answers"),
        (constant, "item", "that everyone answered alike"),
        (unseen, "level", "that nobody chose"),
    ]
    return kept, tuple(
        f"Left out {counted(len(names), noun)} {why}: {listing(names)}." for names, noun, why in reasons if names
    )


def _is_covered(family: Family, covered: tuple[str, ...]) -> bool:
    kind, declared = next(iter(family.kinds.items()))
    return kind in covered or declared.role in covered


def _grouped(items: list[_Item], dimensions: int) -> tuple[tuple[Group, ...], list[_Item]]:
    """And the items in the groups' order."""
    stacks: dict[Hashable, list[_Item]] = {}
    for item in items:
        stacks.setdefault((item.family.stack, len(item.traits) > 1), []).append(item)
    groups, ordered, measurements = list[Group](), list[_Item](), 0
    for members in stacks.values():
        runs = []
        for traits, run in groupby(sorted(members, key=lambda item: item.traits), lambda item: item.traits):
            start = len(ordered)
            ordered += run
            runs.append(Run(start, len(ordered), traits))
        family = max((item.family for item in members), key=lambda family: family.constants)
        widest = max((item.levels for item in members), key=len)
        width = len(family.labels("", widest)) + len(family.constants)
        groups.append(Group(family, tuple(runs), width, len(widest), dimensions, measurements))
        measurements += len(members) * (not widest)
    return tuple(groups), ordered


def item_families(model: Model, items: tuple[str, ...]) -> list[Family]:
    if not isinstance(model.items, Mapping):
        return [model.items] * len(items)
    chosen = assigned(model.items, items, "the model's items")
    if absent := [item for item in items if item not in chosen]:
        raise ModelError(f'The model gives no family for {listing(absent)}. Add "*": jirt.Graded() as its last entry.')
    return [chosen[item] for item in items]
