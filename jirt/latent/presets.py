"""Ready trajectories. The curved ones stay at the baseline until time 0."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any, TypedDict, Unpack

import jax.numpy as jnp

from jirt.errors import ModelError
from jirt.latent.parameters import Parameter, Random, Shared
from jirt.latent.trajectory import Correlated, Declaration, Occasion, Trajectory
from jirt.latent.written import Course


class Options(TypedDict, total=False):
    """`varying` names covariates that change over time and add to the trait: a list, or a dict of their effects."""

    correlated: Correlated
    occasion: Occasion
    varying: str | Sequence[str] | Mapping[str, Parameter]


class Preset(Trajectory):
    def __init__(self, course: Course, words: str, parameters: Mapping[str, Declaration], options: Options) -> None:
        for name in set(options) - set(Options.__annotations__):
            known = ", ".join([*parameters, *Options.__annotations__])
            raise ModelError(f'{type(self).__name__} has no "{name}". It takes {known}.')
        varying = options.get("varying", ())
        effects: dict[str, Parameter] = dict.fromkeys([varying] if isinstance(varying, str) else varying, Shared())
        effects |= varying if isinstance(varying, Mapping) else {}
        for name in effects.keys() & {*parameters, *Options.__annotations__}:
            raise ModelError(f'The covariate "{name}" has the name of a parameter. Rename the column.')
        super().__init__(
            _with_effects(course, tuple(effects)) if effects else course,
            correlated=options.get("correlated", False),
            occasion=options.get("occasion", False),
            **parameters,
            **effects,
        )
        self._words = words + "".join(f" + an effect of {name}" for name in effects)


@cache
def _with_effects(course: Course, covariates: tuple[str, ...]) -> Course:
    return lambda t, p, x: course(t, p, x) + sum(p[name] * x[name] for name in covariates)


def positive(parameter: Any, init: float | None = None) -> Any:
    if not isinstance(parameter, Parameter):
        return parameter
    return replace(parameter, log=True, init=init if parameter.init is None else parameter.init)


def _power_of(t: Any, scale: Any, power: Any) -> Any:
    """(t / scale) ** power after time 0, with finite derivatives at any time."""
    return jnp.where(t > 0, jnp.exp(power * (jnp.log(jnp.where(t > 0, t, 1)) - jnp.log(scale))), 0)


def _static(t: Any, p: Any, x: Any) -> Any:
    return p.baseline


def _linear(t: Any, p: Any, x: Any) -> Any:
    return p.baseline + p.slope * t


def _emax(t: Any, p: Any, x: Any) -> Any:
    return p.baseline + p.emax * jnp.maximum(t, 0) / (p.et50 + jnp.maximum(t, 0))


def _exponential(t: Any, p: Any, x: Any) -> Any:
    return p.baseline - p.change * jnp.expm1(-p.rate * jnp.maximum(t, 0))


def _weibull(t: Any, p: Any, x: Any) -> Any:
    return p.baseline - p.change * jnp.expm1(-_power_of(t, p.scale, p.shape))


@cache
def _power(unit: float) -> Course:
    return lambda t, p, x: p.baseline + p.slope * _power_of(t, unit, p.power)


class Static(Preset):
    """A trait that does not change."""

    def __init__(self, baseline: Declaration = Random(), **options: Unpack[Options]) -> None:
        super().__init__(_static, "constant at baseline", {"baseline": baseline}, options)
        self.is_constant = len(self.declared) == 1 and not (self.occasion or self.parameters["baseline"].log)


class Linear(Preset):
    """baseline + slope * t."""

    def __init__(
        self, baseline: Declaration = Random(), slope: Declaration = Random(), **options: Unpack[Options]
    ) -> None:
        super().__init__(_linear, "baseline + slope * t", {"baseline": baseline, "slope": slope}, options)


class Emax(Preset):
    """baseline + emax * t / (et50 + t). `et50` is always on the log scale."""

    def __init__(
        self,
        baseline: Declaration = Random(),
        emax: Declaration = Random(),
        et50: Declaration = Shared(),
        **options: Unpack[Options],
    ) -> None:
        parameters = {"baseline": baseline, "emax": emax, "et50": positive(et50)}
        super().__init__(_emax, "baseline + emax * t / (et50 + t)", parameters, options)


class Exponential(Preset):
    """baseline + change * (1 - exp(-rate * t)). `rate` is always on the log scale."""

    def __init__(
        self,
        baseline: Declaration = Random(),
        change: Declaration = Random(),
        rate: Declaration = Shared(),
        **options: Unpack[Options],
    ) -> None:
        parameters = {"baseline": baseline, "change": change, "rate": positive(rate)}
        super().__init__(_exponential, "baseline + change * (1 - exp(-rate * t))", parameters, options)


class Weibull(Preset):
    """baseline + change * (1 - exp(-(t / scale) ** shape)). `scale` and `shape` are always on the log scale."""

    def __init__(
        self,
        baseline: Declaration = Random(),
        change: Declaration = Random(),
        scale: Declaration = Shared(),
        shape: Declaration = Shared(),
        **options: Unpack[Options],
    ) -> None:
        parameters = {"baseline": baseline, "change": change, "scale": positive(scale), "shape": positive(shape, 1)}
        super().__init__(_weibull, "baseline + change * (1 - exp(-(t / scale) ** shape))", parameters, options)


class Power(Preset):
    """baseline + slope * (t / unit) ** power. `power` is always on the log scale.

    `slope` is the change by time `unit`, so it is best determined if that time lies within the study.
    """

    def __init__(
        self,
        baseline: Declaration = Random(),
        slope: Declaration = Random(),
        power: Declaration = Shared(),
        *,
        unit: float = 1,
        **options: Unpack[Options],
    ) -> None:
        if not (isinstance(unit, Real) and 0 < unit < math.inf):
            raise ModelError(f"unit={unit!r} must be a time above 0.")
        time = "t" if unit == 1 else f"(t / {unit:g})"
        parameters = {"baseline": baseline, "slope": slope, "power": positive(power, 1)}
        super().__init__(_power(float(unit)), f"baseline + slope * {time} ** power", parameters, options)
