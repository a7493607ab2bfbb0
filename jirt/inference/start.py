"""Starting values from category frequencies and the correlations between items."""

import numpy as np

from jirt.errors import ModelError
from jirt.model.probe import Typical
from jirt.model.problem import Problem, checked_values, filled
from jirt.model.space import Space
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats, Ints

_ROWS = 3000  # enough for a start


def starting_point(problem: Problem, space: Space, init: Floats, typical: Typical, direction: int) -> Floats:
    """Coordinates that keep the pins and `init`, and fill in the rest. `direction` -1 turns the items round."""
    labels, structure = problem.labels, problem.structure
    given = filled(space.pinned, init)
    labels.check(given, "init")
    stuck = np.concatenate([labels.sds, labels.slopes, np.flatnonzero(labels.of_kind("c"))])
    for slot in stuck[(given[stuck] == 0) & space.estimated[stuck]]:
        raise ModelError(
            f'init gives "{labels.names[slot]}" the value 0, where the search can stall. Start it above 0.'
        )
    rows = labels.item_rows(given)
    allowed = 1.0 * (space.limits.lower[labels.slopes] >= 0) - (space.limits.upper[labels.slopes] <= 0)
    items = _standard_items(problem, np.sign(filled(rows[:, 0], labels.directions(given) + allowed)), direction)

    # The trait's spread and level, in the user's scale, follow from whatever is given.
    level, effects = structure.by_rank[0], list(structure.random)
    main = structure.main_effect
    shares = np.where(np.arange(len(effects)) == main, 0.9, 0.4) * typical.units[effects]
    shares, root = _decorrelated(shares, typical.products[np.ix_(effects, effects)], bool(labels.pairs))
    steep = np.nan_to_num(rows[:, 0]) != 0
    if given[labels.sds[main]] > 0:
        spread = given[labels.sds[main]] / shares[main]
    else:
        spread = float(np.median(np.abs(items[steep, 0] / rows[steep, 0]))) if steep.any() else 1.0
    sds = np.where(np.array(structure.logs)[effects], np.minimum(spread * shares, 0.5), spread * shares)
    coefficients = np.zeros(len(structure.owners))
    coefficients[labels.means - labels.edge] = typical.means
    latent = np.concatenate([coefficients, (sds[:, None] * root).ravel(), [-typical.trait, 1 / spread]])
    x = Space(labels, labels.nothing()).coordinates(Values(items, latent))

    with_given = Space(labels, given) if np.isfinite(init).any() else space
    random = np.random.default_rng(0)
    for _ in range(1000 * len(labels.pairs)):  # given correlations may not allow the others to be 0
        with np.errstate(all="ignore"):
            if np.isfinite(with_given.values(x).latent).all():
                break
        x[labels.correlations] = random.normal(0, 1.5, len(labels.pairs))
    placed = labels.item_rows(~np.isnan(given) & labels.cuts)[:, 1:] & (rows[:, :1] != 0)
    is_open = (
        np.isnan(given[labels.means[level]]) and list(problem.model.latent.parameters.values())[level].init is None
    )
    if placed.any() and is_open and not structure.logs[level]:
        kept = checked_values(with_given, x, "fixed or init").items
        item, column = np.nonzero(placed)
        move = -spread * np.median((kept - items)[item, column + 1] / kept[item, 0])
        x[labels.means[level]] += move * typical.units[level]
        x[-2] -= move
    return space.coordinates(checked_values(with_given, x, "fixed or init"))


def _decorrelated(shares: Floats, products: Floats, correlated: bool) -> tuple[Floats, Floats]:
    """SDs and a root of the correlations. Effects that act almost alike, as a baseline and a slope do when time is
    far from zero, must start large and opposed to have any room to differ.
    """
    lengths = np.sqrt(products.diagonal()) + 1e-300
    overlap = products / np.outer(lengths, lengths)
    if not correlated or not 1e-13 < np.linalg.eigvalsh(overlap)[0] < 0.03:
        return shares, np.eye(len(shares))
    root = np.linalg.cholesky(np.linalg.inv(overlap))
    growth = np.linalg.norm(root, axis=1)
    return 0.5 * growth * shares[0] * lengths[0] / lengths, root / growth[:, None]


def _standard_items(problem: Problem, signs: Floats, direction: int) -> Floats:
    """Rows of `Values.items` for a standard trait, which rises with most items unless `signs` say otherwise."""
    loadings = rough_loadings(problem.study.answers, problem.counts)
    loadings *= direction * (np.sign(np.sign(loadings) @ signs) or majority(loadings))
    loadings = np.where(signs == 0, loadings, signs * np.abs(loadings))
    items = np.zeros((len(loadings), problem.labels.width))
    counts = np.where(
        np.arange(problem.counts.shape[1]) < problem.labels.categories[:, None], problem.counts + 0.25, 1e-9
    )
    for group in problem.structure.groups:
        items[group.rows, 0], group.params(items)[:] = group.family.start(
            counts[group.rows, : group.categories], loadings[group.rows]
        )
    return items


def majority(slopes: Floats) -> float:
    """The sign of most slopes, or on a tie of the first."""
    return float(np.sign(np.sign(slopes).sum()) or np.sign(slopes[0]) or 1)


def rough_loadings(answers: Ints, counts: Ints) -> Floats:
    """Each item's correlation with the trait, by least-squares factoring of pairs answered together."""
    if len(answers) == 1:
        return np.array([0.7])
    shares = (counts + 1e-3) / (counts + 1e-3).sum(1, keepdims=True)
    codes = np.arange(counts.shape[1])
    mean = shares @ codes
    sd = np.sqrt(shares @ codes**2 - mean**2)
    sample = answers[:, :: -(-answers.shape[1] // _ROWS)]
    seen = (sample >= 0).astype(np.float32)
    standard = (sample - mean[:, None].astype(np.float32)) * seen / sd[:, None].astype(np.float32)
    own, answered = np.einsum("jv,jv->j", standard, standard), seen.sum(1)

    loadings = np.linspace(1, 0.5, len(answers), dtype=np.float32)
    for _ in range(6):  # the leading component, to get the signs
        loadings = standard @ (loadings @ standard)
        loadings *= 0.6 / (np.sqrt((loadings**2).mean()) + np.float32(1e-20))
    for _ in range(3):
        products = standard @ (loadings @ standard) - own * loadings
        weights = seen @ (loadings**2 @ seen) - answered * loadings**2
        loadings = (loadings + (products + 0.6) / (np.maximum(weights, 0) + 1)) / 2

    # Coarse categories weaken a correlation by this factor; the power approximates the normal density.
    below = shares.cumsum(1)[:, :-1]
    corrected = loadings * sd / (0.4 * (4 * below * (1 - below)) ** 0.8).sum(1)
    return np.copysign(np.clip(np.abs(corrected), 0.15, 0.9), corrected)
