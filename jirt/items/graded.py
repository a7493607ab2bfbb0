"""The graded response model (Samejima 1969): link P(y > k) = intercept_k + eta = a (trait - b_k)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import one_of
from jirt.items.confined import ConfinedCuts
from jirt.items.family import (
    FAR,
    LOGIT_PER_PROBIT,
    Answers,
    Constraint,
    Form,
    ItemParameter,
    Params,
    Room,
    Start,
    Stepped,
    Tally,
    Terms,
    by_item,
    picked,
)
from jirt.items.ordered import OrderedIntercepts
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.intervals import Limits
from jirt.numerics.links import log_normal_mass, log_sigmoids


@dataclass(frozen=True)
class Graded(Stepped):
    """Ordered categories with a slope an item. With two categories this is the 2PL.

    `form="difficulty"` reports cut-offs `b` on the trait's scale; `form="intercept"` reports `intercept` = -a b.
    """

    link: Literal["logit", "probit"] = "logit"
    form: Form = "difficulty"

    def __post_init__(self) -> None:
        one_of("link", self.link, "logit", "probit")
        one_of("form", self.form, "difficulty", "intercept")

    @property
    def _form(self) -> Form:
        return self.form

    @property
    def noise(self) -> float:
        return LOGIT_PER_PROBIT if self.link == "logit" else 1.0

    @property
    def kinds(self) -> Mapping[str, ItemParameter]:
        return {self._kind: ItemParameter(role="cut")}

    def describe(self, categories: int) -> str:
        return f"{'two-parameter' if categories == 2 else 'graded response'} ({self.link})"

    @property
    def formula(self) -> str:
        return f"{self.link} P(y > k) = {self._line}"

    def curve(self, categories: int) -> str:
        return f"Graded ({self.link})"

    def start(self, tally: Tally, loading: Floats) -> Start:
        # The normal-ogive relations, with the logistic curve standing in for the normal one.
        above = tally.counts[:, :0:-1].cumsum(1)[:, ::-1] / tally.counts.sum(1, keepdims=True)
        noise = np.sqrt(1 - loading**2) * LOGIT_PER_PROBIT / self.noise
        return Start(LOGIT_PER_PROBIT * loading / noise, np.log(above / (1 - above)) / noise[:, None])

    def constraint(self, room: Room) -> Constraint:
        pinned, limits, sizes = room[:3]
        plain = OrderedIntercepts(pinned, sizes, partial(Stepped.from_report, self))
        if not limits.finite.any():
            return plain
        if self.form == "difficulty":
            return ConfinedCuts(plain, pinned, sizes, limits, lambda slope: slope)
        lower, upper, gap = limits
        rising = Limits(np.where(gap, lower, -upper), np.where(gap, upper, -lower), gap)
        return ConfinedCuts(plain, -pinned, sizes, rising, lambda slope: 1)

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

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        if self.link == "logit" and params.shape[1] == 1:
            intercept = by_item(params[:, 0], answers)
            return (jnp.where(answers > 0, intercept, -intercept), jnp.where(answers > 0, 1.0, -1.0))
        edge = jnp.full_like(params[:, :1], FAR)
        upper, lower = jnp.concatenate([edge, params], 1), jnp.concatenate([params, -edge], 1)
        # Categories that an item lacks get probability 1: they are never observed, and stay finite.
        upper = jnp.where(upper > -FAR, upper, FAR)
        columns = [upper, lower] if self.link == "probit" else [upper, lower, jnp.log(-jnp.expm1(lower - upper))]
        return tuple(picked(column, answers) for column in columns)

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
        if self.link == "probit":
            noisy = random.standard_normal(eta.shape, eta.dtype)
        else:  # several times as fast as random.logistic
            noisy = random.random(eta.shape, eta.dtype)
            with np.errstate(divide="ignore"):
                np.log(np.divide(noisy, 1 - noisy, noisy), noisy)
        noisy += eta
        answers = np.zeros(eta.shape, np.int8)
        for intercept in params.T:
            answers += (noisy > -intercept[:, None]).view(np.int8)
        return answers


@dataclass(frozen=True)
class Rasch(Graded):
    """`Graded` with every slope fixed at 1, which frees the trait's SD."""

    @property
    def fixed_slope(self) -> float:
        return 1.0

    def describe(self, categories: int) -> str:
        return f"{'Rasch' if categories == 2 else 'graded response with slopes of 1'} ({self.link})"
