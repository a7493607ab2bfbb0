"""Carries a state through a list of steps, as they stand or divided until each is accurate.

Reverse differentiation needs loops of known length, and an optimiser needs a smooth function. So an adaptive run only
reports where it spent its steps, and `divided` turns that into a fixed list.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jirt.numerics.arrays import AnyArray, Floats

State = Any  # a tree of scalars
# Shares of a step by which an adaptive run counts its own. They crowd at the start, where a jump has just happened.
MARKS = np.concatenate([2.0 ** np.arange(-15, -3), np.arange(1, 9) / 8])
MOST_STEPS = 50_000  # of one subject
_SHORTEST = 1e-11  # as a share of the step that is being divided


class Steps(NamedTuple):
    """Steps are the first axis. Each starts with a jump, and then has a constant inflow."""

    start: AnyArray
    length: AnyArray
    jump: AnyArray  # [step, compartment]
    inflow: AnyArray  # [step, compartment]
    visit: AnyArray  # the last one before it, or else the first


class System(NamedTuple):
    jumped: Callable[[State, Array], State]
    advanced: Callable[[State, Steps], State]  # over one step, after its jump


def march(system: System, state: State, steps: Steps) -> State:
    """The state at first and after each step."""

    @jax.checkpoint  # storing the stages of every step costs more than repeating them
    def take(state: State, step: Steps) -> tuple[State, State]:
        state = system.advanced(system.jumped(state, step.jump), step)
        return state, state

    return _prepended(state, lax.scan(take, state, steps)[1])


class _Run(NamedTuple):
    state: State
    peaks: Array  # the largest size that each part of the state has had
    proposal: Array  # for the length of the next step
    tries: Array
    done: Array  # of the step that is being divided
    spent: Array  # steps up to each of its `MARKS`


def march_adaptively(
    system: System, state: State, steps: Steps, tolerance: Array
) -> tuple[State, Float[Array, "step mark"]]:
    """The same, with errors measured by step doubling, and NaN after a failure. It has forward derivatives only."""

    def attempt(step: Steps, run: _Run) -> _Run:
        length = jnp.minimum(run.proposal, step.length - run.done)
        whole, halves = _doubled(system, run.state, step._replace(start=step.start + run.done, length=length))
        coarse, fine = _flat(whole), _flat(halves)
        peaks = jnp.maximum(run.peaks, jnp.abs(fine))
        error = (jnp.abs(coarse - fine) / (peaks + 1e-6 * peaks.max() + 1e-300)).max() / tolerance
        error = jnp.nan_to_num(error, nan=jnp.inf)
        is_shortest = length <= _SHORTEST * step.length
        good = (error <= 1) | (is_shortest & jnp.isfinite(fine).all())
        proposal = jnp.maximum(length * jnp.clip(0.85 * error**-0.2, 0.2, 4), _SHORTEST * step.length)
        spent = run.spent + jnp.clip(MARKS * step.length - run.done, 0, length) / jnp.maximum(run.proposal, length)
        done = jnp.where(length < run.proposal, step.length, run.done + length)
        kept = jnp.where(length < run.proposal, jnp.maximum(run.proposal, proposal), proposal)
        tries = jnp.where(is_shortest & ~good, MOST_STEPS, run.tries + 1)
        moved = _Run(halves, peaks, kept, tries, done, spent)
        return jax.tree.map(lambda *pair: jnp.where(good, *pair), moved, run._replace(proposal=proposal, tries=tries))

    def take(run: _Run, step: Steps) -> tuple[_Run, tuple[State, Array]]:
        state = system.jumped(run.state, step.jump)
        run = run._replace(state=state, done=jnp.zeros(()), spent=jnp.zeros(len(MARKS)))
        run = lax.while_loop(
            lambda run: (run.done < step.length) & (run.tries < MOST_STEPS), lambda run: attempt(step, run), run
        )
        failure = jnp.where(run.tries < MOST_STEPS, 0, jnp.nan)
        return run, (jax.tree.map(lambda part: part + failure, run.state), run.spent + failure)

    first = _Run(
        state, jnp.abs(_flat(state)), steps.length.max(), jnp.zeros((), int), jnp.zeros(()), jnp.zeros(len(MARKS))
    )
    states, spent = lax.scan(take, first, steps)[1]
    return _prepended(state, states), spent


def _doubled(system: System, state: State, step: Steps) -> tuple[State, State]:
    """After one step, and after two of half its length. A loop compiles the step once."""

    def take(k: Array, ends: tuple[State, State]) -> tuple[State, State]:
        half = step.length / 2
        part = step._replace(start=step.start + (k == 2) * half, length=jnp.where(k == 0, step.length, half))
        end = system.advanced(ends[1], part)
        return jax.tree.map(lambda new, old: jnp.where(k == 0, new, old), (end, state), (ends[0], end))

    return lax.fori_loop(0, 3, take, (state, state))


def _flat(state: State) -> Array:
    return lax.stop_gradient(jnp.stack(jax.tree.leaves(state)))


def _prepended(first: State, later: State) -> State:
    return jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), first, later)


def divided(steps: Steps, spent: Float[np.ndarray, "step mark"]) -> tuple[Steps, Floats]:
    """Each step cut as an adaptive run would cut it, and into how many."""
    totals = np.pad(spent, ((0, 0), (1, 0))) + 1e-9 * np.append(0, MARKS)
    counts = np.ceil(totals[:, -1]).astype(int)
    whole = np.repeat(np.arange(len(counts)), counts)
    part = np.arange(len(whole)) - (counts.cumsum() - counts)[whole]
    # One interpolation serves all, with each step's totals moved to a stretch of their own.
    places = (totals / totals[:, -1:] + 2 * np.arange(len(counts))[:, None]).ravel()
    shares = np.tile(np.append(0, MARKS), len(counts))
    begin, end = (np.interp(2 * whole + (part + k) / counts[whole], places, shares) for k in (0, 1))
    start, length, jump, inflow, visit = (field[whole] for field in steps)
    return Steps(start + begin * length, (end - begin) * length, jump * (part == 0)[:, None], inflow, visit), counts
