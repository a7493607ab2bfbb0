"""What the engine needs from a kind of item."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from jirt.errors import ModelError
from jirt.items.support import Categories, Integers, Support
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.intervals import Limits

Level = int | float | str
Form = Literal["difficulty", "intercept"]
Params = Float[Array, "item parameter"]
Answers = Real[Array, "item ..."]  # categories count from 0; measurements are as the user gave them
Terms = tuple[Float[Array, "item ..."], ...]
# A cut is a location that is kept in order. A change of the trait's origin moves both, and of its unit a slope.
Role = Literal["cut", "location", "slope", "shape"]

# Stands for an infinite intercept. It is finite so that derivatives through it are zero, not NaN.
FAR = 1e30
LOGIT_PER_PROBIT = 1.702


@dataclass(frozen=True)
class ItemParameter:
    """A parameter that each item of a family has: where its search starts, and the limits that it stays inside."""

    init: float = 0.0
    _: KW_ONLY
    lower: float = -math.inf
    upper: float = math.inf
    role: Role = "shape"
    weak: Callable[[Any, float], Any] | None = None  # its weak prior, from numpyro.distributions and the item's unit
    at_limit: str = "The data pull it to its limit; a prior would help."  # what it means when an estimate ends there

    def __post_init__(self) -> None:
        if not self.lower < self.init < self.upper:
            raise ModelError(f"An item parameter's init={self.init} must lie between {self.lower} and {self.upper}.")


class Line(NamedTuple):
    """How each item's predictor follows the trait, shaped [..., item, 1]. Several slopes are added up."""

    slope: AnyArray
    offset: AnyArray  # of the engine's predictor, above the user's
    working_slope: AnyArray


class Constraint(ABC):
    """The map from free coordinates to one family's parameters, some of which are pinned."""

    free: Bools  # [item, parameter]: the coordinates that the map reads

    @abstractmethod
    def __call__(self, coordinates: AnyArray, line: Line) -> AnyArray:
        """Any leading axes are a batch."""

    @abstractmethod
    def coordinates(self, params: Floats, line: Line) -> Floats:
        """The inverse map."""


class Room(NamedTuple):
    """What a constraint must respect, by item."""

    pinned: Floats  # reported values; NaN where free
    limits: Limits
    sizes: Ints  # how many parameters each has
    centres: Floats  # roughly where its predictor lies
    units: Floats  # and how widely
    constants: Floats  # [item, constant]


class Tally(NamedTuple):
    """[item, category]. Measurements are grouped, and each group's mean stands for it."""

    counts: Floats
    answers: Floats
    constants: Floats  # [item, constant]

    def moments(self, values: Floats | None = None) -> tuple[Floats, Floats]:
        """The mean and SD of the answers, or of `values` in their place."""
        values = self.answers if values is None else values
        mean = np.average(values, 1, self.counts)
        return mean, np.sqrt(np.average((values - mean[:, None]) ** 2, 1, self.counts))


class Start(NamedTuple):
    slope: Floats
    params: Floats


