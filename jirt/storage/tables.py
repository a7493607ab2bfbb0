"""Data as plain values and arrays: all of them, or only their columns' names and how they were read."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.coding import Level
from jirt.data.doses import Doses, Dosing
from jirt.data.entries import Entries
from jirt.data.recipe import Recipe
from jirt.data.table import Data

_NOT_SAVED = "The doses were not saved."
_READING = ("id", "time", "origin", "item", "response", "items", "exclude", "where", "missing", "date_format", "labels")
_TRUTHS = ("true_traits", "true_effects")


def data_record(
    data: Data, levels: Mapping[str, tuple[Level, ...]], used: Collection[str], with_rows: bool
) -> dict[str, Any]:
    """Without rows, items have only the model's `levels`: a measurement's own are its subjects' answers. Only
    they and the `used` covariates keep their value labels.
    """
    wanted = {name.casefold() for name in (*data.items, *used)}
    labels = {name: own for name, own in data.recipe.labels.items() if with_rows or name.casefold() in wanted}
    record = {
        "items": data.items,
        "id": data.id,
        "time": data.time,
        "columns": data.visits.columns.tolist(),
        "reading": {name: getattr(data.recipe, name) for name in _READING} | {"labels": labels},
        "reference": data.reference,
        "missing": data.missing,
        "reverse": data.reverse,
        "has_doses": data.dosing is not None,
        "regimens": [
            {field.name: getattr(one, field.name) for field in fields(one)} | {"table": one.table is not None}
            for one in data.regimens
        ],
        "is_sampled": data.is_sampled,
        "levels": data.levels if with_rows else [levels.get(item, ()) for item in data.items],
    }
    if not with_rows:
        return record
    rows: dict[str, Any] = {
        "codes": vars(data.codes) if isinstance(data.codes, Entries) else data.codes,
        "subject": data.subject,
        "weights": data.weights,
        "visits": _frame_record(data.visits),
    }
    rows |= {name: None if (own := getattr(data, name)) is None else _frame_record(own) for name in _TRUTHS}
    rows |= {"doses": data.dosing._asdict() if isinstance(data.dosing, Dosing) else data.dosing}
    return record | {"rows": rows | {"declared": sorted(data.declared), "notes": data.notes, "unusable": data.unusable}}


def recorded_data(record: Mapping[str, Any]) -> Data:
    own: dict[str, Any] = {
        "codes": np.zeros((len(record["items"]), 0), np.int8),
        "subject": np.zeros(0, int),
        "visits": pd.DataFrame(columns=record["columns"], dtype=float),
        "dosing": _NOT_SAVED if record["has_doses"] else None,
    }
    if rows := record.get("rows"):
        own = {name: rows[name] for name in ("codes", "subject", "weights", "unusable")}
        own |= {name: rows[name] and _frame(rows[name]) for name in ("visits", *_TRUTHS)}
        own |= {"declared": frozenset(rows["declared"]), "notes": tuple(rows["notes"])}
        own["codes"] = Entries(**rows["codes"]) if isinstance(rows["codes"], dict) else rows["codes"]
        own["dosing"] = Dosing(**rows["doses"]) if isinstance(rows["doses"], dict) else rows["doses"]
    own |= {name: tuple(record[name]) for name in ("items", "id", "missing", "reverse")}
    return Data(
        **{name: record[name] for name in ("time", "reference", "is_sampled")},
        **own,
        levels=tuple(map(tuple, record["levels"])),
        regimens=tuple(Doses(**one | {"table": _NOT_SAVED if one["table"] else None}) for one in record["regimens"]),
        recipe=Recipe(**{name: record["reading"][name] for name in _READING}),
    )


def _frame_record(table: pd.DataFrame) -> dict[str, Any]:
    index = [_column_record(table.index.get_level_values(k)) for k in range(table.index.nlevels)]
    return {"index": index, "columns": [_column_record(table.iloc[:, j]) for j in range(table.shape[1])]}


def _frame(record: Mapping[str, Any]) -> pd.DataFrame:
    levels = [pd.Index(_column(one)) for one in record["index"]]
    table = (
        pd.concat(list(map(_column, record["columns"])), axis=1)
        if record["columns"]
        else pd.DataFrame(index=range(len(levels[0])))
    )
    return table.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])


def _column_record(column: Any) -> dict[str, Any]:
    kind, record = column.dtype, {"name": column.name}
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return record | {"values": column.to_numpy()}
    if isinstance(kind, pd.CategoricalDtype):
        return record | {
            "codes": column.array.codes,
            "categories": _column_record(kind.categories),
            "ordered": kind.ordered,
        }
    if isinstance(kind, pd.DatetimeTZDtype):
        return record | {"values": pd.DatetimeIndex(column).tz_convert(None).to_numpy(), "zone": str(kind.tz)}
    codes, distinct = pd.factorize(column)
    is_nullable = isinstance(column.array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray)
    return record | {"codes": codes, "distinct": distinct.tolist(), "type": str(kind) if is_nullable else None}


def _column(record: Mapping[str, Any]) -> "pd.Series[Any]":
    if "values" in record:
        column = pd.Series(record["values"], name=record["name"])
        return column.dt.tz_localize("UTC").dt.tz_convert(record["zone"]) if "zone" in record else column
    if "categories" in record:
        values: Any = pd.Categorical.from_codes(
            record["codes"], pd.Index(_column(record["categories"])), record["ordered"]
        )
    else:
        values = pd.Series(record["distinct"], dtype=record["type"]).array.take(record["codes"], allow_fill=True)
    return pd.Series(values, name=record["name"])
