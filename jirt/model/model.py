"""`jirt.Model`: a description that holds no data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from jirt.errors import ModelError, one_of
from jirt.items.family import Family
from jirt.items.graded import Graded
from jirt.latent.trajectory import Static, Trajectory
from jirt.model.distributions import checked_priors
from jirt.model.given import Given


@dataclass(frozen=True, eq=False, init=False)
class Model:
    """How answers depend on the trait, and how the trait changes.

    Args:
        items: one family, or a dict from item name or pattern to family.
        latent: the trait's trajectory; `Static()` by default.
        scale: "auto" pins the baseline's mean to 0 and its SD to 1, except what `fixed` already identifies.
            "anchor" pins the first item's slope to 1 and its first cut-off to 0.
        priors: NumPyro distributions by label, or "weak" for a ready set. With priors, `fit` finds the posterior mode.
        fixed: values to hold, by label. A bare "a" means every slope.
    """

    items: Family | Mapping[str, Family]
    latent: Trajectory
    _: KW_ONLY
    scale: Literal["auto", "anchor"]
    priors: Mapping[str, Any] | Literal["weak"]
    fixed: Given

    def __init__(
        self,
        items: Family | Mapping[str, Family] = Graded(),
        latent: Trajectory | None = None,
        *,
        scale: Literal["auto", "anchor"] = "auto",
        priors: Mapping[str, Any] | Literal["weak"] | None = None,
        fixed: Any = None,
    ) -> None:
        for family in items.values() if isinstance(items, Mapping) else [items]:
            if not isinstance(family, Family):
                raise ModelError(
                    f"items must be a family such as jirt.Graded(), with its brackets, or a dict of them; "
                    f"not {family!r}. A trajectory goes second: jirt.Model(jirt.Graded(), jirt.Linear())."
                )
        if latent is not None and not isinstance(latent, Trajectory):
            raise ModelError(f"latent must be a trajectory such as jirt.Linear(), with its brackets; not {latent!r}.")
        one_of("scale", scale, "auto", "anchor")
        vars(self).update(
            items=dict(items) if isinstance(items, Mapping) else items,
            latent=latent or Static(),
            scale=scale,
            priors=checked_priors(priors),
            fixed=Given(fixed, "fixed"),
        )


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"The first argument must be a jirt.Model(...), not a {type(model).__name__}.")
