"""The chains' stretches, kept so that a run can be played again as far as it had got."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jirt.inference.journal import Store
from jirt.numerics.arrays import AnyArray
from jirt.sampling.chains import Chain, Trace


class Step(NamedTuple):
    chains: Chain  # at its end
    trace: Trace  # of the parameters
    effects: AnyArray  # the draws of them that are kept


class Record:
    def __init__(self, store: Store | None) -> None:
        self._store, self._count = store, 0

    def next(self, chains: Chain, run: Callable[[], Step]) -> Step:
        """A kept stretch counts only if it began at the same density and gradient, which a changed model would not."""
        if self._store is None:
            return run()
        self._count += 1
        name, mark = f"stretch{self._count}", np.append(chains.log_density, chains.gradient[:, :100])
        state = self._store.recall(name)
        if state and state["mark"].shape == mark.shape and np.allclose(state["mark"], mark, 1e-12, 1e-5):
            return Step(Chain(*state["step"][0]), Trace(*state["step"][1]), state["step"][2])
        self._store.keep(name, {"mark": mark, "step": (step := run())})
        return step
