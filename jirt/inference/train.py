"""Trains networks by Adam on minibatches of subjects, with all other parameters moving too.

Most weights are not determined by the data, so they have no maximum to converge to. Training stops when held-out
subjects no longer gain. The few combinations of weights that the data do determine then stay free, as ordinary
parameters: they bring the course's uncertainty into standard errors, predictions and NUTS.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy import optax
lazy from scipy.linalg import qr

from jirt.errors import DataError
from jirt.inference.objective import Evaluation, Objective
from jirt.inference.penalty import penalty
from jirt.likelihood.ladder import coarsest, finer_rule
from jirt.likelihood.marginal import Marginal, differentiated, finite, marginal
from jirt.likelihood.mesh import meshed
from jirt.model.problem import Problem
from jirt.model.space import Networks
from jirt.numerics.arrays import Floats
from jirt.numerics.compiled import program

_RATES = (0.03, 0.01, 0.003)  # each in turn, from the best point so far
_ROUND, _PATIENCE, _MOST_ROUNDS = 25, 4, 200  # steps between checks; checks without a gain; checks
_BATCH, _MOST_HELD_OUT = 2, 32  # blocks
_FEWEST_SUBJECTS, _MOST_FREE = 20, 40
_DETERMINED = 1.0  # the data's information in a direction, over the penalty's


class Training(NamedTuple):
    steps: int
    held_out: int  # subjects
    stopped_early: bool


def train(objective: Objective, x: Floats) -> tuple[Problem, Floats, Training]:
    """The problem with its networks trained, and the values by slot."""
    problem, space, labels = objective.problem, objective.space, objective.problem.labels
    if (subjects := np.count_nonzero(problem.answers_by_subject)) < _FEWEST_SUBJECTS:
        raise DataError(f"Training a network needs {_FEWEST_SUBJECTS} subjects or more, not {subjects}. Use a preset.")
    objective = replace(objective, problem=meshed(problem, space.values(x)))
    point = objective.at(x, coarsest(problem))
    finite(problem, point.marginal, "at the starting values (see init=)")
    x, training = _Trainer(point).run()
    point = objective.at(x, point.marginal.rule)
    values = space.reported(x)[0]
    trained = replace(problem, trained=_plane(point, values[labels.weights]))
    return trained, np.where(labels.exists, values, np.nan), training


class _Trainer:
    def __init__(self, first: Evaluation) -> None:
        self._objective, self._x, self._last = first.objective, first.x, first.marginal
        problem, blocks = first.objective.problem, np.arange(len(first.marginal.held))
        self._held = blocks[len(blocks) > 2 :: max(5, len(blocks) // _MOST_HELD_OUT)].tolist()
        self._used = np.setdiff1d(blocks, self._held)
        self._sizes = np.array([problem.weights[subjects].sum() for subjects in first.marginal.layout.subjects])
        self._check_rule = finer_rule(problem, first.marginal) or first.marginal.rule
        self._random = np.random.default_rng(problem.structure.path.networks[0].seed)
        # Adam moves every coordinate about as far, and coefficients are in the user's units.
        information = first.scoring.matrix.diagonal() / self._sizes.sum()
        has_units = np.isinf(first.scoring.caps) & (information > 1e-100)
        self._units = (
            np.where(has_units, 0.5 / np.sqrt(np.where(has_units, information, 1)), 1) * first.objective.space.free
        )

    def run(self) -> tuple[Floats, Training]:
        best, best_x, rounds = self._held_out_loglik(self._x), self._x, 0
        for rate in _RATES:
            x, state, waited = best_x, None, 0
            while waited < _PATIENCE and rounds < _MOST_ROUNDS:
                mean = np.zeros_like(x)
                for _ in range(_ROUND):
                    direction, state = _adam(None, self._gradient(x) * self._units, state)
                    x = x + rate * self._units * np.asarray(direction)
                    mean += x / _ROUND
                rounds, value = rounds + 1, self._held_out_loglik(mean)
                self._objective.progress(f"training, on held-out subjects after {rounds * _ROUND:,} steps", value)
                waited = 0 if value > best + 0.002 * self._sizes[self._held].sum() else waited + 1
                best, best_x = (value, mean) if value > best else (best, best_x)
        return best_x, Training(rounds * _ROUND, int(self._sizes[self._held].sum()), rounds < _MOST_ROUNDS)

    @np.errstate(all="ignore")
    def _gradient(self, x: Floats) -> Floats:
        """For one subject, from a few blocks. It is 0 if they fail."""
        problem, space, prior = self._objective.problem, self._objective.space, self._objective.prior
        assert prior is not None
        chosen = self._random.choice(self._used, min(_BATCH, len(self._used)), replace=False).tolist()
        values, jacobian = space.linearised(x)
        result, totals = differentiated(problem, values, self._last.rule, self._last.of_blocks(chosen))
        gradient = jacobian.pull_back(totals.gradient) / self._sizes[chosen].sum()
        gradient += penalty(prior, space, x).gradient / self._sizes[self._used].sum()
        return gradient if self._kept(result, chosen) and np.isfinite(gradient).all() else np.zeros_like(x)

    def _held_out_loglik(self, x: Floats) -> float:
        values, near = self._objective.space.values(x), self._last.of_blocks(self._held)
        result = marginal(self._objective.problem, values, self._check_rule, near, passes=0)
        return result.loglik if self._kept(result, self._held) else -math.inf

    def _kept(self, result: Marginal, blocks: list[int]) -> bool:
        """Their modes start the next search, if they were found."""
        for block, part in zip(blocks, result.held, strict=True) if (found := math.isfinite(result.loglik)) else ():
            self._last.held[block] = part
        return found


@program
def _adam(_: None, gradient: Any, state: Any) -> tuple[Any, Any]:
    adam = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam(b2=0.99))
    return adam.update(gradient, state or adam.init(gradient))


def _plane(point: Evaluation, values: Floats) -> Networks:
    """Along the directions in which the data say more than the penalty, given all other parameters."""
    labels, jacobian = point.objective.problem.labels, point.jacobian.latent
    left, free = jacobian.T @ point.totals.latent_outer @ jacobian, point.objective.space.free[labels.edge :]
    sizes, slots = left.diagonal().copy(), labels.weights - labels.edge
    for k in np.setdiff1d(np.flatnonzero(free), slots):
        if left[k, k] > 1e-9 * sizes[k]:
            left = left - np.outer(left[k], left[k]) / left[k, k]
    sds = np.concatenate([np.full(net.size, net.penalty**-0.5) for net, _ in labels.by_network]) * free[slots]
    gains, directions = np.linalg.eigh(left[np.ix_(slots, slots)] * np.outer(sds, sds))
    count = int(np.clip((gains > _DETERMINED).sum(), 1, min(_MOST_FREE, point.scoring.items.subjects // 4)))
    basis = sds[:, None] * directions[:, -count:]
    leads = np.sort(qr(basis.T, mode="r", pivoting=True)[1][:count])
    return Networks(values, np.isin(np.arange(len(values)), leads), basis @ np.linalg.inv(basis[leads]))
