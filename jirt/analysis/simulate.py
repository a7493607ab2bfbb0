"""`jirt.simulate`: answers drawn from a model."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.scores import beside
from jirt.data.coding import MISSING, Level
from jirt.data.read import read
from jirt.data.source import load
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, listing, whole_number
from jirt.model.categories import named_cuts
from jirt.model.given import Given
from jirt.model.model import Model, require_model
from jirt.model.probe import follow
from jirt.model.problem import Problem, join
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats


def simulate(model: Model, params: Any, design: Any, *, seed: int) -> Data:
    """Draw subjects and their answers. The result has `true_traits` and `true_effects`.

    Args:
        params: a value for every label that the model does not fix.
        design: a `Data`, whose items and missing answers are kept; a table with a row a visit and the columns `id`,
            `time` and any covariates; or a number of subjects at one sitting. Without items in the design, the labels
            in `params` name the items and their categories.
    """
    random, values = np.random.default_rng(whole_number("seed", seed, 0)), Given(params, "params")
    problem = design_problem(model, values, design)
    return answered(problem, problem.values_at(values), random)


def design_problem(model: Model, params: Given, design: Any) -> Problem:
    require_model(model)
    data = design if isinstance(design, Data) else _read_design(design, model.latent.path.uses_time)
    return join(model, data if data.items else _with_items(data, model, params), params)


def answered(problem: Problem, values: Values, random: np.random.Generator, linear: Floats | None = None) -> Data:
    """New subjects are drawn unless `linear` gives their parameters, as logarithms where log=True."""
    structure, study, encoding, data = problem.structure, problem.study, problem.encoding, problem.data
    items = values.items
    if linear is None:
        linear = problem.subjects_at(values, random.normal(size=(study.design.shape[1], len(structure.random))).T)
    traits = follow(structure, problem.layout(), linear).traits
    if not np.isfinite(traits).all():
        subject = data.subject_name(int(data.subject[np.argmin(np.isfinite(traits))]))
        raise ModelError(
            f"The course is not finite for simulated subject {subject}. "
            "Give log=True to parameters that must be positive."
        )
    codes = np.concatenate([g.family.draw(g.params(items), g.slopes(items) * traits, random) for g in structure.groups])
    order = list(encoding.table_order)
    effects = {structure.path.names[k]: np.exp(linear[k]) if structure.logs[k] else linear[k] for k in structure.random}
    return replace(
        problem.data,
        items=tuple(encoding.items[j] for j in order),
        levels=tuple(encoding.levels[j] for j in order),
        codes=np.where(study.answers == MISSING, MISSING, codes).astype(np.int8)[order],
        true_traits=beside(data.visit_keys(), {"trait": traits}),
        true_effects=beside(data.subject_keys(), effects),
    )


def _read_design(design: Any, needs_time: bool) -> Data:
    table = pd.DataFrame({"id": np.arange(int(design)) + 1}) if isinstance(design, Integral) else design
    table = load(table, ["id"])
    if "id" not in table or (needs_time and "time" not in table):
        raise DataError(
            f'A design needs a column "id", and "time" for visits; this has {listing(table.columns)}. '
            "For other names, pass jirt.read(table, id=..., time=..., items=[])."
        )
    return read(table, id="id", time="time" if "time" in table else None, items=[])


def _with_items(design: Data, model: Model, params: Given) -> Data:
    """The design with the items that the labels name, all answered."""
    values, known = {**model.fixed, **params}, {**model.fixed.levels, **params.levels}
    cuts = named_cuts(values, known)
    if not cuts:
        raise ModelError('Neither the design nor params names an item. Give cut-offs such as "b[q1]" or "b[q1,1|2]".')
    levels = tuple(known.get(item) or _chained(item, pairs) for item, pairs in cuts.items())
    first = next(iter(cuts))
    if model.scale == "anchor" and not any(
        value == 0 and first in named_cuts([label], cuts) for label, value in values.items()
    ):
        raise ModelError(
            f"The labels define the categories, so params must also give the anchor: "
            f'0 for the first cut-off of "{first}".'
        )
    return replace(
        design,
        items=tuple(cuts),
        levels=levels,
        codes=np.zeros((len(cuts), len(design.subject)), np.int8),
        visits=design.visits.drop(columns=list(cuts), errors="ignore"),
    )


def _chained(item: str, pairs: dict[Level, Level]) -> tuple[Level, ...]:
    if not pairs:
        return (0, 1)
    levels = [low for low in pairs if low not in pairs.values()][:1]
    while levels and levels[-1] in pairs and len(levels) <= len(pairs):
        levels.append(pairs[levels[-1]])
    if len(set(levels)) != len(pairs) + 1:
        named = listing(f"{low}|{high}" for low, high in pairs.items())
        raise ModelError(
            f'The cut-offs of item "{item}" ({named}) leave a gap. Give one between each two adjacent categories.'
        )
    return tuple(levels)
