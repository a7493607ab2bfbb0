"""Refuses loadings that the associations between items cannot identify.

Those associations are L P L', for slopes L and the traits' covariance P, and L G for covariates' effects G. Unknowns
can be told apart only if the derivatives in them are independent, at values with nothing special about them (Bekker,
Merckens and Wansbeek 1994).
"""

import numpy as np

from jirt.data.blocks import Study
from jirt.errors import ModelError, listing
from jirt.items.support import Categories
from jirt.model.labels import Labels
from jirt.numerics.arrays import Bools, Floats, Ints


def generic_slopes(labels: Labels, pinned: Floats) -> Floats:
    """[item, trait], in the items' units: the pinned ones, and others with nothing special about them."""
    given = labels.item_slopes(pinned) / labels.units[:, None]
    return np.where(np.isnan(given), np.random.default_rng(1).uniform(0.4, 1.6, given.shape), given) * labels.loads


def refuse_loose_pattern(labels: Labels, pinned: Floats, unknown: Bools, study: Study) -> None:
    is_repeated = len(study.subject) > study.design.shape[1]
    if labels.dimensions == 1:  # for categories, counting the patterns of answers says more
        has_more = is_repeated or study.covariates.size or np.ptp(study.times)
        if len(labels.items) > 2 or has_more or all(isinstance(one.support, Categories) for one in labels.families):
            return
    items, random = _representatives(labels, pinned, unknown), np.random.default_rng(0)
    slopes = generic_slopes(labels, pinned)[items]
    covariance, moves = _trait_covariance(labels, pinned, unknown, random)
    effects = _covariate_effects(labels)
    sizes = np.where((effects >= 0) & (pinned[effects] != 0), random.uniform(0.4, 1.6, effects.shape), 0)

    # An item's own variance says nothing unless it is asked again, or its family leaves its noise no freedom.
    has_own_noise = labels.item_rows(unknown & labels.of_role("shape")).any(1) | (labels.categories == 2)
    has_own_noise |= [isinstance(family.support, Categories) for family in labels.families]
    seen = np.triu(np.ones((len(items),) * 2, bool), 1) | np.diag(is_repeated | ~has_own_noise[items])

    changes = {slot: np.append((slopes @ move @ slopes.T)[seen], 0 * slopes @ sizes) for slot, move in moves.items()}
    for row, trait in np.argwhere(labels.item_slopes(unknown)[items]).tolist():
        change, by_covariate = (
            np.outer(np.arange(len(items)) == row, x) for x in (slopes @ covariance[trait], sizes[trait])
        )
        changes[items[row] * labels.width + trait] = np.append((change + change.T)[seen], by_covariate)
    if not changes:
        return
    for slot in effects[(effects >= 0) & unknown[effects]].tolist():
        changes[slot] = np.append(np.zeros(seen.sum()), slopes @ (effects == slot))
    derivatives = np.array(list(changes.values()))
    derivatives /= np.linalg.norm(derivatives, axis=1, keepdims=True) + 1e-300
    spreads, directions = np.linalg.eigh(derivatives @ derivatives.T)
    if (flat := spreads < 1e-12).any():
        loose = np.zeros(len(unknown), bool)
        loose[list(changes)] = np.abs(directions[:, flat]).max(1) > 1e-3
        raise ModelError(
            f"The model is not identified: the data cannot determine {listing(labels.named(loose))}. "
            + _reason(labels, loose)
        )


def _representatives(labels: Labels, pinned: Floats, unknown: Bools) -> Ints:
    """A few of each set of items that are alike. More would not change the answer."""
    marks = np.hstack([labels.loads, labels.item_slopes(unknown), labels.item_slopes(pinned) == 0])
    sets = np.unique(marks, axis=0, return_inverse=True)[1].ravel()
    members = (np.flatnonzero(sets == k) for k in range(sets.max() + 1))
    return np.concatenate([own[: 3 + 2 * labels.loads[own[0]].sum()] for own in members])


def _covariate_effects(labels: Labels) -> Ints:
    """[trait, covariate]: the slots of the first few effects on each trait's level, or -1."""
    structure, slots = labels.structure, np.full((labels.dimensions, 4), -1)
    for row, level in zip(slots, structure.levels, strict=True):
        own = labels.means[level] + np.arange(1, structure.owners.count(level))[: len(row)]
        row[: len(own)] = own
    return slots


def _trait_covariance(
    labels: Labels, pinned: Floats, unknown: Bools, random: np.random.Generator
) -> tuple[Floats, dict[int, Floats]]:
    """With its derivative in each unknown that only the items can determine."""
    structure, axes = labels.structure, np.eye(labels.dimensions)
    mains, covariance, moves = structure.main_effects, axes.copy(), {}
    slots = dict(zip(labels.pairs, labels.correlations.tolist(), strict=True))
    for one, other in zip(*np.triu_indices(len(axes), 1), strict=True):
        slot = slots.get((max(mains[one], mains[other]), min(mains[one], mains[other])))
        is_linked = any({one, other} <= set(structure.path.moves[k]) for k in structure.random)
        if is_linked or (slot is not None and pinned[slot] != 0):
            covariance[one, other] = covariance[other, one] = random.uniform(0.1, 0.4)
        if slot is not None and unknown[slot]:
            moves[slot] = np.outer(axes[one], axes[other]) + np.outer(axes[other], axes[one])
    for trait, slot in enumerate(labels.sds[mains].tolist()):
        if unknown[slot] and np.nan_to_num(labels.item_slopes(pinned)[:, trait]).any():
            change = axes[trait, :, None] * covariance
            moves[slot] = moves.get(slot, 0) + change + change.T
    return covariance, moves


def _reason(labels: Labels, loose: Bools) -> str:
    loads, involved = labels.loads, np.flatnonzero(labels.item_slopes(loose).any(0) | ~loose[: labels.edge].any())
    for trait in involved[loads.sum(0)[involved] < 3]:
        name = f'The trait "{labels.traits[trait]}"' if labels.traits else "The trait"
        return (
            f"{name} has only {listing(np.array(labels.items)[loads[:, trait]])}. At one sitting a trait needs three "
            "items, or two if it correlates with another trait. Add items, or fix these slopes."
        )
    if loads.all():
        if labels.traits[0] == "trait1":
            return (
                f"{len(loads)} items are too few for {labels.dimensions} traits, or too little is fixed to turn them."
            )
        return f"Traits with the same items can be rotated into each other. To explore, pass loadings={len(involved)}."
    return (
        f"The traits {listing(labels.traits[trait] for trait in involved)} can be mixed without changing the fit. "
        "Give each some items of its own, drop cross-loadings, or fix their correlations."
    )
