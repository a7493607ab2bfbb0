"""Warm-up and sampling."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from jirt.errors import ModelError
from jirt.inference.estimate import Estimate
from jirt.inference.journal import Store
from jirt.inference.objective import Progress
from jirt.likelihood.marginal import marginal, shared_nodes
from jirt.likelihood.mesh import allowed_error, can_refine, meshed, step_error
from jirt.likelihood.rules import Grid
from jirt.numerics.arrays import Floats
from jirt.numerics.threads import one_blas_thread
from jirt.sampling.chains import ROUND, Chain, Stretch, Trace, advance, evaluate, stretch_length
from jirt.sampling.density import Shape, Target, error_shapes
from jirt.sampling.record import Record, Step
from jirt.sampling.setup import LARGEST_GRID, Setup

# Of the log density across draws. It moves no posterior mean by more than this share of its SD.
GRID_ERROR = 0.02
# As shares of warm-up: the metric is learnt anew after each, from the draws since the last but one.
_WINDOWS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7)
_ACCEPTANCES = (0.8, 0.95)
_LESSON, _CHECKED = 800, 96  # draws that a metric is learnt from, and that a grid is checked at
_MARGIN = 5.0  # SDs of the trait that a grid must reach beyond every subject's mean
_KEPT_ERRORS = 2e8


class Plan(NamedTuple):
    chains: int
    warmup: int
    draws: int
    seed: int
    acceptance: float | None  # None for the first of `_ACCEPTANCES` that gives no divergence


@dataclass(frozen=True)
class Sample:
    plan: Plan
    mode: Estimate
    shape: Shape
    target: Target
    grid: Grid | None
    grid_error: float
    u: Floats  # [chain, draw, straight coordinate]
    stats: dict[str, Floats]  # each [chain, draw]
    errors: Floats  # [chain, draw // thinning, sampled effect]
    thinning: int


@one_blas_thread()
def run_chains(mode: Estimate, plan: Plan, progress: Progress, store: Store | None = None) -> Sample:
    if mode.point.objective.prior is None:
        raise ModelError(
            "Every parameter is fixed, so there is nothing to sample. jirt.fit(...).scores() scores subjects."
        )
    setup = Setup(mode)
    grid, record = setup.first_grid(), Record(store)
    while True:
        outcome = _Run(setup, plan, grid, progress, record).finished(mode)
        if isinstance(outcome, Sample):
            if (finer := _with_finer_steps(outcome)) is None:
                return outcome
            setup = Setup(mode := finer)
            continue
        is_open = grid is not None and np.isfinite(outcome) and grid.nodes <= LARGEST_GRID / 2
        grid = Grid(2 * grid.nodes, 1.1 * grid.reach) if grid and is_open else None


def _with_finer_steps(sample: Sample) -> Estimate | None:
    """The mode again, if an ODE's steps, which suited it, are too coarse at the ends of some parameter's draws."""
    mode, shape = sample.mode, sample.shape
    objective, u = mode.point.objective, sample.u.reshape(-1, sample.u.shape[-1])
    problem, labels = objective.problem, objective.problem.labels
    if problem.study.mesh is None or not can_refine(problem):
        return None
    means = labels.means[list(shape.structure.path.driving)]
    for draw in {*u[:, means].argmin(0), *u[:, means].argmax(0), 0}:
        result = marginal(
            problem, shape.space.values(shape.straight(u[draw], sample.target.knees)), mode.point.marginal.rule
        )
        if np.isfinite(result.loglik) and (error := step_error(problem, result)) > GRID_ERROR + allowed_error(problem):
            objective = replace(objective, problem=meshed(problem, result.values, result, error))
            return replace(mode, point=objective.at(mode.point.x, result.rule))
    return None


class _Run:
    def __init__(self, setup: Setup, plan: Plan, grid: Grid | None, progress: Progress, record: Record) -> None:
        self._shape, self._plan, self._grid, self._progress = setup.shape, plan, grid, progress
        self._metric, self._target = setup.metric, setup.target(setup.metric, grid)
        self._problem, self._record = setup.problem, record
        self._size, self._done = len(setup.shape.free), 0
        self._dimension = self._size + (0 if grid else sum(map(math.prod, error_shapes(setup.shape, self._target))))
        self._stretch = stretch_length(self._dimension, setup.problem.study.answers.size)
        random = np.random.default_rng(plan.seed)
        steps, seeds = np.full(plan.chains, 0.3 * self._dimension**-0.25), random.integers(2**62, size=plan.chains)
        positions = random.normal(size=(plan.chains, self._dimension))
        for _ in range(20):
            self._chains = Chain(
                positions, *self._evaluated(self._target, positions), steps, seeds, np.zeros((plan.chains, 5))
            )
            if (usable := np.isfinite(self._chains.log_density + self._chains.gradient.sum(1))).all():
                return
            positions[~usable] /= 2
        raise ModelError("The posterior has no finite density near its mode. Try narrower priors, or values in init=.")

    def finished(self, mode: Estimate) -> Sample | float:
        """Or the grid's error, if that proves too large."""
        plan, size = self._plan, self._size
        lesson: list[tuple[Floats, Floats]] = []
        for share in _WINDOWS:
            if (length := round(share * plan.warmup) - self._done) < 5:
                continue
            trace = self._advanced(length, 0.8, "warm-up")
            positions, gradients = (part[:, 2:].reshape(-1, size) for part in trace[:2])
            if self._grid and share >= 0.2 and (error := self._grid_error(positions)) > 0.8 * GRID_ERROR:
                return error
            lesson = [(self._metric.plain(positions), self._metric.plain_gradient(gradients)), *lesson[:1]]
            self._learn(*map(np.concatenate, zip(*lesson, strict=True)))
        learnt, thinning = self._done, int(np.ceil(plan.chains * plan.draws * self._dimension / _KEPT_ERRORS))
        for acceptance in _ACCEPTANCES if plan.acceptance is None else [plan.acceptance]:
            self._done, errors = learnt, list[Floats]()
            self._advanced(plan.warmup - learnt, acceptance, "warm-up")
            trace = self._advanced(plan.draws, 0.0, "sampling", errors, thinning)
            if not trace.diverging.any():
                break
        plan = plan._replace(acceptance=acceptance)
        error = self._grid_error(trace.position.reshape(-1, size)) if self._grid else 0.0
        if error > GRID_ERROR:
            return error
        stats = {name: getattr(trace, name) for name in Trace._fields[2:]}
        stats["step_size"] = np.broadcast_to(self._chains.step[:, None], trace.lp.shape)
        u = self._target.whitening(trace.position)
        return Sample(plan, mode, self._shape, self._target, self._grid, error, u, stats, np.hstack(errors), thinning)

    def _advanced(
        self, length: int, acceptance: float, task: str, errors: list[Floats] | None = None, thinning: int = 1
    ) -> Trace:
        """The trace of the parameters. That of the sampled effects goes into `errors`."""
        parts, total, steps = [], self._plan.warmup + self._plan.draws, []
        for start in range(0, length, self._stretch):
            count = min(self._stretch, length - start)
            stretch = Stretch(
                np.int64(self._done), np.int64(count), np.float64(acceptance), np.bool_(start % ROUND == 0)
            )
            kept = slice(0) if errors is None else slice(-start % thinning, None, thinning)
            self._chains, trace, effects = self._record.next(self._chains, partial(self._stretched, stretch, kept))
            parts.append(trace)
            if errors is not None:
                errors.append(effects)
            if (start + count) % ROUND == 0 or start + count == length:
                steps += [np.log(self._chains.step).mean()] * (start % ROUND + count)
            self._done += count
            self._progress(f"{task}, iteration {self._done:,} of {total:,} in each chain", None)
        if acceptance:
            self._chains = self._chains._replace(step=np.full_like(self._chains.step, np.exp(np.mean(steps))))
        return Trace(*map(np.hstack, zip(*parts, strict=True)))

    def _stretched(self, stretch: Stretch, kept: slice) -> Step:
        chains, trace = advance(self._shape, self._target, stretch, self._chains)
        trace = Trace(*(part[:, : stretch.length] for part in trace))
        gradient = trace.gradient if stretch.acceptance else np.empty((*trace.lp.shape, 0))
        own = trace._replace(position=trace.position[..., : self._size].copy(), gradient=gradient)
        return Step(chains, own, trace.position[:, kept, self._size :].astype(np.float32))

    def _learn(self, plain: Floats, gradients: Floats) -> None:
        # Always so many rows, since the estimator is compiled for its shapes.
        rows = np.linspace(0, len(plain) - 1, _LESSON if self._size < 400 else _LESSON // 4).round().astype(int)
        old, self._metric = self._metric, self._metric.learnt(plain[rows], gradients[rows])
        self._target = self._target._replace(whitening=self._metric.whitening())
        positions = self._chains.position.copy()
        positions[:, : self._size] = self._metric.position(old.plain(positions[:, : self._size]))
        self._chains = Chain(positions, *self._evaluated(self._target, positions), *self._chains[3:])

    def _evaluated(self, target: Target, positions: Floats) -> tuple[Floats, Floats]:
        values, gradients = zip(*(evaluate(self._shape, target, position) for position in positions), strict=True)
        return np.array(values), np.array(gradients)

    def _grid_error(self, positions: Floats) -> float:
        """The staggered grid errs as much the other way. An error that is the same at all draws does no harm."""
        assert self._grid is not None
        if self._furthest_mean(positions) > self._grid.reach - _MARGIN:
            return np.inf
        positions = positions[:: max(len(positions) // _CHECKED, 1)]
        other = shared_nodes(self._problem, Grid(self._grid.nodes, self._grid.reach, staggered=True))
        targets = self._target, self._target._replace(grid=other)
        first, second = (self._evaluated(target, positions)[0] for target in targets)
        return float(np.std(first - second) / 2)

    @cached_property
    def _offsets(self) -> Floats:
        return np.unique(self._problem.study.design.T - self._problem.mean_design, axis=0)

    def _furthest_mean(self, positions: Floats) -> float:
        """From the middle of the grid, in SDs, over these draws."""
        shape, target = self._shape, self._target
        latent = shape.structure.unpack(
            shape.space.values(shape.straight(target.whitening(positions), target.knees)).latent.T
        )
        return max(float(np.abs(self._offsets @ one).max()) for one in (latent.coefficients / latent.factor[0, 0]).T)
