"""The graded response model (Samejima 1969): link P(y > k) = intercept_k + eta = a (trait - b_k)."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import one_of
from jirt.items.bounded import BoundedCuts
from jirt.items.family import Answers, Constraint, Family, Form, Level, Params, Start, Terms
from jirt.items.ordered import FAR, OrderedIntercepts
from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.intervals import Limits
from jirt.numerics.links import log_normal_mass, log_sigmoids

_LOGIT_PER_PROBIT = 1.702


@dataclass(frozen=True)
class Graded(Family):
    """Ordered categories with a slope an item. With two categories this is the 2PL.

    `form="difficulty"` reports cut-offs `b` on the trait's scale; `form="intercept"` reports `intercept` = -a b.
    """

    link: Literal["logit", "probit"] = "logit"
    form: Form = "difficulty"

    def __post_init__(self) -> None:
        one_of("link", self.link, "logit", "probit")
        one_of("form", self.form, "difficulty", "intercept")

    def describe(self, categories: int) -> str:
        return f"{'two-parameter' if categories == 2 else 'graded response'} ({self.link})"

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        kind = "b" if self.form == "difficulty" else "intercept"
        if len(levels) == 2:
            return [f"{kind}[{item}]"]
        return [f"{kind}[{item},{low}|{high}]" for low, high in pairwise(levels)]

    def start(self, counts: Floats, loading: Floats) -> Start:
        # The normal-ogive relations, with the logistic curve standing in for the normal one.
        above = counts[:, :0:-1].cumsum(1)[:, ::-1] / counts.sum(1, keepdims=True)
        noise = np.sqrt(1 - loading**2) * (1.0 if self.link == "logit" else _LOGIT_PER_PROBIT)
        return Start(_LOGIT_PER_PROBIT * loading / noise, np.log(above / (1 - above)) / noise[:, None])

    def constraint(self, pinned: Floats, sizes: Ints, limits: Limits) -> Constraint:
        plain = OrderedIntercepts(pinned, sizes, partial(Graded.from_report, self))
        if not limits.finite.any():
            return plain
        if self.form == "difficulty":
            return BoundedCuts(plain, pinned, sizes, limits, lambda slope: slope)
        lower, upper, gap = limits
        rising = Limits(np.where(gap, lower, -upper), np.where(gap, upper, -lower), gap)
        return BoundedCuts(plain, -pinned, sizes, rising, lambda slope: 1)

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return params + offset if self.form == "intercept" else -(params + offset) / slope

    def from_report(self, reported: AnyArray, slope: AnyArray) -> AnyArray:
        return reported if self.form == "intercept" else -slope * reported

    def in_form(self, form: Form) -> "Graded":
        return replace(self, form=form)

    def directions(self, pinned: Floats) -> Floats:
        later = pinned[:, 1:]
        compared = ~np.isnan(later + np.fmax.accumulate(pinned, axis=1)[:, :-1])
        rising = (~compared | (later > np.fmax.accumulate(pinned, axis=1)[:, :-1])).all(1)
        falling = (~compared | (later < np.fmin.accumulate(pinned, axis=1)[:, :-1])).all(1)
        if self.form == "intercept":
            return np.where(falling, 0.0, np.nan)
        return np.where(rising | falling, 1.0 * rising - falling, np.nan)

    def landmarks(self, pinned: Floats) -> Floats:
        # An intercept is the predictor at trait 0, whatever the slope.
        return pinned[~np.isnan(pinned)] * (self.form == "difficulty")

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        if self.link == "logit" and params.shape[1] == 1:
            intercept = params.reshape(-1, *[1] * (answers.ndim - 1))
            return (jnp.where(answers > 0, intercept, -intercept), jnp.where(answers > 0, 1.0, -1.0))
        edge = jnp.full_like(params[:, :1], FAR)
        upper, lower = jnp.concatenate([edge, params], 1), jnp.concatenate([params, -edge], 1)
        # Categories that an item lacks get probability 1: they are never observed, and stay finite.
        upper = jnp.where(upper > -FAR, upper, FAR)
        columns = [upper, lower] if self.link == "probit" else [upper, lower, jnp.log(-jnp.expm1(lower - upper))]
        index = answers.reshape(len(answers), -1).astype(jnp.int32)
        picked = (jnp.take_along_axis(column, index, 1, mode="promise_in_bounds") for column in columns)
        return tuple(term.reshape(answers.shape) for term in picked)

    def log_density(self, terms: Terms, eta: Array) -> Array:
        if self.link == "probit":
            return log_normal_mass(terms[1] + eta, terms[0] + eta)
        if len(terms) == 2:
            signed_intercept, sign = terms
            return log_sigmoids(signed_intercept + sign * eta)
        # sigmoid(u) - sigmoid(l) = sigmoid(u) sigmoid(-l) (1 - exp(l - u)), with nothing left to cancel.
        upper, lower, log_gap = terms
        return log_sigmoids(upper + eta, -(lower + eta)) + log_gap

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        noisy = eta + (random.logistic if self.link == "logit" else random.normal)(size=eta.shape)
        answers = np.zeros(eta.shape, np.int16)
        for intercept in params.T:
            answers += noisy > -intercept[:, None]
        return answers


@dataclass(frozen=True)
class Rasch(Graded):
    """`Graded` with every slope fixed at 1, which frees the trait's SD."""

    @property
    def fixed_slope(self) -> float:
        return 1.0

    def describe(self, categories: int) -> str:
        return f"{'Rasch' if categories == 2 else 'graded response with slopes of 1'} ({self.link})"
