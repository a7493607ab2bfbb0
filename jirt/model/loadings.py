"""Which items measure which traits."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

from jirt.data.names import Names, as_list, matching
from jirt.errors import ModelError, listing, whole_number

_EXAMPLE = '{"motor": "M*", "mood": ["q1", "q2"]}'


def trait_names(loadings: Any) -> tuple[str, ...]:
    if loadings is None:
        return ()
    if not isinstance(loadings, Mapping):
        if not isinstance(loadings, Integral):
            raise ModelError(
                f"loadings must map each trait's name to its items, as in {_EXAMPLE}, or be a number of traits to "
                f"explore; not {loadings!r}."
            )
        count = whole_number("loadings", loadings, 1)
        return tuple(f"trait{k + 1}" for k in range(count)) if count > 1 else ()
    if not loadings:
        raise ModelError(f"loadings is empty. Name each trait and its items, as in {_EXAMPLE}.")
    for name, items in loadings.items():
        if not (isinstance(name, str) and name.strip()) or set(name) & set(",|[]"):
            raise ModelError(f"A trait's name must be text without any of , | [ ], which labels use; not {name!r}.")
        if f"{name}_se" in loadings:
            raise ModelError(f'Scores call the standard error of "{name}" "{name}_se". Rename that trait.')
        if not as_list(items):
            raise ModelError(f'loadings gives the trait "{name}" no items. Name some, as in {_EXAMPLE}.')
    return tuple(loadings)


def loaded_traits(loadings: Mapping[str, Names] | int, known: Sequence[str], items: list[str]) -> list[tuple[int, ...]]:
    """For each of the `items`, which are those of the `known` ones that the model keeps."""
    if isinstance(loadings, int):
        return [tuple(range(loadings))] * len(items)
    members = [set(matching(patterns, known, f'the loadings of "{name}"')) for name, patterns in loadings.items()]
    for name, own in zip(loadings, members, strict=True):
        if own.isdisjoint(items):
            raise ModelError(f'No item of the trait "{name}" has two different answers. Leave it out of loadings=.')
    traits = [tuple(k for k, own in enumerate(members) if item in own) for item in items]
    if idle := [item for item, own in zip(items, traits, strict=True) if not own]:
        raise ModelError(
            f"loadings gives no trait for {listing(idle)}. Add them to one, or leave them out with items= or exclude=."
        )
    return traits


def specific_traits(patterns: Collection[tuple[int, ...]], dimensions: int) -> tuple[int, ...]:
    """Those that are nested in a wider one, as a bifactor model's are. A correlation with it could not be told from
    its slopes, so they correlate with nothing.
    """
    members = [{pattern for pattern in patterns if trait in pattern} for trait in range(dimensions)]
    return tuple(trait for trait, own in enumerate(members) if any(own < other for other in members))
