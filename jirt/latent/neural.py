"""A course that is a neural network."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import jax.numpy as jnp

from jirt.errors import ModelError, whole_number
from jirt.latent.network import Network
from jirt.latent.parameters import Parameter, Random
from jirt.latent.trajectory import Correlated, Occasion, Table, Trajectory
from jirt.latent.written import Course, pointwise


class Neural(Trajectory):
    """baseline + network(t, ...) - network(0, ...). It also sees the baseline, the other effects and the covariates.

    Args:
        covariates: columns of numbers or factors. They may change over time.
        effects: how many standard normal random effects it has beside the baseline.
        outputs: how many traits the one network serves, each with a baseline of its own.
        network: a `Network` with other settings or your own module, or that module alone.
    """

    def __init__(
        self,
        covariates: str | Sequence[str] = (),
        *,
        baseline: Parameter = Random(),
        effects: int = 1,
        outputs: int = 1,
        network: Any = None,
        correlated: Correlated = False,
        occasion: Occasion = False,
    ) -> None:
        names = covariates.split("+") if isinstance(covariates, str) else covariates
        self._covariates = tuple(filter(None, (str(name).strip() for name in names)))
        network = network if isinstance(network, Network) else Network(network)
        self._network = network if outputs == 1 else replace(network, outputs=outputs)
        self._effects = {f"effect{k + 1}": Random() for k in range(whole_number("effects", effects, 0))}
        if not isinstance(baseline, Random):
            raise ModelError(f"A neural course needs a baseline that is jirt.Random(), not {baseline!r}.")
        count = self._network.outputs
        levels = tuple(f"baseline_{k + 1}" for k in range(count)) if count > 1 else ("baseline",)
        self.path = pointwise(_course(levels), self._declare(dict.fromkeys(levels, baseline), False, occasion))
        self._correlated, self._words = correlated, "baseline + a neural network"

    def met(self, table: Table, labels: list[str]) -> Trajectory:
        named = [label[15:-1] for label in labels if label.startswith("network.centre[")]
        factors = {column: table.levels(column, named) for column in self._covariates}
        columns = [
            name for one, own in factors.items() for name in [f"{one}[{level}]" for level in sorted(own[1:])] or [one]
        ]
        parameters, met = {**self.parameters, **self._effects}, copy.copy(self)
        course = _course(tuple(self.parameters), tuple(parameters), tuple(columns))
        declared = met._declare(parameters | {"network": self._network}, self._correlated, self.occasion)
        met.path = pointwise(course, declared, inputs := ("t", *parameters, *columns))
        met._words = f"baseline + a neural network of {', '.join(inputs)}, less its value at time 0"
        return met


@cache
def _course(levels: tuple[str, ...], parameters: tuple[str, ...] = (), columns: tuple[str, ...] = ()) -> Course:
    def course(t: Any, p: Any, x: Any) -> Any:
        rest = [p[name] for name in parameters] + [x[name] for name in columns]
        change = p.network(t, *rest) - p.network(0, *rest) if rest else 0 * t
        return jnp.stack([p[name] for name in levels]).squeeze() + change

    return course
