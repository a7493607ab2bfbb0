"""Items' expected information and answers, derived from their log-probabilities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jirt.likelihood.tables import Working, own_params, predictors
from jirt.model.structure import Group, Structure
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program


class Expected(NamedTuple):
    """The information in one answer to each item."""

    parameters: Float[Array, "item value value"]  # about the item, averaged over the traits
    predictor: Float[Array, "item node"]  # about its predictor, at each of the working traits


class ItemCurves(NamedTuple):
    answers: Float[Array, "item outcome node"]  # categories count from 0
    probabilities: Float[Array, "item outcome node"]
    information: Float[Array, "item node"]  # about the predictor


@program
def expected_information(
    structure: Structure, items: Array, categories: Array, working: Working, shares: Float[Array, " node"]
) -> Expected:
    """`shares` of the answers are given at the `working` traits. Each item has so many `categories`."""
    parts = [_of_group(group, items[group.rows], categories[group.rows], working, shares) for group in structure.groups]
    return Expected(*map(jnp.concatenate, zip(*parts, strict=True)))


def _of_group(group: Group, own: Array, categories: Array, working: Working, shares: Array) -> Expected:
    answers, probabilities, information = item_curves(group, own, categories, working)

    def log_probs(columns: Array) -> Array:
        return group.family.log_probs(own_params(group, columns.T), predictors(group, columns.T, working), answers)

    width = group.dimensions + group.width
    scores = jnp.where(probabilities[None] > 0, slopes_of(log_probs, own.T[:width])[1], 0)
    matrices = jnp.einsum("ajkn,bjkn->jab", scores * (probabilities * shares[None, None])[None], scores)
    return Expected(jnp.pad(matrices, ((0, 0), *[(0, own.shape[1] - width)] * 2)), information)


def item_curves(group: Group, own: Array, categories: Array, working: Working) -> ItemCurves:
    """For some of a group's items."""
    params, eta = own_params(group, own), predictors(group, own, working)
    answers, log_widths = lax.stop_gradient(group.family.outcomes(params, eta, group.categories))
    log_probs, by_eta = jax.jvp(lambda eta: group.family.log_probs(params, eta, answers), (eta,), (jnp.ones_like(eta),))
    probabilities = jnp.exp(log_probs + log_widths)
    if group.categories:
        exists = np.arange(group.categories)[None, :, None] < categories[:, None, None]
        probabilities = jnp.where(exists, probabilities, 0)
    else:
        probabilities = jnp.nan_to_num(probabilities, posinf=0)
        probabilities /= probabilities.sum(1, keepdims=True) + 1e-300
    return ItemCurves(answers, probabilities, jnp.where(probabilities > 0, probabilities * by_eta**2, 0).sum(1))
