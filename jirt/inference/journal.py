"""The best point of each search so far: for a checkpoint, and for a user who interrupts."""

from collections.abc import Mapping
from typing import Any, Protocol

from jirt.inference.objective import Evaluation
from jirt.likelihood.rules import Grid, Quadrature, Quasi, Rule
from jirt.numerics.arrays import Floats

_RULES = {kind.__name__: kind for kind in (Grid, Quadrature, Quasi)}


class Store(Protocol):
    def keep(self, name: str, state: Mapping[str, Any]) -> None: ...

    def recall(self, name: str) -> dict[str, Any] | None: ...


class Journal:
    """A fit makes its searches in a fixed order, so they are known by their numbers."""

    def __init__(self, store: Store | None = None) -> None:
        self._store, self._search = store, 0
        self._ended: Evaluation | None = None  # the best of the earlier searches
        self._latest: Evaluation | None = None

    @property
    def best(self) -> Evaluation | None:
        return max(filter(None, (self._ended, self._latest)), key=lambda point: point.value, default=None)

    def resumed(self, x: Floats) -> tuple[Floats, Rule | None]:
        """Begins the next search: where it had got to, and under which rule; or else `x`."""
        self._ended, self._latest, self._search = self.best, None, self._search + 1
        state = self._store and self._store.recall(f"search{self._search}")
        if not state or state["x"].shape != x.shape:
            return x, None
        return state["x"], _RULES[state["kind"]](**state["rule"])

    def note(self, point: Evaluation, rule: Rule) -> None:
        if self._store and point is not self._latest:
            state = {"x": point.x, "kind": type(rule).__name__, "rule": vars(rule)}
            self._store.keep(f"search{self._search}", state)
        self._latest = point
