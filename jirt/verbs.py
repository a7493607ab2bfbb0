"""Fitting, sampling, and the densities that they use."""

import math
import os
import warnings
from numbers import Real
from typing import Any, Literal

import numpy as np

from jirt.analysis.simulate import with_any_answers
from jirt.data.table import Data, require_data
from jirt.errors import ConvergenceWarning, Interrupted, ModelError, whole_number
from jirt.inference.estimate import estimate
from jirt.inference.journal import Journal
from jirt.likelihood.accuracy import accurate_marginal
from jirt.likelihood.ladder import chosen_rule
from jirt.likelihood.marginal import finite, marginal
from jirt.likelihood.mesh import accurately_meshed
from jirt.likelihood.rules import Quadrature
from jirt.model.collapse import collapsed
from jirt.model.given import Given
from jirt.model.model import Model, require_model
from jirt.model.problem import join
from jirt.numerics.hosts import together
from jirt.present import words
from jirt.present.progress import progress_line
from jirt.results.draws import Draws
from jirt.results.fit import Fit, params_at
from jirt.results.posterior import Posterior
from jirt.sampling.prior_draws import draw_from_prior
from jirt.sampling.run import Plan, run_chains
from jirt.storage.checkpoints import Checkpoints

Method = Literal["auto", "laplace"] | Quadrature
Folder = str | os.PathLike[str] | None


def fit(model: Model, data: Data, *, method: Method = "auto", init: Any = None, checkpoint: Folder = None) -> Fit:
    """Estimate the model by marginal maximum likelihood, or find the posterior mode (MAP) if it has priors.

    Args:
        method: "auto" refines the integration until a finer rule moves no estimate by more than 0.05 of its standard
            error. "laplace" and `Quadrature(n)` use that one rule, to compare with other programs.
        init: starting values by label, for any of the parameters.
        checkpoint: a folder in which to keep each step. The same call goes on from there.
    """
    start, problem = Given(init, "init"), join(model, data)
    with together(data.is_shared):
        journal = Journal(None if checkpoint is None else Checkpoints(checkpoint, problem, method, dict(start)))
        try:
            with progress_line() as progress:
                estimated = estimate(fewer := collapsed(problem), method, start, progress, journal=journal)
        except KeyboardInterrupt as error:
            if (best := journal.best) is None:
                raise
            raise Interrupted(params_at(best), best.marginal.loglik) from error
        result = Fit(estimated, None if fewer is problem else problem)
        if data.is_shared:  # so that any one host can use the result
            result.summary()
    for message in words.failures(estimated):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def sample(
    model: Model,
    data: Data,
    *,
    chains: int = 4,
    warmup: int = 1000,
    draws: int = 1000,
    seed: int = 0,
    init: Any = None,
    target_accept: float | None = None,
    checkpoint: Folder = None,
) -> Posterior:
    """Draw from the posterior by NUTS. Parameters without a prior get the weak one.

    Args:
        warmup, draws: iterations in each chain.
        init: where the search for the mode starts, by label. The chains start round the mode.
        target_accept: closer to 1 means smaller steps. By default it is 0.8, and if any transition then diverges the
            draws are made again at 0.95.
        checkpoint: a folder in which to keep the chains as they run. The same call goes on from there.
    """
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < target_accept < 1):
        raise ModelError(f"target_accept={target_accept!r} must lie between 0 and 1, as in 0.9.")
    sizes = [("chains", chains, 1), ("warmup", warmup, 50), ("draws", draws, 10), ("seed", seed, 0)]
    chains, warmup, draws, seed = (whole_number(*size) for size in sizes)
    start, problem = Given(init, "init"), join(model, data, weak=True)
    plan = Plan(chains, warmup, draws, seed, target_accept)
    store = None if checkpoint is None else Checkpoints(checkpoint, problem, plan, dict(start))
    with progress_line() as progress:
        mode = estimate(problem, "auto", start, progress, for_sampling=True)
        posterior = Posterior(run_chains(mode, plan, progress, store))
    for message in posterior._failures:
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return posterior


def sample_prior(model: Model, data: Data, *, draws: int = 1000, seed: int = 0) -> Draws:
    """Draw from the priors that `sample` would use. `data` gives only the items, categories, visits and units."""
    require_data(data)
    require_model(model)
    problem = join(model, data if data.n_answers else with_any_answers(model, data), weak=True)
    problem.labels.check(problem.fixed, "fixed")
    space, prior, _ = problem.space(problem.typical(problem.fixed), weak=True)
    if prior is None:
        raise ModelError("Every parameter is fixed, so there is no prior to draw from. Use jirt.simulate.")
    labelled = draw_from_prior(space, prior, whole_number("draws", draws, 2), whole_number("seed", seed, 0))
    return Draws(problem, space, prior, labelled[None])


def logprior(model: Model, params: Any, data: Data) -> float:
    """What MAP adds to the log-likelihood: the keyed quantities' density, with no Jacobian. Without priors, 0."""
    given = Given(params, "params")
    problem = join(model, data, given)
    labelled, prior = problem.completed(given), problem.space(problem.typical(problem.fixed))[1]
    if prior is None:
        return 0.0
    if problem.needs_rotation:
        raise ModelError("The prior of explored traits depends on the slopes that the fit pins. Use fit.logprior.")
    return -math.inf if prior.outside(labelled).any() else prior.expanded(np.nan_to_num(prior.keyed_at(labelled))).value


def loglik(model: Model, params: Any, data: Data, *, method: Method = "auto") -> float:
    """The marginal log-likelihood at `params`, constants included."""
    given = Given(params, "params")
    problem = join(model, data, given)
    rule, values = chosen_rule(method, problem), problem.values_at(given)
    problem, error = accurately_meshed(problem, values)
    for message in words.coarse_steps(problem, error):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if rule is not None:
        return finite(problem, marginal(problem, values, rule), "at these parameters").loglik
    settled = accurate_marginal(problem, values)
    for message in words.inaccuracy(problem, settled):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return settled.marginal.loglik
