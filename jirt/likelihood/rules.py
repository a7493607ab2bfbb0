"""Nodes and weights for standard normal effects."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import ClassVar, NamedTuple

import numpy as np

from jirt.errors import ModelError, counted
from jirt.likelihood.quasi import spherical_rule
from jirt.model.structure import Structure
from jirt.numerics.arrays import AnyArray, Floats
from jirt.numerics.devices import at_home

MOST_NODES = 1 << 15  # a subject, over all its effects
MOST_NODES_AN_EFFECT = 151
_STAGGERS = (0.5, 0.25, 0.75, 0.35)


@dataclass(frozen=True)
class Quadrature:
    """Adaptive Gauss-Hermite quadrature with this many nodes for each random effect. One node is Laplace's method."""

    nodes: int

    def __post_init__(self) -> None:
        if not isinstance(self.nodes, Integral) or not 1 <= self.nodes <= MOST_NODES_AN_EFFECT:
            raise ModelError(
                f"Quadrature takes a whole number of nodes from 1 to {MOST_NODES_AN_EFFECT}, not {self.nodes!r}."
            )

    def __str__(self) -> str:
        if self.nodes == 1:
            return "Laplace approximation"
        return f"adaptive Gauss-Hermite quadrature, {counted(self.nodes, 'node')} an effect"

    def size(self, effects: int) -> int:
        return int(self.nodes) ** effects

    def standard(self, effects: int) -> tuple[Floats, Floats]:
        """Points [node, effect], and weights that add up to 1."""
        points, weights = np.polynomial.hermite_e.hermegauss(self.nodes)
        index = np.indices((self.nodes,) * effects).reshape(effects, -1).T
        return points[index], (weights / weights.sum())[index].prod(1)


@dataclass(frozen=True)
class Quasi:
    """So many quasi-Monte Carlo nodes in all, in each subject's own frame."""

    nodes: int
    turned: bool = True  # at random for each subject, so that their errors do not add up

    def __str__(self) -> str:
        return f"adaptive quasi-Monte Carlo, {self.nodes:,} nodes a subject"

    def size(self, effects: int) -> int:
        return self.nodes

    def standard(self, effects: int) -> tuple[Floats, Floats]:
        return spherical_rule(self.nodes, effects)


@dataclass(frozen=True)
class Peak:
    """A node on either side of the mode along each axis, so close that the moments give the mode and, once the SDs are
    divided by `width`, its errors by the delta method.
    """

    nodes: int
    width: ClassVar[float] = 1e-3

    def size(self, effects: int) -> int:
        return self.nodes

    def standard(self, effects: int) -> tuple[Floats, Floats]:
        axes = self.width * np.sqrt(effects) * np.eye(effects)
        return np.vstack([axes, -axes]), np.full(2 * effects, 0.5 / effects)


OwnRule = Quadrature | Quasi | Peak


class Nodes(NamedTuple):
    """Padded to one length, so that every rule runs in the same compiled program."""

    points: AnyArray  # [node, effect]
    log_weights: AnyArray  # for integrating a density that includes exp(-z'z / 2)
    used: AnyArray
    least_pivot: AnyArray  # of the precision that sets a frame
    run: AnyArray = None  # how many in a row share an ODE's solution
    visits: "Nodes | None" = None  # for the effects of each visit, if there are any


def visit_rule(rule: OwnRule, structure: Structure) -> tuple[OwnRule, int]:
    """The rule that goes with this one at each visit, and its number of effects."""
    effects = min(len(structure.occasions), 1) if structure.is_apart else len(structure.occasions)
    if isinstance(rule, Quasi):
        return Quadrature(rule.nodes.bit_length() - 5), effects
    return Peak(2 * effects) if isinstance(rule, Peak) else rule, effects


def visit_nodes(rule: OwnRule, structure: Structure) -> int:
    own, effects = visit_rule(rule, structure)
    return own.size(effects) if effects else 1


def evaluations(rule: OwnRule, structure: Structure) -> int:
    """Of each answer's probability, in one pass."""
    return rule.size(len(structure.random)) * visit_nodes(rule, structure)


def solutions(rule: OwnRule, structure: Structure) -> int:
    """Of each subject's ODE, in one pass."""
    return rule.size(structure.driving)


def unpadded(rule: OwnRule, effects: int) -> tuple[Floats, Floats]:
    """The points and log weights of `Nodes`."""
    points, weights = rule.standard(effects)
    return points, np.log(weights) + (points**2).sum(1) / 2


@lru_cache(maxsize=32)
def _padded(rule: OwnRule, effects: int) -> Nodes:
    points, log_weights = unpadded(rule, effects)
    padding = MOST_NODES - len(points)
    # A curved trajectory can flatten the density at its mode. Laplace's method is defined by that curvature, but
    # quadrature may use any frame, and one much wider than the prior would only scatter the nodes.
    least_pivot = np.float64(-np.inf if rule.nodes == 1 or isinstance(rule, Peak) else 0.5)
    arrays = np.pad(points, ((0, padding), (0, 0))), np.pad(log_weights, (0, padding))
    return at_home(Nodes(*arrays, np.int32(len(points)), least_pivot))


def padded_rule(rule: OwnRule, structure: Structure) -> Nodes:
    nodes = _padded(rule, len(structure.random))
    if structure.path.compartments:
        nodes = nodes._replace(run=np.int32(nodes.used // solutions(rule, structure)))
    return nodes._replace(visits=_padded(*visit_rule(rule, structure))) if structure.occasions else nodes


@dataclass(frozen=True)
class Grid:
    """A trapezoid rule that all subjects share, over `reach` prior SDs either way and coarser in the tails.

    The `staggered` grid has its nodes midway between: the two err in opposite directions, and their mean is the
    grid of half the spacing. So one compiled program both integrates and measures its error.
    """

    nodes: int  # for each trait
    reach: float
    staggered: bool = False
    specific_nodes: int = 0  # for each of the specific traits of a bifactor model

    def __str__(self) -> str:
        specific = f" ({self.specific_nodes} for each specific trait)" * bool(self.specific_nodes)
        return f"a shared grid of {self.nodes} nodes{specific}"

    def sizes(self, structure: Structure) -> list[int]:
        return [self.specific_nodes if k in structure.specifics else self.nodes for k in range(structure.dimensions)]

    def axes(self, structure: Structure) -> tuple[list[Floats], list[Floats]]:
        """Each trait's points and widths. Staggering moves the traits unequally, or no diagonal ridge would notice."""
        moves = np.resize(_STAGGERS, structure.dimensions) * self.staggered
        parts = [axis(nodes, self.reach, move) for nodes, move in zip(self.sizes(structure), moves, strict=True)]
        return [points for points, _ in parts], [widths for _, widths in parts]


def axis(nodes: int, reach: float, move: float = 0.0) -> tuple[Floats, Floats]:
    """Points, and the width that each stands for. `move` is a share of the spacing."""
    bend = reach / 2.4
    step = 2 * np.arcsinh(reach / bend) / (nodes - 1)
    even = step * (np.arange(nodes) - (nodes - 1) / 2 - 0.25 + move)
    return bend * np.sinh(even), bend * step * np.cosh(even)


Rule = OwnRule | Grid
