"""The trajectories of all a model's traits, joined into one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from jirt.errors import ModelError, listing, suggestion
from jirt.latent.parameters import Parameter, Random
from jirt.latent.path import Beside, Path
from jirt.latent.trajectory import Table, Trajectory

Latent = Trajectory | Mapping[str, Trajectory]


@dataclass(frozen=True)
class Traits:
    names: tuple[str, ...]  # empty for the one trait of a model without loadings
    path: Path
    parameters: tuple[Parameter, ...]
    trajectories: tuple[Trajectory, ...]  # one for each trait, or one for them all

    @property
    def is_constant(self) -> bool:
        return all(trajectory.is_constant for trajectory in self.trajectories)

    @property
    def random(self) -> tuple[int, ...]:
        """Those that drive an ODE come first, so that its state depends on the first few standard effects alone."""
        random = (k for k, parameter in enumerate(self.parameters) if isinstance(parameter, Random))
        return tuple(sorted(random, key=lambda k: k not in self.path.driving))

    @cached_property
    def occasions(self) -> tuple[int, ...]:
        """The traits that vary from visit to visit."""
        found, size = [], self.path.size // len(self.trajectories)
        for place, trajectory in enumerate(self.trajectories):
            chosen = trajectory.occasion
            own = range(place * size, (place + 1) * size)
            found += [k for k in own if (self.names[k] in chosen if isinstance(chosen, list | tuple) else chosen)]
        return tuple(found)

    @property
    def visit_column(self) -> str | None:
        return next(filter(None, (trajectory.needs.visit_column for trajectory in self.trajectories)), None)

    def met(self, table: Table, labels: list[str]) -> "Traits":
        """The same, with whatever the trajectories take from the data and from given `labels`."""
        is_apart = isinstance(self.path, Beside)
        met = [
            trajectory.met(table, [label[len(start) :] for label in labels if label.startswith(start)])
            for trajectory, start in zip(
                self.trajectories, [f"{name}." for name in self.names] if is_apart else [""], strict=True
            )
        ]
        if tuple(met) == self.trajectories:
            return self
        return joined(dict(zip(self.names, met, strict=True)) if is_apart else met[0], self.names)

    def by_rank(self, trait: int) -> list[int]:
        """The parameters that move a trait, first those likeliest to set its level."""
        names, moves = self.path.names, self.path.moves
        own = [k for k in range(len(names)) if trait in moves[k] and k not in self.path.inner]
        return sorted(
            own, key=lambda k: (len(moves[k]), "baseline" not in re.split("[._]", names[k]), k not in self.random)
        )

    def main_parameter(self, trait: int) -> int:
        """The random one likeliest to set a trait's spread."""
        return next(k for k in self.by_rank(trait) if k in self.random)

    def correlated_pairs(self, apart: set[int]) -> tuple[tuple[int, int], ...]:
        """Of random effects, the later first. Baselines correlate, except for the traits that stand `apart`; so do
        the blocks that a trajectory names; and so does whatever those links connect.
        """
        moves, mains = self.path.moves, [self.main_parameter(trait) for trait in range(self.path.size)]
        links = [{k for trait, k in enumerate(mains) if trait not in apart and len(moves[k]) == 1}]
        first = 0
        for trajectory in self.trajectories:
            links += [{first + trajectory.path.names.index(name) for name in block} for block in trajectory.blocks]
            first += len(trajectory.parameters)
        links = [links[0].union(*(link for link in links if link & links[0])), *links[1:]]
        effects = list(enumerate(self.random))
        return tuple((i, j) for i, k in effects for j, m in effects[:i] if any({k, m} <= link for link in links))


def joined(latent: Latent, names: tuple[str, ...]) -> Traits:
    if isinstance(latent, Mapping):
        if set(latent) != set(names):
            raise ModelError(
                f"latent has trajectories for {listing(latent)}, but loadings names {listing(names) or 'no traits'}. "
                "Give both the same keys."
            )
        each = tuple(latent[name] for name in names)
    else:
        each = (latent,) * (len(names) if latent.path.size == 1 else 0)
    for name, trajectory in zip(names, each, strict=False):
        chosen = trajectory.occasion
        if isinstance(latent, Mapping) and isinstance(chosen, list | tuple) and set(chosen) - {name}:
            raise ModelError(f'The course of "{name}" gives occasion to other traits. Pass occasion=True to their own.')
        if trajectory.path.size > 1:
            raise ModelError(f'The course of "{name}" must return one number. Pass a course of all the traits alone.')
    if each:
        parameters = tuple(parameter for trajectory in each for parameter in trajectory.parameters.values())
        return _checked(Traits(names, Beside.of(names, tuple(one.path for one in each)), parameters, each))
    assert isinstance(latent, Trajectory)
    if latent.path.size != max(len(names), 1):
        raise ModelError(
            f"The course returns {latent.path.size} traits, but loadings names {len(names) or 'none'}. Return one "
            "number, or one for each key of loadings=, in that order."
        )
    return _checked(Traits(names, latent.path, tuple(latent.parameters.values()), (latent,)))


def _checked(traits: Traits) -> Traits:
    for trait, name in enumerate([f'The trait "{name}"' for name in traits.names] or ["The trait"]):
        if not set(traits.by_rank(trait)) & set(traits.random):
            where = " outside the network, which could otherwise give it any scale" * bool(traits.path.networks)
            raise ModelError(f"{name} must vary between subjects. Let it use a jirt.Random() parameter{where}.")
    for chosen in (one.occasion for one in traits.trajectories if isinstance(one.occasion, list | tuple)):
        for name in set(chosen) - set(traits.names):
            raise ModelError(f'occasion names "{name}", which is no trait. {suggestion(name, traits.names, "traits")}')
    return traits
