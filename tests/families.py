"""Every family, with true values for one item and its probabilities written again with SciPy."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats as jstats
from jax.scipy.special import expit as sigmoid
from jax.scipy.special import gammaln
from scipy import stats
from scipy.special import expit, ndtr, ndtri, softmax

import jirt


class Beta(jirt.CustomFamily):
    support = jirt.Reals(0, 1)
    parameters = {"precision": jirt.ItemParameter(5, lower=0)}

    def log_prob(self, p, eta, y):
        up, down = p.precision * sigmoid(eta), p.precision * sigmoid(-eta)
        constant = gammaln(p.precision) - gammaln(up) - gammaln(down)
        return constant + (up - 1) * jnp.log(y) + (down - 1) * jnp.log1p(-y)


class Student(jirt.CustomFamily):
    support = jirt.Reals()
    parameters = {"scale": jirt.ItemParameter(1, lower=0)}

    def log_prob(self, p, eta, y):
        return jstats.t.logpdf(y, 6, eta, p.scale)


class ExtraZeros(jirt.CustomFamily):
    support = jirt.Integers(0)
    parameters = {"zeros": jirt.ItemParameter(0.1, lower=0, upper=1)}

    def log_prob(self, p, eta, y):
        counted = jnp.log1p(-p.zeros) + jstats.poisson.logpmf(y, jnp.exp(eta))
        return jnp.where(y == 0, jnp.logaddexp(jnp.log(p.zeros), counted), counted)


class Stars(jirt.CustomFamily):
    support = jirt.Integers(1, 5)

    def log_prob(self, p, eta, y):
        return jstats.binom.logpmf(y - 1, 4, 0.02 + 0.96 * sigmoid(eta))


class Case(NamedTuple):
    family: object
    truth: dict  # with {} for the item's name
    density: Callable  # of an answer and a trait; at a censoring limit, a probability
    answers: object  # all that matter; for a density, a fine grid
    atoms: tuple = ()
    is_density: bool = False

    def params(self, *items):
        return {label.format(item): value for item in items for label, value in self.truth.items()}


def _steps(kind, values, first=0):
    return {f"{kind}[{{}},{k}|{k + 1}]": value for k, value in enumerate(values, first)}


def _cumulative(cdf, a, cuts):
    return lambda y, t: -np.diff([np.ones_like(t), *(cdf(a * (t - b)) for b in cuts), 0 * t], axis=0)[y]


def _odds(slopes, intercepts, first=0):
    return lambda y, t: softmax([s * t + c for s, c in zip(slopes, intercepts, strict=True)], axis=0)[y - first]


def _binary(c, d):
    return lambda y, t: abs(1 - y - c - (d - c) * expit(2 * (t - 0.2)))


def _line(a, intercept, **more):
    return {"a[{}]": a, "intercept[{}]": intercept} | {f"{name}[{{}}]": value for name, value in more.items()}


def _bounded(y, t):
    lower, upper = list(pairwise(ndtri(np.arange(72) / 71)))[y]
    return ndtr((upper + 0.3 - 0.5 * t) / 0.4) - ndtr((lower + 0.3 - 0.5 * t) / 0.4)


def _censored(y, t):
    law = stats.lognorm(0.6, scale=np.exp(3 + 0.7 * t))
    return law.cdf(8) if y <= 8 else law.sf(60) if y >= 60 else law.pdf(y)


def _between(low, high, count=2000):
    return low + (high - low) * (np.arange(count) + 0.5) / count


CUTS, STEPS = [-1.0, 0.2, 1.1], [0.3, -0.6, 0.9]
CASES = {
    "graded": Case(jirt.Graded(), {"a[{}]": 1.4} | _steps("b", CUTS), _cumulative(expit, 1.4, CUTS), range(4)),
    "probit": Case(jirt.Graded("probit"), {"a[{}]": 0.9} | _steps("b", CUTS), _cumulative(ndtr, 0.9, CUTS), range(4)),
    "rasch": Case(jirt.Rasch(), {"b[{}]": 0.4}, _cumulative(expit, 1, [0.4]), range(2)),
    "3pl": Case(jirt.ThreePL(), {"a[{}]": 2, "b[{}]": 0.2, "c[{}]": 0.2}, _binary(0.2, 1), range(2)),
    "4pl": Case(jirt.FourPL(), {"a[{}]": 2, "b[{}]": 0.2, "c[{}]": 0.2, "d[{}]": 0.9}, _binary(0.2, 0.9), range(2)),
    "partial credit": Case(
        jirt.PartialCredit(),
        {"a[{}]": 0.8} | _steps("b", STEPS, 1),
        _odds(0.8 * np.arange(4), -0.8 * np.cumsum([0, *STEPS]), 1),
        range(1, 5),
    ),
    "equal slopes": Case(
        jirt.PartialCredit(equal_slopes=True), _steps("b", STEPS), _odds(range(4), -np.cumsum([0, *STEPS])), range(4)
    ),
    "nominal": Case(
        jirt.Nominal(),
        {"a[{}]": 0.6, "intercept[{},0|3]": 0.2, "slope[{},0|1]": 1.8, "intercept[{},0|1]": -0.3}
        | {"slope[{},0|2]": -0.9, "intercept[{},0|2]": 0.5},
        _odds([0, 1.8, -0.9, 0.6], [0, -0.3, 0.5, 0.2]),
        range(4),
    ),
    "bounded integer": Case(jirt.BoundedInteger(0, 70), _line(0.5, -0.3, sd=0.4), _bounded, range(71)),
    "binomial": Case(
        jirt.Binomial(12), _line(0.7, -0.4), lambda y, t: stats.binom.pmf(y, 12, expit(0.7 * t - 0.4)), range(13)
    ),
    "poisson": Case(jirt.Count(), _line(0.5, 1.2), lambda y, t: stats.poisson.pmf(y, np.exp(1.2 + t / 2)), range(90)),
    "negative binomial": Case(
        jirt.Count(overdispersed=True),
        _line(0.6, 1.5, dispersion=0.4),
        lambda y, t: stats.nbinom.pmf(y, 2.5, 1 / (1 + 0.4 * np.exp(1.5 + 0.6 * t))),
        range(500),
    ),
    "continuous": Case(
        jirt.Continuous(),
        _line(300, 5000, sd=250),
        lambda y, t: stats.norm.pdf(y, 5000 + 300 * t, 250),
        _between(2000, 8000),
        is_density=True,
    ),
    "censored": Case(
        jirt.Continuous(log=True, lower=8, upper=60), _line(0.7, 3, sd=0.6), _censored, _between(8, 60), (8, 60), True
    ),
    "custom share": Case(
        Beta(),
        _line(0.5, 0.3, precision=20),
        lambda y, t: stats.beta.pdf(y, 20 * expit(0.3 + t / 2), 20 * expit(-0.3 - t / 2)),
        _between(0, 1),
        is_density=True,
    ),
    "custom real": Case(
        Student(),
        _line(12, 100, scale=8),
        lambda y, t: stats.t.pdf(y, 6, 100 + 12 * t, 8),
        _between(-900, 1100),
        is_density=True,
    ),
    "custom count": Case(
        ExtraZeros(),
        _line(0.5, 1.5, zeros=0.2),
        lambda y, t: 0.2 * (y == 0) + 0.8 * stats.poisson.pmf(y, np.exp(1.5 + t / 2)),
        range(100),
    ),
    "custom range": Case(
        Stars(), _line(1, 0.3), lambda y, t: stats.binom.pmf(y - 1, 4, 0.02 + 0.96 * expit(0.3 + t)), range(1, 6)
    ),
}
