"""A model with all that it learnt of its table, and arrays by label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jirt.data.covariates import Recalled
from jirt.errors import FileError, JirtError, listing
from jirt.model.encoding import Learnt, assembled
from jirt.model.kept_items import Kept
from jirt.model.labels import Labels
from jirt.model.problem import Problem
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.storage.formulas import design_record, recorded_design
from jirt.storage.models import model_record, recorded_model, supplied
from jirt.storage.outline import outline, outputs
from jirt.storage.tables import data_record, recorded_data

Record = Mapping[str, Any]


def problem_record(problem: Problem, result: Record, with_rows: bool) -> dict[str, Any]:
    """`result` has the `params`, the `trait_moments` and the `outline`."""
    encoding, learnt, (model, code) = problem.encoding, problem.encoding.learnt, model_record(problem.model)
    used = [*learnt.factors, *(name for design in learnt.designs.values() for name in design.variables)]
    record = {
        "model": model,
        "data": data_record(problem.data, dict(zip(encoding.items, encoding.levels, strict=True)), used, with_rows),
        "coding": {
            "items": {item: kept._asdict() for item, kept in learnt.items.items()},
            "asked": learnt.told,
            "formulas": {formula: design_record(design) for formula, design in learnt.designs.items()},
            "factors": learnt.factors,
            "notes": learnt.notes,
        },
        "covariates": problem.structure.path.covariates,
        "labels": list(problem.labels.slots),
    }
    if code:
        effects = np.random.default_rng(0).normal(
            size=(len(problem.structure.random), result["outline"]["design"].shape[1])
        )
        record["outputs"] = {"effects": effects} | _outputs(problem, result, problem.labels.every, effects)
    return record


def recorded_problem(record: Record, code: Sequence[Any], named: Mapping[str, Any], path: str) -> tuple[Problem, Ints]:
    """And the slot of each saved label."""
    wanted, coding, data = record["model"]["code"], record["coding"], recorded_data(record["data"])
    remedy = f'Pass the {listing(one["name"] for one in wanted)} that "{path}" was fitted with.'
    items = {item: Kept(tuple(one["levels"]), one["centre"], one["unit"]) for item, one in coding["items"].items()}
    try:
        model = recorded_model(record["model"], supplied(wanted, code, named, path))
        traits = model.traits.met(Recalled(coding["asked"]), list(model.fixed))
        formulas = {parameter.formula for parameter in traits.parameters}
        if formulas != set(coding["formulas"]):
            raise JirtError(f"its formulas are {listing(formulas)}")
        designs = {formula: recorded_design(formula, coding["formulas"][formula]) for formula in formulas}
        learnt = Learnt(items, coding["asked"], designs, coding["factors"], tuple(coding["notes"]))
        labels = Labels(encoding := assembled(model, data.items, traits, learnt))
        if unlike := set(labels.slots) ^ set(record["labels"]):
            raise JirtError(f"the parameters differ in {listing(sorted(unlike))}")
        if list(encoding.structure.path.covariates) != record["covariates"]:
            raise JirtError(f"it reads the covariates {listing(encoding.structure.path.covariates)}")
    except JirtError as error:
        if isinstance(error, FileError) or not wanted:
            raise
        raise FileError(f"The code does not make the saved model: {str(error).rstrip('.')}. {remedy}") from error
    slots = np.array([labels.slots[name] for name in record["labels"]])
    study = encoding.study(data) if len(data.subject) else outline(record["result"]["outline"], encoding)
    problem = Problem(model, data, encoding, labels, study)
    if wanted:
        saved = record["outputs"]
        for part, found in _outputs(problem, record["result"], slots, saved["effects"]).items():
            sizes = np.abs(np.nan_to_num(saved[part], posinf=0, neginf=0)).max(1, keepdims=True)
            if not np.isclose(found, saved[part], 0, 1e-5 * sizes + 1e-12, equal_nan=True).all():
                raise FileError(f"The {part} gives other values than it did when the model was saved. {remedy}")
    return problem, slots


def by_slot(labels: Labels, slots: Ints, array: AnyArray, axis: int = -1) -> AnyArray:
    """From an array with an `axis` by saved label. Slots that have no label get 0."""
    moved = np.moveaxis(array, axis, 0)
    whole = np.zeros((len(labels.names), *moved.shape[1:]), array.dtype)
    whole[slots] = moved
    return np.ascontiguousarray(np.moveaxis(whole, 0, axis))


def _outputs(problem: Problem, result: Record, slots: Ints, effects: Floats) -> dict[str, Floats]:
    made_up = replace(problem, study=outline(result["outline"], problem.encoding), _layouts={})
    return outputs(made_up, by_slot(problem.labels, slots, result["params"]), result["trait_moments"], effects)
