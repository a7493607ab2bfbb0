"""Sums over a grid of several traits, without visiting all its nodes.

Items that share their traits make one factor. A specific trait is summed out of the few factors that hold it (Gibbons
and Hedeker 1992). The rest fall into two halves that only their prior joins, which makes the sum a matrix product.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jirt.model.structure import Structure

Traits = tuple[int, ...]
Factor = tuple[Traits, Array]  # logarithms, with an axis for each trait and then the subjects


class Plan(NamedTuple):
    steps: tuple[tuple[int, Traits], ...]  # each specific trait, with all that share a factor with it by then
    halves: tuple[Traits, Traits]  # the smaller, which may be empty, comes last

    @property
    def core(self) -> Traits:
        return self.halves[0] + self.halves[1]

    def cells(self, nodes: Sequence[int]) -> list[int]:
        """The sizes of one subject's tables."""
        return [math.prod(nodes[t] for t in traits) for traits in (*(step[1] for step in self.steps), *self.halves)]


class Halves(NamedTuple):
    """Each half's likelihood as [node, subject], in proportion."""

    first: Array
    second: Array


@lru_cache(maxsize=64)
def plan(structure: Structure) -> Plan:
    sets = [set(run.traits) for group in structure.groups for run in group.runs]

    def merge(trait: int) -> set[int]:
        union = set().union(*(own for own in sets if trait in own))
        sets[:] = [*(own for own in sets if trait not in own), union]
        return union

    def breadth(trait: int) -> int:
        return len(set().union(*(own for own in sets if trait in own)))

    steps, left = [], list(structure.specifics)
    while left:
        left.remove(trait := min(left, key=breadth))
        steps.append((trait, tuple(sorted(merge(trait)))))
        sets[-1].remove(trait)
    for trait in set().union(*sets):
        merge(trait)
    halves: list[list[int]] = [[], []]
    for own in sorted(sets, key=len, reverse=True):
        min(halves, key=len).extend(own)
    first, second = sorted((tuple(sorted(half)) for half in halves), key=len, reverse=True)
    return Plan(tuple(steps), (first, second))


def summed(plan: Plan, factors: list[Factor], prior: Array | None) -> tuple[Array, Halves]:
    """Each subject's log of the sum. `prior` has the weights of the core's nodes as [first half, second half]."""
    for trait, union in plan.steps:
        joint = _joined([factor for factor in factors if trait in factor[0]], union)
        factors = [factor for factor in factors if trait not in factor[0]]
        top = lax.stop_gradient(joint.max(axis := union.index(trait), keepdims=True))
        total = jnp.log(jnp.exp(joint - top).sum(axis)) + top.squeeze(axis)
        factors.append((tuple(t for t in union if t != trait), total))
    tops, halves = list[Array](), list[Array]()
    for half in plan.halves:
        own = [factor for factor in factors if factor[0][0] in half]
        joint = _joined(own, half) if half else jnp.zeros_like(tops[0])
        joint = joint.reshape(-1, joint.shape[-1])
        tops.append(lax.stop_gradient(joint.max(0)))
        halves.append(jnp.exp(joint - tops[-1][None]))
    return tops[0] + tops[1] + jnp.log(mass(Halves(*halves), prior)), Halves(*halves)


def mass(halves: Halves, prior: Array | None) -> Array:
    if prior is None:
        return halves.first.sum(0)
    return (halves.first * (prior @ halves.second if prior.shape[1] > 1 else prior * halves.second)).sum(0)


def _joined(factors: list[Factor], union: Traits) -> Array:
    first, *rest = (
        jnp.expand_dims(array, [k for k, trait in enumerate(union) if trait not in traits])
        for traits, array in sorted(factors, key=lambda factor: len(factor[0]))
    )
    return sum(rest, first)
