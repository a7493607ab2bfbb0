"""Figures from R (mirt 1.46.1, lme4 2.0-6), on tables that benchmarks/workloads.py draws.

Each test gives its commands, where
    WORKLOAD is  python -m benchmarks.workloads
    MIRT is      Rscript benchmarks/peers/mirt.R
    EXACT is     'quadpts = 41, TOL = 1e-6, technical = list(NCYCLES = 9999)'
"""

import numpy as np
import pytest

import jirt
from benchmarks import workloads


def table(name, **sizes):
    return workloads.WORKLOADS[name](np.random.default_rng(1), **sizes)


def assert_matches(fit, loglik, expected, **tolerance):
    assert fit.loglik == pytest.approx(loglik, abs=0.005)
    assert fit.params[list(expected)].to_dict() == pytest.approx(expected, **(tolerance or {"abs": 2e-3}))


def test_nominal():
    """WORKLOAD survey t.csv --subjects 1000 --items 6; MIRT t.csv nominal one EXACT. A slope is its a1 times ak."""
    fit = jirt.fit(jirt.Model(jirt.Nominal()), jirt.read(table("survey", subjects=1000, items=6)))
    slopes = {f"slope[q4,1|{k}]": 0.33157 * score for k, score in enumerate([0.8692, 2.6324, 2.6786], 2)}
    intercepts = {f"intercept[q4,1|{k}]": d for k, d in enumerate([-0.7553, -0.2660, -0.7899, -0.1476], 2)}
    assert_matches(fit, -7983.6054, {"a[q1]": 4 * 0.61051, "a[q4]": 4 * 0.33157} | slopes | intercepts)


def test_two_correlated_traits():
    """WORKLOAD domains t.csv --subjects 1000 --items 10 --traits 2; MIRT t.csv graded correlated EXACT"""
    model = jirt.Model(jirt.Graded(form="intercept"), loadings={"x": "d1_*", "y": "d2_*"})
    fit = jirt.fit(model, jirt.read(table("domains", subjects=1000, items=10, traits=2)))
    slopes = {"a[d1_1,x]": 1.4375, "a[d2_2,y]": 1.6687, "a[d1_3,x]": 1.2320, "a[d2_4,y]": 0.9015}
    others = {"corr[x.baseline,y.baseline]": 0.36244, "intercept[d1_1,1|2]": 0.4282, "intercept[d2_2,4|5]": -2.9547}
    assert_matches(fit, -14540.0507, slopes | others)


def test_two_explored_traits():
    """The same table; MIRT t.csv graded 2 EXACT (oblimin, with the traits in the other order)."""
    fit = jirt.fit(jirt.Model(loadings=2), jirt.read(table("domains", subjects=1000, items=10, traits=2)))
    first = {"a[d1_1,trait2]": 0.0686, "a[d2_2,trait2]": 1.5864, "a[d1_3,trait2]": 0.0074, "a[d2_4,trait2]": 0.9226}
    second = {"a[d1_1,trait1]": 1.4037, "a[d2_2,trait1]": 0.1162, "a[d1_3,trait1]": 1.2256, "a[d2_4,trait1]": -0.0414}
    assert_matches(fit, -14536.3052, first | second | {"corr[trait1.baseline,trait2.baseline]": 0.35449})
    assert fit.n_parameters == 59
    assert jirt.loglik(fit.model, fit.params, fit.data) == pytest.approx(fit.loglik, abs=0.01)


def test_bifactor():
    """WORKLOAD bifactor t.csv --subjects 1000 --items 12 --groups 3; MIRT t.csv graded bifactor EXACT"""
    model = jirt.Model(loadings={"g": "*", "x": "d1_*", "y": "d2_*", "z": "d3_*"})
    fit = jirt.fit(model, jirt.read(table("bifactor", subjects=1000, items=12, groups=3)))
    general = {"a[d1_1,g]": 1.4259, "a[d2_2,g]": 1.4986, "a[d3_3,g]": 1.4223, "a[d1_4,g]": 0.7978}
    specific = {"a[d1_1,x]": 1.0822, "a[d2_2,y]": 1.0036, "a[d3_3,z]": 0.9058, "a[d1_4,x]": 0.3266}
    assert_matches(fit, -16704.3462, general | specific | {"intercept[d3_3,4|5]": -2.8791})


# WORKLOAD markers t.csv; Rscript benchmarks/peers/lme4.R t.csv
def mixed_model(family, item, latent, method="auto"):
    data = jirt.read(table("markers"), id="id", time="time", items=item)
    return jirt.fit(jirt.Model(family, latent, scale="anchor"), data, method=method)


def course(*values):
    labels = ["baseline.mean", "slope.mean", "baseline.sd", "slope.sd", "corr[baseline,slope]", "sd[level]"]
    return dict(zip(labels, values, strict=False))


@pytest.mark.parametrize("method", ["auto", "laplace"])
def test_a_linear_mixed_model(method):
    fit = mixed_model(jirt.Continuous(), "level", jirt.Linear(correlated=True), method)
    assert fit.loglik == pytest.approx(-5166.583207, abs=1e-5)
    assert_matches(fit, -5166.583207, course(511.96598, 7.841019, 72.78030, 16.69872, 0.346036, 51.41930), rel=1e-3)


def test_poisson_mixed_models():
    exact = mixed_model(jirt.Count(), "events", jirt.Linear(slope=jirt.Shared()))
    assert_matches(exact, -2250.81404, course(0.768505, 0.093129, 0.696004), rel=1e-3)
    laplace = mixed_model(jirt.Count(), "events", jirt.Linear(correlated=True), "laplace")
    assert_matches(laplace, -2118.67763, course(0.858515, 0.037981, 0.677280, 0.175847, -0.382834), rel=1e-3)


def test_a_negative_binomial_mixed_model():
    """glmer.nb takes the expected curvature in Laplace's method, where jirt takes the observed one."""
    fit = mixed_model(jirt.Count(overdispersed=True), "events", jirt.Linear(slope=jirt.Shared()), "laplace")
    expected = course(0.84952, 0.071378, 0.60994) | {"dispersion[events]": 1 / 2.6182}
    assert fit.params[list(expected)].to_dict() == pytest.approx(expected, rel=0.04)
