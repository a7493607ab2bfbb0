"""`jirt.simulate`: answers drawn from a model."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.scores import beside
from jirt.data.coding import Levels, code_answers
from jirt.data.doses import Dosing, together
from jirt.data.entries import MISSING, Entries, code_type, given, of_items
from jirt.data.names import as_list
from jirt.data.read import read
from jirt.data.regimens import dosed_like
from jirt.data.source import load
from jirt.data.table import Data
from jirt.errors import DataError, ModelError, listing, whole_number
from jirt.items.support import Categories
from jirt.likelihood.conditional import Subjects
from jirt.model.categories import chained, named_pairs
from jirt.model.given import Given
from jirt.model.kept_items import item_families
from jirt.model.model import Model, require_model
from jirt.model.probe import natural, refuse_failure
from jirt.model.problem import Problem, join
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints, round_up

_CELLS = 1 << 22  # answers that are drawn at once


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


def design_problem(model: Model, params: Given, design: Any, like: Data | None = None) -> Problem:
    """A design may name its columns as `like` does, and takes its regimen."""
    require_model(model)
    data = design if isinstance(design, Data) else _read_design(design, model.traits.path.uses_time, like)
    data = data if like is None else dosed_like(data, like, is_design=True)
    data = data if data.weights is None or data.is_sampled else repeated(data)
    return join(model, data if data.items else _with_items(data, model, params), params)


def repeated(data: Data) -> Data:
    """Each subject as often as their weight counts them. A further id column tells the copies apart."""
    assert data.weights is not None
    counts = data.weights.astype(int)
    firsts, rows = counts.cumsum() - counts, np.repeat(np.arange(len(data.subject)), counts[data.subject])
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    subject, order = pd.factorize(firsts[data.subject[rows]] + copy)
    visits, dosing = data.visits.iloc[rows].reset_index(drop=True), data.dosing
    if isinstance(dosing, Dosing):
        places = [
            np.where(k < counts, np.argsort(order).take(firsts + k, mode="clip"), -1) for k in range(counts.max())
        ]
        dosing = together(list(map(dosing.of, places)))
    if data.id:
        name = "copy_" if "copy" in visits else "copy"
        data, visits = replace(data, id=(*data.id, name)), visits.assign(**{name: copy + 1})
    return replace(
        data, codes=data.codes[:, rows], visits=visits, subject=subject, dosing=dosing, weights=None, input_rows=None
    )


def new_subjects(problem: Problem, values: Values, random: np.random.Generator) -> Subjects:
    structure, latent = problem.structure, problem.structure.unpack(values.latent)
    z = random.normal(size=(problem.study.design.shape[1], len(structure.random))).T
    linear = problem.subjects_at(values, z[np.argsort(structure.random).argsort()])
    course = problem.follow(linear, latent.weights)
    refuse_failure(structure, problem.data, course.failed, "in the simulation")
    for trait, sd in zip(structure.occasions, latent.occasion, strict=True):
        course.traits[trait] += sd * random.normal(size=course.traits.shape[1])
    return Subjects(natural(structure, linear), course.traits)


def answered(problem: Problem, values: Values, random: np.random.Generator, subjects: Subjects | None = None) -> Data:
    """New subjects are drawn unless they are given."""
    structure, encoding, data, items = problem.structure, problem.encoding, problem.data, values.items
    parameters, traits, _ = subjects or new_subjects(problem, values, random)
    drawn = list(_drawn(problem, items, traits, random))
    codes, levels = zip(*(drawn[j] for j in encoding.table_order), strict=True)
    gaps = problem.study.answers
    rows = ((given(gaps, j)[0], own) for j, own in zip(encoding.table_order, codes, strict=True))
    effects = {structure.path.names[k]: parameters[k] for k in sorted(structure.random)}
    return replace(
        problem.data,
        items=tuple(encoding.items[j] for j in encoding.table_order),
        levels=levels,
        codes=of_items(rows, levels, len(data.subject), isinstance(gaps, Entries)),
        is_shared=False,
        input_rows=None,
        declared=frozenset(item for item, own in zip(encoding.items, encoding.levels, strict=True) if own),
        notes=(),
        true_traits=beside(data.visit_keys(), dict(zip(encoding.latent.names or ["trait"], traits, strict=True))),
        true_effects=beside(data.subject_keys(), effects),
    )


def _drawn(
    problem: Problem, items: Floats, traits: Floats, random: np.random.Generator
) -> Iterator[tuple[Ints, Levels]]:
    """Each item's codes at the visits where the design has an answer, and its levels."""
    gaps, is_sparse = problem.study.answers, isinstance(problem.study.answers, Entries)
    step = 1 if is_sparse else max(_CELLS // traits.shape[1], 1)
    for group in problem.structure.groups:
        params, slopes = group.params(items), group.slopes(items)
        for start in range(group.start, group.stop, step):
            own, visits = slice(start - group.start, start - group.start + step), given(gaps, start)[0]
            at = traits[:, np.resize(visits, round_up(len(visits) + 1, 8))] if is_sparse else traits
            for j, row in enumerate(group.family.draw(params[own], slopes[own] @ at, random), start):
                row = row[: len(visits)] if is_sparse else row[gaps[j] != MISSING]
                if levels := problem.encoding.levels[j]:
                    yield row.astype(code_type(len(levels))), levels
                else:
                    codes, (levels,) = code_answers(np.append(row, np.nan)[None])
                    yield codes[0][:-1], levels


def _read_design(design: Any, needs_time: bool, like: Data | None) -> Data:
    table = pd.DataFrame({"id": np.arange(int(design)) + 1}) if isinstance(design, Integral) else design
    table = load(table, ["id", *(like.id if like else ())])
    if like and like.id and {*like.id, *as_list(like.time)} <= {*table}:
        return read(table, id=like.id, time=like.time, items=[])
    if "id" not in table or (needs_time and "time" not in table):
        raise DataError(
            f'A design needs a column "id", and "time" for visits; this has {listing(table.columns)}. '
            "For other names, pass jirt.read(table, id=..., time=..., items=[])."
        )
    return read(table, id="id", time="time" if "time" in table else None, items=[])


def _with_items(design: Data, model: Model, params: Given) -> Data:
    """The design with the items that the labels name, all answered."""
    values, known = {**model.fixed, **params}, {**model.fixed.levels, **params.levels}
    cuts = named_pairs(values, known)
    if not cuts:
        raise ModelError(
            'Neither the design nor params names an item. Give labels such as "b[q1]", "b[q1,1|2]" or "intercept[q1]".'
        )
    levels = tuple(known.get(item) or chained(item, pairs) for item, pairs in cuts.items())
    first = next(iter(cuts))
    if (
        model.scale == "anchor"
        and model.loadings is None
        and not any(value == 0 and first in named_pairs([label], cuts) for label, value in values.items())
    ):
        raise ModelError(
            f"The labels define the categories, so params must also give the anchor: "
            f'0 for the first cut-off of "{first}".'
        )
    supports = (family.support for family in item_families(model, tuple(cuts)))
    levels = tuple(
        own if isinstance(support, Categories) or item in known else ()
        for item, own, support in zip(cuts, levels, supports, strict=True)
    )
    visits = design.visits.drop(columns=list(cuts), errors="ignore")
    return with_any_answers(model, replace(design, items=tuple(cuts), levels=levels, visits=visits))


def with_any_answers(model: Model, design: Data) -> Data:
    """Each item's levels in turn. A family of numbers supplies its own where there are none."""
    levels = tuple(
        own or (() if isinstance(family.support, Categories) else family.support.examples)
        for own, family in zip(design.levels, item_families(model, design.items), strict=True)
    )
    sizes = np.array([[len(own)] for own in levels], int).reshape(-1, 1)
    codes = np.where(sizes, np.arange(len(design.subject)) % np.maximum(sizes, 1), MISSING)
    return replace(
        design,
        levels=levels,
        codes=codes.astype(code_type(sizes.max(initial=0))),
        input_rows=None,
        declared=frozenset(design.items),
    )
