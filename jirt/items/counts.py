"""Counts of events, and of successes in a set number of trials."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import true_or_false, whole_number
from jirt.items.family import ItemParameter, Start, Tally, Terms, picked
from jirt.items.regression import Separable
from jirt.items.support import Integers
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.links import softplus
from jirt.numerics.special import log_factorial, log_rising

_DISPERSION = ItemParameter(
    0.3,
    lower=0,
    weak=lambda dist, unit: dist.HalfNormal(2.5),
    at_limit="The trait explains all their spread: jirt.Count() would do.",
)


@dataclass(frozen=True)
class Binomial(Separable):
    """Successes in so many `trials`, each with the log odds intercept + a trait."""

    trials: int

    def __post_init__(self) -> None:
        Integers(0, whole_number("trials", self.trials, 1))

    @property
    def support(self) -> Integers:
        return Integers(0, self.trials)

    @property
    def constants(self) -> tuple[float, ...]:
        return (self.trials,)

    @property
    def stack(self) -> Hashable:
        return Binomial

    @property
    def formula(self) -> str:
        return "y ~ Binomial(trials, p), where logit p = intercept + a × trait"

    def describe(self, categories: int) -> str:
        return f"binomial of {self.trials}"

    def start(self, tally: Tally, loading: Floats) -> Start:
        trials = tally.constants
        logits = np.log((tally.answers + 0.5) / (np.maximum(trials - tally.answers, 0) + 0.5))
        mean, slope = tally.moments()[0][:, None], loading * tally.moments(logits)[1]
        return Start(slope, np.log(mean / (trials - mean)) * np.sqrt(1 + slope[:, None] ** 2 / 3))

    def statistics(self, columns: Terms, y: Array) -> Terms:
        intercept, trials = columns
        n, k = trials.reshape(-1, 1), jnp.arange(self.trials + 1.0)[None]
        ways = log_factorial(n) - log_factorial(k) - log_factorial(jnp.maximum(n - k, 0))
        return picked(ways, y) + y * intercept, y, trials

    def basis(self, columns: Terms, eta: Array) -> Terms:
        return eta, -softplus(columns[0] + eta)

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        return random.binomial(params[:, 1:].astype(int), (1 + np.tanh((params[:, :1] + eta) / 2)) / 2)


@dataclass(frozen=True)
class Count(Separable):
    """Poisson counts with mean m = exp(intercept + a trait).

    If `overdispersed`, they are negative binomial with variance m + dispersion m^2.
    """

    _: KW_ONLY
    overdispersed: bool = False

    def __post_init__(self) -> None:
        true_or_false("overdispersed", self.overdispersed)

    @property
    def support(self) -> Integers:
        return Integers(0)

    @property
    def parameters(self) -> Mapping[str, ItemParameter]:
        return {"dispersion": _DISPERSION} if self.overdispersed else {}

    @property
    def formula(self) -> str:
        return f"mean m = exp(intercept + a × trait), variance m{' + dispersion × m²' * self.overdispersed}"

    def describe(self, categories: int) -> str:
        return "negative binomial" if self.overdispersed else "Poisson"

    def start(self, tally: Tally, loading: Floats) -> Start:
        # The moments of a Poisson count whose mean is log-normal.
        mean, sd = tally.moments()
        mean = np.maximum(mean, 1e-3)
        slope = np.sign(loading) * np.sqrt(np.log1p(np.minimum(loading * sd / mean, 2) ** 2))
        dispersion = np.clip((1 + (sd**2 - mean) / mean**2) * np.exp(-(slope**2)) - 1, 0.05, 5)
        return Start(slope, np.column_stack([np.log(mean) - slope**2 / 2, dispersion])[:, : len(self.kinds)])

    def statistics(self, columns: Terms, y: Array) -> Terms:
        rest = y * columns[0] - log_factorial(y)
        if not self.overdispersed:
            return rest, y, jnp.ones_like(columns[0])
        return rest + log_rising(1 / columns[1], y), y, y + 1 / columns[1]

    def basis(self, columns: Terms, eta: Array) -> Terms:
        log_mean = columns[0] + eta
        return eta, -(softplus(log_mean + jnp.log(columns[1])) if self.overdispersed else jnp.exp(log_mean))

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        mean = np.exp(np.minimum(params[:, :1] + eta, 35))  # NumPy draws no larger counts
        if self.overdispersed:
            mean = np.minimum(random.gamma(1 / params[:, 1:], params[:, 1:] * mean), 1e18)
        return random.poisson(mean).astype(float)
