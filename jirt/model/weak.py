"""The ready set of weak priors. They take their units from the design and the fixed values. Answers have a say only
where they have units of their own.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from numpyro import distributions as dist

from jirt.data.blocks import Study
from jirt.items.family import ItemParameter
from jirt.model.identify import landmarks
from jirt.model.keys import Keyed
from jirt.model.labels import Labels
from jirt.model.probe import Typical
from jirt.numerics.arrays import Floats

_WIDE = 2.5  # in SDs of the trait, or in the link's units for each such SD


class Weak(NamedTuple):
    priors: dict[int, Keyed]  # for every slot
    slope_scale: float


def weak_priors(labels: Labels, pinned: Floats, study: Study, typical: Typical) -> Weak:
    structure, logs = labels.structure, np.array(labels.structure.logs)
    levels, homes = structure.levels, structure.homes
    centres, spreads = np.array([_trait_scale(labels, pinned, typical, trait) for trait in range(len(levels))]).T
    # A parameter that acts much as others do, or whose covariates are far from 0, needs more room.
    units = np.ones(len(logs))
    units[~logs] = _leverage(typical.products[np.ix_(~logs, ~logs)] / len(study.times))
    widths = np.where(logs, 1, _WIDE * spreads[homes] * units)
    designs = np.split(study.design, labels.means[1:] - labels.edge)
    weights = np.ones(study.design.shape[1]) if study.weights is None else study.weights
    leverage = np.concatenate([_leverage(design * weights @ design.T / weights.sum()) for design in designs])

    priors: dict[int, Keyed] = {}

    def give(slot: int, distribution: object) -> None:
        priors[int(slot)] = Keyed(labels.names[slot], distribution, weak=True)

    for slot, (k, room) in enumerate(zip(structure.owners, leverage, strict=True), labels.edge):
        if slot in labels.log_means:
            give(slot, dist.LogNormal(_rounded(typical.means[k]), _rounded(1.5 * room)))
        else:
            mean = (typical.means[k] or centres[homes[k]] * (k in levels)) if slot in labels.means else 0
            give(slot, dist.Normal(_rounded(mean), _rounded(widths[k] * room)))
    for slot, k in zip(labels.sds, structure.random, strict=True):
        give(slot, dist.HalfNormal(_rounded(widths[k])))
    for slot, trait in zip(labels.occasions, structure.occasions, strict=True):
        give(slot, dist.HalfNormal(_rounded(_WIDE * spreads[trait])))
    correlation = Keyed("corr", _within_limits(ItemParameter(lower=-1, upper=1), dist, 1), weak=True)
    priors |= dict.fromkeys(labels.correlations.tolist(), correlation)

    # Many narrow priors would together outweigh the subjects on the origin of the trait.
    far = (
        leverage[labels.means[levels] - labels.edge] * units[levels] / typical.units[levels] + np.abs(centres) / spreads
    )
    reach = max(5, math.sqrt(len(labels.items))) * float(np.where(logs[levels], 1, far).max())
    for one, slots in labels.declared:
        made: dict[tuple[object, ...], Keyed] = {}
        for slot in slots.tolist():
            item, column = divmod(slot, labels.width)
            trait = column if column < labels.dimensions else labels.leads[item] % labels.width
            scales = labels.centres[item], labels.units[item], spreads[0] / spreads[trait]
            if (facts := (*scales, column > labels.dimensions)) not in made:
                key = labels.names[slot] if scales[:2] != (0, 1) else str(labels.kinds[slot])
                made[facts] = _of_item(dist, one, key, reach, *facts)
            priors[slot] = made[facts]
    return Weak(priors, _rounded(_WIDE / spreads[0]))


def _of_item(
    dist: Any, one: ItemParameter, key: str, reach: float, centre: float, unit: float, steepness: float, is_later: bool
) -> Keyed:
    """`steepness` is the first trait's SD over that of the item's own."""
    if one.role == "slope":
        return Keyed("a", None, weak=True, unit=unit * steepness)
    if one.role == "shape":
        return Keyed(key, (one.weak or partial(_within_limits, one))(dist, _rounded(unit)), weak=True)
    if one.role == "cut" and is_later:
        return Keyed("log gaps between intercepts", dist.Normal(0.0, 1.5), gap=True, weak=True)
    key = "first intercepts" if one.role == "cut" else key if "[" in key else "intercepts"
    return Keyed(key, dist.Normal(_rounded(centre, 6), _rounded(reach * unit)), weak=True)


def _within_limits(one: ItemParameter, dist: Any, unit: float) -> Any:
    """For a parameter of which nothing is known but its limits and a start."""
    if math.isinf(one.lower) and math.isinf(one.upper):
        return dist.Normal(float(one.init), _WIDE * max(abs(one.init), 1.0))
    if math.isfinite(one.upper - one.lower):
        base, origin, step = dist.Beta(2.0, 2.0), one.lower, one.upper - one.lower
    else:
        origin, step = (one.lower, 1) if math.isfinite(one.lower) else (one.upper, -1)
        base = dist.LogNormal(_rounded(math.log(abs(one.init - origin) * unit)), 1.5)
    shift = dist.transforms.AffineTransform(float(origin), float(step), domain=base.support)
    return base if (origin, step) == (0, 1) else dist.TransformedDistribution(base, shift)


def _trait_scale(labels: Labels, pinned: Floats, typical: Typical, trait: int) -> tuple[float, float]:
    """Roughly a trait's mean and SD, from whatever sets its scale."""
    structure, slopes = labels.structure, np.nan_to_num(labels.item_slopes(pinned)[:, trait])
    items, marks = landmarks(labels, pinned)
    items, marks = items[labels.loads[items, trait]], marks[labels.loads[items, trait]]
    scaled = (labels.centres[items] != 0) & (slopes[items] != 0)
    intercepts = labels.item_rows(pinned)[items[scaled], labels.dimensions]
    marks[scaled] = (labels.centres[items[scaled]] - intercepts) / slopes[items[scaled]]
    steepness, main = np.abs(slopes / labels.units)[slopes != 0], structure.main_effects[trait]
    mean, sd = pinned[labels.means[structure.levels[trait]]], pinned[labels.sds[main]]
    centre = mean if np.isfinite(mean) else np.median(marks) if len(marks) else 0
    if sd > 0:
        return float(centre), float(sd / typical.units[structure.random[main]])
    return float(centre), float(1 / np.median(steepness) if len(steepness) else (len(marks) and marks.std()) or 1)


def _leverage(products: Floats) -> Floats:
    """The change in each coefficient that moves a prediction by 1 when the others may adjust."""
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    inverse = np.linalg.pinv(products / np.outer(lengths, lengths), 1e-13, hermitian=True)
    return np.sqrt(np.maximum(inverse.diagonal(), 1)) / lengths


def _rounded(value: float, digits: int = 2) -> float:
    """To the digits that are printed."""
    return float(f"{value:.{digits}g}")
