"""Random effects as standard normal errors round their approximate posterior, which moves with the parameters.

Each subject's answers are summed up by a quadratic in their own parameters. With the population's normal law that
gives a mean and a Cholesky factor in closed form: centred where the answers say much, non-centred where they say
little. The quadratic only chooses coordinates, so its error costs speed and never accuracy.
"""

from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jirt.data.blocks import Block
from jirt.inference.objective import Evaluation
from jirt.likelihood.conditional import Subjects, log_joint, spread
from jirt.likelihood.occasions import Local, Within
from jirt.likelihood.reduce import reduce_blocks
from jirt.likelihood.scores import node_scores
from jirt.model.space import Jacobian
from jirt.model.structure import Latent, Structure, Values
from jirt.numerics.arrays import AnyArray, Floats
from jirt.numerics.batched import Vectors, apply, inverse_root, solve

_STEP = 1e-3  # of the working trait


class Quadratic(NamedTuple):
    """In the distance f of the random parameters (their logarithms where log=True) from `centre`, and the distance u of
    the straight coordinates from the mode: (pull + coupling u)' f - exp(growth u) f' precision f / 2.
    """

    centre: Float[AnyArray, "effect subject"]
    pull: Float[AnyArray, "effect subject"]
    coupling: Float[AnyArray, "coordinate effect subject"]
    precision: Float[AnyArray, "effect effect subject"]
    growth: Float[AnyArray, " coordinate"]
    local: Local | None  # does the same for each visit's effects


def joint_at_errors(
    structure: Structure, values: Values, u: Array, block: Block, quadratic: Quadratic, errors: Vectors
) -> tuple[Array, Subjects]:
    """A block's log density of answers and errors: the subject's, and then the visits'."""
    count, params = len(structure.random), spread(structure, values, block)
    z, log_volume = _transported(structure, structure.unpack(values.latent), u, block, quadratic, errors[:count])
    within = quadratic.local and Within(quadratic.local, errors=errors[count:].reshape(-1, *block.times.shape))
    # Fused with the arithmetic, the look-up of each answer's cut-offs would stop it being vectorised.
    params = params._replace(terms=jax.lax.optimization_barrier(params.terms))
    joint, subjects = log_joint(structure, params, block, z, within)
    return joint.sum() + log_volume, subjects


def _transported(
    structure: Structure, latent: Latent, u: Array, block: Block, quadratic: Quadratic, errors: Vectors
) -> tuple[Vectors, Array]:
    """Standard normal effects z, and the log determinant of the map to them."""
    factor, precision = latent.factor[..., None], quadratic.precision * jnp.exp(u @ quadratic.growth)
    every_mean = structure.means(latent.coefficients[:, None], block.design)
    means = jnp.stack([every_mean[k] for k in structure.random])
    pull = (
        quadratic.pull
        + (u @ quadratic.coupling.reshape(len(u), -1)).reshape(means.shape)
        + apply(precision, quadratic.centre - means)
    )
    half = (precision[:, :, None] * factor[None]).sum(1)
    root = inverse_root(jnp.eye(len(factor))[..., None] + (factor[:, :, None] * half[:, None]).sum(0))
    z = solve(root, apply(factor.swapaxes(0, 1), pull)) + apply(root, errors)
    return z, jnp.log(jnp.stack([root[k, k] for k in range(len(root))]).prod(0)).sum()


def quadratics(point: Evaluation, jacobian: Jacobian, units: Floats) -> list[Quadratic]:
    """For each block, round the subjects' posterior means. `jacobian` is that of the values in u."""
    problem = point.objective.problem
    structure, labels, layout = problem.structure, problem.labels, problem.layout(grid=False)
    random, values = list(structure.random), point.marginal.values
    latent, logs = structure.unpack(values.latent), np.array(structure.logs)[random]
    own = point.marginal.by_subject("parameters")[0, random]
    own[logs] = np.log(own[logs])
    # With this factor the effects measure the parameters in plain units, even where an SD is 0.
    units = np.where(logs, 1, (units / latent.scale[structure.homes])[random])
    plain = Values(values.items, latent._replace(factor=np.diag(units)).packed())
    centres = (own - labels.subject_means(latent.coefficients, problem.study.design)[random]) / units[:, None]
    coupled = np.arange(len(point.x)) < labels.edge
    coupled[labels.edge : labels.sds[0]] = ~np.isin(structure.owners, random)
    coupled[labels.weights] = True
    size, axes = len(random), np.eye(len(random))
    pairs = list(combinations(range(size), 2))
    nodes = _STEP * np.vstack([np.zeros(size), axes, -axes, *(axes[i] + axes[j] for i, j in pairs)])

    def of_block(block: Block, subjects: AnyArray, local: Local | None) -> tuple[None, Quadratic]:
        padded = np.resize(subjects, block.times.shape[1])
        z = centres[None, :, padded] + nodes[..., None]
        joint, scores = map(np.asarray, node_scores(structure, plain, jacobian, block, z, local))
        rise = joint + (z**2).sum(1) / 2
        rise -= rise[0].copy()
        up, down = slice(1, size + 1), slice(size + 1, 2 * size + 1)
        bend = axes[..., None] * (rise[up] + rise[down])
        for (i, j), both in zip(pairs, rise[2 * size + 1 :], strict=True):
            bend[i, j] = bend[j, i] = both - rise[1 + i] - rise[1 + j]
        sizes, directions = np.linalg.eigh(np.nan_to_num(-bend.T / _STEP**2))
        precision = ((directions * np.maximum(sizes, 0)[:, None]) @ directions.mT / np.outer(units, units)).T
        width = 2 * _STEP * units[:, None]
        coupling = np.nan_to_num((scores[up] - scores[down]).transpose(2, 0, 1) / width * coupled[:, None, None])
        pull = np.nan_to_num(rise[up] - rise[down]) / width
        growth = np.nan_to_num((2 * scores[0] - scores[up] - scores[down]).sum((0, 1))) * coupled / _STEP**2
        return None, Quadratic(own[:, padded], pull, coupling, precision, growth / (np.abs(sizes).sum() + 1), local)

    locals_ = [part.local for part in point.marginal.parts] if structure.occasions else [None] * len(layout.blocks)
    return reduce_blocks(of_block, layout.blocks, layout.subjects, locals_)[1]
