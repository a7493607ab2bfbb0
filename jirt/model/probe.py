"""What a trajectory does on the study's own visits: it gives parameters their units without knowing the formula."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block, Layout
from jirt.errors import ModelError
from jirt.model.structure import Structure
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program

_USUAL_EFFECT = 0.3  # on a standard trait, of changing a positive parameter by a factor of e


class Course(NamedTuple):
    traits: Floats  # [trait, row]
    slopes: Floats  # [parameter, trait, row]: derivatives in each parameter, or in its logarithm if it has log=True

    @property
    def sizes(self) -> Floats:
        """How much each parameter moves a trait; NaN if a trait is not finite."""
        sizes = np.sqrt((self.slopes**2).mean(2).max(1))
        return sizes if np.isfinite(self.traits).all() else np.full(len(sizes), np.nan)


@program
def _trace(structure: Structure, parameters: Float[Array, "parameter subject"], block: Block) -> tuple[Array, Array]:
    traits: tuple[Array, Array] = slopes_of(lambda p: structure.traits(p, block), parameters)
    return traits


def follow(structure: Structure, layout: Layout, linear: Floats) -> Course:
    """Traits at parameters shaped [parameter, subject] or [parameter, 1], given as logarithms where log=True."""
    logs = np.array(structure.logs)[:, None]
    natural = np.where(logs, np.exp(linear * logs), linear)
    parts = []
    for block, subjects in zip(layout.blocks, layout.subjects, strict=True):
        own = natural.take(np.resize(subjects, block.times.shape[1]), axis=1, mode="clip")
        traits, slopes = map(np.asarray, _trace(structure, own, block))
        parts.append(np.concatenate([traits[None], slopes * np.where(logs, own, 1)[:, None, None]]))
    joined = layout.by_row(parts)
    return Course(joined[0], joined[1:])


class Typical(NamedTuple):
    means: Floats  # [parameter], as logarithms where log=True
    units: Floats  # the change in each that moves the trait by about 1
    traits: Floats  # their averages over the visits
    products: Floats  # [parameter, parameter]: the sums over visits of products of the trait's derivatives


def typical_parameters(structure: Structure, layout: Layout, times: Floats, known: Floats) -> Typical:
    """Fill in the means that are not `known`: zero where that works, and else whichever of 1, a typical time and its
    inverse gives the parameter a usual effect.
    """
    logs, unknown = np.array(structure.logs), np.isnan(known)
    means = np.where(unknown, 0.0, known)
    course = follow(structure, layout, means[:, None])
    if (unknown & logs).any() or not (course.sizes > 0).all():
        span = float(np.median(np.abs(times[times != 0]))) if times.any() else 1.0
        means = _searched(lambda means: follow(structure, layout, means[:, None]).sizes, known, logs, span)
        course = follow(structure, layout, means[:, None])
    sizes = course.sizes
    if not np.isfinite(sizes).all():
        time = times[np.argmin(np.isfinite(course.traits + course.slopes.sum(0)).all(0))]
        start = ", ".join(
            f"{n} = {v:g}" for n, v in zip(structure.path.names, np.where(logs, np.exp(means), means), strict=True)
        )
        raise ModelError(
            f"The course or its derivative is not finite at time {time:g} for {start}. It must be defined at "
            "every visit. If other values would do, give them as in Shared(init=8), and give log=True to parameters "
            "that must be positive."
        )
    units = 1 / np.where(sizes > 0, sizes, 1 / np.where(logs | (means == 0), 1, np.abs(means)))
    slopes = course.slopes.reshape(len(sizes), -1)
    return Typical(means, np.where(logs, np.minimum(units, 1), units), course.traits.mean(1), slopes @ slopes.T)


def _searched(sizes_at: Callable[[Floats], Floats], known: Floats, logs: Bools, span: float) -> Floats:
    def size_with(k: int, value: float) -> float:
        return float(sizes_at(np.where(np.arange(len(means)) == k, value, means))[k])

    unknown = np.flatnonzero(np.isnan(known))
    means = np.where(np.isnan(known), 1.0 - logs, known)
    natural = np.array([1, span, 1 / span])
    for k in unknown.tolist():
        options = np.log(natural) if logs[k] else natural
        effects = np.array([size_with(k, value) for value in options]) * (1 if logs[k] else natural)
        misfit = np.abs(np.log(effects / _USUAL_EFFECT + 1e-300))
        means[k] = options[np.nan_to_num(misfit, nan=np.inf).round(6).argmin()]
    for k in unknown[~logs[unknown]].tolist():
        is_linear = np.isclose(size_with(k, 0), size_with(k, means[k]))
        if is_linear and sizes_at(np.where(np.arange(len(means)) == k, 0, means)).all():
            means[k] = 0
    return means
