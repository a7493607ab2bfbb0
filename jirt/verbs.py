"""`jirt.fit` and `jirt.loglik`."""

import warnings
from typing import Any, Literal

from jirt.data.table import Data
from jirt.errors import ConvergenceWarning
from jirt.inference.estimate import estimate
from jirt.likelihood.accuracy import accurate_marginal, chosen_rule
from jirt.likelihood.marginal import finite, marginal
from jirt.likelihood.rules import Quadrature
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.model.problem import join
from jirt.present import words
from jirt.present.progress import progress_line
from jirt.results import Fit

Method = Literal["auto", "laplace"] | Quadrature


def fit(model: Model, data: Data, *, method: Method = "auto", init: Any = None) -> Fit:
    """Estimate the model by marginal maximum likelihood.

    Args:
        method: "auto" refines the integration until a finer rule moves no estimate by more than 0.05 of its standard
            error. "laplace" and `Quadrature(n)` use that one rule, to compare with other programs.
        init: starting values by label, for any of the parameters.
    """
    start = Given(init, "init")
    with progress_line() as progress:
        result = estimate(join(model, data), method, start, progress)
    for message in words.failures(result):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Fit(result)


def loglik(model: Model, params: Any, data: Data, *, method: Method = "auto") -> float:
    """The marginal log-likelihood at `params`, constants included."""
    given = Given(params, "params")
    problem = join(model, data, given)
    rule, values = chosen_rule(method, problem), problem.values_at(given)
    if rule is not None:
        return finite(problem, marginal(problem, values, rule), "at these parameters").loglik
    settled = accurate_marginal(problem, values)
    for message in words.inaccuracy(problem, settled):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return settled.marginal.loglik
