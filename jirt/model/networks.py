"""Networks in a model: what they make redundant, their penalty, and units for their inputs and outputs."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
lazy from numpyro.distributions import Normal

from jirt.data.blocks import Block, Layout
from jirt.errors import ModelError
from jirt.latent.path import Own
from jirt.model.keys import Keyed
from jirt.model.labels import Labels
from jirt.model.probe import ROUGH, natural, solved
from jirt.model.structure import Structure
from jirt.numerics.arrays import Bools, Floats
from jirt.numerics.batched import slopes_of
from jirt.numerics.compiled import program

_SPREAD = 3.0  # wider than the subjects are, so that a course is smoother in their effects than in time


def trainable(labels: Labels) -> Bools:
    """Among the networks' values, the weights proper."""
    return np.concatenate([np.arange(net.size) >= 2 * net.ends for net, _ in labels.by_network])


def standardise_inner(labels: Labels, fixed: Floats) -> None:
    """A network can shift and stretch its inputs, so effects that act only through one are fixed as standard."""
    structure = labels.structure
    for k in structure.path.inner:
        if k in structure.random:
            slots = [labels.means[k], labels.sds[structure.random.index(k)]]
            fixed[slots] = np.where(np.isnan(fixed[slots]), [structure.logs[k], 1.0], fixed[slots])
        elif np.isnan(fixed[labels.means[k] :][: structure.owners.count(k)]).any():
            raise ModelError(
                f'"{structure.path.names[k]}" acts only through a network, whose weights can stand in for it. '
                "Drop it, and give the network any covariates directly."
            )


def penalties(labels: Labels, fixed: Floats) -> dict[int, Keyed]:
    """By slot, as normal priors."""
    priors = dict[int, Keyed]()
    for net, slots in labels.by_network:
        weights, penalty = slots[2 * net.ends :], Keyed(f"{net.name}.weight", Normal(0.0, net.penalty**-0.5))
        priors |= dict.fromkeys(weights[np.isnan(fixed[weights])].tolist(), penalty)
    return priors


def first_weights(labels: Labels, layout: Layout, means: Floats) -> Floats:
    """With the networks silent and subjects spread round the `means`, each input is standardised, and each output gets
    the unit that moves the trait by about 1.
    """
    structure, nets, random = labels.structure, labels.structure.path.networks, np.random.default_rng(0)
    silent = np.concatenate([net.silent for net in nets])
    outputs = (
        np.concatenate([slots[len(net.inputs) : net.ends] for net, slots in labels.by_network]) - labels.weights[0]
    )
    spreads = np.isin(range(len(means)), structure.random) * np.where(structure.logs, 0.3, 1) * _SPREAD
    inputs, effects = [], []
    for block, rows in list(zip(layout.blocks, layout.rows, strict=True))[:: -(-len(layout.blocks) // 8)]:
        linear = means[:, None] + spreads[:, None] * random.normal(size=(len(means), rows.shape[1]))
        calls, slopes = _probed(structure, natural(structure, linear), silent, outputs, block._replace(mesh=None))
        inputs.append([np.asarray(own)[..., rows >= 0] for own in calls])
        effects.append(np.asarray(slopes)[..., rows >= 0])
    sizes, values = np.sqrt((np.nan_to_num(np.concatenate(effects, -1)) ** 2).mean(-1).max(1)), []
    for net, parts in zip(nets, zip(*inputs, strict=True), strict=True):
        seen, (own, sizes) = np.nan_to_num(np.concatenate(parts, -1)), np.split(sizes, [net.outputs])
        centres, sds = seen.mean((0, 2)), seen.std((0, 2))
        units = np.where(sds > 1e-9 * np.abs(centres), sds, np.where(centres == 0, 1, np.abs(centres)))
        values += [centres, 0 * own, units, 1 / np.where(own > 1e-12, own, 1), net.first]
    return np.concatenate(values)


@program
def _probed(
    structure: Structure, parameters: Array, weights: Array, outputs: Array, block: Block
) -> tuple[list[Array], Array]:
    """The networks' inputs, and the traits' derivatives in a constant that is added to each output."""

    def at(added: Array) -> tuple[Array, list[Array]]:
        own = Own(
            tuple(parameters),
            jnp.tile(weights.at[outputs].set(added)[:, None], (1, len(parameters.T))),
            block.covariates,
        )
        traits, states, _ = solved(structure, own, block, jnp.asarray(ROUGH))
        return traits, jax.vmap(structure.path.inputs, -1, -1)(own, block.times, states)

    (_, inputs), (slopes, _) = slopes_of(at, jnp.zeros(len(outputs)))
    return inputs, slopes
