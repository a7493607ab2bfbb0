"""The general trajectory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from jirt.errors import ModelError, suggestion
from jirt.latent.network import Network
from jirt.latent.parameters import Column, Parameter, Random
from jirt.latent.path import Path
from jirt.latent.written import Course, Declared, pointwise

Correlated = bool | Sequence[str] | Sequence[Sequence[str]]
Occasion = bool | Sequence[str]
Declaration = Parameter | Column | Network


class Table(Protocol):
    """What a trajectory may ask of the data that it meets. Parameters that are given count as well."""

    def visits(self, column: str | None, named: list[str]) -> list[Any]:
        """The values of a column, or of the time, in order of time, with those that labels have `named`."""

    def levels(self, column: str, named: list[str]) -> tuple[Any, ...]:
        """A factor's levels with the reference first, or none for a column of numbers."""


class Needs(NamedTuple):
    """What a trajectory requires of any table."""

    times: tuple[float, ...] = ()  # the only ones that it may have
    visit_column: str | None = None  # names the only visits at which the course is known
    doses: bool = False
    positive: tuple[str, ...] = ()  # columns


class Trajectory:
    """The trait as `course(t, p, x)`: of time, this subject's parameters, and the covariates at this visit.

    Each keyword declares a parameter as `Random(...)`, `Shared(...)`, `Column(name)` or `Network(...)`. For several
    traits, the course may return one number for each.

    Args:
        correlated: True for all the random effects, or the names in one block of them, or a list of such blocks.
        occasion: whether the trait also varies from visit to visit round the subject's course; or which traits do.
    """

    path: Path
    arguments: tuple[tuple[Any, ...], dict[str, Any]]  # that it was made with, to save it
    needs = Needs()
    is_constant = False  # whether the trait is one normal variable that never changes

    def __new__(cls, /, *positional: Any, **named: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = positional, named
        return made

    def __init__(
        self,
        course: Course,
        /,
        *,
        correlated: Correlated = False,
        occasion: Occasion = False,
        **parameters: Declaration,
    ) -> None:
        self.path = pointwise(course, self._declare(parameters, correlated, occasion))
        self._words = f"{getattr(course, '__name__', 'course')}(t, p, x)"

    def met(self, table: Table, labels: list[str]) -> "Trajectory":
        """The same, once it knows the data and the `labels` that are given for it."""
        return self

    def describe(self) -> str:
        return self._words

    def __repr__(self) -> str:
        options = {"correlated": self.correlated, "occasion": self.occasion}
        arguments = {**self.declared, **{name: option for name, option in options.items() if option}}
        return f"{type(self).__name__}({', '.join(f'{name}={one!r}' for name, one in arguments.items())})"

    def _declare(
        self, declared: Mapping[str, Any], correlated: Correlated, occasion: Occasion, constants: Iterable[str] = ()
    ) -> Declared:
        for name, one in declared.items():
            if isinstance(one, Trajectory):
                raise ModelError(f"{name} is a whole trajectory. For a network inside a course, use jirt.Network().")
            if not isinstance(one, Declaration) and name not in constants:
                raise ModelError(
                    f"{name}={one!r} must be jirt.Random() or jirt.Shared(), with any formula inside "
                    'the brackets, or jirt.Column("name"). To hold it at a value, '
                    f'declare it Shared() and pass fixed={{"{name}.mean": ...}} to the Model.'
                )
        self.declared = frozendict(declared)
        self.parameters = frozendict({name: one for name, one in declared.items() if isinstance(one, Parameter)})
        if not (random := [name for name, one in declared.items() if isinstance(one, Random)]):
            raise ModelError("No parameter varies between subjects. Declare one, such as baseline=jirt.Random().")
        if occasion not in (True, False) and not _is_names(occasion):
            raise ModelError(f"occasion must be True, False or a list of traits' names; not {occasion!r}.")
        self.correlated, self.occasion, self.blocks = correlated, occasion, _blocks(correlated, random)
        return tuple((name, None if isinstance(one, Parameter) else one) for name, one in declared.items())


def _is_names(names: Any) -> bool:
    return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)


def _blocks(correlated: Any, random: list[str]) -> list[list[str]]:
    if correlated in (True, False):
        return [random] * bool(correlated)
    blocks = [correlated] if _is_names(correlated) else correlated
    if not (isinstance(blocks, list | tuple) and all(_is_names(block) and len(block) > 1 for block in blocks)):
        raise ModelError(
            'correlated must be True, False, two or more names as in ["baseline", "emax"], or a list of such blocks; '
            f"not {correlated!r}."
        )
    names = [name for block in blocks for name in block]
    for name in names:
        if name not in random:
            hint = suggestion(name, random, "random parameters")
            raise ModelError(f'correlated names "{name}", which is not declared jirt.Random(). {hint}')
        if names.count(name) > 1:
            raise ModelError(f'correlated names "{name}" twice. Blocks cannot overlap: join them into one.')
    return [list(block) for block in blocks]
