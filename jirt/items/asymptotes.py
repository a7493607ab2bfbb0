"""Right/wrong items with guessing and slipping: P(y = 1) = c + (d - c) F(intercept + eta) (Birnbaum 1968)."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import DataError, listing
from jirt.items.family import Answers, Constraint, Level, Params, Start, Terms
from jirt.items.graded import Graded
from jirt.items.ordered import FAR
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.intervals import Limits, larger, position, within
from jirt.numerics.links import log_sigmoids


@dataclass(frozen=True)
class ThreePL(Graded):
    """The 2PL with a lower asymptote `c`: the chance of the higher answer by guessing."""

    asymptotes: ClassVar[str] = "c"

    def describe(self, categories: int) -> str:
        return f"{'three' if self.asymptotes == 'c' else 'four'}-parameter ({self.link})"

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        if len(levels) > 2:
            raise DataError(
                f'Item "{item}" has {len(levels)} categories ({listing(levels)}), but {type(self).__name__}() takes '
                "two. Give it jirt.Graded(), or pass stray codes in missing=."
            )
        return [*super().labels(item, levels), *(f"{kind}[{item}]" for kind in self.asymptotes)]

    def start(self, counts: Floats, loading: Floats) -> Start:
        shares = counts / counts.sum(1, keepdims=True)
        lucky = np.minimum(shares / 3, [0.05 * ("d" in self.asymptotes), 0.15])
        slope, intercept = super().start(shares - lucky, loading)
        return Start(slope, np.column_stack([intercept, lucky[:, 1], 1 - lucky[:, 0]])[:, : 1 + len(self.asymptotes)])

    def constraint(self, pinned: Floats, sizes: Ints, limits: Limits) -> Constraint:
        curve = super().constraint(pinned[:, :1], np.ones_like(sizes), limits.each(lambda part: part[:, :1]))
        return _Asymptotes(curve, pinned[:, 1:], limits.lower[:, 1:], limits.upper[:, 1:])

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return _with_first(params, super().report(params[..., :1], slope, offset))

    def from_report(self, reported: AnyArray, slope: AnyArray) -> AnyArray:
        return _with_first(reported, super().from_report(reported[..., :1], slope))

    def directions(self, pinned: Floats) -> Floats:
        return np.where(pinned[:, 1] >= _ceiling(pinned), np.nan, 0.0)

    def landmarks(self, pinned: Floats) -> Floats:
        return super().landmarks(pinned[:, :1])

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        shape, guess, ceiling = (-1, *[1] * (answers.ndim - 1)), params[:, 1], _ceiling(params)
        right, wrong, span = (
            jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -FAR).reshape(shape)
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

    def __call__(self, coordinates: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        columns = [self._curve(coordinates[..., :1], slope, offset)]
        for k in range(self._lower.shape[1]):
            lower = larger(columns[-1], self._lower[:, k, None]) if k else self._lower[:, :1]
            columns.append(within(coordinates[..., k + 1, None], lower, self._upper[:, k, None]))
        return coordinates.__array_namespace__().concatenate(columns, axis=-1)

    def coordinates(self, params: Floats, slope: Floats, offset: Floats) -> Floats:
        lower = self._lower.copy()
        lower[:, 1:] = np.maximum(lower[:, 1:], params[:, 1:-1])
        curve = self._curve.coordinates(params[:, :1], slope, offset)
        return np.concatenate([curve, position(params[:, 1:], lower, self._upper)], axis=1)
