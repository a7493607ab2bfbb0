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
# As shares of the step that is being divided. A long step could miss all that follows a jump, and show no error.
_SHORTEST, _FIRST = 1e-11, 2.0**-13
_FEWEST = 24  # over the whole time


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
    spent: Array  # steps needed up to each of its `MARKS`


def march_adaptively(
    system: System, state: State, steps: Steps, tolerance: Array
) -> tuple[State, Float[Array, "step mark"]]:
    """The same, with errors measured by step doubling, and NaN after a failure. It has forward derivatives only."""

    longest = steps.length.sum() / _FEWEST

    def attempt(step: Steps, run: _Run) -> _Run:
        length = jnp.minimum(run.proposal, step.length - run.done)
        whole, halves = _doubled(system, run.state, step._replace(start=step.start + run.done, length=length))
        coarse, fine = _flat(whole), _flat(halves)
        peaks = jnp.maximum(run.peaks, jnp.abs(fine))
        error = (jnp.abs(coarse - fine) / (peaks + 1e-6 * peaks.max() + 1e-150)).max() / tolerance
        error = jnp.nan_to_num(error, nan=jnp.inf)
        is_shortest = length <= _SHORTEST * step.length
        good = (error <= 1) | (is_shortest & jnp.isfinite(fine).all())
        ideal = jnp.clip(length * 0.85 * error**-0.2, length / 5, longest)
        proposal = jnp.maximum(jnp.minimum(ideal, 4 * length), _SHORTEST * step.length)
        spent = run.spent + jnp.clip(MARKS * step.length - run.done, 0, length) / ideal
        done = jnp.where(length < run.proposal, step.length, run.done + length)
        kept = jnp.where(length < run.proposal, jnp.maximum(run.proposal, proposal), proposal)
        tries = jnp.where(is_shortest & ~good, MOST_STEPS, run.tries + 1)
        moved = _Run(halves, peaks, kept, tries, done, spent)
        return jax.tree.map(lambda *pair: jnp.where(good, *pair), moved, run._replace(proposal=proposal, tries=tries))

    def take(run: _Run, next_one: tuple[Steps, Array]) -> tuple[_Run, tuple[State, Array]]:
        step, is_sudden = next_one
        state = system.jumped(run.state, step.jump)
        proposal = jnp.where(is_sudden | (run.proposal == 0), _FIRST * step.length, run.proposal)
        run = run._replace(state=state, proposal=proposal, done=jnp.zeros(()), spent=jnp.zeros(len(MARKS)))
        run = lax.while_loop(
            lambda run: (run.done < step.length) & (run.tries < MOST_STEPS), lambda run: attempt(step, run), run
        )
        failure = jnp.where(run.tries < MOST_STEPS, 0, jnp.nan)
        return run, (jax.tree.map(lambda part: part + failure, run.state), run.spent + failure)

    first = _Run(state, jnp.abs(_flat(state)), jnp.zeros(()), jnp.zeros((), int), jnp.zeros(()), jnp.zeros(len(MARKS)))
    is_sudden = (steps.jump != 0).any(1) | (steps.inflow != jnp.roll(steps.inflow, 1, 0)).any(1)
    states, spent = lax.scan(take, first, (steps, is_sudden))[1]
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
