"""Tables written for spreadsheets."""

from pathlib import Path
from typing import Any

import pandas as pd

from jirt.storage.archive import replacing


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        # Without a byte-order mark, Excel takes UTF-8 for its own encoding.
        is_plain = (text := csv_text(table)).isascii()
        file.write(text.encode("utf-8" if is_plain else "utf-8-sig"))


def csv_text(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell

    columns = [table.iloc[:, j] for j in range(table.shape[1])]
    table = pd.concat([column.map(inert) if column.dtype.kind == "O" else column for column in columns], axis=1)
    return table.rename(columns=inert).to_csv(index=False)
