"""Doses: as users describe them, as NONMEM tables hold them, and one by one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import numbers
from jirt.data.conventions import by_capitals, nonmem_flags
from jirt.data.dates import as_dates, days_between
from jirt.data.names import column_named, row_name, spelling
from jirt.data.source import load
from jirt.errors import DataError, listing, true_or_false
from jirt.numerics.arrays import Bools, Floats, Ints

_FIELDS = ("amount", "time", "duration", "rate", "every", "count", "compartment")
_MOST = 20_000  # in one row


@dataclass(frozen=True, eq=False)
class Doses:
    """Doses for `jirt.read(..., doses=)`. Each setting is a number, or the name of a column.

    Args:
        table: a path or data frame with the data's id columns and a row for each dose or series of doses. Without one,
            the columns are those of the answers' own table.
        time: by default, the column of `table` that is named as the data's time is; or else 0.
        duration, rate: of an infusion; give one of them. At 0 the dose is a bolus.
        every, count: `count` doses in all, one `every` so long from `time`.
        compartment: counted from 1.
        first: whether a dose comes before a visit at the same time. By default the visit sees the trough.
    """

    table: Any = None
    _: KW_ONLY
    amount: str | float
    time: str | float | None = None
    duration: str | float = 0
    rate: str | float = 0
    every: str | float = 0
    count: str | int = 1
    compartment: str | int = 1
    first: bool = False

    def __post_init__(self) -> None:
        true_or_false("first", self.first)
        for name in _FIELDS:
            if not isinstance(getattr(self, name), str | Real) and (name, self.time) != ("time", None):
                raise DataError(f"{name}= must be one number or the name of a column, not {getattr(self, name)!r}.")


class Dosing(NamedTuple):
    """Each dose on its own."""

    subject: Ints
    time: Floats
    amount: Floats
    duration: Floats
    compartment: Ints  # counted from 0
    first: Bools

    def of(self, places: Ints) -> "Dosing":
        """With the subjects renumbered to their `places`, and dropped where that is -1."""
        fields: Any = self._replace(subject=places[self.subject])
        return Dosing(*(field[fields.subject >= 0] for field in fields))


class Calendar(NamedTuple):
    """For data whose times came from dates."""

    column: str
    form: str
    origins: Floats  # [subject], in days since 1970


def together(parts: Sequence[Dosing]) -> Dosing:
    return Dosing(*map(np.concatenate, zip(*parts, strict=True)))


def own_columns(regimens: Sequence[Doses]) -> list[str]:
    """Those of the answers' own table that describe the doses."""
    return [name for one in regimens if one.table is None for name in vars(one).values() if isinstance(name, str)]


