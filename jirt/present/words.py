"""A fit in words: what was fitted, how it went, and what needs attention."""

import math
from collections import Counter
from typing import Any

import numpy as np

from jirt.errors import counted, listing
from jirt.inference.estimate import LARGEST_MOVE, Estimate
from jirt.inference.rough import factored, majority
from jirt.inference.scoring import STEEPEST
from jirt.inference.uncertainty import MOST_PARAMETERS, MOST_SUBJECTS, bounds
from jirt.likelihood.accuracy import Settled
from jirt.likelihood.ladder import tolerance
from jirt.likelihood.mesh import allowed_error
from jirt.model.distributions import describe
from jirt.model.networks import trainable
from jirt.model.prior import Prior
from jirt.model.problem import Problem
from jirt.model.space import Space
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.devices import CORES, Place

UNMEASURED = "its error was not measured"


def sizes(problem: Problem) -> str:
    visits = [(round(problem.weights[problem.study.subject].sum()), "visit")] * (problem.data.time is not None)
    parts: list[Any] = [
        (problem.n_subjects, "subject"),
        *visits,
        (problem.n_answers, "answer"),
    ]
    said, dosing = ", ".join(counted(*part) for part in parts), problem.data.dosing
    if problem.data.is_sampled:
        said += ", with sampling weights scaled to a mean of 1"
    elif problem.data.weights is not None:
        said += f", from {counted(len(problem.weights), 'weight')} taken as counts"
    if problem.study.events is None or isinstance(dosing, str):
        return said
    if dosing is None:
        return f"{said}; no doses"
    return f"{said}; {counted(len(dosing.time), 'dose')} to {counted(len(np.unique(dosing.subject)), 'subject')}"


def items(problem: Problem) -> str:
    labels, groups = problem.labels, problem.structure.groups
    counts = Counter(family.describe(g.categories) for g in groups for family in labels.families[g.rows])
    said = [f"{count:,} {words}" for words, count in counts.items()]
    return "; ".join(said[:12] + [f"{len(said) - 12} more kinds"] * (len(said) > 12))


def trait(problem: Problem) -> str:
    labels, structure, trajectories = problem.labels, problem.structure, problem.encoding.latent.trajectories
    random = [structure.path.names[k] for k in sorted(structure.random)]
    every = len(random) * (len(random) - 1) // 2
    relation = "independent" if not labels.pairs else "correlated" if len(labels.pairs) == every else "some correlated"
    courses = [trajectory.describe() for trajectory in trajectories]
    varying = f" in {listing(labels.traits[k] for k in structure.occasions)}" if labels.traits else ""
    end = f" ({relation})" * bool(every) + f"; variation from visit to visit{varying}" * bool(structure.occasions)
    if not labels.traits:
        return f"{courses[0]}; random effects on {', '.join(random)}{end}"
    is_alike, said = len(set(courses)) == 1, []
    for k, (name, size) in enumerate(zip(labels.traits, labels.loads.sum(0), strict=True)):
        course = "" if is_alike else f": {courses[k]}"
        said.append(f"{name} ({counted(size, 'item')}{', specific' * (k in structure.specifics)}{course})")
    if isinstance(problem.model.loadings, int):
        said = [f"{len(said)} explored" + ", with an oblimin rotation" * (problem.rotation is not None)]
    return f"{', '.join(said)}; {f'{courses[0]}; ' * is_alike}{counted(len(random), 'random effect')}{end}"


def constraints(problem: Problem, space: Space) -> str:
    labels, held = problem.labels, ~np.isnan(space.pinned)
    held[labels.weights] = False

    def values(chosen: Bools) -> str:
        return listing((f"{name} = {space.pinned[labels.slots[name]]:g}" for name in labels.named(chosen)), 4)

    turned = np.zeros(len(held), bool) if problem.rotation is None else ~np.isnan(problem.rotation)
    parts = [
        (held & np.isnan(problem.fixed) & ~turned, f' (scale "{problem.model.scale}")'),
        (turned, " (rotation)"),
        (held & ~np.isnan(problem.fixed), ""),
    ]
    return "; ".join(values(chosen) + why for chosen, why in parts if chosen.any())


