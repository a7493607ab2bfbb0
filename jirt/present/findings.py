"""What the checks found, in words. A finding must be beyond chance, and large enough to matter."""

from collections.abc import Iterator, Mapping

import pandas as pd
lazy from scipy.special import bdtrc

from jirt.checks.persons import UNUSUAL
from jirt.checks.predictive import SPARSE
from jirt.errors import counted, listing

_CHANCE = 0.01  # for each check
_MISFIT, _CORRELATION, _RMSEA, _SKEW = 0.03, 0.1, 0.03, 0.3
_LOW_RELIABILITY, _HIGH_SHRINKAGE = 0.7, (0.5, 0.999)  # above that the SD is 0, which the fit itself notes
Found = Iterator[str]


def findings(checks: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, str]]:
    """Each with the name of its check, the gravest kinds first."""
    for name, finder in _FINDERS.items():
        if name in checks:
            yield from ((name, text) for text in finder(checks[name]))


def worst_first(item_fit: pd.DataFrame) -> list[str]:
    return list(item_fit[["p", "curve_p"]].min(axis=1).sort_values(kind="stable").index)


def distances(vpc: pd.DataFrame) -> "pd.Series[float]":
    """Of the data from the simulations, in widths of the band. One answer is never far."""
    return (vpc["observed"] - vpc["simulated"]).abs() / (vpc["upper"] - vpc["lower"] + 1 / vpc["n"])


def _strays(vpc: pd.DataFrame) -> pd.DataFrame:
    return vpc.loc[distances(vpc)[vpc["p_adjusted"] <= _CHANCE].sort_values(ascending=False).index]


def _against_band(row: "pd.Series[float]", vpc: pd.DataFrame) -> str:
    keys = [*vpc.attrs["by"], *filter(None, [vpc.attrs["time"]])]
    values = (f"{name} {row[name]:.4g}" if isinstance(row[name], float) else f"{name} {row[name]}" for name in keys)
    place = f" at {', '.join(values)}" if keys else ""
    return f"{row['observed']:.4g}{place}, where {row['lower']:.4g} to {row['upper']:.4g} is expected."


def _total(table: pd.DataFrame) -> Found:
    if len(strays := _strays(table)):
        row, advice = (
            strays.iloc[0],
            " Try another course, or a covariate. Dropout that depends on the trait shows too.",
        )
        yield (
            f"The model does not reproduce the total score: percentile {row['percentile']:g} is "
            f"{_against_band(row, table)}{advice if table.attrs['time'] else ''}"
        )


def _by_item(table: pd.DataFrame) -> Found:
    if len(strays := _strays(table)):
        what = {"mean": "mean answers", "categories": "shares of categories"}.get(table.attrs["kind"], "percentiles")
        yield (
            f"The model does not reproduce the {what} of {listing(strays['item'].unique(), 4)}. "
            f"The worst is {_against_band(strays.iloc[0], table)}"
        )


def _items(table: pd.DataFrame) -> Found:
    sizes = table[["rmsea", "curve_error"]].max(axis=1)
    if len(names := sizes[(table["p_adjusted"] <= _CHANCE) & (sizes >= _MISFIT)].sort_values(ascending=False).index):
        yield (
            f"The answers stray from the model's curve in {counted(len(names), 'item')}: {listing(names, 5)}. "
            "Look at the curves against the data, and try another family or fewer items."
        )


def _pairs(table: pd.DataFrame) -> Found:
    if len(found := table[(table["p_adjusted"] <= _CHANCE) & (table["q3"].abs() >= _CORRELATION)]):
        worst = found.sort_values("q3", key=abs, ascending=False).head(3)
        named = (f"{pair.item} and {pair.other} ({pair.q3:.2f})" for pair in worst.itertuples())
        yield (
            f"Residuals are correlated in {counted(len(found), 'pair')} of items, most in {'; '.join(named)}. "
            "A block in the heat map suggests another trait; a lone pair, items that repeat each other."
        )


def _margins(table: pd.DataFrame) -> Found:
    if (row := table.iloc[0])["p"] <= _CHANCE and row["rmsea"] >= _RMSEA:
        yield (
            f"The model does not reproduce how the items go together: {table.index[0]} is {row['m2']:,.1f} on "
            f"{row['df']:,.0f} degrees of freedom, and RMSEA is {row['rmsea']:.3f}."
        )


def _effects(table: pd.DataFrame) -> Found:
    is_large = (table["skewness"].abs() >= _SKEW) | (table["kurtosis"].abs() >= 2 * _SKEW)
    if len(odd := table.index[(table["p_adjusted"] <= _CHANCE) & is_large]):
        yield f"The random effects on {listing(odd)} are not normal. Look for a missing covariate, or for subgroups."
    if len(shrunk := table.index[table["shrinkage"].between(*_HIGH_SHRINKAGE)]):
        yield f"Subjects' own values of {listing(shrunk)} shrink by over half, so they say little of any one subject."


def _persons(table: pd.DataFrame) -> Found:
    count, size = int(table["flagged"].sum()), int(table["lz"].notna().sum())
    if count > 2.5 * UNUSUAL * size and bdtrc(count - 1, size, UNUSUAL) <= _CHANCE:
        yield (
            f"{count / size:.1%} of the subjects have an unusual pattern of answers, where {UNUSUAL:.0%} is expected. "
            "person_fit() lists them."
        )


def _reliability(table: pd.DataFrame) -> Found:
    if len(low := table["empirical"][table["empirical"] < _LOW_RELIABILITY]):
        values = listing(f"{value:.2f}" + f" for {name}" * (len(table) > 1) for name, value in low.items())
        yield f"The scores' reliability is {values}: too low for decisions about single subjects."


def _counts(table: pd.DataFrame) -> Found:
    totals = table.groupby(["item", "category"], sort=False)["count"].sum()
    if rare := [f"{item} = {category}" for item, category in totals.index[totals < SPARSE]]:
        yield f"Some categories were given fewer than {SPARSE} times in all: {listing(rare, 4)}."


_FINDERS = {
    "total": _total,
    "mean": _by_item,
    "categories": _by_item,
    "percentiles": _by_item,
    "item_fit": _items,
    "q3": _pairs,
    "m2": _margins,
    "person_fit": _persons,
    "shrinkage": _effects,
    "reliability": _reliability,
    "category_counts": _counts,
}
