"""`jirt.ItemHead`: the items' likelihood as a layer."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jirt.analysis.scores import with_new_data
from jirt.data.table import Data, require_data
from jirt.embedding.vectors import Vector, Vectors
from jirt.errors import ModelError
from jirt.likelihood.tables import predictors
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.problem import Problem, join


class _Coding:
    """Hashed by identity, as a layer's static part must be hashable."""

    def __init__(self, problem: Problem, init: Given) -> None:
        self.problem, self.vectors = problem, Vectors(problem, init, only_items=True)


class ItemHead(eqx.Module):
    """An Equinox layer from a trait to the log-probability of each answer. Its one array holds the items' free
    parameters, unconstrained.

    Args:
        model: gives the families, the loadings, and any `fixed` items. Its course, scale and priors are not used.
        data: gives the items, their categories, and starting values that suit a standard normal trait.
        init: other starting values, by label, such as `fit.item_params`.
    """

    x: Vector
    _coding: _Coding = eqx.field(static=True)

    def __init__(self, model: Model, data: Data, init: Any = None) -> None:
        self._coding = _Coding(join(model, data), Given(init, "init"))
        self.x = jnp.asarray(self._coding.vectors.start)

    @property
    def items(self) -> list[str]:
        """In the order of the answers' last axis, which is that of the table."""
        return list(self._coding.problem.encoding.learnt.items)

    @property
    def item_params(self) -> pd.Series[float]:
        """By label, as `fit.item_params`."""
        return self._coding.vectors.to_params(self.x)

    def encode(self, data: Data) -> Float[np.ndarray, "visit item"]:
        """The answers as the layer takes them: category numbers from 0, or measurements; NaN where there is none."""
        require_data(data)
        problem = with_new_data(self._coding.problem, data)
        codes = np.asarray(problem.study.answers)
        answers = codes.astype(float)
        answers[problem.labels.categories == 0] = problem.study.measurements
        return np.where(codes >= 0, answers, np.nan)[list(problem.encoding.table_order)].T

    def __call__(
        self, trait: Float[Array, "*batch traits"], answers: Float[Array, "*batch item"]
    ) -> Float[Array, "*batch item"]:
        """0 where there is no answer, and NaN for a number that is no category. One trait needs no axis of its own."""
        problem, answers = self._coding.problem, jnp.asarray(answers)
        structure, order = problem.structure, np.array(problem.encoding.table_order)
        trait, batch, count = jnp.asarray(trait), answers.shape[:-1], structure.dimensions
        if answers.shape[-1:] != order.shape or trait.shape not in [(*batch, count), *[batch] * (count == 1)]:
            raise ModelError(
                f"The layer takes traits shaped [..., {count}] and answers shaped [..., {len(order)}], alike before "
                f"that; not {trait.shape} and {answers.shape}. encode(data) gives the answers."
            )
        values = self._coding.vectors.values(self.x)
        latent = structure.unpack(values.latent[:, None])
        working = latent.scale * (trait.reshape(-1, count).T + latent.shift)
        rows, parts = answers.reshape(-1, len(order)).T[np.argsort(order)], []
        for group in structure.groups:
            own, support = rows[group.rows, None], group.family.support
            if group.categories:
                sizes = problem.labels.categories[group.rows, None, None]
                is_valid = (own >= 0) & (own < sizes) & (own == jnp.round(own))
                safe = jnp.where(is_valid, own, 0).astype(jnp.int32)
            else:
                is_valid = ~jnp.isnan(own)
                safe = jnp.where(is_valid, own, float(support.examples[0]))  # type: ignore[union-attr]
            eta = predictors(group, values.items[group.rows], working)
            log_probs = group.family.log_probs(group.params(values.items), eta, safe)
            parts.append(jnp.where(is_valid, log_probs, jnp.where(jnp.isnan(own), 0, jnp.nan))[:, 0])
        return jnp.concatenate(parts)[order].T.reshape(answers.shape).astype(jnp.result_type(trait, self.x))
