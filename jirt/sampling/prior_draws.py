"""Independent draws from the prior, which holds only where cut-offs are in order and correlations are possible."""

import numpy as np

from jirt.errors import ModelError, listing
from jirt.model.distributions import draws
from jirt.model.prior import Prior
from jirt.model.space import Space
from jirt.numerics.arrays import Bools, Floats

_MOST_TRIES = 2000


def draw_from_prior(space: Space, prior: Prior, count: int, seed: int) -> Floats:
    """Labelled values, [draw, slot]. Each item is redrawn alone until it is valid, except that the weak slopes go
    with the items whose validity depends on their size.
    """
    labels, random, weak = space.labels, np.random.default_rng(seed), list(prior.places.slopes)
    own_cuts, weak_cuts = (labels.item_rows(labels.cuts & mask).any(1) for mask in (~prior.weak, prior.weak))
    tied = labels.leads[own_cuts & weak_cuts & prior.weak[labels.leads]]
    signs = np.sign(space.is_confined[weak] + labels.directions(space.pinned)[np.array(weak, int) // labels.width])
    sizes = _weak_sizes(prior, count, random)
    result, missing = np.zeros((count, len(labels.names))), np.ones((count, len(labels.names)), bool)
    for _ in range(_MOST_TRIES):
        unsettled = missing[:, tied].any(1)
        sizes[unsettled] = _weak_sizes(prior, int(unsettled.sum()), random)
        keyed = np.tile(np.nan_to_num(space.pinned), (count, 1))
        keyed[:, weak] = sizes * np.where(signs == 0, random.choice([-1, 1], sizes.shape), signs)
        for slots, stack in zip(prior.places.stacks, prior.densities.stacks, strict=True):
            try:
                keyed[:, list(slots)] = draws(stack, len(slots), int(random.integers(2**62)), count)
            except (ImportError, NotImplementedError) as error:
                raise ModelError(
                    f"NumPyro cannot draw from {prior.named(slots[0])} though fit and sample can use it. "
                    "For sample_prior, choose another, such as a truncated Normal or Cauchy."
                ) from error
        with np.errstate(all="ignore"):
            labels.item_rows(keyed)[:] = _labelled(prior, labels.item_rows(keyed))
            valid = _valid(space, keyed)
        fresh = missing & valid & (valid[:, tied].all(1, keepdims=True) | ~missing[:, tied].any(1, keepdims=True))
        result[fresh], missing = keyed[fresh], missing & ~fresh
        if not missing.any():
            return result
    raise ModelError(
        f"The priors of {listing(labels.named(missing.max(0)))} almost never give valid values together. "
        'Give ordered cut-offs their priors through "first_cut" and "log_gap".'
    )


def _weak_sizes(prior: Prior, count: int, random: np.random.Generator) -> Floats:
    slopes = random.normal(size=(count, len(prior.places.slopes)))
    size = np.sqrt((slopes**2).sum(1, keepdims=True) / max(slopes.shape[1], 1))
    return np.abs(
        slopes * prior.densities.slope_scale * prior.densities.slope_units * random.normal(size=(count, 1)) / size
    )


def _labelled(prior: Prior, keyed: Floats) -> Floats:
    """The inverse of `Prior.keyed`. Cut-offs that share one prior are sorted, which is as good as redrawing them."""
    labels, rows = prior.labels, keyed.copy()
    gap, weak, cuts, is_b = map(
        labels.item_rows, (prior.gap, prior.weak & labels.locations, labels.cuts, labels.difficulties)
    )
    for j in np.flatnonzero((cuts.sum(1) > 1) & ~(gap | weak).any(1)):
        own = [prior.by_slot.get(slot) for slot in (j * labels.width + np.flatnonzero(cuts[j])).tolist()]
        if all(own) and len({id(one.distribution) for one in own if one}) == 1:
            sign = np.sign(rows[:, j, labels.leads[j] % labels.width, None]) if is_b[j].any() else -1
            rows[:, j, cuts[j]] = sign * np.sort(sign * rows[:, j, cuts[j]])
    for k in range(labels.dimensions, labels.width):
        step, intercepts = np.exp(keyed[..., k]), labels.converted(rows, "intercept")
        intercepts[..., k] = np.where(gap[:, k], intercepts[..., k - 1] - step, keyed[..., k])
        own_form = np.where(gap[:, k], rows[..., k - 1] + np.where(is_b[:, k], step, -step), rows[..., k])
        rows[..., k] = np.where(weak[:, k], labels.converted(intercepts, "intercept", back=True)[..., k], own_form)
    return rows


def _valid(space: Space, labelled: Floats) -> Bools:
    labels, valid = space.labels, np.ones(labelled.shape, bool)
    rows = labels.item_rows(np.where(labels.exists, labelled, np.nan))
    for group in labels.structure.groups:
        params = group.params(rows)
        forced = group.family.directions(params.reshape(-1, group.width)).reshape(params.shape[:2])
        labels.item_rows(valid)[:, group.rows] = forced[..., None] * group.summed(rows) >= 0
    matrices = np.tile(np.eye(len(labels.sds)), (len(labelled), 1, 1))
    for slot, (i, j) in zip(labels.correlations, labels.pairs, strict=True):
        matrices[:, i, j] = labelled[:, slot]
    valid[:, labels.correlations] = np.linalg.eigvalsh(matrices)[:, :1] > -1e-12
    return valid
