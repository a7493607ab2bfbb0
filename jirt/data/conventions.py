"""Tables that are known by their columns: NONMEM's, and CDISC's ADaM and SDTM."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.cells import distinct_texts, numbers, tidied
from jirt.data.coding import some_rows
from jirt.data.names import as_list, matching, row_name
from jirt.data.recipe import Recipe
from jirt.errors import DataError, counted
from jirt.numerics.arrays import Bools

_NONMEM_DATES = ("DATE", "DAT1", "DAT2", "DAT3")
_DERIVED = re.compile(r"DTYPE|[A-Z]{2}DRVFL")
_ANALYSED = re.compile(r"ANL\d\dFL")
_TOTAL_CODE = re.compile(r"TOT(AL|S|\d*)$|^TOT|SUM$", re.IGNORECASE)
_TOTAL_WORDS = re.compile(r"\b(sub-?)?total\b|\bsub-?score\b|\bsum\b", re.IGNORECASE)


def by_capitals(table: pd.DataFrame) -> dict[str, str]:
    return {name.upper(): name for name in table.columns.tolist()}


def is_row_flag(name: str) -> bool:
    """Whether CDISC marks with it the rows that are fit for analysis."""
    return bool(_DERIVED.fullmatch(name.upper()) or _ANALYSED.fullmatch(name.upper()))


def analysis_flag(names: Iterable[str]) -> str | None:
    return next((name for name in names if _ANALYSED.fullmatch(name.upper())), None)


def as_nonmem(table: pd.DataFrame, recipe: Recipe) -> tuple[pd.DataFrame, Recipe, list[str]]:
    """With the columns of a NONMEM table filled in, if it is one and they were not named; and notes."""
    names = by_capitals(table)
    if not {"ID", "DV"} <= names.keys():
        return table, recipe, []
    item = names.get("ITEM", names.get("DVID")) if recipe.item is None else recipe.item
    is_wide = recipe.items is not None and (not as_list(recipe.items) or matching(recipe.items, [names["DV"]], None))
    is_marked = recipe.items is None and names.keys() & {"MDV", "EVID", "AMT"}
    table, notes = _without_ignored(table, bool(is_marked) or recipe.item is recipe.items is None)
    if (recipe.item is not None and recipe.response is not None) or is_wide or (item is None and not is_marked):
        return table, recipe, notes
    if recipe.time is None and (date := next((names[name] for name in _NONMEM_DATES if name in names), None)):
        raise DataError(
            f'The table has "{date}", so TIME is a time of day. Pass time="{date}", or a column of whole times.'
        )
    if "AMT" in names and not nonmem_flags(table) and recipe.doses is None:  # as NM-TRAN infers it
        table = table.assign(EVID=1 * (numbers(table[names["AMT"]], 'The column "AMT"', "Correct it.") > 0))
    if item is None:
        table = table.assign(**{(item := "ITEM"): names["DV"]})
    is_keyed = names.get("TIME") in as_list(recipe.id)
    recipe = replace(
        recipe,
        id=names["ID"] if recipe.id is None else recipe.id,
        time=names.get("TIME") if recipe.time is None and not is_keyed else recipe.time,
        item=item,
        response=names["DV"] if recipe.response is None else recipe.response,
    )
    return table, recipe, notes


def _without_ignored(table: pd.DataFrame, is_sure: bool) -> tuple[pd.DataFrame, list[str]]:
    """Rows that start with C or @, if the first column has no other text. Unless that column is for the mark, it may
    hold an id such as C4, so the table must surely be NONMEM's.
    """
    if (first := table.iloc[:, 0]).dtype.kind != "O":
        return table, []
    is_ignored = first.astype(str).str.match(r"\s*[Cc@]").to_numpy(bool, na_value=False)
    most = 1 if str(first.name).upper() in ("C", "IGNORE") else 0.5 * is_sure
    if not 0 < is_ignored.mean() < most:
        return table, []
    if (rest := tidied(first[~is_ignored], ".")).dtype.kind not in "if" and rest.notna().any():
        return table, []
    where = some_rows(int(is_ignored.sum()), row_name(table.index, int(is_ignored.argmax())))
    return table[~is_ignored].assign(**{str(first.name): rest}), [f"Left out {where}, marked C or @ as a comment."]


def nonmem_flags(table: pd.DataFrame) -> list[str]:
    return [name for upper, name in by_capitals(table).items() if upper in ("MDV", "EVID")]


def observed(table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that NONMEM marks as holding no answer."""
    for name in nonmem_flags(table):
        flags = numbers(table[name], f'The column "{name}"', "It must be 0 on answers.").to_numpy(float, na_value=0)
        table = table[flags == 0] if flags.any() else table
    return table


