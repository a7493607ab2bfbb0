"""Nodes and weights for standard normal effects."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jirt.errors import ModelError, counted
from jirt.numerics.arrays import AnyArray, Floats
from jirt.numerics.compiled import to_device

MOST_NODES = 1 << 15  # a subject, over all its effects
MOST_NODES_AN_EFFECT = 151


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


class Nodes(NamedTuple):
    """Padded to one length, so that every rule runs in the same compiled program."""

    points: AnyArray  # [node, effect]
    log_weights: AnyArray  # for integrating a density that includes exp(-z'z / 2)
    used: AnyArray
    least_pivot: AnyArray  # of the precision that sets a frame


def product_rule(nodes: int, effects: int) -> tuple[Floats, Floats]:
    """The points and log weights of `Nodes`, without padding."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.indices((nodes,) * effects).reshape(effects, -1).T
    return points[index], (np.log(weights / weights.sum()) + points**2 / 2)[index].sum(1)


@lru_cache(maxsize=32)
def padded_rule(nodes: int, effects: int) -> Nodes:
    points, log_weights = product_rule(nodes, effects)
    padding = MOST_NODES - len(points)
    # A curved trajectory can flatten the density at its mode. Laplace's method is defined by that curvature, but
    # quadrature may use any frame, and one much wider than the prior would only scatter the nodes.
    least_pivot = np.float64(-np.inf if nodes == 1 else 0.5)
    arrays = np.pad(points, ((0, padding), (0, 0))), np.pad(log_weights, (0, padding))
    return to_device(Nodes(*arrays, np.int32(len(points)), least_pivot))


@dataclass(frozen=True)
class Grid:
    """A trapezoid rule that all subjects share, over `reach` prior SDs either way and coarser in the tails.

    The `staggered` grid has its nodes midway between: the two err in opposite directions, and their mean is the
    grid of half the spacing. So one compiled program both integrates and measures its error.
    """

    nodes: int
    reach: float
    staggered: bool = False

    def __str__(self) -> str:
        return f"a shared grid of {self.nodes} nodes"

    def rule(self) -> tuple[Floats, Floats]:
        """Points, and the width that each stands for."""
        bend = self.reach / 2.4
        step = 2 * np.arcsinh(self.reach / bend) / (self.nodes - 1)
        even = step * (np.arange(self.nodes) - (self.nodes - 1) / 2 + (0.25 if self.staggered else -0.25))
        return bend * np.sinh(even), bend * step * np.cosh(even)


Rule = Quadrature | Grid
