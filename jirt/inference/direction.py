"""Which way each trait runs. Changing its sign and its slopes' together changes no probability."""

import numpy as np

from jirt.inference.objective import Evaluation
from jirt.inference.rough import majority
from jirt.model.space import Space
from jirt.numerics.arrays import Bools


def doubtful_traits(point: Evaluation) -> list[int]:
    """Those for which a search from the other side may end higher."""
    traits, doubts = (
        range(point.objective.space.labels.dimensions),
        (_may_face_the_wrong_way, _priors_prefer_a_sign, _is_tied),
    )
    return [trait for trait in traits if any(doubt(point, trait) for doubt in doubts)]


def mirrored(point: Evaluation) -> Evaluation | None:
    """The mirror image in the traits that fall with most of their items and are free to turn, if there are any."""
    problem, space = point.objective.problem, point.objective.space
    labels, structure, order = problem.labels, problem.structure, list(problem.encoding.table_order)
    slopes, ordered = point.marginal.values.items[order, : labels.dimensions], labels.is_ordered[order]
    falls = [majority(own[ordered] if own[ordered].any() else own) < 0 for own in slopes.T]
    signs = np.array([-1 if falling and not _is_pinned(space, trait) else 1 for trait, falling in enumerate(falls)])
    if (signs > 0).all():
        return None
    x = point.x.copy()
    others = labels.item_rows(labels.every_slope.copy())
    others[:, : labels.dimensions] = False
    labels.item_rows(x)[others & (labels.loads @ (signs < 0))[:, None]] *= -1
    labels.item_slopes(x)[:] *= signs
    own = np.array(
        [
            1 if log else signs[list(traits)].max()
            for log, traits in zip(structure.logs, structure.path.moves, strict=True)
        ]
    )
    x[labels.edge : labels.sds[0]] *= own[list(structure.owners)]
    x[labels.correlations] *= [own[structure.random[i]] * own[structure.random[j]] for i, j in labels.pairs]
    x[-labels.tail : -labels.dimensions] *= signs
    return point.objective.at(x, point.marginal.rule)


def _is_pinned(space: Space, trait: int) -> bool:
    """Whether some pinned value or limit would change sign if the trait did."""
    labels, structure = space.labels, space.structure
    signed: Bools = (np.nan_to_num(space.pinned) != 0) | space.is_confined
    if not signed[: labels.sds[0]].any() and not signed[labels.correlations].any():
        return False
    moves = np.array([trait in traits for traits in structure.path.moves])
    own = labels.of_trait(trait) & ~labels.of_role("shape")
    own[labels.edge : labels.sds[0]] = moves[list(structure.owners)]
    own[labels.log_means] = False
    own[labels.correlations] = [moves[structure.random[i]] != moves[structure.random[j]] for i, j in labels.pairs]
    return bool((signed & own).any())


def _may_face_the_wrong_way(point: Evaluation, trait: int) -> bool:
    """Pinned slopes tell the start which way the trait runs, unless their items turn out to carry no weight.
    Other pinned values do not.
    """
    space = point.objective.space
    is_free = space.labels.item_slopes(space.estimated)[:, trait]
    if not (is_free.any() and _is_pinned(space, trait)):
        return False
    return bool(point.scoring.steepness[~is_free, trait].max(initial=0) < 0.02)


def _is_tied(point: Evaluation, trait: int) -> bool:
    """By a parameter that it shares with an earlier trait, so that it cannot turn alone without changing the fit."""
    space = point.objective.space
    is_shared = any(trait in traits[1:] for traits in space.structure.path.moves)
    return is_shared and bool(space.labels.item_slopes(space.estimated)[:, trait].any())


def _priors_prefer_a_sign(point: Evaluation, trait: int) -> bool:
    """For slopes that may have either. The mirror image is then another mode, and may be the higher."""
    space, slopes = point.objective.space, point.objective.space.labels.slopes
    slopes = slopes[slopes % space.labels.width == trait]
    if point.penalty is None or not (space.estimated & ~space.is_confined)[slopes].all():
        return False
    turned = point.penalty.keyed.copy()
    turned[slopes] *= -1
    return abs(point.penalty.prior.expanded(turned).value - point.logprior) > 0.01
