"""A fit in words: what was fitted, how it went, and what needs attention."""

import math
from typing import Any

import numpy as np

from jirt.errors import counted, listing
from jirt.inference.estimate import LARGEST_MOVE, Estimate
from jirt.inference.scoring import STEEPEST
from jirt.inference.start import majority, rough_loadings
from jirt.inference.uncertainty import bounds
from jirt.likelihood.accuracy import Settled, tolerance
from jirt.model.distributions import describe
from jirt.model.prior import Prior
from jirt.model.problem import Problem
from jirt.model.space import Space
from jirt.numerics.arrays import Bools, Floats


def sizes(problem: Problem) -> str:
    visits = [(len(problem.data.subject), "visit")] * (problem.data.time is not None)
    parts: list[Any] = [
        (np.count_nonzero(problem.answers_by_subject), "subject"),
        *visits,
        (problem.counts.sum(), "answer"),
    ]
    return ", ".join(counted(*part) for part in parts)


def items(problem: Problem) -> str:
    return "; ".join(f"{g.stop - g.start:,} {g.family.describe(g.categories)}" for g in problem.structure.groups)


def trait(problem: Problem) -> str:
    latent = problem.model.latent
    random = [problem.structure.path.names[k] for k in problem.structure.random]
    relation = "" if len(random) == 1 else " (correlated)" if latent.correlated else " (independent)"
    return f"{latent.describe()}; random effects on {', '.join(random)}{relation}"


def constraints(problem: Problem, space: Space) -> str:
    labels, held = problem.labels, ~np.isnan(space.pinned)

    def values(chosen: Bools) -> str:
        return listing((f"{name} = {space.pinned[labels.slots[name]]:g}" for name in labels.named(chosen)), 4)

    by_scale, by_model = values(held & np.isnan(problem.fixed)), values(~np.isnan(problem.fixed))
    return "; ".join([f'{by_scale} (scale "{problem.model.scale}")'] * bool(by_scale) + [by_model] * bool(by_model))


def priors(prior: Prior | None, weak: bool) -> str:
    """The user's own, or the weak ones."""
    if prior is None:
        return ""
    keyed = {one.key: one.distribution for _, one in sorted(prior.by_slot.items()) if one.weak == weak}
    slopes = f"any pattern alike, with a root mean square ~ HalfNormal({prior.densities.slope_scale:g})"
    said = [f"{key}: {slopes}" if one is None else f"{key} ~ {describe(one)}" for key, one in list(keyed.items())[:20]]
    return "; ".join(said + [f"{len(keyed) - 20:,} more"] * (len(keyed) > 20))


def integration(estimate: Estimate) -> str:
    rule, final = estimate.point.marginal.rule, estimate.final
    if estimate.move is None or math.isinf(final.error):
        return f"{rule}; its error was not measured"
    finer = "" if final.marginal.rule == rule else f" with {final.marginal.rule.nodes} nodes"
    return (
        f"{rule}; refining moved no estimate by more than {rounded_up(estimate.move)} SE, "
        f"and the log-likelihood{finer} is within {rounded_up(final.error)}"
    )


def rounded_up(error: float) -> str:
    """Rounded up to one digit."""
    unit = 10.0 ** max(math.floor(math.log10(max(error, 1e-4))), -4)
    return f"{max(math.ceil(error / unit), 1) * unit:g}"


def inaccuracy(problem: Problem, settled: Settled) -> list[str]:
    if settled.error <= tolerance(problem):
        return []
    error = (
        f"may be off by {rounded_up(settled.error)}"
        if math.isfinite(settled.error)
        else "has an error that could not be measured"
    )
    return [f"The log-likelihood {error}: {settled.marginal.rule} is the finest rule that could be used."]


