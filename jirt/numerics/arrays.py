"""Names for arrays on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
# A NumPy array (complex, for exact derivatives) or a JAX tracer. Code that takes one uses its array namespace.
AnyArray = Any


def round_up(size: int, least: int = 1) -> int:
    """The next of 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, ... times `least`, so that shapes recur."""
    units = -(-size // least)
    step = 1 << max(units.bit_length() - 3, 0)
    return least * step * -(-units // step)


def cubic_weights(t: AnyArray) -> list[AnyArray]:
    """Of four evenly spaced values, for a point that is the share `t` of the way from the second to the third."""
    return [-t * (t - 1) * (t - 2) / 6, (t * t - 1) * (t - 2) / 2, -t * (t + 1) * (t - 2) / 2, t * (t * t - 1) / 6]