def priors(prior: Prior | None, weak: bool) -> str:
    """The user's own, or the weak ones."""
    if prior is None:
        return ""
    keyed = {one.key: one.distribution for _, one in sorted(prior.by_slot.items()) if one.weak == weak}
    slopes = f"any pattern alike, with a root mean square ~ HalfNormal({prior.densities.slope_scale:g})"
    slopes += " once their units are made alike" * bool((prior.densities.slope_units != 1).any())
    said = [f"{key}: {slopes}" if one is None else f"{key} ~ {describe(one)}" for key, one in list(keyed.items())[:20]]
    return "; ".join(said + [f"{len(keyed) - 20:,} more"] * (len(keyed) > 20))


def integration(estimate: Estimate) -> str:
    rule, final = estimate.point.marginal.rule, estimate.final
    if estimate.move is None or math.isinf(final.error):
        return f"{rule}; {UNMEASURED}"
    finer = "" if final.marginal.rule == rule else f" with {final.marginal.rule.nodes:,} nodes"
    return (
        f"{rule}; refining moved no estimate by more than {rounded_up(estimate.move)} SE, "
        f"and the log-likelihood{finer} is within {rounded_up(final.error)}"
    )


def solver(estimate: Estimate) -> str:
    if (mesh := estimate.point.objective.problem.study.mesh) is None:
        return ""
    steps = counted(mesh.counts.max(), "step")
    return f"up to {steps} a subject; their error in the log-likelihood is {_within(estimate.step_error)}"


def networks(estimate: Estimate) -> str:
    if (training := estimate.training) is None:
        return ""
    problem, free = estimate.point.objective.problem, estimate.point.objective.space.estimated
    end = (
        f"until {counted(training.held_out, 'held-out subject')} no longer gained"
        if training.stopped_early
        else "the most allowed"
    )
    return (
        f"{counted(trainable(problem.labels).sum(), 'weight')} trained for {training.steps:,} steps, {end}; the "
        f"{free[problem.labels.weights].sum()} combinations that the data determine were "
        "then estimated with the other parameters"
    )


def coarse_steps(problem: Problem, error: float) -> list[str]:
    return (
        [
            f"The ODE's steps could not be made fine enough: their error in the log-likelihood is {_within(error)}. "
            "Look for rates that jump at times other than doses and visits, or pass stiff=True."
        ]
        if error and error > allowed_error(problem)
        else []
    )


def _within(error: float) -> str:
    return f"within {rounded_up(error)}" if math.isfinite(error) else "unknown"


def rounded_up(error: float) -> str:
    """Rounded up to one digit."""
    unit = 10.0 ** max(math.floor(math.log10(max(error, 1e-4))), -4)
    return f"{max(math.ceil(error / unit), 1) * unit:g}"


def inaccuracy(problem: Problem, settled: Settled) -> list[str]:
    if settled.error <= tolerance(problem, settled.marginal.rule):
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
        pull = np.abs(point.gradient) * point.scoring.moving / np.sqrt(point.scoring.matrix.diagonal() + 1e-100)
        pull = pull[: -labels.tail]
        names = [labels.names[slot] for slot in np.argsort(-pull)[:4] if pull[slot] > pull.max() / 3]
        said.append(
            f"The fit did not converge: {estimate.failure}, about {math.sqrt(estimate.decrement):.2g} standard errors "
            f"from a maximum, mostly in {listing(names)}. Try other values in init=, or fix or drop these parameters."
        )
        problem = point.objective.problem
        if problem.structure.path.uses_time and (first := problem.study.times.min()) > 0:
            said[-1] += (
                f" The baseline lies at time 0, but the first visit is at {first:g}: counting from there may help."
            )
        distances = np.abs(point.x - (point.x if estimate.start is None else estimate.start))
        if runaways := [labels.names[slot] for slot in labels.log_means if distances[slot] > 4]:
            said.append(
                f"{listing(runaways)} ran far towards 0 or infinity, so the data may not show that bend in the course. "
                "Try a simpler one such as jirt.Linear(), or a prior."
            )
    idle = (point.scoring.matrix.diagonal() < 1e-20) & np.isinf(point.scoring.caps) & point.objective.space.free
    if names := labels.named(idle[: -labels.tail]):
        said.append(
            f"The fit stalled where the likelihood does not depend on {listing(names)}, which need "
            "not be a maximum. Try other values in init=, and log=True for parameters that must be positive."
        )
    if estimate.move is not None and not estimate.move <= LARGEST_MOVE:
        moved = (
            f"the last refinement moved them by up to {estimate.move:.2g} standard errors"
            if math.isfinite(estimate.move)
            else "no finer rule could be computed"
        )
        said.append(f"The estimates may depend on the integration rule: {moved}. Try fewer random effects.")
    return said + coarse_steps(point.objective.problem, estimate.step_error)