def failures(estimate: Estimate) -> list[str]:
    """Why the estimates are not to be trusted, if they are not."""
    point, said = estimate.point, []
    labels = point.objective.problem.labels
    if estimate.failure:
        pull = (np.abs(point.gradient) * point.scoring.moving / np.sqrt(point.scoring.matrix.diagonal() + 1e-100))[:-2]
        names = [labels.names[slot] for slot in np.argsort(-pull)[:4] if pull[slot] > pull.max() / 3]
        said.append(
            f"The fit did not converge: {estimate.failure}, about {math.sqrt(estimate.decrement):.2g} standard errors "
            f"from a maximum, mostly in {listing(names)}. Try other values in init=, or fix or drop these parameters."
        )
    idle = (point.scoring.matrix.diagonal() < 1e-20) & np.isinf(point.scoring.caps) & point.objective.space.free
    if idle[:-2].any():
        said.append(
            f"The fit stalled where the likelihood does not depend on {listing(labels.named(idle[:-2]))}, which need "
            "not be a maximum. Try other values in init=, and log=True for parameters that must be positive."
        )
    if estimate.move is not None and not estimate.move <= LARGEST_MOVE:
        moved = (
            f"the last refinement moved them by up to {estimate.move:.2g} standard errors"
            if math.isfinite(estimate.move)
            else "no finer rule could be computed"
        )
        said.append(f"The estimates may depend on the integration rule: {moved}. Try fewer random effects.")
    return said


def cautions(estimate: Estimate, estimates: Floats) -> list[str]:
    """All else that is known without standard errors."""
    problem = estimate.point.objective.problem
    labels, limits, said = problem.labels, bounds(estimate.point), []
    if estimate.move is not None:
        said += inaccuracy(problem, estimate.final)
    if limits.steep.any():
        steep = [labels.names[j * labels.width] for j in np.flatnonzero(labels.item_rows(limits.steep)[:, 0])]
        said.append(
            f"On a bound: {listing(steep)} ({STEEPEST:g} or more for each SD of the trait). The trait separates "
            "these items' answers perfectly, so they have no finite estimate and no interval. "
            'Leave them out, or give the model priors="weak".'
        )
    space, unexplained = estimate.point.objective.space, limits.edge.copy()
    for slots, advice in [
        (np.flatnonzero(space.is_confined), "The data pull it to the end of its prior's support."),
        (np.flatnonzero(labels.of_kind("c", "d")), "The data show no guessing or slipping there; a prior would help."),
        (labels.sds, "An SD near 0 suggests Shared(); a huge one, that an item with a fixed slope has no noise."),
        (labels.correlations, "The random effects' covariance matrix is singular: try one of them fewer."),
        (labels.log_means, "The data pull it towards 0 or infinity. With log=True it cannot be negative."),
        (np.arange(labels.edge), "Too few answers fall in some categories."),
    ]:
        if at_edge := [f"{labels.names[slot]} = {estimates[slot]:.3g}" for slot in slots[unexplained[slots]]]:
            said.append(f"On a bound, so without an interval: {listing(at_edge)}. {advice}")
        unexplained[slots] = False
    said += directions(problem, space, estimates)
    return [*said, *estimate.notes, *problem.encoding.notes]


def directions(problem: Problem, space: Space, estimates: Floats) -> list[str]:
    """Items that run the other way, or would if they could."""
    labels, slopes = problem.labels, estimates[problem.labels.slopes]
    falling = [labels.items[j] for j in np.flatnonzero(slopes < 0)]
    said = [f"Items that fall as the trait rises: {listing(falling)}."] * (0 < len(falling) < len(slopes))
    if len(slopes) > 2 and (held := (~space.estimated | space.is_confined)[labels.slopes]).any():
        agreement = rough_loadings(problem.study.answers, problem.counts) * np.sign(slopes)
        if against := np.flatnonzero(held & (agreement * majority(agreement) < -0.25)).tolist():
            said.append(
                "Items that run against the others, though fixed values or priors hold the sign of their slopes: "
                f"{listing(labels.items[j] for j in against)}. Name them in reverse=."
            )
    return said


def singularity(names: list[str]) -> list[str]:
    return [
        f"The information matrix is singular, so there is no interval for {listing(names)}: the data do not say, "
        "or this is not a maximum. Fix or drop one of them."
    ] * bool(names)
