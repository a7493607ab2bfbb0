"""The bounded integer model (Wellhagen, Kjellsson and Karlsson 2019): wide scores with few parameters."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
lazy from jax.scipy import special
lazy from scipy.special import ndtr, ndtri

from jirt.errors import ModelError
from jirt.items.family import FAR, Answers, ItemParameter, Params, Start, Tally, Terms, picked
from jirt.items.regression import NO_NOISE, Regression
from jirt.items.support import Integers, is_measured
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.links import log_normal_mass

_SD = ItemParameter(0.5, lower=0, weak=lambda dist, unit: dist.HalfNormal(2.5), at_limit=NO_NOISE)


@dataclass(frozen=True)
class BoundedInteger(Regression):
    """Scores from `low` to `high`. A normal variable with mean intercept + a trait and an `sd` of its own is cut at
    fixed points, which divide the standard normal distribution into equal shares.
    """

    low: int
    high: int

    def __post_init__(self) -> None:
        if is_measured(self.support):
            raise ModelError("BoundedInteger needs a highest score. For counts with no limit, use jirt.Count().")

    @property
    def support(self) -> Integers:
        return Integers(self.low, self.high)

    @property
    def parameters(self) -> Mapping[str, ItemParameter]:
        return {"sd": _SD}

    @property
    def constants(self) -> tuple[float, ...]:
        return (self.high - self.low + 1,)

    @property
    def stack(self) -> Hashable:
        return BoundedInteger

    @property
    def formula(self) -> str:
        return "P(y is among the lowest k of n scores) = Φ((Φ⁻¹(k / n) − intercept − a × trait) / sd)"

    def describe(self, categories: int) -> str:
        return f"bounded integer ({self.low} to {self.high})"

    def start(self, tally: Tally, loading: Floats) -> Start:
        mean, sd = tally.moments(ndtri(np.minimum(tally.answers + 0.5, tally.constants - 0.5) / tally.constants))
        return Start(loading * sd, np.column_stack([mean, sd * np.sqrt(1 - loading**2)]))

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        intercept, sd, scores = self.columns(params, answers)
        below, scores = jnp.arange(self.constants[0] + 1)[None], scores.reshape(-1, 1)
        cuts = jnp.where(below < scores, jnp.maximum(special.ndtri(below / scores), -FAR), FAR)
        # Scores that an item lacks get probability 1: they are never observed, and stay finite.
        lower = jnp.where(below < scores, cuts, -FAR)
        return picked(lower[:, :-1], answers), picked(cuts[:, 1:], answers), intercept, 1 / sd

    def log_density(self, terms: Terms, eta: Array) -> Array:
        lower, upper, intercept, precision = terms
        return log_normal_mass((lower - intercept - eta) * precision, (upper - intercept - eta) * precision)

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        intercept, sd, scores = params.T[..., None]
        return np.minimum(scores * ndtr(random.normal(intercept + eta, sd)), scores - 1).astype(int)
