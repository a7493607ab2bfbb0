"""The log prior as a function of the free coordinates."""

from typing import NamedTuple

import numpy as np

from jirt.model.prior import Expanded, Prior
from jirt.model.space import Jacobian, Space
from jirt.model.structure import Values
from jirt.numerics.arrays import Floats


class Penalty(NamedTuple):
    prior: Prior
    keyed: Floats
    jacobian: Jacobian  # of the keyed quantities
    density: Expanded

    @property
    def gradient(self) -> Floats:
        return self._pulled(self.density.gradient, self.jacobian)

    def information(self, space: Space) -> Values:
        """A positive stand-in for minus the Hessian: each item's matrix, and the trajectory's."""
        labels, (items, latent) = self.prior.labels, self.jacobian
        items = items.copy()
        item, column = np.divmod(np.array(self.prior.places.slopes, int), labels.width)
        items[item, column, -labels.dimensions :] = 0  # they may all grow together
        sizes = np.abs(self.density.curvature)
        blocks = items.mT @ (labels.item_rows(sizes)[..., None] * items)
        corner = latent.T @ (sizes[labels.edge :, None] * latent)
        # The map itself bends where it nears a limit, by about as much as it rises.
        bend = np.abs(self.gradient) * space.saturates.any(0)
        own = np.arange(labels.width)
        blocks[:, own, own] += labels.item_rows(bend)
        return Values(blocks, corner + np.diag(bend[labels.edge :]))

    def separable_gradient(self, space: Space, x: Floats) -> Floats:
        """Close by, with no link between items. `shared_freedom` is what that leaves out."""
        keyed, jacobian = space.reported(x, self.prior.keyed)
        return self._pulled(self.density.gradient - self.density.curvature * (keyed - self.keyed), jacobian)

    @property
    def shared_freedom(self) -> Floats:
        """The vector whose outer product takes back the pull on weak slopes that all grow together."""
        slopes, along = np.array(self.prior.places.slopes, int), np.zeros(len(self.keyed))
        if count := len(slopes):
            sizes = self.keyed[slopes] / (units := self.prior.densities.slope_units)
            along[slopes] = sizes / units * np.sqrt(count - 1) / (sizes**2).sum()
        return self._pulled(along, self.jacobian)

    def _pulled(self, by_slot: Floats, jacobian: Jacobian) -> Floats:
        labels = self.prior.labels
        return jacobian.pull_back(Values(labels.item_rows(by_slot), by_slot[labels.edge :]))


def penalty(prior: Prior, space: Space, x: Floats) -> Penalty:
    keyed, jacobian = space.reported(x, prior.keyed)
    return Penalty(prior, keyed, jacobian, prior.expanded(keyed))
