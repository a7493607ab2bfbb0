"""Tables that draw themselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd


class Drawn(pd.DataFrame):
    """Its parts keep its class. Those that lack what its own drawing needs have pandas' `plot`."""

    def _drawing(self) -> Callable[..., Any] | None:
        raise NotImplementedError

    @property
    def _constructor(self) -> type["Drawn"]:
        return type(self)

    @property
    def plot(self) -> Any:
        return partial(drawing, self) if (drawing := self._drawing()) else pd.DataFrame(self).plot


def shortened(name: object, most: int = 24) -> str:
    """For a label. Long names tend to differ at one end, so the middle goes."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
