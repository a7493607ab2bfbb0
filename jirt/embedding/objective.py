"""`jirt.objective`: the marginal log-likelihood as a pure function."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, Float, Int

from jirt.data.blocks import Block, Sizes, lay_out
from jirt.data.table import Data
from jirt.embedding.precision import differentiable
from jirt.embedding.vectors import Vector, Vectors
from jirt.errors import ModelError
from jirt.inference.estimate import estimate
from jirt.likelihood.adaptive import integrate_adaptively
from jirt.likelihood.grid import integrate_on_grid
from jirt.likelihood.ladder import chosen_rule
from jirt.likelihood.marginal import shared_nodes
from jirt.likelihood.mesh import accurately_meshed
from jirt.likelihood.posteriors import Posteriors, Totals
from jirt.likelihood.quasi import random_turns
from jirt.likelihood.rules import Grid, Quasi, Rule, padded_rule
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.placing import block_sizes
from jirt.model.problem import Problem, join
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray
from jirt.numerics.devices import everywhere, home
from jirt.present.progress import progress_line

Subjects = Int[Array, " batch"]


class _Table(NamedTuple):
    """All the subjects with about as many visits."""

    block: Block
    turns: AnyArray | None
    members: AnyArray
    places: AnyArray  # for every subject, their column here or -1


def objective(model: Model, data: Data, *, method: Any = "auto", init: Any = None) -> Objective:
    """The marginal log-likelihood as a function of one unconstrained vector, for `jax.jit`, `grad` and `vmap`.

    Args:
        method: "laplace" or `Quadrature(n)`. "auto" fits the model once, to find a rule that is accurate near the
            maximum.
        init: values by label for the `initial` vector.
    """
    start = Given(init, "init")
    problem = join(model, data)
    vectors, rule = Vectors(problem, start), chosen_rule(method, problem)
    if rule is not None:
        with jax.enable_x64():
            values = jax.device_get(vectors.values(jnp.asarray(vectors.start)))
        return Objective(accurately_meshed(problem, values)[0], vectors, rule)
    with progress_line() as progress:
        found = estimate(problem, method, start, progress)
    return Objective(replace(problem, study=found.point.objective.problem.study), vectors, found.final.marginal.rule)


class Objective:
    """Made by `jirt.objective`. It computes in double precision, and answers in that of `x`.

    `subjects` are places in the order in which subjects first appear in the data, and may be traced.
    """

    def __init__(self, problem: Problem, vectors: Vectors, rule: Rule) -> None:
        self._problem, self._vectors, self._rule = problem, vectors, rule
        self.labels: list[str] = vectors.labels
        self.n_subjects: int = len(problem.weights)
        self.rule = str(rule)
        self._sizes = block_sizes(problem.structure, everywhere(), isinstance(rule, Grid))
        layout = lay_out(problem.study, home(), Sizes(1 << 62), None, problem.shelves)
        tables = list(map(self._table, layout.blocks, layout.subjects, strict=True))
        nodes = None if isinstance(rule, Grid) else padded_rule(rule, problem.structure)
        with jax.enable_x64():
            arrays = jax.device_put((tables, nodes, problem.weights))
        self._total, self._each = differentiable(self._pass, arrays)
        self._labelled = differentiable(self._with_labels, None)[1]

    @property
    def initial(self) -> Vector:
        """Rough values from the answers' frequencies, and any that `init` gave."""
        return jnp.asarray(self._vectors.start)

    def __call__(self, x: Vector, subjects: Subjects | None = None) -> Float[Array, ""]:
        """The sum over these subjects, or over all."""
        return self._total(*self._arguments(x, subjects))

    def by_subject(self, x: Vector, subjects: Subjects | None = None) -> Float[Array, " batch"]:
        """Each one's, times any weight."""
        return self._each(*self._arguments(x, subjects))

    def values(self, x: Vector) -> dict[str, Float[Array, ""]]:
        """The parameters by label, as a JAX function of `x`."""
        return dict(zip(self.labels, self._labelled(*self._arguments(x, None)), strict=True))

    def to_params(self, x: Vector) -> pd.Series[float]:
        """As `fit.params`, for `model.at`, `jirt.loglik` or `init=`."""
        return self._vectors.to_params(x)

    def from_params(self, params: Any) -> Vector:
        """Labels that `params` lacks keep their initial values."""
        return jnp.asarray(self._vectors.from_params(params))

    def __repr__(self) -> str:
        return f"<jirt objective: {len(self._vectors.start)} parameters, {self.n_subjects:,} subjects, {self.rule}>"

    def _arguments(self, x: Any, subjects: Any) -> tuple[Array, Array | None]:
        subjects = None if subjects is None else jnp.asarray(subjects)
        if subjects is not None and (subjects.ndim != 1 or not len(subjects) or subjects.dtype.kind not in "iu"):
            raise ModelError(f"subjects must be a vector of whole numbers from 0 to {self.n_subjects - 1}.")
        return self._vectors.checked(jnp.asarray(x) * 1.0), subjects

    def _with_labels(self, reals: tuple[Vector, Array | None], *_: Any) -> tuple[Array, Vector]:
        labelled, pull_back = jax.vjp(self._vectors.labelled, reals[0])
        return labelled, pull_back(jnp.ones_like(labelled) if reals[1] is None else reals[1])[0]

    def _table(self, block: Block, members: AnyArray) -> _Table:
        places = np.full(self.n_subjects, -1, np.int32)
        places[members] = np.arange(len(members))
        effects = len(self._problem.structure.random)
        turns = random_turns(effects, block.times.shape[1], 0) if isinstance(self._rule, Quasi) else None
        return _Table(block, turns, members.astype(np.int32), places)

    def _pass(self, reals: tuple[Vector, Array | None], subjects: Subjects | None, arrays: Any) -> tuple[Array, Vector]:
        """Each subject's log-likelihood, and the gradient of their sum with these `pulls`. A place that is no
        subject's gives NaN.
        """
        (x, pulls), (tables, nodes, weights) = reals, arrays
        values, pull_back = jax.vjp(self._vectors.values, x)
        if subjects is not None:
            weights = jnp.where((subjects >= 0) & (subjects < len(weights)), weights[subjects], jnp.nan)
        pulls = weights if pulls is None else weights * pulls
        logliks, gradient = jnp.zeros_like(weights), jax.tree.map(jnp.zeros_like, values)
        for table in tables:
            batch = table.members if subjects is None else jnp.arange(len(subjects))
            places = table.places[batch if subjects is None else subjects]
            own, more = self._in_blocks(values, nodes, table, places, jnp.where(places < 0, 0, pulls[batch]))
            logliks, gradient = (
                logliks.at[batch].add(jnp.where(places < 0, 0, own)),
                jax.tree.map(jnp.add, gradient, more),
            )
        return logliks * weights, pull_back(gradient)[0]

    def _in_blocks(
        self, values: Values, nodes: Any, table: _Table, places: Array, pulls: Array
    ) -> tuple[Array, Values]:
        items, visits, _ = table.block.answers.shape
        count = -(-len(places) // max(self._sizes.subjects, self._sizes.cells // ((items + 4) * visits)))
        columns = [jnp.pad(each, (0, -len(each) % count)).reshape(count, -1) for each in (places, pulls)]

        def add(gradient: Values, some: list[Array]) -> tuple[Values, Array]:
            block, turns = jax.tree.map(lambda array: array[..., some[0].clip(0)], (table.block, table.turns))
            # The integrators give log-likelihoods times the weights, so a weight of 0 must not quite be.
            weights = jnp.where(some[1] == 0, 1e-100, some[1])
            totals, part = self._integrated(values, nodes, block._replace(weights=weights), turns)
            is_lost = jnp.zeros_like(weights, bool) if isinstance(self._rule, Grid) else part.lost > 0
            return jax.tree.map(jnp.add, gradient, totals.gradient), jnp.where(is_lost, jnp.nan, part.loglik / weights)

        gradient, logliks = lax.scan(add, jax.tree.map(jnp.zeros_like, values), columns)
        return logliks.ravel()[: len(places)], gradient

    def _integrated(self, values: Values, nodes: Any, block: Block, turns: Any) -> tuple[Totals, Posteriors]:
        problem, structure = self._problem, self._problem.structure
        if isinstance(self._rule, Grid):
            shared = jax.tree.map(jnp.asarray, shared_nodes(problem, self._rule))
            return integrate_on_grid((structure, problem.is_complete), values, shared, block)
        visits, subjects = block.times.shape
        start = jnp.zeros((len(structure.random) + len(structure.occasions) * visits, subjects))
        return integrate_adaptively(structure, values, nodes, block, start, turns)
