"""How a parameter of the trajectory differs between subjects."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real

from jirt.errors import ModelError


@dataclass(frozen=True)
class Parameter:
    """`formula` adds effects of subject-level covariates to the mean, and `init` is a starting value for the mean.

    With `log=True` the parameter is positive: its `mean` is the typical (median) value, while covariate effects and
    the SD are on the log scale.
    """

    formula: str = ""
    _: KW_ONLY
    log: bool = False
    init: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise ModelError(
                f'A formula is text such as "arm + age", not {self.formula!r}. For a starting value, use init=.'
            )
        if self.init is not None and not (isinstance(self.init, Real) and math.isfinite(self.init)):
            raise ModelError(f"init={self.init!r} is not a finite number.")
        if self.log and self.init is not None and self.init <= 0:
            raise ModelError(f"init={self.init} must be positive when log=True: give it on the natural scale.")


class Random(Parameter):
    """A parameter that varies between subjects, normally (or log-normally) round its mean."""


class Shared(Parameter):
    """A parameter that is the same for all subjects with the same covariates."""


@dataclass(frozen=True)
class Column:
    """A parameter that is not estimated, but read from this column of the data."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ModelError(f'Column takes the name of a column, as in Column("CL"); not {self.name!r}.')
