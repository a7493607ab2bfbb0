"""What either integrator gives for one block."""

from typing import NamedTuple

from jirt.likelihood.occasions import Local
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray


class Totals(NamedTuple):
    """Sums over subjects."""

    gradient: Values
    latent_sum: AnyArray  # of the subjects' scores in `Values.latent`; on a coarse grid it is not the gradient
    latent_outer: AnyArray  # of their outer products


class Posteriors(NamedTuple):
    """Each array ends in the subject axis. Moments hold the mean, then the SD."""

    loglik: AnyArray
    lost: AnyArray  # 1 where no mode was found; on a grid, the posterior mass at its ends
    traits: AnyArray  # [moment, trait, visit, subject]
    parameters: AnyArray  # [moment, parameter, subject]
    centre: AnyArray  # [effect, subject]: with `root`, the frame that places the subject's own nodes
    root: AnyArray  # [effect, effect, subject]
    local: Local | None = None  # places the visits' nodes; their effects follow the subject's in `centre`
