"""Priors and MAP, against SciPy's densities and optimiser."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import optimize, stats

import jirt
from benchmarks import oracle, posteriors, workloads

NORMAL, POSITIVE = dist.Normal(0, 1), dist.LogNormal(0, 1)


@pytest.fixture(scope="module")
def survey():
    return jirt.read(workloads.survey(np.random.default_rng(2), 80, 4).clip(2, 5) - 2)


def test_the_log_prior_at_the_published_point(tutorial):
    params = {"baseline.mean": -0.65986, "baseline.sd": 0.89282, "slope.mean": 0.051183, "slope.sd": 0.045609}
    for item, first, gaps in [("score1", 0, (0.52516, 0.035215)), ("score2", -1.5777, (0.6691, 0.30676))]:
        params |= {f"b[{item},{k}|{k + 1}]": b for k, b in enumerate(np.cumsum([first, *np.exp(gaps)]), 1)}
    params["a[score2]"] = 0.50861
    assert jirt.logprior(posteriors.tutorial(), params, tutorial) == pytest.approx(-11.7389, abs=1e-4)
    assert jirt.logprior(posteriors.tutorial(), params | {"baseline.sd": 0.04}, tutorial) == -np.inf


@pytest.mark.parametrize("form", ["difficulty", "intercept"])
def test_map_and_its_errors_have_no_jacobian(form):
    table = workloads.exam(np.random.default_rng(3), 60, 4)
    cut = "b" if form == "difficulty" else "intercept"
    priors = {"a": dist.Gamma(4, 3), "a[q2]": dist.Uniform(0.2, 3), cut: dist.StudentT(5, 0.3, 0.7)}
    fit = jirt.fit(jirt.Model(jirt.Graded(form=form), priors=priors), jirt.read(table))

    def log_prior(a, cuts):
        return (
            stats.gamma(4, scale=1 / 3).logpdf(a[[0, 2, 3]]).sum()
            - np.log(2.8)
            + stats.t(5, 0.3, 0.7).logpdf(cuts).sum()
        )

    def loss(x):
        a, cuts = x[::2], x[1::2]
        return -oracle.one_wave(table.to_numpy(), a, (cuts if cut == "b" else -cuts / a)[:, None]) - log_prior(a, cuts)

    best = optimize.minimize(loss, np.tile([1.0, 0], 4), method="L-BFGS-B", bounds=[(0.01, 9), (-9, 9)] * 4, tol=1e-12)
    assert_allclose(fit.item_params, best.x, atol=2e-3)
    assert fit.loglik + fit.logprior == pytest.approx(-best.fun, abs=1e-4)
    steps = 1e-3 * np.eye(8)
    hessian = [
        [sum(s * t * loss(best.x + s * i + t * j) for s in (1, -1) for t in (1, -1)) for i in steps] for j in steps
    ]
    assert_allclose(fit.summary()["se"][2:], np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal()), rtol=0.01)
    assert 0.2 < fit.summary().loc["a[q2]", "lower"] < fit.summary().loc["a[q2]", "upper"] < 3


@pytest.mark.parametrize(
    ("key", "label", "ends"),
    [
        ("a", "a[q1]", (3, 4)),
        ("b", "b[q1,2|3]", (-0.3, 0.3)),
        ("b[q2,1|2]", "b[q2,1|2]", (2.5, 3)),
        ("first_cut[q3]", "b[q3,0|1]", (-9, -5)),
    ],
)
def test_a_mode_on_the_edge_of_the_support_is_the_fit_with_it_fixed_there(survey, key, label, ends):
    fit = jirt.fit(jirt.Model(priors={key: dist.Uniform(*ends)}), survey)
    own = fit.params[fit.params.index.str.startswith(key + "[")] if "[" not in key else fit.params[[label]]
    assert own.between(*ends).all()
    at_end = {name: end for name, value in own.items() for end in ends if abs(value - end) < 1e-3}
    assert label in at_end
    held = jirt.fit(
        jirt.Model(fixed=at_end | {"baseline.mean": 0, "baseline.sd": 1}), survey, init=fit.params.drop(at_end)
    )
    assert fit.loglik == pytest.approx(held.loglik, abs=2e-3)
    assert fit.summary().loc[label, "note"] == "on a bound"


def test_weak_priors_do_not_shrink_thousands_of_slopes():
    random = np.random.default_rng(0)
    a, b, trait = random.lognormal(0.1, 0.3, 1500), random.normal(size=1500), stats.norm.ppf(np.arange(0.5, 100) / 100)
    table = pd.DataFrame(1 * (random.logistic(size=(100, 1500)) < a * (trait[:, None] - b))).add_prefix("q")
    fit = jirt.fit(jirt.Model(priors="weak"), jirt.read(table))
    slopes = fit.summary().filter(regex=r"^a\[", axis=0)
    assert fit.converged
    assert slopes["estimate"].median() == pytest.approx(np.median(a), rel=0.1)
    assert 0.9 < np.mean((slopes["lower"] < a) & (a < slopes["upper"])) < 0.99


def test_louis_and_differences_agree_under_weak_priors(monkeypatch):
    from jirt.inference import information

    data, model = jirt.read(workloads.exam(np.random.default_rng(1), 100, 60)), jirt.Model(priors="weak")
    by_differences = jirt.fit(model, data).summary()["se"]
    monkeypatch.setattr(
        "jirt.inference.uncertainty.observed_information",
        lambda e, axes, progress: information.by_louis(e.point, information._accurate_frames(e), axes, progress),
    )
    assert_allclose(jirt.fit(model, data).summary()["se"], by_differences, rtol=0.02)


def test_weak_priors_follow_the_units_of_time(tutorial_table):
    model = jirt.Model(latent=jirt.Linear(), priors="weak")
    weeks, days = (
        jirt.fit(model, jirt.read(tutorial_table.assign(time=tutorial_table["time"] * k), id="id", time="time")).params
        for k in (1, 1000)
    )
    assert_allclose(days * np.where(days.index.str.startswith("slope"), 1000, 1), weeks, rtol=0.01)


def test_priors_give_estimates_where_the_likelihood_has_none():
    table = workloads.exam(np.random.default_rng(1), 40, 2).assign(easy=1)
    fit = jirt.fit(jirt.Model(priors={"a": POSITIVE, "b": dist.Normal(0, 2)}), jirt.read(table, levels=[0, 1]))
    assert fit.params["b[easy]"] < -1
    assert np.isfinite(fit.summary()["se"]).all()


@pytest.mark.parametrize(
    ("priors", "options", "message"),
    [
        ({"a[q9]": NORMAL}, {}, r'"a\[q9\]", which is no parameter'),
        ({"intercept": NORMAL}, {}, 'form="intercept"'),
        ({"c": dist.Beta(1, 1)}, {}, "ThreePL"),
        ({"baseline.sd": POSITIVE}, {}, "baseline.sd is held fixed"),
        ({"baseline.sd": NORMAL}, {"scale": "anchor"}, r'"baseline.sd", Normal\(0, 1\), has the wrong support'),
        ({"a": NORMAL, "log_gap": NORMAL}, {}, r'"log_gap".*"a", Normal\(0, 1\), has the wrong support'),
        ({"first_cut[q1]": NORMAL, "b[q1,0|1]": NORMAL}, {}, "both"),
        ({"a": dist.Poisson(2)}, {}, '"a".*continuous'),
        ({"a": dist.Normal(np.zeros(4), 1)}, {}, '"a" has the shape'),
        ({"a": stats.norm()}, {}, '"a" must be a NumPyro'),
        ("wide", {}, '"weak"'),
        ({"b[q1,0|1]": dist.Uniform(2, 3), "b[q1,1|2]": dist.Uniform(0, 1)}, {}, r'impossible.*"b\[q1,'),
    ],
)
def test_a_bad_prior_is_named(survey, priors, options, message):
    for verb in (jirt.fit, jirt.sample):
        with pytest.raises(jirt.ModelError, match=message):
            verb(jirt.Model(priors=priors, **options), survey)


def test_a_start_outside_the_support_is_named(survey):
    with pytest.raises(jirt.ModelError, match=r'"a\[q2\]" the value -1, which the prior for "a"'):
        jirt.fit(jirt.Model(priors={"a": POSITIVE}), survey, init={"a[q2]": -1})


def test_prior_draws_have_the_given_laws(survey):
    priors = {"a": POSITIVE, "first_cut": dist.Normal(-1, 2), "log_gap[q1]": dist.Uniform(-1, 0), "b[q2]": NORMAL}
    draws = jirt.sample_prior(jirt.Model(priors=priors), survey, draws=2000).draws()
    expected = [
        (draws["a[q3]"], stats.lognorm(1).cdf),
        (draws["b[q4,0|1]"], stats.norm(-1, 2).cdf),
        (np.log(draws["b[q1,2|3]"] - draws["b[q1,1|2]"]), stats.uniform(-1, 1).cdf),
        (draws["b[q2,2|3]"], lambda x: stats.norm.cdf(x) ** 3),  # the largest of three
        (np.log(draws["a[q3]"] * (draws["b[q3,1|2]"] - draws["b[q3,0|1]"])), stats.norm(0, 1.5).cdf),  # weak
    ]
    assert min(stats.kstest(*pair).pvalue for pair in expected) > 0.001


def test_a_prior_on_a_slope_can_turn_the_trait_round(lsat):
    fit = jirt.fit(jirt.Model(priors={"a[q1]": dist.Normal(-1, 0.3)}), lsat)
    assert (fit.params.filter(like="a[") < -0.5).all()


def test_prior_draws_favour_the_slopes_that_leave_the_cut_offs_in_order(survey):
    priors = {f"b[q1,{k}|{k + 1}]": dist.Normal(k, 0.3) for k in range(3)}
    draws = jirt.sample_prior(jirt.Model(priors=priors, fixed={"b[q2,0|1]": -1, "b[q2,2|3]": 1}), survey).draws()
    assert (draws["a[q1]"] > 0).all()
    assert draws["b[q2,1|2]"].between(-1, 1).all()


def test_unseen_categories_stay_only_where_priors_hold_them():
    data = jirt.read(workloads.survey(np.random.default_rng(2), 80, 4).clip(1, 4), levels=[1, 2, 3, 4, 5])
    items = {"q1": jirt.Graded(form="intercept"), "*": jirt.Graded()}
    labels = jirt.fit(jirt.Model(items, priors={"b": dist.Normal(0, 3)}), data).params.index
    assert [label for label in labels if "4|5" in label] == ["b[q2,4|5]", "b[q3,4|5]", "b[q4,4|5]"]


def test_a_reversed_item_that_priors_hold_back_is_named():
    table = workloads.survey(np.random.default_rng(2), 200, 5).assign(q3=lambda table: 6 - table["q3"])
    assert "slopes: q3. Name them in reverse=" in str(
        jirt.fit(jirt.Model(priors={"log_gap": NORMAL}), jirt.read(table)).notes
    )


def test_prior_predictive_studies_of_a_plan():
    plan = jirt.read(pd.DataFrame(np.nan, range(50), ["p", "q"]), levels=[0, 1])
    prior = jirt.sample_prior(jirt.Model(priors={"a": POSITIVE, "b": dist.Normal(-5, 0.1)}), plan)
    assert np.mean([study.to_frame()["p"].mean() for study in prior.simulate(50)]) > 0.85