class Family(ABC):
    """A family sees a subject only through the linear predictor eta = slope . trait, which the engine supplies.

    Its items are stacked on the first axis of every array. Instances are hashable, since they key compiled programs.
    """

    @property
    def support(self) -> Support:
        return Categories()

    @property
    def constants(self) -> tuple[float, ...]:
        """Settings that follow an item's parameters in `params`, so that items may differ in them and be stacked."""
        return ()

    @property
    def stack(self) -> Hashable:
        """Equal for families whose items can be stacked. The one with the largest constants then serves them all."""
        return self

    @property
    def fixed_slope(self) -> float | None:
        return None

    @property
    def is_ordered(self) -> bool:
        """Whether answers rise with the predictor, so that the sign of a slope says which way an item runs."""
        return True

    @property
    def noise(self) -> float | None:
        """The SD of the latent response round the predictor, if convention gives it one."""
        return None

    @property
    @abstractmethod
    def kinds(self) -> Mapping[str, ItemParameter]:
        """By what comes before the bracket in their labels."""

    @abstractmethod
    def describe(self, categories: int) -> str:
        """The family in words, for items with at most so many categories."""

    @property
    def formula(self) -> str:
        """In the words of its labels, with y for an answer."""
        return f"y follows {type(self).__name__}, at intercept + a × trait"

    def curve(self, categories: int) -> str:
        """Equal for families in which the same labelled values mean the same."""
        return type(self).__name__

    @abstractmethod
    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        """The names of one item's parameters, the slopes left out."""

    def scale(self, answers: Floats) -> tuple[float, float]:
        """Roughly the mean and SD of the predictor, if it is in the units of these measurements."""
        return 0.0, 1.0

    @abstractmethod
    def start(self, tally: Tally, loading: Floats) -> Start:
        """Rough parameters for a standard trait, given each item's correlation with it."""

    @abstractmethod
    def constraint(self, room: Room) -> Constraint: ...

    @abstractmethod
    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        """The values that the labels name."""

    @abstractmethod
    def from_report(self, reported: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        """The inverse of `report`."""

    def in_form(self, form: Form) -> "Family":
        """The same probabilities, reported in this form if the family has it."""
        return self

    def crossed(self) -> "Family":
        """The same, in a form that does not need an item to have just one slope."""
        return self.in_form("intercept")

    def directions(self, pinned: Floats) -> Floats:
        """The sign that each item's pinned values force on its slope: 0 for either, NaN if neither will do."""
        return np.zeros(len(pinned))

    @abstractmethod
    def at_answers(self, params: Params, answers: Answers) -> Terms:
        """All that the log-probability needs of the parameters and the answers. It is reused at every trait."""

    @abstractmethod
    def log_density(self, terms: Terms, eta: Array) -> Array:
        """The log-probability of each answer, element by element."""

    def log_probs(self, params: Params, eta: Array, answers: Answers) -> Array:
        return self.log_density(self.at_answers(params, answers), eta)

    def outcomes(self, params: Params, eta: Float[Array, "item 1 node"], categories: int) -> tuple[Answers, Array]:
        """A rule for averaging over answers: points shaped [item, outcome, node], and the log of their widths."""
        return jnp.broadcast_to(jnp.arange(categories)[:, None], (len(params), categories, 1)), jnp.zeros(())

    def distribution(self, params: Params, eta: Array, answers: Answers, categories: int) -> tuple[Array, Array]:
        """P(below the answer) and P(at most it), as [item, 1, node]. An outcome is spread evenly round its point."""
        points, log_widths = self.outcomes(params, eta, categories)
        masses = jnp.nan_to_num(jnp.exp(self.log_probs(params, eta, points) + log_widths), posinf=0)
        if categories:
            return (masses * (points < answers)).sum(1)[:, None], (masses * (points <= answers)).sum(1)[:, None]
        half = 0.5 * isinstance(self.support, Integers)
        middles = (points[:, 1:] + points[:, :-1]) / 2
        lows, highs = jnp.hstack([points[:, :1] - half, middles]), jnp.hstack([middles, points[:, -1:] + half])
        shares = (jnp.clip((answers + side - lows) / (highs - lows + 1e-300), 0, 1) for side in (-half, half))
        below, upto = ((masses * share).sum(1)[:, None] / masses.sum(1)[:, None] for share in shares)
        return below, upto

    @abstractmethod
    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints | Floats:
        """Answers for predictors shaped [item, visit]."""


@dataclass(frozen=True)
class Stepped(Family):
    """Ordered categories with a location between each two: `b` on the trait's scale, or `intercept` = -a b."""

    @property
    @abstractmethod
    def _form(self) -> Form: ...

    @property
    def _kind(self) -> str:
        return "b" if self._form == "difficulty" else "intercept"

    @property
    def _line(self) -> str:
        return "a × (trait − b[k])" if self._form == "difficulty" else "intercept[k] + a × trait"

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        kind = self._kind
        if len(levels) == 2:
            return [f"{kind}[{item}]"]
        return [f"{kind}[{item},{low}|{high}]" for low, high in pairwise(levels)]

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return params + offset if self._form == "intercept" else -(params + offset) / slope

    def from_report(self, reported: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return (reported if self._form == "intercept" else -slope * reported) - offset


def by_item(column: Float[Array, " item"], answers: Answers) -> Array:
    """Shaped to broadcast against the answers."""
    return column.reshape(-1, *[1] * (answers.ndim - 1))


def picked(table: Float[Array, "item category"], answers: Int[Array, "item ..."]) -> Array:
    """Each answer's entry."""
    index = answers.reshape(len(answers), -1).astype(jnp.int32)
    return jnp.take_along_axis(table, index, 1, mode="promise_in_bounds").reshape(answers.shape)
