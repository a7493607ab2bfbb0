"""A model's free parameters as one unconstrained vector."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jirt.errors import ModelError
from jirt.inference.explore import first_pins
from jirt.inference.start import starting_point
from jirt.model.given import Given, coding_attrs
from jirt.model.model import Model
from jirt.model.problem import Problem, checked_values, filled
from jirt.model.space import Space
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray, Floats

Vector = Float[Array, " parameter"]


class Vectors:
    """The working traits' shifts and scales, which change no probability, stay where they start.

    Use an instance in one precision only: JAX remembers the type to which it has converted a NumPy array.
    """

    def __init__(self, problem: Problem, init: Given, only_items: bool = False) -> None:
        """With `only_items` the trajectory is left out, and the items see the user's traits as they are."""
        labels = self._labels = problem.labels
        problem = _unrestricted(problem)
        start = labels.vector(init, "init")
        labels.check(problem.fixed, "fixed")
        typical = problem.typical(filled(problem.fixed, start))
        space = self.space = Space(labels, problem.fixed) if only_items else problem.space(typical)[0]
        self._whole = starting_point(problem, space, start, typical, np.ones(labels.dimensions))
        self._free = np.flatnonzero(space.free[: labels.edge if only_items else -labels.tail])
        self._slots = labels.every[labels.every < labels.edge] if only_items else labels.every
        self.labels = [labels.names[slot] for slot in self._slots]
        self.start: Floats = self._whole[self._free]

    def values(self, x: Vector) -> Values:
        return self.space.values(self._filled(x))

    def labelled(self, x: Vector) -> Float[Array, " label"]:
        items, latent = self.space.labelled(self._filled(x))
        pinned = self.space.pinned[self._slots]
        return jnp.where(np.isnan(pinned), jnp.append(items, latent)[self._slots], np.nan_to_num(pinned))

    def to_params(self, x: AnyArray) -> pd.Series[float]:
        whole, labels = self._whole.copy(), self._labels
        whole[self._free] = self.checked(np.asarray(x))
        series = pd.Series(self.space.reported(whole)[0][self._slots], pd.Index(self.labels, name="parameter"))
        series.attrs = coding_attrs(labels.items, labels.levels, labels.families)
        return series

    def from_params(self, params: Any) -> Floats:
        labels, pinned = self._labels, self.space.pinned
        given = labels.vector(Given(params, "params"), "params", ~np.isnan(pinned))
        for slot in np.flatnonzero(np.abs(given - pinned) > 1e-6 * (1 + np.abs(pinned))):
            raise ModelError(
                f'params gives "{labels.names[slot]}" the value {given[slot]:g}, but here it is fixed at '
                f"{pinned[slot]:g}. Leave it out, or use a model in which it is free."
            )
        given = filled(filled(pinned, given), np.where(labels.exists, self.space.reported(self._whole)[0], np.nan))
        labels.check(given, "params")
        return self.space.coordinates(checked_values(Space(labels, given), self._whole, "params"))[self._free]

    def checked(self, x: AnyArray) -> AnyArray:
        if x.shape != self.start.shape:
            raise ModelError(
                f"Expected a vector of {len(self.start)} parameters, not the shape {x.shape}. Begin from the initial "
                "one, and use jax.vmap for several."
            )
        return x

    def _filled(self, x: Vector) -> Array:
        return jnp.asarray(self._whole, x.dtype).at[self._free].set(self.checked(x))


def _unrestricted(problem: Problem) -> Problem:
    """Without priors, and so without their limits; and with explored traits held in one rotation."""
    model = problem.model
    if model.priors:
        model = Model(model.items, model.latent, loadings=model.loadings, scale=model.scale, fixed=model.fixed)
    return replace(problem, model=model, rotation=first_pins(problem) if problem.needs_rotation else None)
