"""The prior density of the keyed quantities, and the limits that it sets."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.errors import ModelError
from jirt.model.distributions import Distribution, describe, log_probs, stacked, support
from jirt.model.keys import Keyed
from jirt.model.labels import Labels
from jirt.numerics.arrays import AnyArray, Bools, Floats
from jirt.numerics.compiled import program
from jirt.numerics.intervals import Limits


class Places(NamedTuple):
    """The slots that each part of the density reads. This keys compiled programs."""

    stacks: tuple[tuple[int, ...], ...]
    slopes: tuple[int, ...]  # those that share the weak prior


class Densities(NamedTuple):
    stacks: list[Distribution]
    slope_scale: AnyArray
    slope_units: AnyArray  # of each slope that shares the weak prior


class Expanded(NamedTuple):
    value: float
    gradient: Floats  # by slot
    curvature: Floats  # by slot: minus the second derivative, with the other slopes' size held


class Prior:
    def __init__(self, labels: Labels, pinned: Floats, keyed: Mapping[int, Keyed], slope_scale: float = 1.0) -> None:
        self.labels, self.by_slot = labels, keyed
        self.covered, self.gap, self.weak = (np.zeros(len(pinned), bool) for _ in range(3))
        for slot, one in keyed.items():
            self.covered[slot], self.gap[slot], self.weak[slot] = True, one.gap, one.weak
        slots = [slot for slot in sorted(keyed) if keyed[slot].distribution is not None]
        stacks = stacked([keyed[slot].distribution for slot in slots])
        slopes = tuple(slot for slot in sorted(keyed) if keyed[slot].distribution is None)
        self.places = Places(tuple(tuple(slots[k] for k in members) for members, _ in stacks), slopes)
        units = np.array([keyed[slot].unit for slot in slopes], float)
        self.densities = Densities([stack for _, stack in stacks], np.float64(slope_scale), units)
        self.limits = self._limits(pinned)

    def keyed(self, rows: AnyArray) -> AnyArray:
        """The quantities that priors sit on, from the items' labelled rows."""
        xp, labels = rows.__array_namespace__(), self.labels
        gap, as_intercept = labels.item_rows(self.gap), labels.item_rows(self.weak & labels.locations)
        result = rows
        for chosen in (~as_intercept & gap, as_intercept):
            if chosen.any():
                own = labels.converted(rows, "intercept") if chosen is as_intercept else rows
                steps = xp.where(chosen & gap, own - xp.roll(own, 1, axis=-1), 1)
                logs = xp.log(xp.where(xp.real(steps) < 0, -steps, steps))
                result = xp.where(chosen, xp.where(gap, logs, own), result)
        return result

    def expanded(self, keyed: Floats) -> Expanded:
        """The density that MAP maximises."""
        value, gradient, curvature = _expanded(self.places, self.densities, keyed)
        return Expanded(float(value), np.asarray(gradient), np.asarray(curvature))

    def keyed_at(self, labelled: Floats) -> Floats:
        """By slot; NaN where it depends on a value that is NaN."""
        with np.errstate(all="ignore"):
            return np.append(self.keyed(self.labels.item_rows(labelled)), labelled[self.labels.edge :])

    def outside(self, labelled: Floats) -> Bools:
        keyed = self.keyed_at(labelled)
        return (keyed < self.limits.lower) | (keyed > self.limits.upper)

    def impossible(self, keyed: Floats) -> list[int]:
        """The slots with no finite density, each moved to the nearest with a prior of the user's."""
        wrong = np.isnan(keyed)
        if not (wrong.any() or np.isfinite(self.expanded(keyed).value)):
            with jax.enable_x64():
                for slots, stack in zip(self.places.stacks, self.densities.stacks, strict=True):
                    wrong[list(slots)] = ~jnp.isfinite(log_probs(stack, jnp.asarray(keyed[list(slots)])))
        own = np.flatnonzero(self.covered & ~self.weak)
        return [int(own[np.abs(own - slot).argmin()]) if len(own) else int(slot) for slot in np.flatnonzero(wrong)]

    def check_start(self, labelled: Floats, role: str) -> None:
        keyed = self.keyed_at(labelled)
        for slot in np.flatnonzero((keyed <= self.limits.lower) | (keyed >= self.limits.upper)).tolist():
            if (slot in self.by_slot and not self.weak[slot]) or self.limits.lower[slot] > self.labels.domain.lower[
                slot
            ]:
                raise ModelError(
                    f'{role} gives "{self.labels.names[slot]}" the value {labelled[slot]:g}, which {self.named(slot)} '
                    "does not allow. Start it strictly inside the prior's support, or leave it out."
                )

    def named(self, slot: int) -> str:
        if (one := self.by_slot.get(slot)) is None or one.distribution is None:
            return "the prior on its item's cut-offs, which needs a positive slope,"
        return f'the prior for "{one.key}", {describe(one.distribution)},'

    def _limits(self, pinned: Floats) -> Limits:
        labels = self.labels
        lower, upper = labels.domain.lower.copy(), labels.domain.upper.copy()
        ends = {id(one.distribution): one.distribution for one in self.by_slot.values() if not one.weak}
        ends = {key: support(distribution) for key, distribution in ends.items()}
        for slot, one in self.by_slot.items():
            if one.weak:
                continue
            low, high = ends[id(one.distribution)]
            if low < lower[slot] or high > upper[slot]:
                ends_of = f"low={lower[slot]:g}" + f", high={upper[slot]:g}" * math.isfinite(upper[slot])
                raise ModelError(
                    f"{_capital(self.named(slot))} has the wrong support: {labels.names[slot]} lies between "
                    f"{lower[slot]:g} and {upper[slot]:g}. Choose one that does too, or truncate it, as in "
                    f"TruncatedNormal(0, 1, {ends_of})."
                )
            lower[slot], upper[slot] = low, high
        limits = Limits(lower, upper, self.gap)
        # A negative slope turns the order of the cut-offs round.
        needs_order = labels.item_rows((self.gap | limits.finite) & ~self.weak & labels.cuts & labels.difficulties)
        forced = labels.directions(pinned)
        for j in np.flatnonzero(needs_order.any(1) & (labels.categories > 2)):
            slope, cut = labels.leads[j], int(j * labels.width + needs_order[j].argmax())
            is_chosen = self.covered[slope] and not self.weak[slope]
            if pinned[slope] <= 0 or forced[j] < 0 or (is_chosen and lower[slope] < 0):
                cause = f"{self.named(slope)} has the wrong support" if is_chosen else "the fixed values forbid that"
                raise ModelError(
                    f"{_capital(self.named(cut))} needs {labels.names[slope]} above 0, but {cause}. Give the slope a "
                    "prior such as LogNormal(0, 1), and name items that run the other way in reverse=."
                )
            lower[slope] = max(lower[slope], 0) if np.isnan(pinned[slope]) else lower[slope]
        return limits


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def log_density(places: Places, densities: Densities, keyed: Float[Array, " slot"]) -> Array:
    """Slopes under the weak prior point in any direction alike, and their root mean square is half-normal.

    So each is drawn towards the size of the others, and their number has no say in the unit of the trait.
    """
    total = jnp.zeros(())
    for slots, stack in zip(places.stacks, densities.stacks, strict=True):
        total += log_probs(stack, keyed[np.array(slots)]).sum()
    if count := len(places.slopes):
        square = ((keyed[np.array(places.slopes)] / densities.slope_units) ** 2).mean()
        sphere = math.log(2) + count / 2 * math.log(math.pi * count) - math.lgamma(count / 2)
        size = math.log(2 / math.pi) / 2 - jnp.log(densities.slope_scale) - square / (2 * densities.slope_scale**2)
        total += size - sphere - (count - 1) / 2 * jnp.log(square) - jnp.log(densities.slope_units).sum()
    return total


@program
def _expanded(places: Places, densities: Densities, keyed: Array) -> tuple[Array, Array, Array]:
    slopes, units = np.array(places.slopes, int), densities.slope_units

    def peak(keyed: Array) -> Array:
        # Slopes count in units of their mean size: a density in fixed units peaks where they all vanish.
        in_own_units = (len(slopes) - 1) * jnp.log(jnp.abs(keyed[slopes] / units).mean()) if len(slopes) else 0
        return log_density(places, densities, keyed) + in_own_units

    value, gradient = jax.value_and_grad(peak)(keyed)
    separate = jax.grad(lambda keyed: log_density(places._replace(slopes=()), densities, keyed))
    curvature = -jax.jvp(separate, (keyed,), (jnp.ones_like(keyed),))[1]
    if count := len(slopes):
        pull = (count - 1) / ((keyed[slopes] / units) ** 2).sum() + 1 / (count * densities.slope_scale**2)
        curvature = curvature.at[slopes].set(pull / units**2)
    return value, gradient, curvature