def subjects_of(table: pd.DataFrame, keys: pd.DataFrame) -> Ints:
    """Each row's place among the subjects' `keys`, or -1. An id matches whether it is held as a number or as text."""

    def spelt(ids: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(ids.convert_dtypes().astype(str).apply(lambda column: column.str.strip()))

    return spelt(keys).get_indexer(spelt(table[[column_named(table, name, "the id") for name in keys.columns]]))


def described(
    doses: Doses, visits: pd.DataFrame, subject: Ints, keys: pd.DataFrame, time: str, calendar: Calendar | None
) -> Dosing:
    table = visits
    if doses.table is not None:
        table = load(doses.table, list(keys.columns))
        if (subject := subjects_of(table, keys)).max() < 0:
            raise DataError(
                f"No id in the table of doses ({listing(table[keys.columns[0]].unique(), 3)}) is one of the data's "
                f"({listing(keys.iloc[:, 0], 3)}). Spell them alike."
            )
    columns = {name: getattr(doses, name) for name in _FIELDS}
    if doses.time is None:
        usual = [calendar.column, time] if calendar else [time]
        found = next(filter(None, (spelling(name, table.columns) for name in usual)), None)
        columns["time"] = found if doses.table is not None and found else 0
        if doses.table is not None and not found and np.bincount(subject[subject >= 0]).max() > 1:
            raise DataError(
                "The table of doses has several rows for a subject. Name the column of their times in time=."
            )
    if calendar and isinstance(columns["time"], str):
        name = column_named(table, columns["time"], "the time of the doses")
        if (dates := as_dates(table[name], f'The column "{name}"', calendar.form)) is not None:
            table = table.assign(**{name: days_between(calendar.origins[subject], dates.days)})
    rows = pd.DataFrame({"subject": subject, "first": doses.first}, table.index).assign(
        **{name: _numbers(table, one) if isinstance(one, str) else float(one) for name, one in columns.items()}
    )[subject >= 0]
    if doses.table is None:  # each of a subject's visits may repeat the same regimen
        rows = rows.drop_duplicates()
        if (twice := rows.duplicated(["subject", "time"]).to_numpy() & rows["amount"].notna().to_numpy()).any():
            raise DataError(
                f"A subject's visits give different doses for one time ({row_name(rows.index, int(twice.argmax()))}). "
                "If the dose changes, give time= the column of each dose's time, or pass a table of doses."
            )
    return _one_by_one(rows)


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    column = numbers(table[column_named(table, name, "a column of the doses")], f'The column "{name}"', "Correct it.")
    return column.to_numpy(float, na_value=np.nan)


def has_dose_columns(table: pd.DataFrame) -> bool:
    return "AMT" in by_capitals(table) and bool(nonmem_flags(table))


def dose_rows(table: pd.DataFrame) -> Bools | None:
    """In a NONMEM table, the events that are no observation; None for any other table."""
    if not has_dose_columns(table):
        return None
    if "EVID" in (names := by_capitals(table)):
        return np.nan_to_num(_numbers(table, names["EVID"])) != 0
    return (_numbers(table, names["MDV"]) == 1) & (_numbers(table, names["AMT"]) > 0)


def from_nonmem(table: pd.DataFrame, is_event: Bools, keys: pd.DataFrame, time: str) -> Dosing:
    """A dose comes before a visit at the same time if its row does. Additional doses come after."""
    names, subject = by_capitals(table), subjects_of(table, keys)

    def column(name: str, absent: float = 0) -> Floats:
        return np.nan_to_num(_numbers(table, names[name]), nan=absent) if name in names else np.full(len(table), absent)

    for wrong, what, remedy in [
        (column("EVID") > 2, "a reset (EVID 3 or 4)", "Give each period an id of its own"),
        (column("SS") != 0, "a steady-state dose (SS)", "Write the earlier doses out with II and ADDL"),
        (column("RATE") < 0, "a modelled RATE", "Give the rate itself, or model the input in the ODE"),
    ]:
        if (wrong := wrong & is_event & (subject >= 0)).any():
            raise DataError(f"jirt cannot use {what}, as in {row_name(table.index, int(wrong.argmax()))}. {remedy}.")
    is_answer = ~is_event & (column("MDV") == 0)
    answers = pd.Series(is_answer.astype(int)).groupby([subject, table[time].to_numpy()])
    before, total = answers.cumsum().to_numpy(), answers.transform("sum").to_numpy()
    is_dose = is_event & (column("EVID", 1) == 1) & (subject >= 0)
    if (amid := is_dose & (before > 0) & (before < total)).any():
        raise DataError(
            f"The dose in {row_name(table.index, int(amid.argmax()))} lies among answers given at the same time. "
            "Move it before or after them all, or give the later answers a later time."
        )
    columns = {
        "subject": subject,
        "first": (before == 0) & (total > 0),
        "amount": _numbers(table, names["AMT"]),
        "time": table[time].to_numpy(float),
        "duration": 0.0,
        "rate": column("RATE"),
        "every": column("II") * (column("ADDL") != 0),
        "count": column("ADDL") + 1,
        "compartment": np.where(column("CMT") == 0, 1, column("CMT")),
    }
    return _one_by_one(pd.DataFrame(columns, table.index)[is_dose], repeats_keep_order=False)


def _one_by_one(rows: pd.DataFrame, repeats_keep_order: bool = True) -> Dosing:
    rows = rows[rows["amount"] != 0]
    amount, time, duration, rate, every, count, compartment = (rows[name].to_numpy(float) for name in _FIELDS)
    duration, rate, every = map(np.nan_to_num, (duration, rate, every))
    for wrong, rule in [
        (~((amount > 0) & np.isfinite(amount)), "needs an amount above 0, or 0 for no dose"),
        (~np.isfinite(time), "needs a time"),
        ((duration < 0) | (rate < 0) | (duration * rate > 0), "can have a duration or a rate above 0, but not both"),
        (~((count >= 1) & (count <= _MOST) & (count == count.round())), f"needs a whole count from 1 to {_MOST:,}"),
        ((count > 1) & ~(every > 0), "is repeated, so it needs the time between doses (every=, or II)"),
        (~((compartment >= 1) & (compartment == compartment.round())), "needs a compartment counted from 1"),
    ]:
        if wrong.any():
            raise DataError(f"The dose in {row_name(rows.index, int(wrong.argmax()))} {rule}.")
    if len(rows) and every.any() and (count == 1).all():
        raise DataError("Doses have every=, but none is repeated. Say how many there are in count=.")
    row = np.repeat(np.arange(len(rows)), count.astype(int))
    number = np.arange(len(row)) - (count.cumsum() - count)[row]
    duration = np.where(rate > 0, amount / np.where(rate > 0, rate, 1), duration)
    first = rows["first"].to_numpy(bool)[row] & ((number == 0) | repeats_keep_order)
    subject, compartment = rows["subject"].to_numpy(int)[row], compartment.astype(int)[row] - 1
    return Dosing(subject, time[row] + number * every[row], amount[row], duration[row], compartment, first)
