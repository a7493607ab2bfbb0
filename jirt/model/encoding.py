"""How a table becomes numbers. It is learnt once, so that scoring and simulation agree with the fit."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.blocks import Study
from jirt.data.coding import UNSEEN, Levels, recode, refuse_unknown
from jirt.data.covariates import Design, Facts, factor_levels, learn_design, spelt, visit_covariates
from jirt.data.entries import Entries, given, is_sparse, of_items
from jirt.data.names import row_name
from jirt.data.schedule import Schedule, schedule
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, counted, listing
from jirt.items.family import Family
from jirt.items.support import Categories
from jirt.latent.traits import Traits
from jirt.model.answers import check_numbers, measured
from jirt.model.given import Given
from jirt.model.kept_items import Kept, item_families, kept_items
from jirt.model.loadings import loaded_traits, specific_traits
from jirt.model.model import Model
from jirt.model.structure import Group, Run, Structure
from jirt.numerics.arrays import Floats, Ints


class Learnt(NamedTuple):
    """All that an encoding takes from a table. With the model, it makes the encoding again."""

    items: Mapping[str, Kept]  # in the table's order
    told: list[list[Any]]  # the answers to the trajectories' questions
    designs: Mapping[str, Design]  # by formula
    factors: Mapping[str, list[str]]  # the levels of those that the course reads
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Encoding:
    structure: Structure
    latent: Traits
    items: tuple[str, ...]  # by group, then by the traits that they load on
    families: tuple[Family, ...]
    levels: tuple[Levels, ...]  # empty for a measurement
    scales: Floats  # [centre or unit, item]
    table_order: tuple[int, ...]  # the items as the table lists them
    learnt: Learnt

    @property
    def designs(self) -> list[Design]:
        """For each parameter of the trajectory."""
        return [self.learnt.designs[parameter.formula] for parameter in self.latent.parameters]

    def study(self, data: Data) -> Study:
        """Items that the table lacks count as not answered."""
        if self.structure.path.uses_time and data.time is None:
            raise DataError(
                "The trait changes with time, but the data have no time column. Pass id= and time= to jirt.read "
                "or, for one sitting, use jirt.Static()."
            )
        answers, measurements = data.codes, list[Floats]()
        cells = len(self.items) * len(data.subject)
        as_entries = is_sparse(cells, 0) and is_sparse(cells, data.n_answers)
        is_same = (data.items, data.levels) == (self.items, self.levels) and as_entries == isinstance(answers, Entries)
        if not is_same or () in self.levels:
            answers = of_items(self._answers(data, measurements), self.levels, len(data.subject), as_entries)
        ones = np.ones((1, data.n_subjects))
        matrices = {formula: design.matrix(data) for formula, design in self.learnt.designs.items()}
        design = np.concatenate([part for one in self.latent.parameters for part in (ones, matrices[one.formula])])
        numbers = np.reshape(measurements, (-1, len(data.subject)))
        covariates = visit_covariates(self.structure.path.covariates, data)
        self._check_values(data)
        return Study(answers, numbers, data.subject, data.times, covariates, design, data.weights, self._events(data))

    def _answers(self, data: Data, measurements: list[Floats]) -> Iterator[tuple[Ints, Ints]]:
        """Each item's answered visits and its codes there. A measurement's values are added to the list."""
        place = {item: j for j, item in enumerate(data.items)}
        for item, family, levels in zip(self.items, self.families, self.levels, strict=True):
            j = place.get(item)
            if j is not None and not isinstance(family.support, Categories):
                check_numbers(data, j, family)
            if not levels:
                groups, values = measured(data, j, family)
                measurements.append(values)
                yield given(groups[None], 0)
            elif j is None:
                yield np.zeros(0, int), np.zeros(0, np.int8)
            elif data.levels[j] == levels:
                yield given(data.codes, j)
            else:
                if set(data.levels[j]) - set(levels):
                    refuse_unknown(item, data.codes[j], data.levels[j], levels, partial(data.row_of, j), UNSEEN)
                visits, codes = given(data.codes, j)
                yield visits, recode(codes, data.levels[j], levels)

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
        for column, values, known in allowed + [
            (name, spelt(name, data), own) for name, own in self.learnt.factors.items()
        ]:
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
    name: str
    family: Family
    levels: Levels
    traits: tuple[int, ...]


def learn_encoding(model: Model, data: Data, params: Given, covered: tuple[str, ...] = ()) -> Encoding:
    """The categories and factor levels that `params` or the model's fixed values name count even if nobody has them.
    So do all declared categories of items whose locations, by kind or by role, are `covered` by priors.
    """
    kept, notes = kept_items(model, data, params, covered)
    traits = model.traits.met(facts := Facts(data), [*model.fixed, *params])
    if clash := set(traits.names) & {*data.id, data.time}:
        raise ModelError(f'The trait "{clash.pop()}" has the name of an id or time column. Rename the trait.')
    # Labels with a parameter's name in one word, since a trait's name may hold dots.
    effects = [
        f"_{label[len(name) :]}"
        for label in (*model.fixed, *params)
        for name in traits.path.names
        if label.startswith(f"{name}.")
    ]
    designs = {one: learn_design(one, data, effects) for one in dict.fromkeys(p.formula for p in traits.parameters)}
    factors = factor_levels(traits.path.covariates, data, is_fitted=not (params or model.fixed))
    return assembled(model, data.items, traits, Learnt(kept, facts.told, designs, factors, (*data.notes, *notes)))


def assembled(model: Model, every: tuple[str, ...], traits: Traits, learnt: Learnt) -> Encoding:
    """`every` item is that of the table, and the `traits` have met it."""
    names, chosen = list(learnt.items), dict(zip(every, item_families(model, every), strict=True))
    loads = [(0,)] * len(names) if model.loadings is None else loaded_traits(model.loadings, every, names)
    members = [
        _Item(name, chosen[name].crossed() if len(own) > 1 else chosen[name], learnt.items[name].levels, own)
        for name, own in zip(names, loads, strict=True)
    ]
    groups, members = _grouped(members, traits.path.size)
    columns = [learnt.designs[parameter.formula].columns for parameter in traits.parameters]
    specifics = specific_traits(set(loads), traits.path.size)
    structure = Structure(
        groups,
        traits.path,
        tuple(parameter.log for parameter in traits.parameters),
        tuple(k for k, own in enumerate(columns) for _ in range(1 + len(own))),
        traits.random,
        traits.correlated_pairs(set(specifics)),
        tuple(tuple(traits.by_rank(trait)) for trait in range(traits.path.size)),
        specifics,
        traits.occasions,
    )
    items, families, levels, _ = zip(*members, strict=True)
    places, scales = {item: j for j, item in enumerate(items)}, np.array([learnt.items[item][1:] for item in items]).T
    return Encoding(structure, traits, items, families, levels, scales, tuple(map(places.__getitem__, names)), learnt)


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
