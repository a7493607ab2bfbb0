"""What the engine needs from a kind of item."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.intervals import Limits

Level = int | float | str
Form = Literal["difficulty", "intercept"]
Params = Float[Array, "item parameter"]
Answers = Int[Array, "item ..."]
Terms = tuple[Float[Array, "item ..."], ...]


class Constraint(ABC):
    """The map from free coordinates to one family's parameters, some of which are pinned."""

    free: Bools  # [item, parameter]: the coordinates that the map reads

    @abstractmethod
    def __call__(self, coordinates: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        """Parameters for a predictor that is `offset` above the user's. Any leading axes are a batch."""

    @abstractmethod
    def coordinates(self, params: Floats, slope: Floats, offset: Floats) -> Floats:
        """The inverse map."""


class Start(NamedTuple):
    slope: Floats
    params: Floats


class Family(ABC):
    """A family sees a subject only through the linear predictor eta = slope . trait, which the engine supplies.

    Its items are stacked on the first axis of every array. Instances are hashable, since they key compiled programs.
    """

    @property
    def fixed_slope(self) -> float | None:
        return None

    @abstractmethod
    def describe(self, categories: int) -> str:
        """The family in words, for items with at most so many categories."""

    @abstractmethod
    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        """The names of one item's parameters, the slope left out."""

    @abstractmethod
    def start(self, counts: Floats, loading: Floats) -> Start:
        """Rough parameters for a standard trait, from category counts and each item's correlation with the trait."""

    @abstractmethod
    def constraint(self, pinned: Floats, sizes: Ints, limits: Limits) -> Constraint:
        """The map that keeps the reported values in `pinned` (NaN where free) and the rest within `limits`, for items
        with `sizes` parameters.
        """

    @abstractmethod
    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        """The values that the labels name."""

    @abstractmethod
    def from_report(self, reported: AnyArray, slope: AnyArray) -> AnyArray:
        """The inverse of `report`, with no offset."""

    def in_form(self, form: Form) -> "Family":
        """The same probabilities, reported in this form if the family has it."""
        return self

    @abstractmethod
    def directions(self, pinned: Floats) -> Floats:
        """The sign that each item's pinned values force on its slope: 0 for either, NaN if neither will do."""

    @abstractmethod
    def landmarks(self, pinned: Floats) -> Floats:
        """The trait values that pinned parameters tie down."""

    @abstractmethod
    def at_answers(self, params: Params, answers: Answers) -> Terms:
        """All that the log-probability needs of the parameters, an entry an answer. It is reused at every trait."""

    @abstractmethod
    def log_density(self, terms: Terms, eta: Array) -> Array:
        """The log-probability of each answer, element by element."""

    def log_prob(self, params: Params, eta: Array, answers: Answers) -> Array:
        return self.log_density(self.at_answers(params, answers), eta)

    @abstractmethod
    def draw(self, params: Floats, eta: Floats, random: np.random.Generator) -> Ints:
        """Answers, as category numbers from 0, for predictors shaped [item, visit]."""
