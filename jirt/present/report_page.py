"""The report's sections, and how much of each check fits on a page."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from jirt.errors import counted
from jirt.present.document import Document
from jirt.present.findings import distances, findings, worst_first
from jirt.present.page import Page
from jirt.version import __version__

_PANELS, _ROWS, _NAMED = 24, 16, 40  # in a figure; in a table; items along an axis
_ABOUT_MODEL = ("Data", "Items", "Trait", "Traits", "Fixed", "Priors", "Weak priors")
_BANDS = "in the data, over 95% bands from simulated studies with the same visits and gaps."
_SECTIONS = {
    "Curves": {
        "icc": ("Item curves", "With 95% bands."),
        "information": ("Information", "Of all the items, at one visit."),
    },
    "Predictive checks": {
        "total": ("Total score", f"Percentiles {_BANDS}"),
        "mean": ("Mean answers", f"Each item's mean {_BANDS}"),
        "categories": ("Categories", f"Each category's share {_BANDS}"),
        "percentiles": ("Measurements", f"Percentiles {_BANDS}"),
        "category_counts": ("Category counts", "The parameters of rare categories rest on few answers."),
    },
    "Items": {
        "item_fit": (
            "Item fit",
            "S-X² goes by total score, the curve test by trait. Infit and outfit should be near 1.",
        ),
        "item_curves": (
            "Curves against the data",
            "The model's curve should stay in the band of the smoothed answers.",
        ),
        "residuals": ("Residuals", "They should be standard normal at every time and trait."),
        "q3": ("Residual correlations", "They should be near 0. A block suggests another trait."),
        "m2": ("Overall fit", "Of single items and pairs. An RMSEA under 0.05 is usually called close."),
    },
    "Subjects": {
        "reliability": ("Reliability", "Of the scores (empirical), and of one visit's answers alone (marginal)."),
        "shrinkage": ("Random effects", "Posterior draws should lie in the band. Posterior means shrink towards 0."),
        "person_fit": ("Person fit", "A low lz marks a pattern of answers that is unlikely at the subject's trait."),
        "person_item_map": ("Subjects and items", "Items measure best near their thresholds."),
        "individuals": ("Individual courses", "Subjects taken at random. Only a visit with no gaps has a total."),
    },
}


class Contents(NamedTuple):
    printed: Page
    has_converged: bool
    formulas: list[tuple[str, str]]
    summary: pd.DataFrame
    tables: Mapping[str, Any]  # that draw themselves
    asides: Mapping[str, str]  # what each of them leaves out


def report_page(contents: Contents, progress: Callable[[str, None], None]) -> str:
    page, (printed, _, _, _, tables, asides) = Document(), contents
    _attention(page, contents)
    _model(page, contents)
    for section, parts in _SECTIONS.items():
        if names := [name for name in parts if name in tables or asides.get(name, "").startswith("Left out")]:
            page.section(section)
        for name in names:
            progress(f"report: drawing {name}", None)
            title, lead = parts[name]
            page.heading(title, f"{lead} {asides.get(name, '')}", name)
            if name in tables:
                _show(page, name, title, tables)
    return page.html("jirt report", f"{printed.title.removeprefix('jirt ')} · jirt {__version__}")


def _attention(page: Document, contents: Contents) -> None:
    own, found = [(None, note) for note in contents.printed.notes], list(findings(contents.tables))
    page.section("What needs attention")
    # Why a fit failed comes first in its own notes, and must not be pushed out of sight.
    page.attention([*found, *own] if contents.has_converged else [*own, *found], "Nothing was found.")
    page.aside(contents.asides.get("attention", ""))


def _model(page: Document, contents: Contents) -> None:
    printed = contents.printed
    page.section("Model and data")
    page.facts(fact for fact in printed.facts if fact[0] in _ABOUT_MODEL)
    page.facts(contents.formulas, are_formulas=True)
    page.section("Estimation")
    page.facts([("Result", printed.title), *(fact for fact in printed.facts if fact[0] not in _ABOUT_MODEL)])
    for table in printed.tables:
        page.table(table._replace(footnote=table.footnote.replace("The summary", "The full list")))
    page.frame(contents.summary, f"The full list of {counted(len(contents.summary), 'parameter')}")


def _show(page: Document, name: str, title: str, tables: Mapping[str, Any]) -> None:
    table = tables[name]
    match name:
        case "mean" | "categories" | "percentiles":
            page.picture(_straying_most(page, table).plot, title)
        case "category_counts":
            rarest = table.groupby("item", sort=False)["count"].min().sort_values(kind="stable").index
            most = 8 if table.attrs["time"] else 30
            page.picture(_of_items(page, table, rarest, most, "those with the rarest categories").plot, title)
        case "item_fit":
            page.picture(table.plot, title)
            table = table.dropna(axis=1, how="all")
            page.frame(table if len(table) <= _ROWS else table.loc[worst_first(tables[name])[:_ROWS]])
            if len(table) > _ROWS:
                page.frame(table, f"All {len(table):,} items; above are the {_ROWS} that fit worst")
        case "q3":
            strongest = table.loc[table["q3"].abs().sort_values(ascending=False, kind="stable").index]
            order = pd.Index(strongest[["item", "other"]].to_numpy().ravel()).unique()
            table = _of_items(page, table, order, _NAMED, "those in the strongest pairs")
            page.picture(table[table["other"].isin(order[:_NAMED])].plot, title)
            if len(flagged := strongest[strongest["flagged"]]):
                page.frame(flagged[: _ROWS // 2].set_index("item").drop(columns="flagged"))
            else:
                page.aside("No pair is beyond chance.")
        case "shrinkage":
            if tables["standard_effects"]["draw"].notna().any():
                page.picture(tables["standard_effects"].plot, title)
            page.frame(table.drop(columns="p_adjusted"))
        case "m2" | "reliability":
            page.frame(table)
        case "individuals":
            page.picture(_nameless(table).plot, title)
        case _:
            page.picture(table.plot, title)


def _of_items(page: Document, table: Any, order: "pd.Index[str]", most: int, which: str) -> Any:
    if len(order) > most:
        page.aside(f"{most} of the {len(order):,} items: {which}.")
    return table[table["item"].isin(order[:most])]


def _straying_most(page: Document, table: Any) -> Any:
    facts = table.attrs
    order = distances(table).groupby(table["item"], sort=False).max().sort_values(ascending=False, kind="stable").index
    if facts["kind"] == "mean" and not facts["time"]:
        most = _NAMED
    else:
        keys = ["item", *facts["by"], *["category"] * (facts["kind"] == "categories" and bool(facts["time"]))]
        panels = table[keys].drop_duplicates()["item"].value_counts()[order].cumsum()
        most = max(int((panels <= (_PANELS if "category" in keys else _PANELS // 2)).sum()), 1)
    return _of_items(page, table, order, most, "the farthest from their bands")


def _nameless(table: Any) -> Any:
    """And of one item."""
    names = table.attrs["id"]
    numbers = table.groupby(names, sort=False).ngroup() + 1
    table = table.assign(**dict.fromkeys(names, "subject " + numbers.astype(str)))
    table.attrs["id"] = names[:1]
    return table[table["item"] == table["item"].iloc[0]] if "item" in table else table
