"""A neural network as a parameter of a trajectory. Equinox is imported only once there is one."""

import math
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import equinox

from jirt.errors import ModelError, whole_number
from jirt.numerics.arrays import Floats

MOST_WEIGHTS = 2000


@dataclass(frozen=True, eq=False)
class Network:
    """A function to learn, which a course calls as `p.name(first_input, second_input, ...)`.

    Args:
        module: an Equinox module from a vector of inputs to one number or a vector. By default it is a perceptron with
            `depth` hidden layers of `width` tanh units, and so many `outputs`.
        penalty: half of it times the sum of the squared weights is taken from the log-likelihood.
        seed: of the default module's first weights, and of the choice and order of subjects in training.
    """

    module: Any = None
    _: KW_ONLY
    outputs: int = 1
    width: int = 12
    depth: int = 2
    penalty: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in [("outputs", 1), ("width", 1), ("depth", 0), ("seed", 0)]:
            whole_number(name, getattr(self, name), least)
        if not (isinstance(self.penalty, Real) and 0 < self.penalty < math.inf):
            raise ModelError(f"penalty={self.penalty!r} must be a number above 0.")
        if self.module is not None and (isinstance(self.module, type) or not callable(self.module)):
            raise ModelError(f"A network's module must be an Equinox module that can be called, not {self.module!r}.")


@dataclass(frozen=True)
class Net:
    """A network whose inputs are known. Its values are the inputs' and outputs' centres, their units, then weights."""

    name: str
    inputs: tuple[str, ...]
    outputs: int
    tree: Any
    leaves: tuple[Any, ...]  # a shape for each array of weights, and the others as they are
    penalty: float = field(compare=False)
    seed: int = field(compare=False)
    first: Floats = field(compare=False)  # the weights before training

    @property
    def ends(self) -> int:
        return len(self.inputs) + self.outputs

    @property
    def size(self) -> int:
        return 2 * self.ends + len(self.first)

    @property
    def silent(self) -> Floats:
        """Values at which it returns 0."""
        return np.repeat([0.0, 1, 0], [self.ends, self.ends, len(self.first)])

    def labels(self) -> list[str]:
        ends = [*self.inputs, *(f"output {k + 1}" for k in range(self.outputs))]
        scaling = [f"{self.name}.{kind}[{end}]" for kind in ("centre", "unit") for end in ends]
        return scaling + [f"{self.name}.weight[{k + 1}]" for k in range(len(self.first))]

    def __call__(self, values: Float[Array, " value"], inputs: Float[Array, " input"]) -> Array:
        centres, units, count = values[: self.ends], values[self.ends : 2 * self.ends], len(inputs)
        sizes = [math.prod(leaf.shape) for leaf in self.leaves if _is_weights(leaf)]
        parts = iter(jnp.split(values[2 * self.ends :], np.cumsum(sizes)[:-1]))
        module = self.tree.unflatten(
            [next(parts).reshape(leaf.shape) if _is_weights(leaf) else leaf for leaf in self.leaves]
        )
        outputs = centres[count:] + units[count:] * module((inputs - centres[:count]) / units[:count]).ravel()
        return outputs[0] if self.outputs == 1 else outputs


def _is_weights(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def built(name: str, network: Network, inputs: tuple[str, ...]) -> Net:
    with jax.enable_x64(), jax.ensure_compile_time_eval():
        module = network.module
        if module is None:
            sizes = len(inputs), network.outputs, network.width, network.depth
            module = equinox.nn.MLP(*sizes, jnp.tanh, key=jax.random.key(network.seed))
        leaves, tree = jax.tree.flatten(module)
        arrays = [np.ravel(leaf).astype(float) for leaf in leaves if equinox.is_array(leaf)]
    if not arrays or not all(equinox.is_inexact_array(leaf) for leaf in leaves if equinox.is_array(leaf)):
        raise ModelError(f'The module of "{name}" must hold arrays of weights, and no arrays of integers or keys.')
    if (count := sum(map(len, arrays))) > MOST_WEIGHTS:
        raise ModelError(f'The network "{name}" has {count:,} weights, and the limit is {MOST_WEIGHTS:,}. Narrow it.')
    try:
        outputs = jax.eval_shape(lambda x: module(x).ravel(), jax.ShapeDtypeStruct((len(inputs),), float)).size
    except (TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ModelError(
            f'The module of "{name}" must take one vector of {len(inputs)} inputs ({", ".join(inputs)}) and return an '
            f"array. It raised: {str(error).splitlines()[0]}"
        ) from error
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, np.float64) if equinox.is_array(leaf) else leaf for leaf in leaves)
    return Net(name, inputs, outputs, tree, shapes, float(network.penalty), network.seed, np.concatenate(arrays))
