"""Parameter values as users pass them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from jirt.data.coding import Level
from jirt.errors import ModelError

_CODING = "jirt categories"


class Given(Mapping[str, float]):
    """Finite numbers by label, from a dict or a pandas Series.

    A fit's Series also brings its items' categories, which a label such as `b[q1]` does not spell out.
    """

    def __init__(self, values: Any, role: str) -> None:
        if values is not None and not hasattr(values, "items"):
            raise ModelError(
                f'{role} must map labels to values, as {{"baseline.sd": 1}} and fit.params do. '
                f"It is a {type(values).__name__}."
            )
        self._values: dict[str, float] = {}
        for label, value in () if values is None else values.items():
            is_number = isinstance(value, Real) or (getattr(value, "shape", None) == () and value.dtype.kind in "iuf")
            if not (is_number and math.isfinite(value)):
                raise ModelError(f'{role} gives "{label}" the value {value!r}. It must be one finite number.')
            self._values[str(label)] = float(value)
        coding = (
            values.levels if isinstance(values, Given) else json.loads(getattr(values, "attrs", {}).get(_CODING, "{}"))
        )
        self.levels: dict[str, tuple[Level, ...]] = {item: tuple(levels) for item, levels in coding.items()}

    def __getitem__(self, label: str) -> float:
        return self._values[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def coding_attrs(items: Sequence[str], levels: Sequence[Sequence[Level]]) -> dict[Any, Any]:
    """As text, since pandas copies a Series' attributes at every operation."""
    return {_CODING: json.dumps(dict(zip(items, levels, strict=True)))}
