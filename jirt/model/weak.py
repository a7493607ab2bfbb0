"""The ready set of weak priors. They take their units from the design and the fixed values, never from the answers."""

import math
from typing import NamedTuple

import numpy as np

from jirt.data.blocks import Study
from jirt.model.keys import Keyed
from jirt.model.labels import Labels
from jirt.model.probe import Typical
from jirt.numerics.arrays import Floats

_WIDE = 2.5  # in SDs of the trait, or in the link's units for each such SD


class Weak(NamedTuple):
    priors: dict[int, Keyed]  # for every slot
    slope_scale: float


def weak_priors(labels: Labels, pinned: Floats, study: Study, typical: Typical) -> Weak:
    from numpyro import distributions as dist

    structure, logs = labels.structure, np.array(labels.structure.logs)
    level, (centre, spread) = structure.by_rank[0], _trait_scale(labels, pinned, typical)
    # A parameter that acts much as others do, or whose covariates are far from 0, needs more room.
    units = np.ones(len(logs))
    units[~logs] = _leverage(typical.products[np.ix_(~logs, ~logs)] / len(study.times))
    widths = np.where(logs, 1, _WIDE * spread * units)
    designs = np.split(study.design, labels.means[1:] - labels.edge)
    leverage = np.concatenate([_leverage(design @ design.T / design.shape[1]) for design in designs])

    priors: dict[int, Keyed] = {}

    def give(slot: int, distribution: object) -> None:
        priors[int(slot)] = Keyed(labels.names[slot], distribution, weak=True)

    for slot, (k, room) in enumerate(zip(structure.owners, leverage, strict=True), labels.edge):
        if slot in labels.log_means:
            give(slot, dist.LogNormal(_rounded(typical.means[k]), _rounded(1.5 * room)))
        else:
            mean = (typical.means[k] or centre * (k == level)) if slot in labels.means else 0
            give(slot, dist.Normal(_rounded(mean), _rounded(widths[k] * room)))
    for slot, k in zip(labels.sds, structure.random, strict=True):
        give(slot, dist.HalfNormal(_rounded(widths[k])))
    with_ends = dist.transforms.AffineTransform(-1.0, 2.0, domain=dist.constraints.unit_interval)
    correlation = Keyed("corr", dist.TransformedDistribution(dist.Beta(2.0, 2.0), with_ends), weak=True)
    priors |= dict.fromkeys(labels.correlations.tolist(), correlation)

    # Many narrow priors would together outweigh the subjects on the origin of the trait.
    reach = leverage[labels.means[level] - labels.edge] * units[level] / typical.units[level] + abs(centre) / spread
    first = dist.Normal(0.0, _rounded(max(5, math.sqrt(len(labels.items))) * (1 if logs[level] else reach)))
    by_kind = {
        "a": Keyed("a", None, weak=True),
        "c": Keyed("c", dist.Beta(2.0, 8.0), weak=True),
        "d": Keyed("d", dist.Beta(8.0, 2.0), weak=True),
    }
    cuts = (
        Keyed("first intercepts", first, weak=True),
        Keyed("log gaps between intercepts", dist.Normal(0.0, 1.5), True, True),
    )
    for slot in np.flatnonzero(labels.exists[: labels.edge]).tolist():
        priors[slot] = cuts[slot % labels.width > 1] if labels.cuts[slot] else by_kind[labels.kinds[slot]]
    return Weak(priors, _rounded(_WIDE / spread))


def _trait_scale(labels: Labels, pinned: Floats, typical: Typical) -> tuple[float, float]:
    """Roughly the trait's mean and SD, from whatever sets its scale."""
    structure, rows = labels.structure, labels.item_rows(pinned)
    marks = np.concatenate([group.family.landmarks(group.params(rows)) for group in structure.groups])
    slopes = np.abs(rows[np.nan_to_num(rows[:, 0]) != 0, 0])
    mean, sd = pinned[labels.means[structure.by_rank[0]]], pinned[labels.sds[structure.main_effect]]
    centre = mean if np.isfinite(mean) else np.median(marks) if len(marks) else 0
    if sd > 0:
        return float(centre), float(sd / typical.units[structure.random[structure.main_effect]])
    return float(centre), float(1 / np.median(slopes) if len(slopes) else (len(marks) and marks.std()) or 1)


def _leverage(products: Floats) -> Floats:
    """The change in each coefficient that moves a prediction by 1 when the others may adjust."""
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    inverse = np.linalg.pinv(products / np.outer(lengths, lengths), 1e-13, hermitian=True)
    return np.sqrt(np.maximum(inverse.diagonal(), 1)) / lengths


def _rounded(value: float) -> float:
    """To the two digits that are printed."""
    return float(f"{value:.2g}")