def cautions(estimate: Estimate, estimates: Floats) -> list[str]:
    """All else that is known without standard errors."""
    problem = estimate.point.objective.problem
    labels, limits, said = problem.labels, bounds(estimate.point), []
    if estimate.move is not None:
        said += inaccuracy(problem, estimate.final)
    if limits.steep.any():
        steep = [labels.names[j * labels.width + k] for j, k in np.argwhere(estimate.point.scoring.steep)]
        said.append(
            f"On a bound: {listing(steep)} ({STEEPEST:g} or more for each SD of the trait). The trait separates "
            "these items' answers perfectly, so they have no finite estimate and no interval. "
            'Leave them out, or give the model priors="weak".'
        )
    space, unexplained = estimate.point.objective.space, limits.edge.copy()
    for slots, advice in [
        (np.flatnonzero(space.is_confined), "The data pull it to the end of its prior's support."),
        *((slots, one.at_limit) for one, slots in labels.declared if one.role == "shape"),
        (labels.sds, "An SD near 0 suggests Shared(); a huge one, that an item with a fixed slope has no noise."),
        (labels.occasions, "The trait does not vary from visit to visit: occasion=False is enough."),
        (labels.correlations, "The random effects' covariance matrix is singular: try one effect or trait fewer."),
        (labels.log_means, "The data pull it towards 0 or infinity. With log=True it cannot be negative."),
        (np.arange(labels.edge), "Too few answers fall in some categories."),
    ]:
        if at_edge := [f"{labels.names[slot]} = {estimates[slot]:.3g}" for slot in slots[unexplained[slots]]]:
            said.append(f"On a bound, so without an interval: {listing(at_edge)}. {advice}")
        unexplained[slots] = False
    said += directions(problem, space, estimates)
    return [*said, *estimate.notes, *data_notes(problem)]


def data_notes(problem: Problem) -> list[str]:
    is_silent = problem.answers_by_subject == 0
    silent = int(is_silent.sum() if problem.data.is_sampled else problem.weights @ is_silent)
    return [*problem.encoding.learnt.notes] + [
        f"{counted(silent, 'subject')} gave no answer, and so {'get' if silent > 1 else 'gets'} the "
        "population's mean and SD as a score."
    ] * bool(silent)


def directions(problem: Problem, space: Space, estimates: Floats) -> list[str]:
    """Items that run the other way, or would if they could."""
    labels, said = problem.labels, list[str]()
    if isinstance(problem.model.loadings, int):
        return said
    slopes = np.where(labels.loads & labels.is_ordered[:, None], labels.item_slopes(estimates), 0)
    held = labels.item_slopes(~space.estimated | space.is_confined) & (slopes != 0)
    agreement = (
        factored(problem, labels.loads).loadings * np.sign(slopes) if len(slopes) > 2 and held.any() else 0 * slopes
    )
    for trait, name in enumerate([f'"{name}"' for name in labels.traits] or ["the trait"]):
        if (slopes[:, trait] > 0).any() and (falling := np.flatnonzero(slopes[:, trait] < 0).tolist()):
            said.append(f"Items that fall as {name} rises: {listing(labels.items[j] for j in falling)}.")
    against = held & (agreement * [majority(own) for own in agreement.T] < -0.25)
    if items := np.flatnonzero(against.any(1)).tolist():
        said.append(
            "Items that run against the others, though fixed values or priors hold the sign of their slopes: "
            f"{listing(labels.items[j] for j in items)}. Name them in reverse=."
        )
    return said


def singularity(names: list[str]) -> list[str]:
    return [
        f"The information matrix is singular, so there is no interval for {listing(names)}: the data do not say, "
        "or this is not a maximum. Fix or drop one of them."
    ] * bool(names)


NO_ERRORS = (
    f"There are no standard errors: with over {MOST_PARAMETERS:,} parameters and {MOST_SUBJECTS:,} subjects, the "
    "information matrix is too large. Fit fewer items at a time to get them."
)


def place(devices: Place, hosts: int) -> str:
    own = f"CPU, {counted(CORES, 'core')}" if devices.is_home else str(devices)
    return own if hosts == 1 else f"{hosts} hosts; this one has {own}"
