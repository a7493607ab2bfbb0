"""What the processes of a `jax.distributed` job tell each other. Each must make the same calls in the same order."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np
lazy from jax.experimental import multihost_utils

from jirt.errors import JirtError
from jirt.numerics.arrays import AnyArray, round_up

_together = ContextVar("together", default=False)


@contextmanager
def together(is_shared: bool) -> Iterator[None]:
    """Inside, all hosts do the same, and share out the passes over the data. Outside, each is on its own."""
    with _together.set(is_shared):
        yield


def rank() -> tuple[int, int]:
    """This host's number, and how many are working together."""
    return (jax.process_index(), jax.process_count()) if _together.get() else (0, 1)


def from_each(vector: AnyArray) -> list[AnyArray]:
    """Every host's vector. They have one type, and any lengths."""
    if rank()[1] == 1:
        return [vector]
    raw = np.ascontiguousarray(vector).view(np.uint8)  # bytes, which JAX does not round to single precision
    lengths = _gathered(np.array([len(raw)], np.int64).view(np.uint8)).view(np.int64)[:, 0]
    every = _gathered(np.pad(raw, (0, round_up(max(int(lengths.max()), 1), 8) - len(raw))))
    return [own[:length].view(vector.dtype) for own, length in zip(every, lengths, strict=True)]


def trees_from_each[T](trees: list[T]) -> list[list[T]]:
    """Every host's list of one or more trees of doubles. All the trees have one structure."""
    leaves, structure = [np.asarray(leaf) for leaf in jax.tree.leaves(trees)], jax.tree.structure(trees[0])
    if not leaves:
        return [[trees[0]] * int(count[0]) for count in from_each(np.array([len(trees)]))]
    ranks = [leaf.ndim for leaf in leaves[: len(leaves) // len(trees)]]

    def rebuilt(shapes: AnyArray, values: AnyArray) -> Iterator[Any]:
        start = 0
        for sizes in map(iter, shapes.reshape(-1, sum(ranks)).tolist()):
            own = []
            for shape in ([next(sizes) for _ in range(count)] for count in ranks):
                own.append(values[start : (start := start + int(np.prod(shape)))].reshape(shape))
            yield jax.tree.unflatten(structure, own)

    shapes = from_each(np.array([size for leaf in leaves for size in leaf.shape], np.int64))
    values = from_each(np.concatenate([leaf.ravel() for leaf in leaves], dtype=float))
    return [list(rebuilt(*own)) for own in zip(shapes, values, strict=True)]


def _gathered(raw: AnyArray) -> AnyArray:
    try:
        return np.array(multihost_utils.process_allgather(raw))
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        raise JirtError(
            "Another host has stopped or cannot be reached. Start the job again; with checkpoint= it goes on from "
            f"where it was. ({error})"
        ) from error