def _cdisc_columns(names: Mapping[str, str]) -> dict[str, str] | None:
    domain = next((name[:2] for name in names if re.fullmatch("[A-Z]{2}TESTCD", name)), "")
    options = {
        "id": ["USUBJID"],
        "time": ["AVISITN", "ADY", f"{domain}DY", "VISITDY", "VISITNUM"],
        "item": ["PARAMCD", f"{domain}TESTCD"],
        "response": ["AVAL", f"{domain}STRESN"],
    }
    found = {role: next((names[name] for name in own if name in names), "") for role, own in options.items()}
    is_cdisc = all(found[role] for role in ("id", "item", "response"))
    return {role: name for role, name in found.items() if name} if is_cdisc else None


def refuse_unnamed_cdisc(table: pd.DataFrame, recipe: Recipe) -> None:
    if recipe.item is None and recipe.response is None and recipe.items is None:
        if (columns := _cdisc_columns(by_capitals(table))) is None:
            return
        items = set(distinct_texts(table[columns["item"]])[1])
        remedies = _remedies(table, columns["item"], items, recipe)[1]
        raise DataError(f"This is a CDISC table, with a row for each answer. Read it with {_call(columns | remedies)}.")


def refuse_derived(table: pd.DataFrame, item: str | None, doubtful: Collection[str], recipe: Recipe) -> None:
    """The table has the chosen items' rows. Those that the user did not name one by one are `doubtful`."""
    if "USUBJID" in (names := by_capitals(table)) or "PARAMCD" in names:
        causes, remedies = _remedies(table, item, doubtful, recipe)
        if causes:
            kept = " An item that items= names in full is kept." * ("exclude" in remedies)
            raise DataError(f"{' '.join(causes)} To read only the answers, pass {_call(remedies)}.{kept}")


def _remedies(
    table: pd.DataFrame, item: str | None, doubtful: Collection[str], recipe: Recipe
) -> tuple[list[str], dict[str, Any]]:
    causes, said, wanted = [], {str(name).upper() for name in recipe.where}, dict(recipe.where)
    flag = analysis_flag(table.columns)
    if flag and not any(map(_ANALYSED.fullmatch, said)) and 0 < _filled(table[flag]).sum() < len(table):
        wanted[flag] = "Y"
    for name in (name for name in table.columns if _DERIVED.fullmatch(name.upper()) and name.upper() not in said):
        wanted[name] = ""
        if (derived := _filled(table[name])).any():
            first = int(derived.argmax())
            causes.append(
                f"{name} marks {counted(derived.sum(), 'row')} as imputed or derived (first: "
                f"{table[name].iloc[first]} in {row_name(table.index, first)})."
            )
    if totals := [name for name in (_totals(table, item) if item and doubtful else []) if name in doubtful]:
        causes.append(f"{', '.join(totals)} {'are totals' if totals[1:] else 'is a total'} of other items.")
    excluded = [*as_list(recipe.exclude), *totals] * bool(totals)
    return causes, {name: value for name, value in [("where", wanted), ("exclude", excluded)] if value}


def _totals(table: pd.DataFrame, item: str) -> list[str]:
    names, firsts = by_capitals(table), table.drop_duplicates(item).dropna(subset=item)
    words, kind = (names.get(name) for name in (item.upper().removesuffix("CD"), "PARAMTYP"))
    found = [
        str(row[item]).strip()
        for _, row in firsts.iterrows()
        if _TOTAL_CODE.search(str(row[item]))
        or (words and _TOTAL_WORDS.search(str(row[words])))
        or (kind and str(row[kind]).upper() == "DERIVED")
    ]
    return found * (len(found) < len(firsts))


def _filled(column: "pd.Series[Any]") -> Bools:
    places, texts = distinct_texts(column)
    return np.array([*(text not in ("", "N") for text in texts), False])[places]


def _call(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value, default=str)}" for name, value in options.items())
