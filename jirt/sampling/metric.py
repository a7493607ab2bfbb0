"""The linear map from the sampler's roughly standard normal position to the straight coordinates."""

from typing import Any, NamedTuple

import numpy as np
lazy from blackjax.adaptation.metric_estimators import fisher_score_low_rank

from jirt.numerics.arrays import AnyArray, Floats, Ints
from jirt.numerics.compiled import program

_DENSE, _RANK = 200, 24  # the most parameters to map by one matrix; the directions to correct beyond that


class Whitening(NamedTuple):
    """centre + left (right w), and for many parameters also each coordinate's `weights` times its `neighbours` in w."""

    centre: AnyArray
    left: AnyArray
    right: AnyArray = None
    weights: AnyArray = None
    neighbours: AnyArray = None

    def __call__(self, w: AnyArray) -> AnyArray:
        if self.right is None:
            return self.centre + w @ self.left.T
        return self.centre + (w @ self.right.T) @ self.left.T + (w[..., self.neighbours] * self.weights).sum(-1)


class Metric(NamedTuple):
    """The roots of the items' and the trajectory's own covariances at the mode, times a correction from warm-up:
    scales * (I + directions (gains - 1) directions').
    """

    centre: Floats
    free: Ints
    weights: Floats  # [coordinate, neighbour]
    neighbours: Ints  # places among the free coordinates
    mean: Floats
    scales: Floats
    directions: Floats
    gains: Floats

    def corrected(self, w: Floats, power: int = 1) -> Floats:
        return w + ((w @ self.directions) * (self.gains**power - 1)) @ self.directions.T

    def whitening(self) -> Whitening:
        weights = self.weights * self.scales[self.neighbours]
        centre = self.centre + (self.weights * self.mean[self.neighbours]).sum(1)
        left = np.einsum("cn,cnr->cr", weights, self.directions[self.neighbours]) * (self.gains - 1)
        whole = Whitening(centre, left, np.ascontiguousarray(self.directions.T), weights, self.neighbours)
        if len(self.free) > _DENSE:
            return whole
        return Whitening(centre, np.ascontiguousarray((whole(np.eye(len(self.free))) - centre).T))

    def plain(self, w: Floats) -> Floats:
        """Positions before the correction, which warm-up does not change."""
        return self.mean + self.scales * self.corrected(w)

    def plain_gradient(self, gradient: Floats) -> Floats:
        return self.corrected(gradient, -1) / self.scales

    def position(self, plain: Floats) -> Floats:
        return self.corrected((plain - self.mean) / self.scales, -1)

    def learnt(self, plain: Floats, gradients: Floats) -> "Metric":
        """From draws and their gradients, by least Fisher divergence (Seyboldt, Carlson and Carpenter 2026)."""
        scales, directions, variances = map(np.asarray, _fisher(len(self.gains), plain, gradients))
        if not all(np.isfinite(part).all() for part in (scales, directions, variances)):
            return self
        return self._replace(mean=plain.mean(0), scales=scales, directions=directions, gains=np.sqrt(variances))


@program
def _fisher(rank: int, draws: Any, gradients: Any) -> tuple[Any, ...]:
    return tuple(fisher_score_low_rank(draws, gradients, rank, cutoff=1.2 if draws.shape[1] <= _DENSE else 3.0))


def first_metric(centre: Floats, free: Ints, items: Floats, latent: Floats) -> Metric:
    """From the information about each item's coordinates and about the trajectory's, both positive definite."""
    (count, width, _), edge, size = items.shape, items[..., 0].size, len(free)
    weights = np.zeros((len(centre), max(width, len(latent))))
    coordinates = np.zeros(weights.shape, int)
    weights[:edge, :width] = _inverse_root(items).reshape(edge, width)
    coordinates[:edge, :width] = np.arange(edge).reshape(count, width).repeat(width, 0)
    weights[edge : edge + len(latent), : len(latent)] = _inverse_root(latent)
    coordinates[edge : edge + len(latent), : len(latent)] = edge + np.arange(len(latent))
    weights *= np.isin(coordinates, free) & np.isin(np.arange(len(centre)), free)[:, None]
    neighbours = np.searchsorted(free, coordinates).clip(max=size - 1)
    rank = size if size <= _DENSE else _RANK
    return Metric(centre, free, weights, neighbours, np.zeros(size), np.ones(size), np.eye(size, rank), np.ones(rank))


def _inverse_root(matrices: Floats) -> Floats:
    scale = 1 / np.sqrt(matrices.diagonal(0, -2, -1))[..., None]
    sizes, directions = np.linalg.eigh(matrices * scale * scale.mT)
    return scale * (directions / np.sqrt(np.maximum(sizes, 1e-14))[..., None, :]) @ directions.mT
