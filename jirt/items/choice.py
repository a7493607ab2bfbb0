"""Categories whose odds are log-linear in the predictor: P(y = k) is proportional to exp(intercept_k + score_k eta)."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jirt.errors import one_of, true_or_false
from jirt.items.family import (
    FAR,
    LOGIT_PER_PROBIT,
    Answers,
    Constraint,
    Family,
    Form,
    ItemParameter,
    Level,
    Params,
    Room,
    Start,
    Stepped,
    Tally,
    Terms,
    by_item,
    picked,
)
from jirt.items.separate import Separate
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints

_LOCATION = ItemParameter(role="location")


class _Choice(Family):
    @property
    def noise(self) -> float:
        return LOGIT_PER_PROBIT

    @abstractmethod
    def _lines(self, params: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Intercepts and scores, [item, category]. Both are 0 for the first; absent categories have -FAR and 0."""

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        tables = self._lines(params)
        columns = (by_item(column, answers) for table in tables for column in table.T[1:])
        return (*(picked(table, answers) for table in tables), *columns)

    def log_density(self, terms: Terms, eta: Array) -> Array:
        intercept, score, *columns = terms
        logits = [c + s * eta for c, s in zip(columns[: len(columns) // 2], columns[len(columns) // 2 :], strict=True)]
        top = lax.stop_gradient(functools.reduce(jnp.maximum, logits, jnp.zeros(())))
        return intercept + score * eta - top - jnp.log(sum((jnp.exp(x - top) for x in logits), jnp.exp(-top)))

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        best, answers = np.full(eta.shape, -np.inf), np.zeros(eta.shape, np.int16)
        for k, (intercept, score) in enumerate(
            zip(*(table.T[..., None] for table in self._lines(params)), strict=True)
        ):
            utility = intercept + score * eta + random.gumbel(size=eta.shape)
            answers[utility > best], best = k, np.maximum(utility, best)
        return answers


def _discriminant(tally: Tally, loading: Floats) -> tuple[Floats, Floats, Bools]:
    """The slope for each step and each category's intercept if the trait were normal within categories, with means in
    line; and which categories exist.
    """
    (mean, sd), correlation = tally.moments(), 0.9 * loading
    means = (correlation / sd)[:, None] * (tally.answers - mean[:, None])
    intercepts = np.log(tally.counts) - means**2 / (2 * (1 - correlation**2))[:, None]
    return correlation / (sd * (1 - correlation**2)), intercepts - intercepts[:, :1], tally.counts > 1e-6


@dataclass(frozen=True)
class PartialCredit(Stepped, _Choice):
    """The generalised partial credit model (Muraki 1992): log P(y = k) / P(y = k - 1) = a (trait - b_k).

    `equal_slopes` fixes every slope at 1 (Masters 1982), which frees the trait's SD. The steps need not be in order.
    """

    _: KW_ONLY
    equal_slopes: bool = False
    form: Form = "difficulty"

    def __post_init__(self) -> None:
        true_or_false("equal_slopes", self.equal_slopes)
        one_of("form", self.form, "difficulty", "intercept")

    @property
    def _form(self) -> Form:
        return self.form

    @property
    def fixed_slope(self) -> float | None:
        return 1.0 if self.equal_slopes else None

    @property
    def kinds(self) -> Mapping[str, ItemParameter]:
        return {self._kind: _LOCATION}

    def curve(self, categories: int) -> str:
        return "Graded (logit)" if categories == 2 else "PartialCredit"

    @property
    def formula(self) -> str:
        return f"log P(y = k) / P(y = k − 1) = {self._line}"

    def describe(self, categories: int) -> str:
        return "partial credit with slopes of 1" if self.equal_slopes else "generalised partial credit"

    def start(self, tally: Tally, loading: Floats) -> Start:
        slope, intercepts, exists = _discriminant(tally, loading)
        return Start(slope, np.where(exists[:, 1:], np.diff(intercepts), -FAR))

    def constraint(self, room: Room) -> Constraint:
        return Separate(self, room)

    def in_form(self, form: Form) -> "PartialCredit":
        return replace(self, form=form)

    def _lines(self, params: AnyArray) -> tuple[AnyArray, AnyArray]:
        xp = params.__array_namespace__()
        intercepts = xp.cumsum(xp.pad(params, ((0, 0), (1, 0))), axis=1)
        return intercepts, xp.broadcast_to(xp.arange(float(intercepts.shape[1])), intercepts.shape)


@dataclass(frozen=True)
class Nominal(_Choice):
    """Unordered categories (Bock 1972): log P(y = k) / P(y = first) = intercept_k + slope_k trait.

    The last category's slope is the item's `a`. On several traits each other category has a `score`, which multiplies
    all the item's slopes.
    """

    # An item's parameters are the last category's intercept, then a score and an intercept for each in the middle.
    scored: bool = field(default=False, kw_only=True, repr=False)

    @property
    def is_ordered(self) -> bool:
        return False

    @property
    def kinds(self) -> Mapping[str, ItemParameter]:
        other = {"score": ItemParameter(0.5)} if self.scored else {"slope": ItemParameter(role="slope")}
        return {"intercept": _LOCATION, **other}

    @property
    def formula(self) -> str:
        line = "score[k] × (a × trait)" if self.scored else "slope[k] × trait"
        return f"log P(y = k) / P(y = first) = intercept[k] + {line}"

    def describe(self, categories: int) -> str:
        return "nominal"

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        first, *middle, last = levels
        kinds = list(self.kinds)[::-1]
        return [f"intercept[{item},{first}|{last}]", *(f"{kind}[{item},{first}|{k}]" for k in middle for kind in kinds)]

    def start(self, tally: Tally, loading: Floats) -> Start:
        slope, intercepts, exists = _discriminant(tally, loading)
        last = exists.sum(1, keepdims=True) - 1
        middle = np.stack([tally.answers / last, intercepts], -1)[:, 1:-1]
        middle = np.where(exists[:, 2:, None], middle, -FAR).reshape(len(slope), -1)
        return Start(slope * last[:, 0], np.hstack([np.take_along_axis(intercepts, last, 1), middle]))

    def constraint(self, room: Room) -> Constraint:
        return Separate(self, room, _is_score(room.pinned) & (not self.scored))

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        xp = params.__array_namespace__()
        return xp.where(_is_score(params), params * (1 if self.scored else slope), params + _scores(params) * offset)

    def from_report(self, reported: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        xp = reported.__array_namespace__()
        scores = reported if self.scored else reported / slope
        return xp.where(_is_score(reported), scores, reported - _scores(scores) * offset)

    def crossed(self) -> "Nominal":
        return replace(self, scored=True)

    def _lines(self, params: AnyArray) -> tuple[AnyArray, AnyArray]:
        xp = params.__array_namespace__()
        intercepts = xp.pad(params[:, 2::2], ((0, 0), (0, 1)), constant_values=-FAR)
        absent = intercepts <= -FAR
        is_last = absent & (xp.cumsum(absent, axis=1) == 1)
        scores = xp.where(absent, 1.0 * is_last, xp.pad(params[:, 1::2], ((0, 0), (0, 1))))
        return xp.pad(xp.where(is_last, params[:, :1], intercepts), ((0, 0), (1, 0))), xp.pad(scores, ((0, 0), (1, 0)))


def _is_score(params: AnyArray) -> Bools:
    return (np.arange(params.shape[-1]) % 2 == 1).reshape(*[1] * (params.ndim - 1), -1)


def _scores(params: AnyArray) -> AnyArray:
    """In the place of each intercept, its category's score."""
    xp = params.__array_namespace__()
    return xp.concatenate([xp.ones_like(params[..., :1]), params[..., :-1]], axis=-1)
