"""Families given by a log-probability alone. All else that the engine needs is derived from it."""

from abc import abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jirt.errors import ModelError
from jirt.items.family import (
    Answers,
    Family,
    ItemParameter,
    Params,
    Start,
    Tally,
    Terms,
)
from jirt.items.regression import Regression
from jirt.items.support import Integers, Reals, is_measured
from jirt.numerics.arrays import Floats, Ints
from jirt.numerics.compiled import program
from jirt.numerics.intervals import within

_DRAWN = 1024  # points in the rule over measurements
_LOST = 0.02  # of the probability, by such a rule
_NODES, _SPACING = 64, 0.07  # in one table; between them, in standard errors of the predictor from one answer


class CustomFamily(Regression):
    """Subclass this to add a kind of item.

    Set `support` to `jirt.Integers(...)` or `jirt.Reals(...)`, name any `parameters` beside the slope and the
    intercept, and write `log_prob`.
    """

    support: ClassVar[Any] = None
    parameters: ClassVar[Mapping[str, ItemParameter]] = {}

    @abstractmethod
    def log_prob(self, p: Any, eta: Array, y: Array) -> Array:
        """The log-probability or log density of the answers `y`, element by element, written with jax.numpy.

        `eta` is intercept + a . trait, and `p` has the family's parameters as attributes.
        """

    def check(self) -> None:
        """Refuse a subclass that the engine cannot use."""
        name = type(self).__name__
        if not isinstance(self.support, Integers | Reals):
            raise ModelError(f"{name} needs a support, such as support = jirt.Integers(0) or jirt.Reals(0, 1).")
        for kind, parameter in self.parameters.items():
            if not isinstance(parameter, ItemParameter) or not kind.isidentifier() or kind in ("a", "b", "intercept"):
                raise ModelError(
                    f'{name}.parameters must map names other than "a", "b" and "intercept" to '
                    f"jirt.ItemParameter(...), not {kind!r} to {parameter!r}."
                )
        params = np.array([[parameter.init for parameter in self.kinds.values()]], float)
        try:
            total = float(_total(self, params))
        except (TypeError, ValueError, AttributeError) as error:
            raise ModelError(
                f"{name}.log_prob(p, eta, y) must work element by element with jax.numpy (jnp.exp for np.exp, "
                f"jnp.where for if), and read only declared parameters. It raised: {str(error).splitlines()[0]}"
            ) from error
        if not abs(total - 1) < _LOST:
            raise ModelError(
                f"The probabilities of {name} add up to {total:.3g} over {self.support}, at eta = 0.5 and each "
                "parameter's init. They must add up to 1: check the support, and include every constant in log_prob."
            )

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self._settings() == other._settings()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _settings(self) -> list[tuple[str, object]]:
        """Instances that are set up alike share a group, and compiled programs."""
        plain = int | float | str | Integers | Reals
        return [(name, value if isinstance(value, plain) else id(value)) for name, value in vars(self).items()]

    def describe(self, categories: int) -> str:
        return type(self).__name__

    def scale(self, answers: Floats) -> tuple[float, float]:
        return (float(answers.mean()), float(answers.std())) if self.support == Reals() else (0.0, 1.0)

    def start(self, tally: Tally, loading: Floats) -> Start:
        """What best fits the answers alone, a parameter at a time; and a slope from the curvature in the intercept."""
        (mean, sd), kinds, rows = tally.moments(), list(self.kinds.values()), np.arange(len(loading))
        params, steps = np.tile([float(one.init) for one in kinds], (len(rows), 1)), np.linspace(-15, 15, 121)
        centres, units = (mean, sd) if self.support == Reals() else (0 * mean, 1 + 0 * sd)
        answers = tally.answers.round() if isinstance(self.support, Integers) else tally.answers
        weights = (tally.counts / tally.counts.sum(1, keepdims=True))[:, None]
        for column in [*range(len(kinds))] * 2 + [0]:
            tried, one = np.repeat(params[:, None], len(steps), 1), kinds[column]
            # Between two limits it stays off both, since a search is slow to come back from there.
            own = within(steps / (5 if one.upper - one.lower < np.inf else 1), *np.array([one.lower, one.upper], float))
            tried[..., column] = own if column else centres[:, None] + units[:, None] * steps
            log_probs = _log_probs(self, tried.reshape(-1, len(kinds)), answers.repeat(len(steps), 0))
            terms = np.where(weights > 1e-8, np.reshape(log_probs, (*tried.shape[:2], -1)), 0) * weights
            fits = np.nan_to_num(terms.sum(2), nan=-1e300, neginf=-1e300)
            best = np.where(np.ptp(fits, axis=1) > 0, fits[:, 1:-1].argmax(1) + 1, len(steps) // 2)
            params = tried[rows, best]
        bend = (2 * fits[rows, best] - fits[rows, best - 1] - fits[rows, best + 1]) / (steps[1] - steps[0]) ** 2
        return Start(loading * units * np.clip(bend, 0.3, 30) ** -0.5, params)

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        low = 0 if is_measured(self.support) else self.support.low
        return (answers.astype(float) + low, *self.columns(params, answers))

    def log_density(self, terms: Terms, eta: Array) -> Array:
        y, intercept, *own = terms
        p = SimpleNamespace(**dict(zip(self.parameters, own, strict=True)))
        # An answer is no parameter, and its derivative need not exist.
        log_probs = self.log_prob(p, intercept + eta, jax.lax.stop_gradient(y))
        return jnp.broadcast_to(log_probs, jnp.broadcast_shapes(y.shape, eta.shape))

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints | Floats:
        """By inverting the distribution function on a fine grid."""
        answers = np.stack([_drawn(self, own, row.astype(float), random) for own, row in zip(params, eta, strict=True)])
        if np.isnan(answers).any():
            raise ModelError(
                f"Cannot draw from {self!r} at intercept + eta = {(params[:, :1] + eta)[np.isnan(answers)][0]:.3g}: "
                "its probabilities do not add up to 1 there, or have several narrow peaks or an extreme spread."
            )
        if isinstance(self.support, Reals):
            return answers
        return (
            np.maximum(answers.round(), self.support.low) if is_measured(self.support) else answers.round().astype(int)
        )


def _points(family: Regression) -> int:
    return _DRAWN if is_measured(family.support) else int(family.support.high - family.support.low) + 1


@program
def _log_probs(family: Family, params: Array, answers: Array) -> Array:
    return family.log_probs(params, jnp.zeros((1, 1)), answers)


def _masses(family: Regression, params: Array, eta: Array) -> tuple[Array, Array, Array]:
    answers, log_widths = family.outcomes(params, eta[:, None, None], _points(family))
    log_masses = family.log_probs(params, eta[:, None, None], answers) + log_widths
    masses = jnp.nan_to_num(jnp.exp(log_masses))
    answers, widths, masses = jnp.broadcast_arrays(answers, jnp.exp(log_widths), masses)
    return answers[..., 0], widths[..., 0], masses[..., 0]


@program
def _total(family: Regression, params: Array) -> Array:
    return _masses(family, params, jnp.array([0.5]))[2].sum()


def _drawn(family: Regression, params: Floats, eta: Floats, random: np.random.Generator) -> Floats:
    """One item's answers, or NaN. Where there are many, each goes at random to one of the two nodes round its own
    predictor. Nodes are so close, as the information measures it, that this adds under 0.1% to the variance.
    """
    nodes, places, answers = eta, np.arange(len(eta)), np.empty(len(eta))
    if len(eta) > 2 * _NODES:
        probes = np.linspace(eta.min(), eta.max(), _NODES)
        speeds = np.sqrt(_tabulated(family, params, probes)[3]) + 1e-6
        lengths = np.append(0, np.cumsum(np.diff(probes) * np.maximum(speeds[1:], speeds[:-1]))) / _SPACING
        if lengths[-1] < len(eta):
            nodes = np.interp(np.linspace(0, lengths[-1], int(lengths[-1]) + 2), lengths, probes)
            places = (np.interp(eta, nodes, np.arange(len(nodes))) + random.random(len(eta))).astype(int)
    uniforms = random.random((2, len(eta)))
    for start in range(0, len(nodes), _NODES):
        some = np.resize(nodes[start : start + _NODES], _NODES)
        points, widths, masses, _ = map(np.asarray, _tabulated(family, params, some))
        below, own = masses.cumsum(1), np.flatnonzero(places // _NODES == start // _NODES)
        row, is_whole = places[own] - start, np.abs(below[:, -1] - 1) < _LOST
        # Rows that are set end to end take one search.
        ladder = np.where(is_whole[:, None], below / below[:, -1:].clip(_LOST), 1) + np.arange(_NODES)[:, None]
        chosen = np.searchsorted(ladder.ravel(), row + uniforms[0, own], "right").clip(max=ladder.size - 1)
        drawn = points.ravel()[chosen] + widths.ravel()[chosen] * (uniforms[1, own] - 0.5)
        answers[own] = np.where(is_whole[row], drawn, np.nan)
    return answers


@program
def _tabulated(family: Regression, params: Array, eta: Array) -> tuple[Array, Array, Array, Array]:
    """[node, outcome]: the points, widths and masses; and by node, the information."""
    params = jnp.tile(params, (len(eta), 1))
    answers, widths, masses = _masses(family, params, eta)
    at = eta[:, None, None]
    scores = jax.jvp(lambda at: family.log_probs(params, at, answers[..., None]), (at,), (jnp.ones_like(at),))[1]
    return answers, widths, masses, jnp.nan_to_num(masses * scores[..., 0] ** 2, posinf=0).sum(1)
