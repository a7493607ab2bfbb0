"""A progress line for long computations, shown only on a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

lazy from tqdm import tqdm

from jirt.inference.objective import Progress

_QUIET_SECONDS = 2.0


@contextmanager
def progress_line() -> Iterator[Progress]:
    started, lock, bars = time.monotonic(), Lock(), list[Any]()
    on_terminal = sys.stderr is not None and sys.stderr.isatty()

    def report(task: str, loglik: float | None) -> None:
        if not on_terminal or time.monotonic() - started < _QUIET_SECONDS:
            return
        with lock:
            if not bars:
                bars.append(tqdm(bar_format="jirt [{elapsed}, step {n}] {desc}", leave=False, dynamic_ncols=True))
            bars[0].set_description_str(
                task if loglik is None else f"log-likelihood {loglik:.2f}: {task}", refresh=False
            )
            bars[0].update()

    try:
        yield report
    finally:
        for bar in bars:
            bar.close()
