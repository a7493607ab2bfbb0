"""Quasi-Monte Carlo nodes for many standard normal effects.

Sobol directions, in opposite pairs, lie on a few spheres whose radii are Gauss-Laguerre nodes, so the rule is exact for
polynomials of the third degree. Each subject has it turned at random: their errors then have mean 0 and do not add up
(Genz and Monahan 1999).
"""

from functools import lru_cache

import numpy as np
lazy from scipy.special import ndtri, roots_genlaguerre
lazy from scipy.stats import qmc

from jirt.numerics.arrays import Floats


@lru_cache(maxsize=32)
def spherical_rule(nodes: int, effects: int) -> tuple[Floats, Floats]:
    """Points [node, effect], and weights that add up to 1."""
    pairs = nodes // 2
    squares, shares = roots_genlaguerre(max(2, min(nodes.bit_length() // 2, pairs // (4 * effects))), effects / 2 - 1)
    # The integrand varies more on the outer spheres.
    wanted = shares * squares**2
    sizes = effects + ((pairs - effects * len(shares)) * wanted / wanted.sum()).astype(int)
    sizes[sizes.argmax()] += pairs - sizes.sum()
    normal = ndtri(qmc.Sobol(effects, rng=0).random_base2((pairs - 1).bit_length())[:pairs].clip(1e-12))
    spheres = zip(np.split(normal, sizes.cumsum()[:-1]), squares, strict=True)
    points = np.concatenate([_balanced(directions) * np.sqrt(2 * square) for directions, square in spheres])
    return np.concatenate([points, -points]), np.tile(np.repeat(shares / shares.sum() / sizes, sizes), 2) / 2


def _balanced(directions: Floats) -> Floats:
    """Unit vectors near these whose second moments are those of the whole sphere (Tyler 1987)."""
    for _ in range(60):
        sizes, axes = np.linalg.eigh(directions.T @ directions)
        directions = directions @ (axes / np.sqrt(sizes)) @ axes.T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions


def random_turns(effects: int, subjects: int, seed: int | None) -> Floats:
    """[effect, effect, subject]: orthogonal matrices, which without a seed turn nothing."""
    if seed is None:
        return np.repeat(np.eye(effects)[..., None], subjects, 2)
    turns, upper = np.linalg.qr(np.random.default_rng(seed).normal(size=(subjects, effects, effects)))
    return np.ascontiguousarray((turns * np.sign(upper.diagonal(0, 1, 2))[:, None]).T)
