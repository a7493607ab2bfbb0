"""The trajectories of all a model's traits, joined into one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from jirt.errors import ModelError, listing
from jirt.latent.parameters import Parameter, Random
from jirt.latent.path import Beside, Path
from jirt.latent.trajectory import Trajectory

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
        return tuple(k for k, parameter in enumerate(self.parameters) if isinstance(parameter, Random))

    def by_rank(self, trait: int) -> list[int]:
        """The parameters that move a trait, first those likeliest to set its level."""
        names, moves = self.path.names, self.path.moves
        own = [k for k in range(len(names)) if trait in moves[k]]
        return sorted(
            own, key=lambda k: (len(moves[k]), "baseline" not in re.split("[._]", names[k]), k not in self.random)
        )

    def main_parameter(self, trait: int) -> int:
        """The random one likeliest to set a trait's spread."""
        return next(k for k in self.by_rank(trait) if k in self.random)

    def correlated_pairs(self, apart: set[int]) -> tuple[tuple[int, int], ...]:
        """Of random effects, the later first. Baselines correlate, except for the traits that stand `apart`; so do all
        the effects of a trajectory that says so; and so does whatever those links connect.
        """
        moves, mains = self.path.moves, [self.main_parameter(trait) for trait in range(self.path.size)]
        links = [{k for trait, k in enumerate(mains) if trait not in apart and len(moves[k]) == 1}]
        first = 0
        for trajectory in self.trajectories:
            own, first = range(first, first + len(trajectory.parameters)), first + len(trajectory.parameters)
            links += [set(own)] * trajectory.correlated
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
        if trajectory.path.size > 1:
            raise ModelError(f'The course of "{name}" must return one number. Pass a course of all the traits alone.')
    if each:
        parameters = tuple(parameter for trajectory in each for parameter in trajectory.parameters.values())
        return Traits(names, Beside.of(names, tuple(trajectory.path for trajectory in each)), parameters, each)
    assert isinstance(latent, Trajectory)
    if latent.path.size != max(len(names), 1):
        raise ModelError(
            f"The course returns {latent.path.size} traits, but loadings names {len(names) or 'none'}. Return one "
            "number, or one for each key of loadings=, in that order."
        )
    traits = Traits(names, latent.path, tuple(latent.parameters.values()), (latent,))
    for trait, name in enumerate(names):
        if not set(traits.by_rank(trait)) & set(traits.random):
            raise ModelError(
                f'The trait "{name}" does not vary between subjects. Let it use a jirt.Random() parameter.'
            )
    return traits
