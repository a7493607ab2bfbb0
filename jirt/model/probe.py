"""What a trajectory does on the study's own visits: it gives parameters their units without knowing the formula."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block, Layout, Study
from jirt.data.table import Data
from jirt.errors import ModelError, counted, listing
from jirt.latent.path import Own
from jirt.model.structure import Structure
from jirt.numerics.arrays import Bools, Floats, Ints
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program
from jirt.numerics.stepping import MARKS, MOST_STEPS, State

ROUGH, ACCURATE = 1e-4, 1e-8  # tolerances of an ODE's steps
_USUAL_EFFECT = 0.3  # on a standard trait, of changing a positive parameter by a factor of e


class Course(NamedTuple):
    traits: Floats  # [trait, row]
    slopes: Floats  # [parameter, trait, row]: derivatives in each parameter, or in its logarithm if it has log=True
    spent: Floats | None = None  # [event, mark]: the steps that an ODE took

    @property
    def failed(self) -> Ints:
        return np.flatnonzero(~np.isfinite(self.traits).all(0))

    @property
    def sizes(self) -> Floats:
        """How much each parameter moves a trait; NaN if a trait is not finite."""
        sizes = np.sqrt((self.slopes**2).mean(2).max(1))
        return sizes if np.isfinite(self.traits).all() else np.full(len(sizes), np.nan)


Follow = Callable[[Floats], Course]


def solved(structure: Structure, own: Own, block: Block, tolerance: Array) -> tuple[Array, State, Array | None]:
    """The traits, an ODE's states, and the steps that it took. It is solved adaptively, not on the block's mesh."""
    path, states, spent = structure.path, None, None
    if block.events:
        states, spent = jax.vmap(lambda own, at: path.states(own, at.steps, at.reads, tolerance), -1, -1)(
            own, block.events
        )
    return structure.traits(own, block, states), states, spent


@program
def _trace(
    structure: Structure, parameters: Float[Array, "parameter subject"], weights: Array, block: Block, tolerance: Array
) -> tuple[Array, Array, Array | None]:
    each = jnp.broadcast_to(weights[:, None], (len(weights), parameters.shape[1]))
    (traits, spent), (slopes, _) = slopes_of(
        lambda p: solved(structure, Own(tuple(p), each, block.covariates), block, tolerance)[::2], parameters
    )
    return traits, slopes, spent


def natural(structure: Structure, linear: Floats) -> Floats:
    """From parameters that are logarithms where log=True, shaped [..., parameter, subject]."""
    logs = np.array(structure.logs)[:, None]
    return np.where(logs, np.exp(linear * logs), linear)


def follow(
    structure: Structure, study: Study, layout: Layout, linear: Floats, weights: Floats, tolerance: float
) -> Course:
    """Traits at parameters shaped [parameter, subject] or [parameter, 1], given as logarithms where log=True."""
    logs, parameters, parts = np.array(structure.logs)[:, None], natural(structure, linear), []
    spent = study.events and np.empty((len(study.events.steps.start), len(MARKS)))
    for block, subjects in zip(layout.blocks, layout.subjects, strict=True):
        own = parameters.take(np.resize(subjects, block.times.shape[1]), axis=1, mode="clip")
        traits, slopes, steps = _trace(structure, own, weights, block._replace(mesh=None), np.float64(tolerance))
        parts.append(
            np.concatenate([np.asarray(traits)[None], np.asarray(slopes) * np.where(logs, own, 1)[:, None, None]])
        )
        if study.events and spent is not None:
            taken = np.asarray(steps)
            step, place = np.nonzero(np.arange(len(taken))[:, None] < study.events.counts[subjects])
            spent[study.events.firsts[subjects[place]] + step] = taken[step, :, place]
    joined = layout.by_row(parts)
    return Course(joined[0], joined[1:], spent)


def refuse_failure(structure: Structure, data: Data, failed: Ints, where: str) -> None:
    """`failed` lists rows."""
    if len(failed):
        subjects, time = np.unique(data.subject[failed]), data.times[failed].min()
        who = f"{counted(len(subjects), 'subject')} (first: {listing(map(data.subject_name, subjects[:3].tolist()))})"
        if not structure.path.compartments:
            raise ModelError(
                f"The course is not finite {where} for {who}. Give log=True to parameters that must be positive."
            )
        raise ModelError(
            f"The ODE cannot be solved {where} for {who}, as far as time {time:g}: its state or trait is not "
            f"finite, or it needs over {MOST_STEPS:,} steps. Check the doses, columns and values; give log=True "
            "to parameters that must be positive, and stiff=True if some rates are very fast. Where an amount can be "
            "0, take the logarithm of it plus 1e-9."
        )


class Typical(NamedTuple):
    means: Floats  # [parameter], as logarithms where log=True
    units: Floats  # the change in each that moves the trait by about 1
    traits: Floats  # their averages over the visits
    products: Floats  # [parameter, parameter]: the sums over visits of products of the trait's derivatives


@np.errstate(all="ignore")
def typical_parameters(structure: Structure, follow: Follow, data: Data, measured: Bools, known: Floats) -> Typical:
    """Fill in the means that are not `known`: zero where that works, and else whichever of 1, a typical time and its
    inverse gives the parameter a usual effect.
    """
    logs, unknown, times = np.array(structure.logs), np.isnan(known), data.times
    means = np.where(unknown, 0.0, known)
    course = follow(means[:, None])
    if (unknown & logs).any() or not (course.sizes > 0).all():
        span = float(np.median(np.abs(times[times != 0]))) if times.any() else 1.0
        means = _searched(lambda means: follow(means[:, None]).sizes, known, logs, span)
        if structure.path.compartments:
            means = _balanced(lambda means: follow(means[:, None]), means, unknown & logs, span)
        course = follow(means[:, None])
    sizes = course.sizes
    if not np.isfinite(sizes).all():
        time = times[np.argmin(np.isfinite(course.traits + course.slopes.sum(0)).all(0))]
        start = ", ".join(
            f"{n} = {v:g}" for n, v in zip(structure.path.names, np.where(logs, np.exp(means), means), strict=True)
        )
        if course.spent is not None:
            refuse_failure(structure, data, course.failed, f"at {start} (see init=)")
        raise ModelError(
            f"The course or its derivative is not finite at time {time:g} for {start}. It must be defined at "
            "every visit. If other values would do, give them as in Shared(init=8), and give log=True to parameters "
            "that must be positive."
        )
    units = 1 / np.where(sizes > 0, sizes, 1 / np.where(logs | (means == 0), 1, np.abs(means)))
    slopes = course.slopes.reshape(len(sizes), -1)
    return Typical(
        means, np.where(logs, np.minimum(units, 1), units), course.traits.mean(1, where=measured), slopes @ slopes.T
    )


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


def _balanced(follow: Follow, means: Floats, open_: Bools, span: float) -> Floats:
    """An ODE's parameters can each hide the others, and have any units. So unless all have a fair effect, the `open_`
    ones move by powers of ten until they do, with some regard for the steps that it takes.
    """

    def misfits(means: Floats) -> tuple[Floats, float]:
        course = follow(means)
        assert course.spent is not None
        each = np.nan_to_num(np.abs(np.log(course.sizes[open_] / _USUAL_EFFECT + 1e-12)), nan=np.inf)
        return each, float(
            np.nan_to_num((each**2).sum() + np.log(course.spent[:, -1].sum()), nan=np.inf, posinf=np.inf)
        )

    each, best = misfits(means)
    for _ in range(4):
        if not (each > np.log(10)).any():
            break
        before = best
        for k in np.flatnonzero(open_):
            for value in [-np.log(span), *(means[k] + np.log(10) * np.array([-1, 1, -2, 2, -4, 4]))]:
                if (tried := misfits(other := np.where(np.arange(len(means)) == k, value, means)))[1] < best - 0.5:
                    means, (each, best) = other, tried
        if best == before:
            break
    return means
