"""What every result offers, whether it holds one set of parameters or many."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jirt.analysis.curves import Beliefs, Cut, Kind, curve_table, trait_moments
from jirt.analysis.predict import Request
from jirt.checks.case import FEW_CATEGORIES
from jirt.data.again import read_like
from jirt.data.coding import Levels
from jirt.data.names import matching
from jirt.data.table import Data, require_subjects
from jirt.errors import ModelError, listing, one_of, true_or_false
from jirt.items.family import Form
from jirt.model.categories import is_falling
from jirt.model.given import Given, coding_attrs
from jirt.model.prior import Prior
from jirt.model.problem import Problem
from jirt.model.space import Space
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.present import words
from jirt.present.course_plots import Courses
from jirt.present.curve_plots import Curves
from jirt.present.page import Page
from jirt.results.predictions import predicted
from jirt.storage import archive
from jirt.storage.outline import outline_record
from jirt.storage.problems import by_slot, problem_record, recorded_problem
from jirt.version import __version__

Kept = dict[str, Any]
Items = str | Sequence[str] | None
Derivation = Callable[["pd.Series[float]"], Any]


class Result(ABC):
    """Curves take `items` (names or patterns; by default all), the `traits` to evaluate at, the `level` of the
    pointwise band, and `truth`: parameters by label whose curves to add. With several traits, curves run
    `along` each in turn for the items that load on it, or along the one named, with the others at their means.
    """

    def __init__(self, problem: Problem, space: Space, prior: Prior | None) -> None:
        self._problem, self._labels, self._space, self._prior = problem, problem.labels, space, prior
        self.model, self._estimated = problem.model, space.estimated
        self.n_subjects: int = problem.n_subjects
        self.n_answers: int = problem.n_answers

    @property
    def data(self) -> Data:
        return self._own_problem.data

    @property
    def n_parameters(self) -> int:
        return int(self._estimated.sum())

    @property
    @abstractmethod
    def _values(self) -> Floats:
        """By slot, the estimates or the means of the draws."""

    @property
    @abstractmethod
    def _beliefs(self) -> Beliefs: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @abstractmethod
    def _page(self) -> Page: ...

    @property
    def params(self) -> "pd.Series[float]":
        """Every parameter by label, with fixed ones and networks' weights: estimates, or the means of the draws."""
        return self._series(self._values)

    @property
    def item_params(self) -> "pd.Series[float]":
        return self.params[self._labels.every < self._labels.edge]

    def read(self, source: Any, **options: Any) -> Data:
        """Another table, read as this result's own was and with its categories. `options` are those of `jirt.read`."""
        return read_like(source, self._problem.data, self._levels, self._labels.structure.path.uses_time, options)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> None:
        """Write one file for `jirt.load`. It holds no subject's rows unless `data` is true."""
        true_or_false("data", data)
        archive.write(Path(path).expanduser(), self._record(data))

    def _record(self, data: bool) -> Kept:
        result, kind = self._kept(), type(self).__name__
        record = problem_record(self._own_problem if data else self._problem, result, data)
        return {"jirt": __version__, "kind": kind, **record, "result": result}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds what `save` would, with any subjects."""
        record = self._record(data=bool(len(self._problem.data.subject)))
        return self._unpickled, (archive.packed(record), [self.model] * bool(record["model"]["code"]))

    @classmethod
    def _unpickled(cls, raw: bytes, code: list[Any]) -> Self:
        return cls._recorded(archive.unpacked(raw, Path("a pickle")), code, {}, "a pickle")

    @classmethod
    def _recorded(cls, record: Kept, code: Sequence[Any], named: Mapping[str, Any], origin: str) -> Self:
        problem, slots = recorded_problem(record, code, named, origin)
        return cls._restored(problem, record["result"] | {"slots": slots})

    def icc(
        self,
        items: Items = None,
        *,
        kind: Literal["category", "cumulative", "mean"] | None = None,
        along: str | None = None,
        traits: Any = None,
        level: float = 0.95,
        truth: Any = None,
    ) -> Curves:
        """Item characteristic curves: the probability of each category, or of at least that category, or the mean
        answer. The default is the first, unless some item has a wide range of answers.
        """
        categories = self._labels.categories[self._chosen_items(items)]
        kind = kind or ("category" if ((categories > 0) & (categories <= FEW_CATEGORIES)).all() else "mean")
        if one_of("kind", kind, "category", "cumulative", "mean") != "mean" and not categories.all():
            names = listing(self._labels.items[j] for j in self._chosen_items(items)[categories == 0])
            raise ModelError(f'Counts and measurements have no categories: {names}. Use kind="mean", or other items.')
        return self._curves(kind, items, along, traits, level, truth)

    def tcc(
        self,
        items: Items = None,
        *,
        along: str | None = None,
        traits: Any = None,
        level: float = 0.95,
        truth: Any = None,
    ) -> Curves:
        """The test characteristic curve: the expected total score, in the data's own codes."""
        return self._curves("score", items, along, traits, level, truth)

    def information(
        self,
        items: Items = None,
        *,
        kind: Literal["test", "item", "sem"] = "test",
        along: str | None = None,
        traits: Any = None,
        level: float = 0.95,
        truth: Any = None,
    ) -> Curves:
        """Fisher information about the trait at one visit: the test's, each item's, or the standard error of
        measurement, which is the test's to the power -1/2.
        """
        return self._curves(one_of("kind", kind, "test", "item", "sem"), items, along, traits, level, truth)

    def predict(
        self,
        design: Any = None,
        *,
        kind: Literal["typical", "population", "individual"] | None = None,
        scale: Literal["trait", "item", "total"] = "trait",
        items: Items = None,
        by: str | Sequence[str] | None = None,
        data: Any = None,
        doses: Any = None,
        interval: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
    ) -> Courses:
        """The course of the trait, of each item's mean answer, or of the total score.

        Args:
            design: a table with the data's time column and covariates, for a result in each row; or times, at which
                the data's own subjects are taken.
            kind: "typical" (the default) has no random effects, "population" averages over them, and "individual" is
                given each subject's answers.
            by: columns within whose values the subjects are averaged. At bare times they are all averaged by default.
            data: other subjects' visits so far, to forecast from. It implies "individual".
            doses: in place of the data's.
            interval: for the course, or for what will be seen at a new visit.
        """
        kind = one_of(
            "kind", kind or ("typical" if data is None else "individual"), "typical", "population", "individual"
        )
        if one_of("scale", scale, "trait", "item", "total") == "trait" and items is not None:
            raise ModelError('items= needs scale="item" or scale="total".')
        is_observed = one_of("interval", interval, "confidence", "prediction") == "prediction"
        request = Request(kind, scale, self._chosen_items(items), is_observed, tails(level))
        data = None if data is None else self._as_data(data)
        return predicted(self._problem, self._beliefs, request, design, data, by, doses)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _chosen_items(self, items: Items) -> Ints:
        names = self._labels.items
        if not (wanted := set(names if items is None else matching(items, names, "items"))):
            raise ModelError("items= is empty. Name at least one item, or leave it out for all.")
        return np.array([j for j, name in enumerate(names) if name in wanted])

    def _curves(self, kind: Kind, items: Items, along: str | None, traits: Any, level: float, truth: Any) -> Curves:
        problem, labels, names = self._problem, self._labels, self._labels.items
        band, chosen, parts = tails(level), self._chosen_items(items), []
        if along is not None and along not in labels.traits:
            known = f"The traits are {listing(labels.traits, 12)}." if labels.traits else "Leave it out for one trait."
            raise ModelError(f"along={along!r} is not a trait. {known}")
        true = None if truth is None else problem.values_at(Given(truth, "truth"), "truth")
        means, sds = self._trait_moments
        for trait in range(len(means)) if along is None else [labels.traits.index(along)]:
            own = means[trait] + sds[trait] * np.linspace(-4, 4, 81) if traits is None else _points(traits)
            cut = Cut(trait, np.where(np.arange(len(means))[:, None] == trait, own, means[:, None]))
            if len(loading := chosen[labels.loads[chosen, trait]]):
                parts.append(curve_table(problem, kind, loading, cut, self._beliefs, band, true))
        if not parts:
            raise ModelError(f'None of these items loads on "{along}". Choose others, or leave along= out.')
        table = Curves(pd.concat(parts, ignore_index=True))
        if kind == "cumulative":
            table.attrs["reversed"] = [names[j] for j in chosen if is_falling(labels.levels[j])]
        return table

    @property
    def _typical(self) -> Floats:
        return self._values

    @cached_property
    def _trait_moments(self) -> tuple[Floats, Floats]:
        return trait_moments(self._problem, self._typical)

    @cached_property
    def _levels(self) -> dict[str, Levels]:
        return {item: kept.levels for item, kept in self._problem.encoding.learnt.items.items()}

    @property
    def _own_problem(self) -> Problem:
        require_subjects(self._problem.data)
        return self._problem

    def _as_data(self, source: Any) -> Data:
        return source if isinstance(source, Data) else self.read(source)

    @cached_property
    def _coding(self) -> dict[Any, Any]:
        return coding_attrs(self._labels.items, self._labels.levels, self._labels.families)

    @cached_property
    def _outline(self) -> Kept:
        return outline_record(self._problem)

    def _kept(self) -> Kept:
        """All that is saved beside the model and its coding. Arrays are by label."""
        every = self._labels.every
        return {
            "params": self._values[every],
            "estimated": self._estimated[every],
            "n_subjects": self.n_subjects,
            "n_answers": self.n_answers,
            "facts": self._facts,
            "trait_moments": self._trait_moments,
            "outline": self._outline,
        }

    @classmethod
    def _restored(cls, problem: Problem, kept: Kept) -> Self:
        """A result with no estimator behind it: what would be computed from one when needed is there already."""
        result = cls.__new__(cls)
        result._problem, result._labels, result.model = problem, problem.labels, problem.model
        result._restore(kept)
        return result

    def _restore(self, kept: Kept) -> None:
        self.n_subjects, self.n_answers = kept["n_subjects"], kept["n_answers"]
        self._estimated = self._by_slot(kept, kept["estimated"])
        vars(self).update(
            _values=self._by_slot(kept, kept["params"]),
            _facts=list(map(tuple, kept["facts"])),
            _trait_moments=tuple(kept["trait_moments"]),
            _outline=kept["outline"],
        )

    def _by_slot(self, kept: Kept, array: AnyArray, axis: int = -1) -> AnyArray:
        return by_slot(self._labels, kept["slots"], array, axis)

    def _series(self, values: Floats) -> "pd.Series[float]":
        index = pd.Index(self._labels.slots, name="parameter")
        params = pd.Series(values[self._labels.every], index, name="estimate")
        params.attrs = self._coding
        return params

    def _index(self, form: Form | None = None) -> "pd.Index[str]":
        names = self._labels.names if form is None else self._labels.names_in(form)
        return pd.Index([names[slot] for slot in self._labels.shown], name="parameter")

    def _in_form(self, form: Form | None) -> Callable[[AnyArray], AnyArray]:
        """The change to the items' rows."""
        if form is None:
            return lambda rows: rows
        one_of("form", form, "difficulty", "intercept")
        return lambda rows: self._labels.converted(rows, form)

    def _derived(self, function: Derivation, points: Floats) -> pd.DataFrame:
        """The function of each row of values by slot: a column for each thing that it returns."""
        index, rows = self._index(), []
        for values in points[:, self._labels.shown]:
            result = function(pd.Series(values, index))
            if isinstance(result, Mapping | pd.Series):
                rows.append({str(name): float(value) for name, value in result.items()})
            elif isinstance(result, Real) or getattr(result, "shape", None) == ():
                rows.append({"value": float(result)})
            else:
                raise ModelError(f"The function must return a number, or a dict or Series of them, not {result!r}.")
        return pd.DataFrame(rows).rename_axis(columns="quantity")

    @cached_property
    def _facts(self) -> list[tuple[str, str]]:
        problem = self._problem
        return [
            ("Data", words.sizes(problem)),
            ("Items", words.items(problem)),
            ("Traits" if problem.labels.traits else "Trait", words.trait(problem)),
            ("Fixed", words.constraints(problem, self._space)),
            ("Priors", words.priors(self._prior, weak=False)),
            ("Weak priors", words.priors(self._prior, weak=True)),
            *self._method_facts(),
        ]

    def _method_facts(self) -> list[tuple[str, str]]:
        return []


def tails(level: float) -> tuple[float, float]:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ModelError(f"level={level} must lie between 0 and 1, as in 0.95.")
    return (1 - level) / 2, (1 + level) / 2


def _points(traits: Any) -> Floats:
    points = pd.to_numeric(np.ravel(traits), errors="coerce").astype(float)
    if not (len(points) and np.isfinite(points).all()):
        raise ModelError(f"traits must be one or more finite numbers, as in numpy.linspace(-3, 3, 61); not {traits!r}.")
    return points
