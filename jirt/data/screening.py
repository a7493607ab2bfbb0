"""Finds the columns among the items that are none: ids, times and totals."""

import json
import re
from collections.abc import Collection, Iterator

import numpy as np

from jirt.data.rows import TIME_NAMES
from jirt.data.table import Data
from jirt.errors import DataError, listing
from jirt.numerics.arrays import Floats

ID_NAMES = re.compile(
    r"id|(u?subj(ect)?|participant|patient|person|respondent|response|student|record)[ _.]?(id)?", re.I
)
_TOTAL_NAMES = re.compile(r"(.*[ _.])?(sub)?(total|tot|sum)([ _.]?score)?([ _.].*)?", re.I)
_ROWS, _SUSPECTS, _MOST_REGRESSED = 600, 16, 200
_KEPT = "If it is an item after all, name it in full in items=."


def refuse_keys(names: Collection[str]) -> None:
    """Among the names that the user did not give in full."""
    ids, times = ([name for name in names if pattern.fullmatch(name)] for pattern in (ID_NAMES, TIME_NAMES))
    if ids and ids != ["response"]:
        options = f'id="{ids[0]}"' + (f', time="{times[0]}"' if times else "")
        raise DataError(f'The column "{ids[0]}" would be an item. Pass {options}, or name it in exclude=. {_KEPT}')
    if times:
        raise DataError(
            f'The column "{times[0]}" would be an item. Pass time="{times[0]}", or name it in exclude=. {_KEPT}'
        )


def screened_for_totals(data: Data, named: Collection[str]) -> list[str]:
    """Refuses a total unless the user `named` it. Returns notes."""
    totals = dict(_totals(data))
    if unnamed := [name for name in totals if name not in named]:
        raise DataError(
            f'Item "{unnamed[0]}" is a total or mean of {listing(totals[unnamed[0]], 4)}, so their answers would count '
            f"twice. Pass exclude={json.dumps(unnamed, ensure_ascii=False)}. {_KEPT}"
        )
    if len(data.items) < 3:
        return []
    suspects = dict.fromkeys([*totals, *filter(_TOTAL_NAMES.fullmatch, data.items)])
    return [f"These items look like totals of others, whose answers then count twice: {listing(suspects)}."] * bool(
        suspects
    )


def _totals(data: Data) -> Iterator[tuple[str, list[str]]]:
    """A total has more values than its parts, and in most rows is a line in their sum or mean."""
    sizes = np.array([len(levels) for levels in data.levels])
    if len(sizes) < 3 or not len(suspects := np.flatnonzero(sizes > max(np.quantile(sizes, 0.25), 2))):
        return
    codes = np.asarray(data.codes[:, :: -(-data.codes.shape[1] // _ROWS)])
    values = np.stack([_points(data, j)[row] for j, row in enumerate(codes)])
    usable = sizes > 1
    for j in suspects[np.argsort(sizes[suspects], kind="stable")][-_SUSPECTS:].tolist():
        parts, seen = np.flatnonzero(usable & (sizes < sizes[j])), ~np.isnan(values[j])
        if len(parts) > 1 and (signs := _signs(values[j, seen], values[np.ix_(parts, seen)])) is not None:
            usable[j] = False
            yield data.items[j], [data.items[k] for k in parts[signs != 0]]


def _points(data: Data, item: int) -> Floats:
    values = data.level_values(item)
    return np.append(np.arange(len(values)) if np.isnan(values).any() else values, np.nan)


def _signs(total: Floats, parts: Floats) -> Floats | None:
    """The sign with which each part enters the total, if it is one."""
    is_complete = ~np.isnan(parts).any(0)
    options = [np.ones(len(parts))]
    rows = is_complete if is_complete.sum() > len(parts) + 20 else np.ones(len(total), bool)
    if len(parts) <= _MOST_REGRESSED and rows.sum() > len(parts) + 15:
        centred = (own := np.nan_to_num(parts[:, rows])) - own.mean(1, keepdims=True)
        slopes = np.linalg.solve(centred @ centred.T + 1e-6 * np.eye(len(own)), centred @ total[rows])
        options.append(np.sign(slopes) * (np.abs(slopes) > np.abs(slopes).max() / 2))
    for signs in (signs for signs in options[::-1] if np.count_nonzero(signs) > 1):
        sums, counts = signs @ np.nan_to_num(parts), np.abs(signs) @ ~np.isnan(parts)
        is_whole = counts == np.count_nonzero(signs)
        if any(
            _is_line(*pair)
            for pair in [(sums[is_whole], total[is_whole]), (sums, total), (sums / counts.clip(1), total)]
        ):
            return signs
    return None


def _is_line(x: Floats, y: Floats) -> bool:
    """In nearly all rows but those with the commonest value, which could agree by being all zeros."""
    if len(x) < 12 or not (np.ptp(x) and np.ptp(y)):
        return False
    distinct, counts = np.unique(y, return_counts=True)
    order, is_telling = np.argsort(x), y != distinct[counts.argmax()]
    run, rise = (values[order[len(x) // 2 :][::-1]] - values[order[: len(x) - len(x) // 2]] for values in (x, y))
    slope = np.median(rise[run > 0] / run[run > 0])
    errors = np.abs((offsets := y - slope * x) - np.median(offsets))[is_telling]
    return bool(slope and len(errors) >= 10 and (errors < 0.02 * y.std()).mean() > 0.85)
