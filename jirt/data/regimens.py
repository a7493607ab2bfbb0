"""Gives data their doses."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.conventions import by_capitals
from jirt.data.dates import as_dates
from jirt.data.doses import Calendar, Doses, described, dose_rows, from_nonmem, own_columns, together
from jirt.data.table import Data
from jirt.errors import DataError
from jirt.numerics.arrays import Bools


def with_dose_rows(data: Data, records: pd.DataFrame, is_event: Bools | None, whole: pd.DataFrame) -> Data:
    """From the `records` of a NONMEM table that were kept of the `whole`. A fault in them matters only to an ODE."""
    if is_event is None:
        has_doses = (flag := by_capitals(records).get("EVID")) and records[flag].isin([1, "1"]).any()
        lost = "The table has dose rows (EVID 1) but no column AMT. Rename the amounts' column."
        return replace(data, dosing=lost) if has_doses else data
    if data.time is None:
        return data
    if not is_event.any():
        lost = "where= left out every dose row. Keep them, or pass doses=."
        return replace(data, dosing=lost if np.any(dose_rows(whole)) else None)
    try:
        return replace(data, dosing=from_nonmem(records, is_event, data.subject_keys(), data.time))
    except DataError as error:
        return replace(data, dosing=str(error))


def dosed_like(data: Data, like: Data, is_design: bool) -> Data:
    """Without doses of its own, a table takes a regimen that its own columns describe. It is never just undosed."""
    if data.dosing is not None or like.dosing is None:
        return data
    # A design's rows are times to predict at, and need not be all the times of doses.
    if like.regimens and all(
        one.table is None and not (is_design and isinstance(one.time, str)) for one in like.regimens
    ):
        try:
            return dosed(data, like.regimens)
        except DataError as error:  # it matters only to an ODE
            return replace(data, dosing=str(error))
    return replace(data, dosing="The fit's data have doses, but this table has none. Pass doses=; amount=0 means none.")


def dosed(data: Data, doses: Any) -> Data:
    regimens = tuple(doses) if isinstance(doses, list | tuple) else (doses,)
    if not regimens or not all(isinstance(one, Doses) for one in regimens):
        raise DataError(
            'doses must be jirt.Doses(...) or a list of them, as in jirt.Doses(table, amount="mg", time="day").'
        )
    if data.time is None:
        raise DataError("doses= needs id= and time= as well.")
    for name in own_columns(regimens):
        data.covariate(name)
    calendar = None
    if data.date and data.visits[data.date].dtype.kind != "m":
        dates = as_dates(data.visits[data.date], data.date, data.recipe.date_format)
        assert dates is not None
        calendar = Calendar(data.date, dates.form, np.empty(data.n_subjects))
        calendar.origins[data.subject] = dates.days - data.times
    parts = [described(one, data.visits, data.subject, data.subject_keys(), data.time, calendar) for one in regimens]
    return replace(data, dosing=together(parts), regimens=regimens)
