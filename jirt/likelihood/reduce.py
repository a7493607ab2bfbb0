"""The one loop over blocks of subjects. It alone knows how work is spread over the machine."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np

Total = TypeVar("Total")
Part = TypeVar("Part")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_CORES, thread_name_prefix="jirt")


def reduce_blocks(function: Callable[..., tuple[Total, Part]], *by_block: Sequence[Any]) -> tuple[Total, list[Part]]:
    """Call `function` on each block's arguments; add up its first results and list its second, as NumPy arrays.

    A block is too small for XLA to share between cores, so each core takes a run of blocks.
    """
    work = list(zip(*by_block, strict=True))

    def run(share: list[tuple[Any, ...]]) -> tuple[Total, list[Part]]:
        results = (jax.tree.map(np.asarray, function(*arguments)) for arguments in share)
        return _combined((total, [part]) for total, part in results)

    size = -(-len(work) // _CORES)
    others = [_pool().submit(run, work[start : start + size]) for start in range(size, len(work), size)]
    return _combined([run(work[:size]), *(other.result() for other in others)])


def _combined(results: Any) -> tuple[Any, list[Any]]:
    total, parts = None, list[Any]()
    for more, some in results:
        total = jax.tree.map(np.add, total, more) if parts else more
        parts += some
    return total, parts
