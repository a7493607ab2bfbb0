"""Families of numbers, in which intercept + eta sets the answer's distribution and other parameters its shape."""

from abc import abstractmethod
from collections.abc import Mapping

from jax import lax
from jaxtyping import Array

from jirt.items.family import Answers, Constraint, Family, ItemParameter, Level, Params, Room, Terms, by_item
from jirt.items.outcomes import covering_rule
from jirt.items.separate import Separate
from jirt.items.support import Integers, Reals, is_measured
from jirt.numerics.arrays import AnyArray

NO_NOISE = "The trait has become that item. Check that it is not a total, or a copy of another; a prior would help."
AVERAGED = 128  # points in the rule over measurements


class Regression(Family):
    """Each item has an `intercept`, which is added to the predictor, and then the family's own `parameters`."""

    @property
    def parameters(self) -> Mapping[str, ItemParameter]:
        return {}

    @property
    @abstractmethod
    def support(self) -> Integers | Reals: ...

    @property
    def kinds(self) -> Mapping[str, ItemParameter]:
        return {"intercept": ItemParameter(role="location"), **self.parameters}

    def labels(self, item: str, levels: tuple[Level, ...]) -> list[str]:
        return [f"{kind}[{item}]" for kind in self.kinds]

    def constraint(self, room: Room) -> Constraint:
        return Separate(self, room)

    def report(self, params: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return params.__array_namespace__().concatenate([params[..., :1] + offset, params[..., 1:]], axis=-1)

    def from_report(self, reported: AnyArray, slope: AnyArray, offset: AnyArray) -> AnyArray:
        return self.report(reported, slope, -offset)

    def columns(self, params: Params, answers: Answers) -> Terms:
        """Each parameter and constant, shaped to broadcast against the answers."""
        own = (by_item(column, answers) for column in params.T)
        return tuple(column if k < len(self.kinds) else lax.stop_gradient(column) for k, column in enumerate(own))

    def outcomes(self, params: Params, eta: Array, categories: int) -> tuple[Answers, Array]:
        if not is_measured(self.support):
            return super().outcomes(params, eta, categories)
        return covering_rule(lambda y: self.log_probs(params, eta, y), self.support, eta.shape, categories or AVERAGED)


class Separable(Regression):
    """The log-probability is rest + sum(weight * basis), where only the basis depends on the predictor and only the
    rest and the weights on the answer. On a shared grid it is then a product of two narrow matrices.
    """

    @abstractmethod
    def statistics(self, columns: Terms, y: Array) -> Terms:
        """The rest, then the weights. `columns` are the items' parameters and constants."""

    @abstractmethod
    def basis(self, columns: Terms, eta: Array) -> Terms: ...

    def at_answers(self, params: Params, answers: Answers) -> Terms:
        columns = self.columns(params, answers)
        return (*columns, *self.statistics(columns, answers.astype(float)))

    def log_density(self, terms: Terms, eta: Array) -> Array:
        width = len(self.kinds) + len(self.constants)
        columns, (rest, *weights) = terms[:width], terms[width:]
        return sum((weight * part for weight, part in zip(weights, self.basis(columns, eta), strict=True)), rest)
