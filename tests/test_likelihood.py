"""The likelihood against brute force, and its derivatives against differences."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import jirt
from benchmarks import oracle, workloads
from jirt.inference import information
from jirt.inference.axes import axes_at
from jirt.inference.uncertainty import bounds
from jirt.likelihood import accuracy
from jirt.likelihood.rules import Grid
from jirt.model.given import Given
from jirt.model.problem import join
from jirt.model.space import Space
from tests.studies import CASES, ITEMS, differences, read


@pytest.fixture(scope="module", params=CASES)
def study(request):
    case = CASES[request.param]
    table = case.table(160)
    return case, table, read(table)


@pytest.fixture(scope="module")
def fitted(study):
    return jirt.fit(study[0].model, study[2])


def test_likelihood_matches_brute_force(study):
    case, table, data = study
    exact = case.brute_force(table, case.params)[0].sum()
    assert jirt.loglik(case.model, case.params, data) == pytest.approx(exact, abs=0.01)
    assert jirt.loglik(case.model, case.params, data, method=jirt.Quadrature(41)) == pytest.approx(exact, abs=1e-4)


def test_fit_reports_the_exact_likelihood_and_scores(study, fitted):
    case, table, _ = study
    logliks, moments = case.brute_force(table, fitted.params)
    assert fitted.converged
    assert fitted.loglik == pytest.approx(logliks.sum(), abs=0.01)
    scores = fitted.scores()
    assert_allclose(scores[["id", "time"]], table[["id", "time"]])
    assert_allclose(scores[["trait", "se"]], moments, atol=5e-3)


def test_laplace_keeps_the_curvature_of_the_trajectory():
    case = CASES["curved"]
    table = case.table(160)
    expected = 0.0
    for _, visits in table.groupby("id"):
        rows = [row for _, row in visits.iterrows()]

        def minus_joint(z, rows=rows):
            total = z @ z / 2
            for row in rows:
                for name in (name for name in ITEMS if not np.isnan(row[name])):
                    shares = oracle.category_probabilities(case.trait(case.params, row, z), *ITEMS[name])
                    total -= np.log(shares[int(row[name])])
            return total

        mode, steps = minimize(minus_joint, np.zeros(2), tol=1e-9).x, 1e-3 * np.eye(2)
        corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        hessian = [
            [sum(i * j * minus_joint(mode + i * u + j * v) for i, j in corners) / 4e-6 for u in steps] for v in steps
        ]
        expected -= minus_joint(mode) + np.linalg.slogdet(hessian)[1] / 2
    assert jirt.loglik(case.model, case.params, read(table), method="laplace") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("rule", [jirt.Quadrature(1), jirt.Quadrature(3), Grid(96, 8.0)], ids=str)
def test_gradient_matches_differences(study, fitted, rule):
    if isinstance(rule, Grid) and not study[0].model.latent.is_constant:
        rule = jirt.Quadrature(2)
    point = fitted._estimate.point
    at, free = point.objective.at, point.objective.space.free
    x = point.x + free * np.random.default_rng(0).normal(0, 0.05, len(free))
    slopes = [(at(x + step, rule).value - at(x - step, rule).value) / 2e-5 for step in 1e-5 * np.eye(len(x))[free]]
    assert_allclose(at(x, rule).gradient[free], slopes, rtol=1e-5, atol=1e-5)


def test_standard_errors_match_differences_of_the_likelihood(study):
    case, _, data = study
    fit = jirt.fit(case.model, data, method="laplace")
    names, params = list(fit.cov()), fit.params.to_dict()

    def gradient(params):
        return differences(lambda v: jirt.loglik(case.model, v, data, method="laplace"), params, names, 1e-3)

    covariance = np.linalg.inv(-differences(gradient, params, names, 1e-3))
    errors = np.sqrt(covariance.diagonal())
    assert_allclose(fit.summary()["se"][names], errors, rtol=3e-3)
    assert_allclose(fit.cov() / np.outer(errors, errors), covariance / np.outer(errors, errors), atol=5e-3)
    assert np.abs(covariance @ gradient(params) / errors).max() < 0.01


def test_sandwich_matches_brute_force_scores(study, fitted):
    case, table, _ = study
    bread = fitted.cov()
    scores = differences(lambda v: case.brute_force(table, v, 31)[0], fitted.params.to_dict(), list(bread))
    expected = np.sqrt(((bread.to_numpy() @ scores) ** 2).sum(1))
    assert_allclose(fitted.summary("sandwich")["se"][list(bread)], expected, rtol=0.01)


def test_louis_formula_matches_differences(fitted):
    point, quiet = fitted._estimate.point, lambda *_: None
    axes = axes_at(point, bounds(point).kept)
    louis = information.by_louis(point, information._accurate_frames(fitted._estimate), axes, quiet)
    direct = information.by_differences(point, axes, quiet)
    for one, other in zip(louis, direct, strict=True):
        assert_allclose(np.linalg.inv(one).diagonal(), np.linalg.inv(other).diagonal(), rtol=0.02)


def test_more_parameters_than_subjects(monkeypatch):
    """Many items take the chunked product, and the Woodbury form of the covariance."""
    table = workloads.exam(np.random.default_rng(3), subjects=64, items=330)
    table = table.loc[:, table.mean().between(0.15, 0.85)]
    fit = jirt.fit(jirt.Model(), jirt.read(table))
    a, b = fit.item_params.to_numpy().reshape(-1, 2).T
    assert fit.loglik == pytest.approx(oracle.one_wave(table.to_numpy(), a, b[:, None]), abs=0.01)
    direct = {se: fit.summary(se)["se"] for se in ("information", "sandwich")}

    def wide(estimate, axes, progress):
        result = information.by_louis(estimate.point, information._accurate_frames(estimate), axes, progress)
        assert isinstance(result, information.Wide)
        return result

    monkeypatch.setattr("jirt.inference.uncertainty.observed_information", wide)
    other = jirt.Fit(fit._estimate)
    for se, errors in direct.items():
        assert_allclose(other.summary(se)["se"], errors, rtol=0.01)
    assert_allclose(np.sqrt(other.cov().to_numpy().diagonal()), direct["information"][2:], rtol=0.01)


@pytest.mark.parametrize("complete", [True, False])
def test_grid_and_own_nodes_give_the_same_fit(complete):
    case = CASES["constant"]
    table = case.table(160)
    data = read(table.dropna() if complete else table)
    grid, own = jirt.fit(case.model, data), jirt.fit(case.model, data, method=jirt.Quadrature(25))
    assert "shared grid" in grid.integration
    assert grid.loglik == pytest.approx(own.loglik, abs=1e-4)
    pd.testing.assert_frame_equal(grid.summary(), own.summary(), atol=2e-3)


@pytest.mark.parametrize("changes", [{"a[q1]": 40.0, "a[q2]": 25.0}, {"baseline.mean": -9.0}, {"baseline.sd": 0.0}])
def test_the_grid_adapts_to_steep_items_and_far_subjects(lsat, lsat_fit, changes):
    params = {**lsat_fit.params, "a[q3]": 3.0, **changes}
    a, b = np.array(list(params.values())[2:]).reshape(-1, 2).T
    z = np.linspace(-14, 14, 20001)
    trait, answers = params["baseline.mean"] + params["baseline.sd"] * z, jirt.datasets.lsat7().value_counts()
    weights, expected = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum(), 0.0
    for pattern, count in answers.items():
        signs = 2 * np.array(pattern) - 1
        expected += count * np.log(np.exp(-np.logaddexp(0, -signs * a * (trait[:, None] - b)).sum(1)) @ weights)
    assert jirt.loglik(jirt.Model(), params, lsat) == pytest.approx(expected, abs=0.01)


def test_blocks_of_different_lengths(monkeypatch, study):
    case, _, data = study
    expected = jirt.loglik(case.model, case.params, data, method=jirt.Quadrature(41))
    for name, value in {"data.blocks._CELLS_WORTH_A_SHAPE": 1000, "model.placing._CELLS": 1}.items():
        monkeypatch.setattr(f"jirt.{name}", value)
    assert len({block.times.shape for block in join(case.model, data).layout(grid=False).blocks}) > 1
    assert jirt.loglik(case.model, case.params, data) == pytest.approx(expected, abs=0.01)


def test_an_error_judged_from_the_worst_blocks_covers_the_true_one(monkeypatch, tutorial):
    monkeypatch.setattr("jirt.model.placing._CELLS", 1)
    monkeypatch.setattr(accuracy, "_MANY_ANSWERS", 0)
    model = jirt.Model(latent=jirt.Linear())
    params = Given({**workloads.TUTORIAL_TRUTH, "baseline.sd": 1.5}, "params")
    problem = join(model, tutorial, params)
    settled = accuracy.accurate_marginal(problem, problem.values_at(params))
    exact = jirt.loglik(model, params, tutorial, method=jirt.Quadrature(41))
    assert settled.changes is None  # so the last check was a sample
    assert abs(settled.marginal.loglik - exact) < 1.1 * settled.error < 0.011


def test_the_parameter_map_traces_in_jax():
    case = CASES["correlated"]
    problem = join(case.model, read(case.table(30)))
    pins = {"b[p,0|1]": -1, "b[p,2|3]": 2, "a[r]": 0.5, "slope.sd": 0.3}
    space = Space(problem.labels, problem.labels.vector(pins, "fixed"))
    x = np.random.default_rng(0).uniform(0.2, 1, len(space.free))
    values, jacobian = space.linearised(x)
    weights = jax.tree.map(lambda array: np.random.default_rng(1).normal(size=array.shape), values)
    with jax.enable_x64(), jax.numpy_rank_promotion("allow"):
        (expected,) = jax.vjp(space.values, jax.numpy.asarray(x))[1](weights)
    assert_allclose(jacobian.pull_back(weights), expected, atol=1e-12)
    assert_allclose(space.coordinates(values)[space.free], x[space.free])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_probabilities_sum_to_one_and_stay_smooth_far_out(link):
    family, eta = jirt.Graded(link), np.array([[[-300.0, -30, 0, 0.5, 30, 300]]])
    with jax.enable_x64():
        params, answers = jax.numpy.array([[2.0, 0.0, -0.5]]), jax.numpy.arange(4).reshape(1, 4, 1)
        assert_allclose(np.exp(family.log_probs(params, eta, answers)).sum(1), 1, atol=1e-12)
        third = jax.grad(jax.grad(jax.grad(lambda e: family.log_probs(params, e.reshape(1, 1, 1), answers).sum())))
        assert np.isfinite(jax.vmap(third)(eta.ravel())).all()
