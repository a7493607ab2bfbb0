"""Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from blackjax import diagnostics

from jirt.likelihood.reduce import reduce_blocks
from jirt.numerics.arrays import Floats
from jirt.numerics.compiled import program

_COLUMNS = 8  # at a time, so that one compiled program serves any number


class Mixing(NamedTuple):
    """NaN for a quantity that does not vary."""

    mcse: Floats  # of the mean
    ess_bulk: Floats
    ess_tail: Floats
    rhat: Floats


def mixing(draws: Float[np.ndarray, "chain draw quantity"]) -> Mixing:
    results = np.full((4, draws.shape[-1]), np.nan)
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 1e-13 * np.abs(draws[0, 0]))
    if len(varying):
        groups = np.resize(varying, (-(-len(varying) // _COLUMNS), _COLUMNS))
        parts = reduce_blocks(lambda group: (None, _measured(None, draws[..., group])), list(groups))[1]
        results[:, varying] = np.hstack(parts)[:, : len(varying)]
    return Mixing(*results)


@program
def _measured(_: None, draws: Array) -> Array:
    half = draws.shape[1] // 2
    halves = jnp.concatenate([draws[:, :half], draws[:, -half:]])
    with jax.numpy_rank_promotion("allow"):
        mcse = draws.std((0, 1), ddof=1) / jnp.sqrt(diagnostics.effective_sample_size(halves))
        return jnp.stack([mcse, diagnostics.ess_bulk(draws), diagnostics.ess_tail(draws), diagnostics.rhat(draws)])
