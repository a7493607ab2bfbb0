"""Parameter values as users pass them."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

from jirt.data.coding import Level
from jirt.errors import ModelError
from jirt.items.family import Family

_CODING = "jirt categories"


class Given(Mapping[str, float]):
    """Finite numbers by label, from a dict or a pandas Series.

    A fit's Series also brings its items' categories and curves, which a label such as `b[q1]` does not spell out.
    """

    def __init__(self, values: Any, role: str, attrs: Mapping[str, str] | None = None) -> None:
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
        self.attrs: dict[str, str] = {_CODING: (attrs or getattr(values, "attrs", {})).get(_CODING, "{}")}
        coding = json.loads(self.attrs[_CODING])
        self.levels: dict[str, tuple[Level, ...]] = {item: tuple(levels) for item, (levels, _) in coding.items()}
        self.curves: dict[str, str] = {item: curve for item, (_, curve) in coding.items()}

    @cached_property
    def items_named(self) -> dict[str, list[str]]:
        """The labels of each of the fit's items that has any here."""
        found: dict[str, list[str]] = {}
        for label in self._values if self.levels else ():
            kind, _, inside = label[:-1].partition("[")
            while inside and inside not in self.levels:
                inside = inside.rpartition(",")[0]
            if inside and kind.isidentifier() and kind != "corr":
                found.setdefault(inside, []).append(label)
        return found

    def for_items(self, items: Collection[str]) -> Mapping[str, float]:
        """Without the labels of a fit's other items, so that a calibration serves a short form."""
        known = set(items)
        unused = {label for item, labels in self.items_named.items() if item not in known for label in labels}
        return {label: value for label, value in self._values.items() if label not in unused}

    def __getitem__(self, label: str) -> float:
        return self._values[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def coding_attrs(items: Sequence[str], levels: Sequence[Sequence[Level]], families: Sequence[Family]) -> dict[Any, Any]:
    """As text, since pandas copies a Series' attributes at every operation."""
    coding = {item: (own, one.curve(len(own))) for item, own, one in zip(items, levels, families, strict=True)}
    return {_CODING: json.dumps(coding)}
