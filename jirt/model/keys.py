"""Which quantity each key of `priors` names."""

from collections.abc import Mapping
from typing import NamedTuple

from jirt.errors import ModelError, listing, suggestion
from jirt.model.categories import LOCATION_KINDS
from jirt.model.distributions import Distribution
from jirt.model.labels import Labels
from jirt.numerics.arrays import Bools


class Keyed(NamedTuple):
    """The prior of one slot."""

    key: str
    distribution: Distribution  # None for the slopes that share the weak prior
    gap: bool = False  # on the logarithm of the distance from the cut-off before
    weak: bool = False  # chosen by jirt; on locations these are always in the intercept form
    unit: float = 1.0  # of a slope that shares the weak prior


class _Match(NamedTuple):
    rank: int  # the more specific key wins
    slot: int
    gap: bool


def covered_cuts(priors: Mapping[str, Distribution] | str) -> tuple[str, ...]:
    """The kinds and roles of location that all have a prior, whatever the items' categories."""
    if isinstance(priors, str):
        return LOCATION_KINDS
    return tuple(kind for kind in LOCATION_KINDS if kind in priors) + ("cut",) * ({"first_cut", "log_gap"} <= {*priors})


def resolved(priors: Mapping[str, Distribution], labels: Labels, estimated: Bools) -> dict[int, Keyed]:
    if not priors:
        return {}
    meanings, chosen = _meanings(labels), dict[int, tuple[int, Keyed]]()
    for key, distribution in priors.items():
        if key not in meanings:
            raise ModelError(f'priors names "{key}", which is no parameter here. {_hint(key, labels, meanings)}')
        if not (matches := [match for match in meanings[key] if estimated[match.slot]]):
            raise ModelError(
                f'priors names "{key}", but {listing(labels.names[m.slot] for m in meanings[key])} is held fixed, by '
                'fixed=, the family or the scale. Leave that prior out. scale="auto" holds the baseline\'s mean and '
                'SD, and scale="anchor" the first item\'s slope and first cut-off.'
            )
        for rank, slot, gap in matches:
            if slot in chosen and chosen[slot][0] == rank:
                raise ModelError(f'priors gives both "{chosen[slot][1].key}" and "{key}" for one parameter. Keep one.')
            if slot not in chosen or chosen[slot][0] < rank:
                chosen[slot] = rank, Keyed(key, distribution, gap)
    return {slot: keyed for slot, (_, keyed) in chosen.items()}


def _meanings(labels: Labels) -> dict[str, list[_Match]]:
    meanings: dict[str, list[_Match]] = {}
    for name, slot in list(labels.slots.items())[: len(labels.shown)]:
        keys = {name: (4, False)}
        if slot in labels.correlations:
            keys["corr"] = 0, False
        elif slot < labels.edge:
            j, column = divmod(slot, labels.width)
            kind, item = labels.kinds[slot], labels.items[j]
            keys = {kind: (0, False), f"{kind}[{item}]": (2, False), **keys}
            if labels.cuts[slot] and column == labels.dimensions:
                keys |= {"first_cut": (1, False), f"first_cut[{item}]": (4, False)}
            elif labels.cuts[slot]:
                category = labels.levels[j][column - labels.dimensions]
                keys |= {"log_gap": (1, True), f"log_gap[{item}]": (3, True), f"log_gap[{item},{category}]": (4, True)}
        for key, (rank, gap) in keys.items():
            meanings.setdefault(key, []).append(_Match(rank, slot, gap))
    return meanings


def _hint(key: str, labels: Labels, meanings: Mapping[str, object]) -> str:
    kind = key.partition("[")[0]
    if kind in LOCATION_KINDS and kind not in meanings:
        return "It needs items with " + ('form="difficulty" and one slope.' if kind == "b" else 'form="intercept".')
    needs = {
        "corr": "Correlations need correlated=True.",
        "log_gap": "Gaps need jirt.Graded() items with three categories or more.",
        "first_cut": "It needs items with ordered cut-offs, such as jirt.Graded().",
        "c": "It needs jirt.ThreePL() or jirt.FourPL().",
        "d": "It needs jirt.FourPL().",
    }
    return needs[kind] if kind in needs and kind not in meanings else suggestion(key, meanings, "keys")
