"""Explored traits. Any rotation of them fits alike, so one item for each has its other slopes pinned: first at 0, and
then at their values in the rotated solution. That makes it an ordinary model (Jöreskog 1969).
"""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from jirt.errors import ModelError, listing
from jirt.inference.objective import Evaluation
from jirt.inference.rough import factored
from jirt.model.labels import Labels
from jirt.model.problem import Problem
from jirt.numerics.arrays import Floats
from jirt.numerics.rotation import correlation_root, oblimin


def first_pins(problem: Problem) -> Floats:
    labels, (items, traits) = problem.labels, problem.labels.loads.shape
    if (items - traits) ** 2 < items + traits or items < traits:
        raise ModelError(
            f"The model is not identified: {items} items are too few to explore {traits} traits. Ask for fewer, or "
            "name each trait's items in loadings=."
        )
    if held := labels.named(~np.isnan(problem.fixed) & (np.arange(len(labels.names)) >= labels.edge)):
        raise ModelError(
            f"fixed holds {listing(held)}, but the rotation of explored traits would move that. Leave it out, or "
            "name each trait's items in loadings=."
        )
    return _pins(labels, factored(problem, labels.loads).loadings, np.zeros(labels.loads.shape))


def rotated(point: Evaluation) -> tuple[Floats, Floats]:
    """The pins, and all labelled values, of the same fit after an oblimin rotation of its standardised loadings."""
    problem = point.objective.problem
    labels, values = problem.labels, point.objective.space.reported(point.x)[0]
    later, earlier = np.array(labels.pairs).T
    correlations = np.eye(labels.dimensions)
    correlations[later, earlier] = correlations[earlier, later] = values[labels.correlations]
    root = correlation_root(correlations, 1e-9)
    slopes = labels.item_slopes(values) @ root
    # Where convention gives no noise, the information about the intercept does.
    information = point.scoring.items.matrices[:, labels.dimensions, labels.dimensions] / problem.counts.sum(1)
    variances = [
        1 / own if one.noise is None else one.noise**2 for one, own in zip(labels.families, information, strict=True)
    ]
    spreads = np.sqrt(variances + (slopes**2).sum(1))[:, None]
    turn = oblimin(slopes / spreads)
    labels.item_slopes(values)[:] = slopes = slopes @ np.linalg.inv(turn).T
    values[labels.correlations] = (turn.T @ turn)[later, earlier]
    coefficients = values[labels.edge : labels.sds[0]].reshape(len(turn), -1)
    coefficients[:] = turn.T @ np.linalg.solve(root, coefficients)
    return _pins(labels, slopes / spreads, slopes), np.where(labels.exists, values, np.nan)


def _pins(labels: Labels, loadings: Floats, slopes: Floats) -> Floats:
    """For each trait, the other slopes of the item that is most purely its own."""
    pins, sizes = labels.nothing(), np.abs(loadings)
    items, traits = linear_sum_assignment(2 * sizes - sizes.sum(1, keepdims=True), maximize=True)
    labels.item_slopes(pins)[items] = np.where(traits[:, None] == np.arange(len(traits)), np.nan, slopes[items])
    return pins
