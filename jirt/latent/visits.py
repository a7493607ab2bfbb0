"""A course with no shape: a free mean at each visit."""

from functools import cache
from typing import Any, Unpack

import jax.numpy as jnp

from jirt.errors import ModelError
from jirt.latent.parameters import Random, Shared
from jirt.latent.presets import Options, Preset
from jirt.latent.trajectory import Declaration, Needs, Table, Trajectory
from jirt.latent.written import Course


class Visits(Preset):
    """baseline + change[visit], from the first visit. The trait varies from visit to visit unless `occasion=False`.

    Args:
        change: declares every visit's change, as in `Shared("arm")`.
        by: the column that names the visits, if their times differ between subjects.
    """

    def __init__(
        self,
        baseline: Declaration = Random(),
        change: Shared = Shared(),
        *,
        by: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(change, Shared) or change.log:
            raise ModelError(
                "The change at each visit must be jirt.Shared(), with any formula but without log=True. "
                "occasion=True lets it vary between subjects."
            )
        self._baseline, self._change, self._by = baseline, change, by
        self._options: Options = {"occasion": True, **options}
        self._at(())

    def met(self, table: Table, labels: list[str]) -> Trajectory:
        named = [label[7:].partition("].")[0] for label in labels if label.startswith("change[")]
        visits = table.visits(self._by, named)
        met = Visits(self._baseline, self._change, by=self._by, **self._options)
        met._at(tuple(visits if str(visits[0]) in named else visits[1:]))
        met.needs = Needs(tuple(visits) if self._by is None else (), self._by)
        return met

    def _at(self, later: tuple[Any, ...]) -> None:
        parameters = {"baseline": self._baseline} | {f"change[{visit}]": self._change for visit in later}
        super().__init__(_course(self._by, later), "baseline + a change at each later visit", parameters, self._options)


@cache
def _course(by: str | None, later: tuple[Any, ...]) -> Course:
    def course(t: Any, p: Any, x: Any) -> Any:
        if not later:
            return p.baseline + 0 * t
        is_now = t == jnp.array(later, float) if by is None else jnp.stack([x[f"{by}[{visit}]"] for visit in later])
        return p.baseline + (is_now * jnp.stack([p[f"change[{visit}]"] for visit in later])).sum()

    return course
