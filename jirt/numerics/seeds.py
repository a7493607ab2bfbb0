"""Random streams that depend on the data as well as on the user's seed."""

import zlib
from typing import Any

import numpy as np


def seeded(seed: int, *arrays: Any) -> np.random.Generator:
    return np.random.default_rng([seed, *(zlib.crc32(np.ascontiguousarray(array).data) for array in arrays)])
