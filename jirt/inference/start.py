"""Starting values from the answers' frequencies and the correlations between items."""

import numpy as np

from jirt.errors import ModelError
from jirt.inference.rough import factored, majority
from jirt.items.family import Tally
from jirt.items.support import Categories
from jirt.model.answers import SIZE_GROUPS
from jirt.model.probe import Typical
from jirt.model.problem import Problem, checked_values, filled
from jirt.model.space import Space
from jirt.model.structure import Group, Values
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.rotation import correlation_root


def starting_point(problem: Problem, space: Space, init: Floats, typical: Typical, directions: Floats) -> Floats:
    """Coordinates that keep the pins and `init`, and fill in the rest. A direction of -1 turns a trait round."""
    labels, structure = problem.labels, problem.structure
    given = filled(space.pinned, init)
    labels.check(given, "init")
    stuck = given == labels.domain.lower
    stuck[labels.correlations] = False
    stuck[labels.slopes] = (given[labels.slopes] == 0) & (labels.loads.sum(1)[labels.slopes // labels.width] == 1)
    for slot in np.flatnonzero(stuck & space.estimated):
        raise ModelError(
            f'init gives "{labels.names[slot]}" the value {given[slot]:g}, where the search can stall. Start it above '
            f"{given[slot]:g}."
        )
    slopes = labels.item_slopes(given)
    lower, upper = map(labels.item_slopes, space.limits[:2])
    signs = np.sign(filled(slopes, labels.directions(given)[:, None] + (lower >= 0) - (upper <= 0))) * labels.loads
    items, correlations = _standard_items(problem, signs, slopes == 0, directions)

    # Each trait's spread and level, in the user's scale, follow from whatever is given.
    effects, mains = list(structure.random), structure.main_effects
    shares, root = _effects(problem, typical, correlations)
    spreads = given[labels.sds[mains]] / shares[mains]
    for trait in np.flatnonzero(~(spreads > 0)).tolist():
        steep = np.nan_to_num(slopes[:, trait]) != 0
        spreads[trait] = np.median(np.abs(items[steep, trait] / slopes[steep, trait])) if steep.any() else 1
    sds = spreads[structure.homes][effects] * shares
    sds = np.where(np.array(structure.logs)[effects], np.minimum(sds, 0.5), sds)
    coefficients = np.zeros(len(structure.owners))
    coefficients[labels.means - labels.edge] = typical.means
    occasion = 0.35 * spreads[list(structure.occasions)]
    latent = np.concatenate(
        [coefficients, (sds[:, None] * root).ravel(), occasion, problem.networks.values, -typical.traits, 1 / spreads]
    )
    x = Space(labels, labels.nothing()).coordinates(Values(items, latent))

    with_given = Space(labels, given) if np.isfinite(init).any() else space
    random = np.random.default_rng(0)
    for _ in range(1000 * np.isfinite(given[labels.correlations]).any()):  # they may not allow the others' starts
        with np.errstate(all="ignore"):
            if np.isfinite(with_given.values(x).latent).all():
                break
        x[labels.correlations] = random.normal(0, 1.5, len(labels.pairs))
    for trait, level in enumerate(structure.levels if np.isfinite(given[: labels.edge]).any() else []):
        placed = labels.item_rows(~np.isnan(given) & labels.locations & labels.of_trait(trait))
        placed &= (slopes[:, trait, None] != 0) & (labels.loads.sum(1, keepdims=True) == 1)
        is_open = np.isnan(given[labels.means[level]]) and problem.encoding.latent.parameters[level].init is None
        if placed.any() and is_open and not structure.logs[level]:
            kept = checked_values(with_given, x, "fixed or init").items
            item, column = np.nonzero(placed)
            move = -spreads[trait] * np.median((kept - items)[item, column] / kept[item, trait])
            x[labels.means[level]] += move * typical.units[level]
            x[trait - labels.tail] -= move
    return space.coordinates(checked_values(with_given, x, "fixed or init"))


def _effects(problem: Problem, typical: Typical, correlations: Floats) -> tuple[Floats, Floats]:
    """The random effects' SDs for standard traits with these `correlations`, and a root of their own correlations."""
    structure, effects = problem.structure, np.array(problem.structure.random)
    mains, homes = structure.main_effects, np.array(structure.homes)[effects]
    shares, root = (
        np.where([k in mains for k in range(len(effects))], 0.9, 0.4) * typical.units[effects],
        np.eye(len(effects)),
    )
    for trait in set(homes.tolist()):
        own = np.flatnonzero(homes == trait).tolist()
        if len(own) > 1 and (own[1], own[0]) in structure.pairs:
            products = typical.products[np.ix_(effects[own], effects[own])]
            shares[own], root[np.ix_(own, own)] = _decorrelated(shares[own], products)
    if len(mains) == 1 or np.tril(root, -1).any():
        return shares, root
    for i, j in (pair for pair in structure.pairs if set(pair) <= set(mains)):
        root[i, j] = root[j, i] = correlations[mains.index(i), mains.index(j)]
    return shares, correlation_root(root, 0.01)


def _decorrelated(shares: Floats, products: Floats) -> tuple[Floats, Floats]:
    """SDs and a root of the correlations. Effects that act almost alike, as a baseline and a slope do when time is
    far from zero, must start large and opposed to have any room to differ.
    """
    lengths = np.sqrt(products.diagonal()) + 1e-300
    overlap = products / np.outer(lengths, lengths)
    if not 1e-13 < np.linalg.eigvalsh(overlap)[0] < 0.03:
        return shares, np.eye(len(shares))
    root = np.linalg.cholesky(np.linalg.inv(overlap))
    growth = np.linalg.norm(root, axis=1)
    return 0.5 * growth * shares[0] * lengths[0] / lengths, root / growth[:, None]


def _standard_items(problem: Problem, signs: Floats, idle: Bools, directions: Floats) -> tuple[Floats, Floats]:
    """Rows of `Values.items` for standard traits, which rise with most items unless `signs` say otherwise; and the
    traits' correlations.
    """
    labels = problem.labels
    loads = labels.loads & ~(idle & (labels.loads & ~idle).any(1, keepdims=True))
    loadings, correlations = factored(problem, loads)
    turns = directions * [
        np.sign(np.sign(own) @ wanted) or majority(own[list(problem.encoding.table_order)])
        for own, wanted in zip(loadings.T, signs.T, strict=True)
    ]
    loadings, correlations = loadings * turns, correlations * np.outer(turns, turns)
    loadings = np.where(signs == 0, loadings, signs * np.abs(loadings))
    sizes = np.sqrt((loadings @ correlations * loadings).sum(1))
    items = np.zeros((len(loadings), labels.width))
    for group in problem.structure.groups:
        slopes, params = group.family.start(_tally(problem, group), np.minimum(sizes[group.rows], 0.9))
        group.slopes(items)[:] = loadings[group.rows] * (slopes / sizes[group.rows])[:, None]
        group.params(items)[:] = np.hstack([params, labels.constants(group)])
    return items, correlations


def _tally(problem: Problem, group: Group) -> Tally:
    counts = problem.counts[group.rows, : group.categories or SIZE_GROUPS].astype(float)
    constants = problem.labels.constants(group)
    if group.categories:
        codes, added = np.arange(group.categories), 0.25 if isinstance(group.family.support, Categories) else 1e-4
        counts = np.where(codes < problem.labels.categories[group.rows, None], counts + added, 1e-9)
        return Tally(counts, np.broadcast_to(1.0 * codes, counts.shape), constants)
    values = problem.study.measurements[group.measured :][: len(counts)]
    bins = np.asarray(problem.study.answers[group.rows]) + 1
    weights = problem.weights[problem.study.subject]
    sums = np.stack(
        [np.bincount(row, own * weights, SIZE_GROUPS + 1)[1:] for row, own in zip(bins, values, strict=True)]
    )
    return Tally(counts + 1e-9, np.where(counts > 0, sums / np.maximum(counts, 1e-100), values[:, :1]), constants)
