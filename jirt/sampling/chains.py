"""BlackJAX's NUTS, a stretch of iterations at a time. One compiled program serves warm-up and sampling."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
lazy from blackjax.adaptation.step_size import dual_averaging_adaptation
lazy from blackjax.mcmc import hmc, nuts

from jirt.likelihood.reduce import each_alike
from jirt.numerics.arrays import AnyArray
from jirt.numerics.compiled import program
from jirt.sampling.density import Shape, Target, log_posterior

DEEPEST = 10  # doublings of a trajectory
ROUND = 100  # iterations of dual averaging
_JITTER = 0.2  # of the step, since trajectories of one length can resonate with a nearly normal posterior


class Chain(NamedTuple):
    """Arrays may have a first axis of chains."""

    position: AnyArray
    log_density: AnyArray
    gradient: AnyArray
    step: AnyArray  # its size
    seed: AnyArray
    tuning: AnyArray  # the five numbers of dual averaging


class Stretch(NamedTuple):
    first: AnyArray  # the number of its first iteration
    length: AnyArray
    acceptance: AnyArray  # what to tune the step for; 0 holds it
    afresh: AnyArray  # whether tuning starts again from the chain's step


class Trace(NamedTuple):
    position: AnyArray
    gradient: AnyArray  # in the parameters
    lp: AnyArray
    energy: AnyArray
    diverging: AnyArray
    acceptance_rate: AnyArray
    n_steps: AnyArray
    tree_depth: AnyArray


def room(dimension: int) -> int:
    """The longest stretch whose trace is kept in memory."""
    return int(np.clip(4e6 // dimension, 1, ROUND))


def stretch_length(dimension: int, answers: int) -> int:
    """It divides a round. XLA holds on to scratch memory until a call ends, so large studies take short stretches."""
    return max(n for n in range(1, room(dimension) + 1) if ROUND % n == 0 and (n == 1 or n * answers <= 6e6))


@program
def evaluate(shape: Shape, target: Target, position: Array) -> tuple[Array, Array]:
    with jax.numpy_rank_promotion("allow"):
        return jax.value_and_grad(partial(log_posterior, shape, target))(position)


def _advance(shape: Shape, target: Target, stretch: Stretch, chain: Chain) -> tuple[Chain, Trace]:
    kernel, density, size = nuts.build_kernel(), partial(log_posterior, shape, target), len(chain.position)
    start_tuning, tune, tuned = dual_averaging_adaptation(stretch.acceptance)
    is_tuning, key = stretch.acceptance > 0, jax.random.key(chain.seed)

    def iterate(n: Array, carried: tuple[Any, Any, Trace]) -> tuple[Any, Any, Trace]:
        state, tuning, trace = carried
        for_kernel, for_step = jax.random.split(jax.random.fold_in(key, stretch.first + n))
        step = jnp.where(is_tuning, jnp.exp(tuning.log_step_size), chain.step)
        step *= jax.random.uniform(for_step, minval=1 - _JITTER, maxval=1 + _JITTER)
        state, info = kernel(for_kernel, state, density, step, jnp.ones(size), DEEPEST)
        row = Trace(
            state.position,
            state.logdensity_grad[: len(shape.free)],
            state.logdensity,
            info.energy,
            info.is_divergent,
            info.acceptance_rate,
            info.num_integration_steps,
            info.num_trajectory_expansions,
        )
        trace = jax.tree.map(lambda rows, new: rows.at[n].set(new.astype(float)), trace, row)
        return state, tune(tuning, info.acceptance_rate), trace

    widths = Trace((size,), (len(shape.free),), *[()] * 6)
    empty = Trace(*(jnp.zeros((room(size), *width)) for width in widths))
    # Dual averaging explores round ten times its start, but here the step is already about right.
    tuning = start_tuning(chain.step)._replace(mu=jnp.log(1.5 * chain.step))
    tuning = type(tuning)(*jnp.where(stretch.afresh, jnp.array(tuning, float), chain.tuning))
    with jax.numpy_rank_promotion("allow"):
        state, tuning, trace = lax.fori_loop(0, stretch.length, iterate, (hmc.HMCState(*chain[:3]), tuning, empty))
    step = jnp.where(is_tuning, tuned(tuning), chain.step)
    return Chain(state.position, state.logdensity, state.logdensity_grad, step, chain.seed, jnp.array(tuning)), trace


advance = each_alike(_advance)
