"""The loops over blocks of subjects and over chains. They alone know how work is spread over the machine."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from threading import Event
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec
from jaxtyping import Array

from jirt.numerics.compiled import program
from jirt.numerics.devices import CORES, SUBJECTS, Place, at_home, by_subjects, is_away, mesh
from jirt.numerics.hosts import rank, trees_from_each


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="jirt")


def reduce_blocks[Total, Part](
    function: Callable[..., tuple[Total, Part]], *by_block: Sequence[Any]
) -> tuple[Total, list[Part]]:
    """Call `function` on each block's arguments; add up its first results and list its second, as NumPy arrays.

    A block is too small for XLA to share between cores, so each core takes a run of blocks.
    """
    work, is_over = list(zip(*by_block, strict=True)), Event()

    def run(share: list[tuple[Any, ...]]) -> tuple[Total, list[Part]]:
        results = (jax.tree.map(np.asarray, function(*arguments)) for arguments in share if not is_over.is_set())
        return _combined((total, [part]) for total, part in results)

    # Programs on several devices wait for each other, so they must start in one order.
    size = len(work) if is_away(work[0]) else -(-len(work) // CORES)
    others = [_pool().submit(run, work[start : start + size]) for start in range(size, len(work), size)]
    try:
        return _combined([run(work[:size]), *(other.result() for other in others)])
    finally:
        is_over.set()  # after an error or an interrupt, the other cores stop too


def _combined(results: Any) -> tuple[Any, list[Any]]:
    total, parts = None, list[Any]()
    for more, some in results:
        total = jax.tree.map(np.add, total, more) if parts else more
        parts += some
    return total, parts


def over_blocks[Total, Part](function: Callable[..., tuple[Total, Part]]) -> Callable[..., tuple[Total, list[Part]]]:
    """`reduce_blocks` for a pure `function(description, *shared, *own)`, whose own arguments and parts end in the
    subject axis. The result takes a place, the description, the shared arguments and a list for each of the others.

    Away from home all blocks are queued at once, and their parts stay on the devices. Hosts take turns at the blocks.
    """

    def divided(described: tuple[Place, Any], shared: tuple[Any, ...], own: tuple[Any, ...]) -> tuple[Total, Part]:
        def on_device(shared: tuple[Any, ...], own: tuple[Any, ...]) -> tuple[Total, Part]:
            total, part = function(described[1], *shared, *own)
            return lax.psum(total, SUBJECTS), jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), part)

        total, part = jax.shard_map(
            on_device,
            mesh=mesh(described[0]),
            in_specs=(PartitionSpec(), jax.tree.map(lambda array: by_subjects(array.ndim), own)),
            out_specs=(PartitionSpec(), by_subjects(1)),
            check_vma=False,
        )(shared, own)
        return total, jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), part)

    whole, in_shards = program(function), program(divided)

    def run(place: Place, description: Any, shared: tuple[Any, ...], *by_block: Sequence[Any]) -> Any:
        (host, hosts), count = rank(), len(by_block[0])
        if hosts == 1:
            return here(place, description, shared, *by_block)
        # A host with no block of its own repeats the first, which shows it the shapes.
        total, parts = here(place, description, shared, *(each[host::hosts] or each[:1] for each in by_block))
        totals, shares = trees_from_each([total])[:count], trees_from_each(parts)
        total = _combined((one, [None]) for (one,) in totals)[0]
        return total, [shares[k % hosts][k // hosts] for k in range(count)]

    def here(place: Place, description: Any, shared: tuple[Any, ...], *by_block: Sequence[Any]) -> Any:
        if place.is_home:
            return reduce_blocks(partial(whole, description, *shared), *by_block)
        shared, results = place.copied(shared), list[Any]()
        for own in zip(*by_block, strict=True):
            results.append(in_shards((place, description), shared, place.divided(own)))
            if place.platform == "cpu":  # where queued programs can hold every thread, each waiting for a partner
                jax.block_until_ready(results[-1])
        totals = jax.device_get([total for total, _ in results])
        return _combined((total, [part]) for total, (_, part) in zip(totals, results, strict=True))

    return run


def stacked(place: Place, *by_block: Sequence[Any]) -> list[Any]:
    """The blocks' arguments for `sum_blocks`: a stack for each run of blocks with one shape."""
    runs = groupby(zip(*by_block, strict=True), lambda arguments: [leaf.shape for leaf in jax.tree.leaves(arguments)])
    stacks = [jax.tree.map(lambda *leaves: np.stack(leaves), *run) for _, run in runs]
    return at_home(stacks, 0) if place.is_home else place.copied(stacks)


def sum_blocks(term: Callable[[Any, Any, Any], Array], shared: Any, own: Any, stack: Any) -> Array:
    """Inside a program, the sum of `term` over a stack, with first derivatives in `shared` and the blocks' `own`.

    Each block is differentiated while it is still in cache, so memory does not grow with their number.
    """
    if len(jax.tree.leaves(stack)[0]) == 1:
        return term(shared, *jax.tree.map(lambda leaf: leaf[0], (own, stack)))
    held = lax.stop_gradient((shared, own))

    def add(total: Any, block: tuple[Any, Any]) -> tuple[Any, Any]:
        value, (by_shared, by_own) = jax.value_and_grad(term, (0, 1))(held[0], *block)
        return jax.tree.map(jnp.add, total, (value, by_shared)), by_own

    zeros = jax.tree.map(jnp.zeros_like, (0.0, shared))
    (value, by_shared), by_own = lax.scan(add, zeros, (held[1], stack))
    changes = jax.tree.map(lambda slope, x, at: jnp.vdot(slope, x - at), (by_shared, by_own), (shared, own), held)
    return value + sum(jax.tree.leaves(changes))


def each_alike[Part](function: Callable[..., Part]) -> Callable[..., Part]:
    """A `program` that is mapped over the first axis of its last argument: a thread a core, or all at once on a GPU."""

    def batched(description: Any, *arguments: Any) -> Part:
        return jax.vmap(partial(function, description, *arguments[:-1]))(arguments[-1])

    one, together = program(function), program(batched)

    def run(*arguments: Any) -> Part:
        if is_away(arguments):
            return jax.tree.map(np.asarray, together(*arguments))
        count = len(jax.tree.leaves(arguments[-1])[0])
        members = [jax.tree.map(lambda leaf, k=k: leaf[k], arguments[-1]) for k in range(count)]
        results = reduce_blocks(lambda member: (None, one(*arguments[:-1], member)), members)[1]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *results)

    return run
