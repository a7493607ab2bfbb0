"""Measurements with normal errors, perhaps on the log scale and censored."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
lazy from jax.scipy.special import ndtr

from jirt.errors import ModelError, true_or_false
from jirt.items.family import Answers, ItemParameter, Params, Start, Tally, Terms
from jirt.items.regression import NO_NOISE, Separable
from jirt.items.support import Reals
from jirt.numerics.arrays import AnyArray, Floats
from jirt.numerics.links import log_normal_cdf

_SD = ItemParameter(1, lower=0, weak=lambda dist, unit: dist.HalfNormal(2.5 * unit), at_limit=NO_NOISE)
_REACH, _POINTS = 8, 48  # of the rule over answers, in SDs


@dataclass(frozen=True)
class Continuous(Separable):
    """y, or log y, is normal with mean intercept + a trait and an `sd` of its own.

    An answer at or beyond `lower` or `upper` is censored: all that counts is that it reached that limit.
    """

    _: KW_ONLY
    log: bool = False
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        true_or_false("log", self.log)
        for limit in self.constants:
            if not (isinstance(limit, Real) and math.isfinite(limit) and (limit > 0 or not self.log)):
                raise ModelError(
                    f"A censoring limit must be a finite number{' above 0' * self.log}, on the scale of the answers; "
                    f"not {limit!r}."
                )
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ModelError(f"lower={self.lower} must be below upper={self.upper}.")

    @property
    def support(self) -> Reals:
        return Reals(0) if self.log and self.lower is None else Reals()

    @property
    def parameters(self) -> Mapping[str, ItemParameter]:
        return {"sd": _SD}

    @property
    def constants(self) -> tuple[float, ...]:
        return tuple(limit for limit in (self.lower, self.upper) if limit is not None)

    @property
    def stack(self) -> Hashable:
        return Continuous, self.log, self._sides

    def curve(self, categories: int) -> str:
        return "Continuous" + " (log)" * self.log

    @property
    def formula(self) -> str:
        return f"{'log ' * self.log}y ~ Normal(intercept + a × trait, sd)"

    def describe(self, categories: int) -> str:
        limits = " and ".join(f"{limit:g}" for limit in self.constants)
        return ("log-normal" if self.log else "normal") + f" (censored at {limits})" * bool(limits)

    def scale(self, answers: Floats) -> tuple[float, float]:
        normal = self._normal(self._clipped(answers, self.constants))
        return float(normal.mean()), float(normal.std()) if np.ptp(normal) else 0.0

    def start(self, tally: Tally, loading: Floats) -> Start:
        mean, sd = tally.moments(self._normal(self._clipped(tally.answers, tally.constants.T[..., None])))
        sd = np.where(sd > 0, sd, 1)
        return Start(loading * sd, np.column_stack([mean, sd * np.sqrt(1 - loading**2)]))

    def statistics(self, columns: Terms, y: Array) -> Terms:
        intercept, sd, *limits = columns
        normal = self._normal(self._clipped(y, limits))
        censored = [(side * y >= side * limit).astype(float) for side, limit in zip(self._sides, limits, strict=True)]
        error, seen = (normal - intercept) / sd, 1 - sum(censored, jnp.zeros(()))
        rest = -(error**2) / 2 - jnp.log(math.sqrt(2 * math.pi) * sd) - normal * self.log
        return (seen * rest, seen * error / sd, seen / sd**2, *censored)

    def basis(self, columns: Terms, eta: Array) -> Terms:
        intercept, sd, *limits = columns
        pairs = zip(self._sides, limits, strict=True)
        reaches = ((intercept - self._normal(limit) + eta) * (side / sd) for side, limit in pairs)
        return (eta, -(eta**2) / 2, *map(log_normal_cdf, reaches))

    def outcomes(self, params: Params, eta: Array, categories: int) -> tuple[Answers, Array]:
        """Gauss-Legendre between the limits, then each limit."""
        intercept, sd, *limits = self.columns(params, eta)
        inner = [self._normal(limit) for limit in limits]
        low, high = (self._clipped(intercept + eta + side * _REACH * sd, inner) for side in (-1, 1))
        points, weights = (part[None, :, None] / 2 for part in np.polynomial.legendre.leggauss(_POINTS))
        normal = (low + high) / 2 + (high - low) * points
        log_widths = jnp.log((high - low) * weights) + normal * self.log
        ends = [jnp.broadcast_to(limit, eta.shape) for limit in limits]
        return jnp.hstack([self._natural(normal), *ends]), jnp.hstack([log_widths, *map(jnp.zeros_like, ends)])

    def distribution(self, params: Params, eta: Array, answers: Answers, categories: int) -> tuple[Array, Array]:
        intercept, sd, *limits = self.columns(params, eta)
        ends = dict.fromkeys((-1, 1), ndtr((self._normal(self._clipped(answers, limits)) - intercept - eta) / sd))
        for side, limit in zip(self._sides, limits, strict=True):
            ends[side] = jnp.where(side * answers >= side * limit, (1 + side) / 2, ends[side])
        return ends[-1], ends[1]

    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        intercept, sd, *limits = params.T[..., None]
        return self._clipped(self._natural(random.normal(intercept + eta, sd)), limits)

    @property
    def _sides(self) -> tuple[int, ...]:
        return tuple(side for side, limit in [(-1, self.lower), (1, self.upper)] if limit is not None)

    def _clipped(self, y: AnyArray, limits: Iterable[AnyArray]) -> AnyArray:
        for side, limit in zip(self._sides, limits, strict=True):
            y = y.__array_namespace__().where(side * y > side * limit, limit, y)
        return y

    def _normal(self, y: AnyArray) -> AnyArray:
        return y.__array_namespace__().log(y) if self.log else y

    def _natural(self, normal: AnyArray) -> AnyArray:
        return normal.__array_namespace__().exp(normal) if self.log else normal
