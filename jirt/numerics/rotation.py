"""Oblique rotation of loadings towards simple structure."""

import numpy as np
lazy from scipy.optimize import minimize

from jirt.numerics.arrays import Floats

_STARTS = 12


def oblimin(loadings: Floats) -> Floats:
    """The matrix T, with columns of unit length, for which `loadings` T^-T has the least quartimin criterion
    (Jennrich and Sampson 1966). The new traits are T' times the old, uncorrelated ones. They come in order of the
    variance that they explain, and each one's loadings have a positive sum.
    """
    size, random = loadings.shape[1], np.random.default_rng(0)

    def criterion(flat: Floats) -> tuple[float, Floats]:
        lengths = np.linalg.norm(flat.reshape(size, size), axis=0)
        turn = flat.reshape(size, size) / lengths
        inverse = np.linalg.inv(turn)
        turned = loadings @ inverse.T
        others = (turned**2).sum(1, keepdims=True) - turned**2
        slope = -(turned.T @ (turned * others) @ inverse).T
        return float((turned**2 * others).sum() / 4), ((slope - turn * (turn * slope).sum(0)) / lengths).ravel()

    starts = [np.eye(size), *np.linalg.qr(random.normal(size=(_STARTS - 1, size, size)))[0]]
    options = {"ftol": 1e-15, "gtol": 1e-10}
    results = [minimize(criterion, start.ravel(), jac=True, method="L-BFGS-B", options=options) for start in starts]
    turn = min(results, key=lambda result: result.fun).x.reshape(size, size)
    turn /= np.linalg.norm(turn, axis=0)
    turned = loadings @ np.linalg.inv(turn).T
    return (turn * np.where(turned.sum(0) < 0, -1, 1))[:, np.argsort(-(turned**2).sum(0))]


def correlation_root(correlations: Floats, least: float) -> Floats:
    """The Cholesky factor, after shrinking towards the identity until no eigenvalue is under `least`."""
    smallest = np.linalg.eigvalsh(correlations)[0]
    share = max(least - smallest, 0) / max(1 - smallest, 1e-300)
    return np.linalg.cholesky((1 - share) * correlations + share * np.eye(len(correlations)))
