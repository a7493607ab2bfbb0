"""All that jirt asks of NumPyro's distributions. NumPyro is imported only once there are priors."""

from collections.abc import Mapping
from typing import Any, Literal

import jax
import numpy as np
lazy from numpyro import distributions

from jirt.errors import ModelError
from jirt.numerics.arrays import Floats

Distribution = Any


def checked_priors(priors: Any) -> dict[str, Distribution] | Literal["weak"]:
    if isinstance(priors, str) and priors == "weak":
        return "weak"
    if priors is not None and not isinstance(priors, Mapping):
        raise ModelError(
            f'priors must be "weak", or map labels to NumPyro distributions as in {{"a": LogNormal(0, 1)}}; '
            f"not {priors!r}."
        )
    for key, prior in (priors or {}).items():
        _check(str(key), prior)
    return {str(key): prior for key, prior in (priors or {}).items()}


def _check(key: str, prior: Any) -> None:
    if not isinstance(prior, distributions.Distribution):
        raise ModelError(
            f'The prior for "{key}" must be a NumPyro distribution such as numpyro.distributions.Normal(0, 1), not '
            f"{prior!r}. To hold a parameter at a value, use fixed=."
        )
    if prior.shape() != ():
        raise ModelError(
            f'The prior for "{key}" has the shape {prior.shape()}, but a prior is for one number. Give each label its '
            'own, or one to a bare key such as "a" or "corr".'
        )
    lower, upper = support(prior)
    if prior.support.is_discrete or not lower < upper or isinstance(prior, distributions.Delta):
        raise ModelError(
            f'The prior for "{key}", {describe(prior)}, has the wrong support: it must be continuous, with any lower '
            "limit below the upper. To hold a parameter at a value, use fixed=."
        )


def support(prior: Distribution) -> tuple[float, float]:
    ends = getattr(prior.support, "lower_bound", -np.inf), getattr(prior.support, "upper_bound", np.inf)
    return float(ends[0]), float(ends[1])


def describe(prior: Distribution) -> str:
    if type(prior).__name__.endswith("TruncatedDistribution"):
        return "{} truncated to ({:g}, {:g})".format(describe(prior.base_dist), *support(prior))
    if type(prior).__name__ == "TransformedDistribution":
        return "{} mapped to ({:g}, {:g})".format(describe(prior.base_dist), *support(prior))
    arguments = [getattr(prior, name, None) for name in prior.arg_constraints]
    return (
        f"{type(prior).__name__}({', '.join(f'{float(v):g}' for v in arguments if v is not None and np.size(v) == 1)})"
    )


def stacked(priors: list[Distribution]) -> list[tuple[list[int], Distribution]]:
    """Distributions of one type as one, with the places that they came from: compile time grows only with the types."""
    shapes: list[Any] = []
    members: list[list[int]] = []
    known: dict[int, tuple[int, list[Floats]]] = {}
    for place, prior in enumerate(priors):
        if id(prior) not in known:
            leaves, shape = jax.tree.flatten(prior)
            if shape not in shapes:
                shapes.append(shape)
                members.append([])
            known[id(prior)] = shapes.index(shape), [np.asarray(leaf, float) for leaf in leaves]
        members[known[id(prior)][0]].append(place)
    return [
        (places, shape.unflatten(map(np.stack, zip(*(known[id(priors[k])][1] for k in places), strict=True))))
        for shape, places in zip(shapes, members, strict=True)
    ]


def log_probs(stack: Distribution, values: jax.Array) -> jax.Array:
    return jax.vmap(lambda prior, value: prior.log_prob(value))(stack, values)


def draws(stack: Distribution, size: int, seed: int, count: int) -> Floats:
    """[draw, member of the stack]"""
    with jax.enable_x64(), jax.numpy_rank_promotion("allow"):
        keys = jax.random.split(jax.random.key(seed), size)
        return np.asarray(jax.vmap(lambda prior, key: prior.sample(key, (count,)))(stack, keys)).T
