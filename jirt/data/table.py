"""Answers as jirt holds them: a row a visit, in the order of the input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.coding import Level, some_rows
from jirt.data.correlations import mid_ranks, pairwise
from jirt.data.doses import Doses, Dosing
from jirt.data.entries import Codes, Entries, given, n_given
from jirt.data.heat_map import Correlations
from jirt.data.names import Names, columns_of, matching, row_name, spelling
from jirt.data.recipe import Recipe
from jirt.errors import DataError, counted, listing, suggestion
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints


class InputRows(NamedTuple):
    """Where each answer stands in the user's table."""

    labels: "pd.Index[Any]"
    places: Codes | None  # [item, visit]; None if a row is a visit

    def name(self, item: int, visit: int) -> str:
        return row_name(self.labels, visit if self.places is None else self.places[item, visit])


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Made by `jirt.read` or `jirt.simulate`."""

    items: tuple[str, ...]
    levels: tuple[tuple[Level, ...], ...]  # each item's categories in the user's codes, from low to high
    codes: Codes  # [item, visit]: places in `levels`
    visits: pd.DataFrame  # the id, time and covariate columns
    id: tuple[str, ...]
    time: str | None
    subject: Ints  # [visit]: subjects are numbered as they first appear
    reference: Mapping[str, Any] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)  # why a column of the input is no covariate
    missing: tuple[Level, ...] = ()  # values that no covariate may have
    true_traits: pd.DataFrame | None = None
    true_effects: pd.DataFrame | None = None
    input_rows: InputRows | None = None  # of a long table
    reverse: tuple[str, ...] = ()  # as `read` was told; `levels` shows it too, given two of them
    dosing: Dosing | str | None = None  # the doses, or why the table's cannot be used
    regimens: tuple[Doses, ...] = ()  # as `read` was told
    weights: Floats | None = None  # [subject]
    is_sampled: bool = False  # whether they are sampling weights, and not counts
    declared: frozenset[str] = frozenset()  # the items whose categories the user listed
    notes: tuple[str, ...] = ()  # what reading took for granted
    recipe: Recipe = field(default_factory=Recipe)  # the options that hold for later tables too
    is_shared: bool = False  # whether every host has the same, so that they can fit it together

    @property
    def n_subjects(self) -> int:
        return int(self.subject.max(initial=-1)) + 1

    @property
    def n_answers(self) -> int:
        return n_given(self.codes)

    @property
    def times(self) -> Floats:
        return np.zeros(len(self.subject)) if self.time is None else self.visits[self.time].to_numpy(float)

    @property
    def visit_weights(self) -> Floats | None:
        return None if self.weights is None else self.weights[self.subject]

    @property
    def date(self) -> str | None:
        """The column of dates that the times came from."""
        return str(self.recipe.time) if self.recipe.date_format and self.recipe.time in self.visits else None

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.id, *filter(None, (self.date, self.time))]))

    def visit_keys(self) -> pd.DataFrame:
        """The id and time columns, a row a visit."""
        return columns_of(self.visits, self.key_columns)

    def subject_keys(self) -> pd.DataFrame:
        """The id columns, a row a subject. Without any, subjects keep the index of their rows."""
        keys = self.visits[list(self.id)].iloc[np.unique(self.subject, return_index=True)[1]]
        return keys.reset_index(drop=True) if self.id else keys

    def subject_name(self, subject: int) -> str:
        visit = int(np.argmax(self.subject == subject))
        return "/".join(str(self.visits[name].iloc[visit]) for name in self.id) or f"in row {visit + 1}"

    def rows_with(self, item: int, place: int) -> str:
        """How many rows of the input have this one of an item's levels, and the first."""
        visits = np.flatnonzero(self.codes[item] == place)
        return some_rows(len(visits), self.row_of(item, int(visits[0])))

    def row_of(self, item: int, visit: int) -> str:
        return (self.input_rows or InputRows(self.visits.index, None)).name(item, visit)

    @cached_property
    def typical_visits(self) -> Ints | slice:
        """All of them; or with weights, an even sample in which each occurs as often as its weight says."""
        if (weights := self.visit_weights) is None:
            return slice(None)
        ends, count = weights.cumsum(), max(len(self.subject), 5000)
        return np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)

    def item_counts(self, item: int, weights: Floats | None = None) -> AnyArray:
        """How often each of its levels was given."""
        if isinstance(self.codes, Entries):
            visits, codes = given(self.codes, item)
            return np.bincount(codes, None if weights is None else weights[visits], len(self.levels[item]))
        return np.bincount(self.codes[item].astype(np.intp) + 1, weights, len(self.levels[item]) + 1)[1:]

    def level_values(self, item: int) -> Floats:
        """Its levels as numbers; NaN for text. A measurement can have millions, so they are converted once."""
        if item not in self._level_values:
            levels = self.levels[item]
            has_text = str in set(map(type, levels))
            self._level_values[item] = np.array(
                [np.nan if type(one) is str else one for one in levels] if has_text else levels, float
            )
        return self._level_values[item]

    @cached_property
    def _level_values(self) -> dict[int, Floats]:
        return {}

    def covariate(self, name: str) -> "pd.Series[Any]":
        if (header := spelling(name, self.visits.columns)) is not None:
            column = self.visits[header]
            if self.missing and (absent := column.isin([*self.missing, *map(str, self.missing)]).to_numpy()).any():
                raise DataError(
                    f'The covariate "{name}" has the missing code {column[absent].iloc[0]} in '
                    f"{counted(absent.sum(), 'row')} (first: {row_name(column.index, int(absent.argmax()))}). Fill "
                    "them in, or leave those subjects out. If it is a real value here, give missing= as a dict by item."
                )
            return column
        if name in self.items:
            raise DataError(
                f'"{name}" was read as an item, so it is no covariate. Leave it out with items= or exclude=.'
            )
        reason = self.unusable.get(name, suggestion(name, self.visits.columns, "columns beside the items"))
        reason += " x.concentration needs an ODE with kinetics=." * (name == "concentration")
        raise DataError(f'The model uses "{name}", but the data have no such covariate. {reason}')

    def reference_of(self, name: str) -> Any:
        """The level that the user named as a factor's reference, if any."""
        return self.reference.get(spelling(name, self.reference) or "")

    def to_frame(self) -> pd.DataFrame:
        """A wide table in the user's codes, a row a visit."""
        answers = {
            item: pd.Series(levels).convert_dtypes().array.take(codes.astype(np.intp), allow_fill=True)
            for item, levels, codes in zip(self.items, self.levels, np.asarray(self.codes), strict=True)
        }
        return pd.concat([self.visits, pd.DataFrame(answers, index=self.visits.index)], axis=1)

    def doses(self) -> pd.DataFrame:
        """A row a dose. `first` says whether it comes before a visit at the same time."""
        if isinstance(self.dosing, str):
            raise DataError(self.dosing)
        if self.dosing is None:
            return pd.DataFrame(columns=[*self.id, *Dosing._fields[1:]])
        table = pd.DataFrame(self.dosing._asdict()).sort_values(["subject", "time"], ignore_index=True)
        keys = self.subject_keys().iloc[table.pop("subject")].reset_index(drop=True)
        return pd.concat([keys, table.assign(compartment=table["compartment"] + 1)], axis=1)

    def counts(self) -> pd.DataFrame:
        """How often each item got each of its categories, with any weights."""
        weights = self.visit_weights
        rows = [
            (item, level, count)
            for j, item in enumerate(self.items)
            for level, count in zip(self.levels[j], self.item_counts(j, weights).tolist(), strict=True)
        ]
        return pd.DataFrame(rows, columns=["item", "category", "count"])

    def correlations(self, items: Names | None = None) -> Correlations:
        """Rank correlations between items, each pair over the visits that have both. `.plot()` draws a heat map."""
        names = list(self.items) if items is None else matching(items, self.items, "items")
        if not names:
            raise DataError("There are no items to correlate. Check items=.")
        rows = pd.Index(self.items).get_indexer(pd.Index(names))
        weights = self.visit_weights
        ranks = [mid_ranks(self.item_counts(j, weights)) for j in rows.tolist()]
        matrix = pairwise(np.asarray(self.codes[rows]), ranks, weights)[0]
        return Correlations(matrix, pd.Index(names, name="item"), pd.Index(names))

    def subset(self, ids: Iterable[Any]) -> "Data":
        """These subjects alone. Ids are tuples if there are several id columns, and row labels if there is none."""
        keys = self.subject_keys()
        index = keys.set_index(list(self.id)).index if self.id else keys.index
        wanted = list(ids)
        if absent := [name for name in wanted if name not in index]:
            raise DataError(
                f"No subject has the id {listing(map(repr, absent))}. The ids are {listing(map(repr, index))}."
            )
        if not wanted:
            raise DataError("No ids were given. A subset needs at least one subject.")
        own = self.of_subjects(index.isin(wanted))
        return (
            replace(own, weights=own.weights / own.weights.mean())
            if own.is_sampled and own.weights is not None
            else own
        )

    def of_subjects(self, subjects: Bools) -> "Data":
        rows = subjects[self.subject]
        origin, places = self.input_rows, np.where(subjects, subjects.cumsum() - 1, -1)
        return replace(
            self,
            input_rows=None
            if origin is None or origin.places is None
            else origin._replace(places=origin.places[:, rows]),
            codes=self.codes[:, rows],
            is_shared=False,
            visits=self.visits[rows],
            subject=places[self.subject[rows]],
            weights=None if self.weights is None else self.weights[subjects],
            dosing=self.dosing.of(places) if isinstance(self.dosing, Dosing) else self.dosing,
            true_traits=None if self.true_traits is None else self.true_traits[rows],
            true_effects=None if self.true_effects is None else self.true_effects[subjects],
        )

    def __repr__(self) -> str:
        sizes = [(self.n_subjects, "subject"), (len(self.subject), "visit"), (self.n_answers, "answer")]
        said = ", ".join(counted(*size) for size in sizes)
        items = f"{counted(len(self.items), 'item')} ({listing(self.items, 4)})"
        return "\n".join([f"<jirt.Data: {said} to {items}{', weighted' * (self.weights is not None)}>", *self.notes])


def require_data(data: object) -> None:
    if not isinstance(data, Data):
        raise DataError(f"Expected data from jirt.read(...), not a {type(data).__name__}. Pass the table through it.")


def require_subjects(data: Data, instead: str = "a table of subjects") -> None:
    if not len(data.subject):
        raise DataError(f"This result was saved without its subjects. Pass {instead}, or save it with data=True.")


def one_value_each(column: "pd.Series[Any]", group: Ints) -> tuple["pd.Series[Any]", int | None]:
    """Each group's value, which any of its rows may give, and the first row that contradicts it."""
    if (group == np.arange(len(group))).all():
        return column, None
    codes = pd.factorize(column.array)[0]
    source = np.empty(group.max() + 1, np.intp)
    source[group] = np.arange(len(group))
    given = np.flatnonzero(codes >= 0)[::-1]
    source[group[given]] = given
    conflicts = np.flatnonzero((codes >= 0) & (codes != codes[source][group]))
    return column.iloc[source], int(conflicts[0]) if len(conflicts) else None
