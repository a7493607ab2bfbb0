"""`jirt.Model`: a description that holds no data."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from jirt.data.names import Names
from jirt.data.table import Data
from jirt.errors import ModelError, one_of
from jirt.items.custom import CustomFamily
from jirt.items.family import Family
from jirt.items.graded import Graded
from jirt.latent.presets import Static
from jirt.latent.traits import Latent, Traits, joined
from jirt.latent.trajectory import Trajectory
from jirt.model.distributions import checked_priors
from jirt.model.given import Given
from jirt.model.loadings import trait_names
lazy from jirt.results.assumed import Assumed


@dataclass(frozen=True, eq=False, init=False)
class Model:
    """How answers depend on the trait, and how the trait changes.

    Args:
        items: one family, or a dict from item name or pattern to family.
        latent: the trait's trajectory; `Static()` by default. With several traits it serves for each, unless it
            returns them all; or give a dict by trait.
        loadings: a dict from each trait's name to its items' names or patterns; or a number of traits to explore.
        scale: "auto" pins the baseline's mean to 0 and its SD to 1, except what `fixed` already identifies.
            "anchor" pins the slope of each trait's first item to 1, and its first cut-off or intercept to 0.
        priors: NumPyro distributions by label, or "weak" for a ready set. With priors, `fit` finds the posterior mode.
        fixed: values to hold, by label. A bare "a" means every slope.
    """

    items: Family | Mapping[str, Family]
    latent: Latent
    _: KW_ONLY
    loadings: Mapping[str, Names] | int | None
    scale: Literal["auto", "anchor"]
    priors: Mapping[str, Any] | Literal["weak"]
    fixed: Given
    traits: Traits = field(repr=False)

    def __init__(
        self,
        items: Family | Mapping[str, Family] = Graded(),
        latent: Latent | None = None,
        *,
        loadings: Mapping[str, Names] | int | None = None,
        scale: Literal["auto", "anchor"] = "auto",
        priors: Mapping[str, Any] | Literal["weak"] | None = None,
        fixed: Any = None,
    ) -> None:
        for family in (families := list(items.values()) if isinstance(items, Mapping) else [items]):
            if not isinstance(family, Family):
                raise ModelError(
                    f"items must be a family such as jirt.Graded(), with its brackets, or a dict of them; "
                    f"not {family!r}. A trajectory goes second: jirt.Model(jirt.Graded(), jirt.Linear())."
                )
        latent = Static() if latent is None else dict(latent) if isinstance(latent, Mapping) else latent
        for course in latent.values() if isinstance(latent, Mapping) else [latent]:
            if not isinstance(course, Trajectory):
                raise ModelError(
                    f"latent must be a trajectory such as jirt.Linear(), with its brackets; not {course!r}."
                )
        traits = joined(latent, trait_names(loadings))
        loadings = None if not traits.names else dict(loadings) if isinstance(loadings, Mapping) else len(traits.names)
        if isinstance(loadings, int) and not (traits.is_constant and isinstance(latent, Trajectory)):
            raise ModelError(
                "Traits can be explored only under one jirt.Static(): a rotation would mix their courses, and change "
                "the model. Explore at one visit, or with the time in id=; then name the traits in loadings=."
            )
        one_of("scale", scale, "auto", "anchor")
        if isinstance(loadings, int) and scale != "auto":
            raise ModelError('Explored traits are rotated on the standard scale. Leave scale="anchor" out.')
        if isinstance(loadings, int) and any(family.fixed_slope for family in families):
            raise ModelError("Traits cannot be explored with slopes fixed at 1. Use a family that has free slopes.")
        vars(self).update(
            items={key: _own(one) for key, one in items.items()} if isinstance(items, Mapping) else _own(items),
            latent=latent,
            loadings=loadings,
            traits=traits,
            scale=scale,
            priors=checked_priors(priors),
            fixed=Given(fixed, "fixed"),
        )

    def at(self, params: Any, data: Data) -> Assumed:
        """Scores, curves and checks at true or published values, with nothing fitted."""
        return Assumed(self, params, data)


def _own(family: Family) -> Family:
    """Compiled programs are kept by family, so a later change to the user's instance must not reach it."""
    if isinstance(family, CustomFamily):
        (family := copy.copy(family)).check()
    return family


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"The first argument must be a jirt.Model(...), not a {type(model).__name__}.")
