"""How a table is to be read. A fit keeps this, to read later tables in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jirt.data.coding import Level
from jirt.data.names import Names, as_list
from jirt.data.text import Hints


@dataclass(frozen=True)
class Recipe:
    """The options of `jirt.read`."""

    id: Names | None = None
    time: str | int | None = None
    origin: str | int | None = None
    items: Names | None = None
    item: str | int | None = None
    response: str | int | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    drop: Any = None
    exclude: Names | None = None
    levels: Sequence[Level] | Mapping[str, Sequence[Level]] | None = None
    missing: Level | Sequence[Level] | Mapping[str, Sequence[Level]] | None = None
    reverse: Names | None = None
    reference: Mapping[str, Any] = field(default_factory=dict)
    weights: str | int | None = None
    doses: Any = None
    sheet: str | int | None = None
    date_format: str | None = None  # that the fit's table had, or "" if its times were numbers
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # of values, in the fit's table
    is_lenient: bool = False  # for a fit's items: patterns may match nothing, and its categories judge the answers

    @property
    def hints(self) -> Hints:
        columns = [self.time, self.origin, self.item, self.response, self.weights, *self.where]
        levels, missing = (
            {
                word
                for own in (option.values() if isinstance(option, Mapping) else [option])
                for word in as_list(own)
                if isinstance(word, str)
            }
            for option in (self.levels, self.missing)
        )
        ids = as_list(self.id) + [self.item] * (self.id is not None and isinstance(self.item, str))
        return Hints(ids, [name for name in columns if isinstance(name, str)], levels, missing)
