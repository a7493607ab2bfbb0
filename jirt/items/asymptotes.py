"""Right/wrong items with guessing and slipping: P(y = 1) = c + (d - c) F(intercept + eta) (Birnbaum 1968)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.items.family import (
    FAR,
    Answers,
    Constraint,
    ItemParameter,
    Level,
    Line,
    Params,
    Room,
    Start,
    Tally,
    Terms,
    by_item,
)
from jirt.items.graded import Graded
from jirt.items.support import Categories
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.intervals import larger, position, within
from jirt.numerics.links import log_sigmoids

_NO_LUCK = "The data show no guessing or slipping there; a prior would help."
_ASYMPTOTES = {
    "c": ItemParameter(0.15, lower=0, upper=1, weak=lambda dist, unit: dist.Beta(2.0, 8.0), at_limit=_NO_LUCK),
    "d": ItemParameter(0.95, lower=0, upper=1, weak=lambda dist, unit: dist.Beta(8.0, 2.0), at_limit=_NO_LUCK),
}


@dataclass(frozen=True)
class ThreePL(Graded):
    """The 2PL with a lower asymptote `c`: the chance of the higher answer by guessing."""

    asymptotes: ClassVar[str] = "c"

    @property
    def support(self) -> Categories:
        return Categories(2)

    @property
    def kinds(self) -> Mapping[str, ItemParameter]:
        return {**super().kinds, **{kind: _ASYMPTOTES[kind] for kind in self.asymptotes}}

    @property
    def formula(self) -> str:
        top = "d" if "d" in self.asymptotes else "1"
        return f"P(higher answer) = c + ({top} − c) × p, where {self.link} p = {self._line.replace('[k]', '')}"

    def describe(self, categories: int) -> str:
        return f"{'three' if self.asymptotes == 'c' else 'four'}-parameter ({self.link})"

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        return [*super().labels(item, levels), *(f"{kind}[{item}]" for kind in self.asymptotes)]

    def start(self, tally: Tally, loading: Floats) -> Start:
        shares = tally.counts / tally.counts.sum(1, keepdims=True)
        lucky = np.minimum(shares / 3, [0.05 * ("d" in self.asymptotes), 0.15])
        slope, intercept = super().start(tally._replace(counts=shares - lucky), loading)
        return Start(slope, np.column_stack([intercept, lucky[:, 1], 1 - lucky[:, 0]])[:, : 1 + len(self.asymptotes)])

    def constraint(self, room: Room) -> Constraint:
        pinned, limits, sizes = room[:3]
        first = Room(pinned[:, :1], limits.each(lambda part: part[:, :1]), np.ones_like(sizes), *room[3:])
        return _Asymptotes(super().constraint(first), pinned[:, 1:], limits.lower[:, 1:], limits.upper[:, 1:])

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return _with_first(params, super().report(params[..., :1], slope, offset))

    def from_report(self, reported: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return _with_first(reported, super().from_report(reported[..., :1], slope, offset))

    def directions(self, pinned: Floats) -> Floats:
        return np.where(pinned[:, 1] >= _ceiling(pinned), np.nan, 0.0)

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        guess, ceiling = params[:, 1], _ceiling(params)
        right, wrong, span = (
            by_item(jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -FAR), answers)
            for p in (guess, 1 - ceiling, ceiling - guess)
        )
        floor = jnp.where(answers > 0, right, wrong)
        return (*super().at_answers(params[:, :1], answers), floor, jnp.broadcast_to(span, floor.shape))

    def log_density(self, terms: Terms, eta: Array) -> Array:
        by_trait = super().log_density(terms[:-2], eta) + terms[-1]
        return by_trait - log_sigmoids(by_trait - terms[-2])  # log(exp(by_trait) + the answer's floor)

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        luck = random.random(eta.shape)
        knows = super().draw(params[:, :1], eta, random)
        return np.where(luck < params[:, 1:2], 1, np.where(luck > _ceiling(params)[:, None], 0, knows))


@dataclass(frozen=True)
class FourPL(ThreePL):
    """`ThreePL` with an upper asymptote `d`, below 1 when even the ablest slip."""

    asymptotes: ClassVar[str] = "cd"


def _ceiling(params: AnyArray) -> AnyArray:
    return params[:, 2] if params.shape[1] > 2 else params.__array_namespace__().ones_like(params[:, 1])


def _with_first(columns: AnyArray, first: AnyArray) -> AnyArray:
    return first.__array_namespace__().concatenate([first, columns[..., 1:]], axis=-1)


class _Asymptotes(Constraint):
    """Keeps c below d."""

    def __init__(self, curve: Constraint, pinned: Floats, lower: Floats, upper: Floats) -> None:
        self._curve, is_free = curve, np.isnan(pinned)
        self._lower = np.where(is_free, lower, pinned)
        self._upper = np.minimum.accumulate(np.where(is_free, upper, pinned)[:, ::-1], axis=1)[:, ::-1]
        self.free = np.concatenate([curve.free, is_free], axis=1)

    def __call__(self, coordinates: AnyArray, line: Line) -> AnyArray:
        columns = [self._curve(coordinates[..., :1], line)]
        for k in range(self._lower.shape[1]):
            lower = larger(columns[-1], self._lower[:, k, None]) if k else self._lower[:, :1]
            columns.append(within(coordinates[..., k + 1, None], lower, self._upper[:, k, None]))
        return coordinates.__array_namespace__().concatenate(columns, axis=-1)

    def coordinates(self, params: Floats, line: Line) -> Floats:
        lower = self._lower.copy()
        lower[:, 1:] = np.maximum(lower[:, 1:], params[:, 1:-1])
        curve = self._curve.coordinates(params[:, :1], line)
        return np.concatenate([curve, position(params[:, 1:], lower, self._upper)], axis=1)
