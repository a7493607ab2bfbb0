"""The general trajectory and its presets."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from jirt.errors import ModelError
from jirt.latent.parameters import Parameter, Random
from jirt.latent.path import Course, pointwise


class Trajectory:
    """The trait as `course(t, p, x)`: of time, this subject's parameters, and the covariates at this visit.

    Each keyword declares a parameter as `Random(...)` or `Shared(...)`. Random effects are independent unless
    `correlated` is true. For several traits, the course may return one number for each.
    """

    def __init__(self, course: Course, /, *, correlated: bool = False, **parameters: Parameter) -> None:
        for name, parameter in parameters.items():
            if not isinstance(parameter, Parameter):
                raise ModelError(
                    f"{name}={parameter!r} must be jirt.Random() or jirt.Shared(), with any formula inside "
                    "the brackets. To hold it at a value, "
                    f'declare it Shared() and pass fixed={{"{name}.mean": ...}} to the Model.'
                )
        if not any(isinstance(parameter, Random) for parameter in parameters.values()):
            raise ModelError("No parameter varies between subjects. Declare one, such as baseline=jirt.Random().")
        self.path = pointwise(course, tuple(parameters))
        self.parameters: Mapping[str, Parameter] = MappingProxyType(parameters)
        self.correlated = correlated

    @property
    def is_constant(self) -> bool:
        """Whether the trait is one normal variable that never changes."""
        return self.path.course is _static and not self.parameters["baseline"].log

    def describe(self) -> str:
        return f"{getattr(self.path.course, '__name__', 'course')}(t, p, x)"

    def __repr__(self) -> str:
        arguments = [f"{name}={parameter!r}" for name, parameter in self.parameters.items()]
        return f"{type(self).__name__}({', '.join(arguments + ['correlated=True'] * self.correlated)})"


def _static(t: Any, p: Any, x: Any) -> Any:
    return p.baseline


def _linear(t: Any, p: Any, x: Any) -> Any:
    return p.baseline + p.slope * t


class Static(Trajectory):
    """A trait that does not change."""

    def __init__(self, baseline: Parameter = Random()) -> None:
        super().__init__(_static, baseline=baseline)

    def describe(self) -> str:
        return "constant at baseline"


class Linear(Trajectory):
    """baseline + slope * t."""

    def __init__(
        self, baseline: Parameter = Random(), slope: Parameter = Random(), *, correlated: bool = False
    ) -> None:
        super().__init__(_linear, correlated=correlated, baseline=baseline, slope=slope)

    def describe(self) -> str:
        return "baseline + slope * t"
