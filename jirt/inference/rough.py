"""Rough correlations of items with traits, by least-squares factoring of the pairs that were answered together."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from jirt.data.correlations import pairwise
from jirt.data.entries import Codes, Entries, n_given
from jirt.model.problem import Problem
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.rotation import correlation_root, oblimin

_ROWS = 3000  # enough for a start


class Factored(NamedTuple):
    loadings: Floats  # [item, trait]
    correlations: Floats  # [trait, trait]


def majority(slopes: Floats) -> float:
    """The sign of most slopes, or on a tie of the first that is not 0."""
    signs = np.sign(slopes[slopes != 0])
    return float(np.sign(signs.sum()) or (signs[0] if len(signs) else 1))


def factored(problem: Problem, loads: Bools) -> Factored:
    """With slopes only where `loads`."""
    structure, size = problem.structure, problem.structure.dimensions
    if size == 1:
        return Factored(
            one_trait(problem.study.answers[:, problem.data.typical_visits], problem.counts)[:, None], np.eye(1)
        )
    observed, weights = _observed(problem)
    loadings, correlations = np.zeros(loads.shape), np.eye(size)
    if isinstance(problem.model.loadings, int):
        loadings, correlations = _explored(observed, weights, size)
    else:
        for trait in sorted(range(size), key=lambda trait: trait in structure.specifics):
            own, left = (
                np.ix_(loads[:, trait], loads[:, trait]),
                observed - loadings @ loadings.T * (trait in structure.specifics),
            )
            loadings[loads[:, trait], trait] = _principal_axes(left[own], weights[own], 1)[:, 0]
    is_wide = ~np.isin(np.arange(size), structure.specifics)
    loadings, linked = loadings * loads, np.outer(is_wide, is_wide) & ~np.eye(size, dtype=bool)
    for _ in range(25):
        errors = weights * (observed - loadings @ correlations @ loadings.T)
        steps = loadings.T @ errors @ loadings / ((loadings**2).T @ weights @ loadings**2 + 1)
        root = correlation_root(correlations + linked * steps / 2, 0.1)
        correlations = root @ root.T
        others = loadings @ correlations
        curvature = (weights @ (others[:, :, None] * others[:, None]).reshape(len(others), -1)).reshape(-1, size, size)
        curvature = curvature * (loads[:, :, None] & loads[:, None]) + (1 + 0.02 * weights.max()) * np.eye(size)
        pull = weights * (observed - others @ loadings.T) @ others * loads
        loadings = np.clip(loadings + np.linalg.solve(curvature, pull[..., None])[..., 0] / 2, -0.95, 0.95)
    least = np.where(loads.sum(1, keepdims=True) > 1, 0.05, 0.15)
    return Factored(np.copysign(np.maximum(np.abs(loadings), least), loadings) * loads, correlations)


def _observed(problem: Problem) -> tuple[Floats, Floats]:
    """The items' correlations as if their answers were not coarse, and each one's weight."""
    answers, (mean, sd, strength) = problem.study.answers[:, problem.data.typical_visits], _coarseness(problem.counts)
    rows = _ROWS * len(answers) * answers.shape[1] // n_given(answers)
    scores = (np.arange(problem.counts.shape[1]) - mean[:, None]) / sd[:, None]
    correlations, pairs = pairwise(np.asarray(answers[:, :: -(-answers.shape[1] // rows)]), list(scores))
    weights = pairs * np.outer(strength, strength) ** 2 * np.isfinite(correlations) * (1 - np.eye(len(pairs)))
    return np.clip(np.nan_to_num(correlations) / np.outer(strength, strength), -0.95, 0.95), weights


def _principal_axes(observed: Floats, weights: Floats, size: int) -> Floats:
    """Entries with little or no weight, the diagonal among them, are filled in from the last round."""
    trust = np.minimum(weights / (weights.max() / 4 + 1e-9), 1)
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(len(observed), min(size + 4, len(observed)))))[0]
    fitted = np.diag(np.abs(observed * trust).max(1) + 0.01)
    for _ in range(25):
        filled = trust * observed + (1 - trust) * fitted
        basis = np.linalg.qr(filled @ basis + 0.3 * basis)[0]
        sizes, axes = np.linalg.eigh(basis.T @ filled @ basis)
        loadings = (basis @ axes[:, -size:]) * np.sqrt(np.maximum(sizes[-size:], 0.02))
        fitted = np.clip(loadings @ loadings.T, -0.9, 0.9)
    return loadings


def _explored(observed: Floats, weights: Floats, size: int) -> Factored:
    loadings = _principal_axes(observed, weights, size)
    turn = oblimin(loadings)
    return Factored(loadings @ np.linalg.inv(turn).T, turn.T @ turn)


def _coarseness(counts: Ints) -> tuple[Floats, Floats, Floats]:
    """The mean and SD of each item's category numbers, and the factor by which they weaken a correlation."""
    shares = (counts + 2e-3 / counts.shape[1]) / (counts + 2e-3 / counts.shape[1]).sum(1, keepdims=True)
    codes, below = np.arange(counts.shape[1]), shares.cumsum(1)[:, :-1].clip(0, 1)
    mean = shares @ codes
    sd = np.sqrt(shares @ codes**2 - mean**2)
    return mean, sd, (0.4 * (4 * below * (1 - below)) ** 0.8).sum(1) / sd  # the power approximates the normal density


def _standard(answers: Codes, mean: AnyArray, sd: AnyArray) -> tuple[Any, Any]:
    """Matrices of enough answers in SDs from their items' means, and of ones for them; with 0 in the gaps."""
    if isinstance(answers, Entries):
        own, places = (answers.values - mean[answers.items]) / sd[answers.items], (answers.visits, answers.starts)
        return csr_array((own, *places), answers.shape), csr_array((np.ones_like(own), *places), answers.shape)
    sample = answers[:, :: -(-answers.shape[1] // _ROWS)]
    seen = (sample >= 0).astype(np.float32)
    return (sample - mean[:, None]) * seen / sd[:, None], seen


def one_trait(answers: Codes, counts: Ints) -> Floats:
    """With no matrix of correlations, so that thousands of items cost little."""
    if len(answers) == 1:
        return np.array([0.7])
    mean, sd, strength = _coarseness(counts)
    standard, seen = _standard(answers, mean.astype(np.float32), sd.astype(np.float32))
    own, answered = (standard * standard).sum(1), seen.sum(1)

    loadings = np.linspace(1, 0.5, len(answers), dtype=np.float32)
    for _ in range(6):  # the leading component, to get the signs
        loadings = standard @ (loadings @ standard)
        loadings *= 0.6 / (np.sqrt((loadings**2).mean()) + np.float32(1e-20))
    for _ in range(3):
        products = standard @ (loadings @ standard) - own * loadings
        weights = seen @ (loadings**2 @ seen) - answered * loadings**2
        loadings = (loadings + (products + 0.6) / (np.maximum(weights, 0) + 1)) / 2
    return np.copysign(np.clip(np.abs(loadings / strength), 0.15, 0.9), loadings)
