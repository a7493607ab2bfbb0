"""Scales, forms, fixed values, and what a fit says when something is wrong."""

import math
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import jirt
from benchmarks import workloads

LINEAR = jirt.Model(latent=jirt.Linear())


def read(table):
    return jirt.read(table, id="id", time="time", items="score*")


@pytest.fixture(scope="module")
def base(tutorial):
    return jirt.fit(LINEAR, tutorial, method="laplace")


def test_the_scales_describe_one_model(tutorial, base):
    anchored = jirt.fit(jirt.Model(latent=jirt.Linear(), scale="anchor"), tutorial, method="laplace")
    assert anchored.loglik == pytest.approx(base.loglik, abs=1e-5)
    assert base.params[["baseline.mean", "baseline.sd"]].tolist() == [0, 1]
    assert anchored.params["baseline.sd"] == pytest.approx(base.params["a[score1]"], abs=1e-3)


def test_the_forms_describe_one_model(lsat, lsat_fit):
    other = jirt.fit(jirt.Model(jirt.Graded(form="intercept")), lsat).params
    assert other["intercept[q3]"] == pytest.approx(-lsat_fit.params["a[q3]"] * lsat_fit.params["b[q3]"], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_codes_and_the_unit_of_time_change_nothing(tutorial_table, base, seed):
    rng = np.random.default_rng(seed)
    unit, codes = 10.0 ** rng.integers(-3, 4), np.sort(rng.uniform(-50, 50, 4)).round(2)
    table = tutorial_table.sample(frac=1, random_state=seed)
    table = table.assign(time=table["time"] * unit, score2=codes[table["score2"].to_numpy(int) - 1])
    fit = jirt.fit(LINEAR, read(table), method="laplace")
    scale = np.where(base.params.index.str.startswith("slope"), unit, 1)
    assert fit.loglik == pytest.approx(base.loglik, abs=1e-5)
    assert_allclose(fit.summary()[["estimate", "se"]] * scale[:, None], base.summary()[["estimate", "se"]], atol=1e-3)
    assert f"b[score2,{codes[0]:g}|{codes[1]:g}]" in fit.params
    assert_allclose(fit.scores().sort_index()["trait"], base.scores()["trait"], atol=2e-3)


@pytest.mark.parametrize("scale", ["auto", "anchor"])
def test_a_covariate_far_from_zero(tutorial_table, scale):
    noise = np.random.default_rng(0).normal(size=300)[tutorial_table["id"] - 1]
    level = tutorial_table.groupby("id")["score1"].transform("mean").to_numpy(float) + noise
    model = jirt.Model(latent=jirt.Linear(jirt.Random("year")), scale=scale)
    near, far = (jirt.fit(model, read(tutorial_table.assign(year=level + shift))) for shift in (0, 2000))
    assert far.loglik == pytest.approx(near.loglik, abs=2e-3)
    pd.testing.assert_series_equal(far.summary().loc["baseline.year"], near.summary().loc["baseline.year"], rtol=1e-3)


@pytest.mark.parametrize(
    ("fixed", "pinned"),
    [
        ({"b[score2,2|3]": 0.3}, {"baseline.sd"}),
        ({"a[score2]": 2.0}, {"baseline.mean"}),
        ({"slope.sd": 0.05}, {"baseline.mean"}),
        ({"b[score1,1|2]": -1.0, "b[score1,3|4]": 4.0}, set()),
        ({"b[score1,2|3]": 2.0, "baseline.mean": -3.0}, set()),
    ],
)
def test_fixed_values_replace_the_pins_that_they_make_needless(tutorial, base, fixed, pinned):
    fit = jirt.fit(jirt.Model(latent=jirt.Linear(), fixed=fixed), tutorial, method="laplace")
    assert set(fit.summary().query("note == 'fixed'").index) == pinned | set(fixed)
    assert fit.params[list(fixed)].to_dict() == fixed
    assert fit.loglik == pytest.approx(base.loglik, abs=1e-4)
    assert jirt.loglik(LINEAR, fit.params, tutorial, method="laplace") == pytest.approx(fit.loglik, abs=1e-6)


def test_a_constrained_maximum_matches_a_general_optimiser(tutorial):
    fixed = {"a[score1]": 1, "b[score1,2|3]": 1.5, "b[score2,1|2]": -0.5, "b[score2,3|4]": 0.8, "slope.sd": 0.02}
    model = jirt.Model(latent=jirt.Linear(), fixed=fixed)
    fit = jirt.fit(model, tutorial, method="laplace")
    free = fit.summary().query("note == ''")

    def loss(steps):
        return -jirt.loglik(model, free["estimate"] + steps * free["se"], tutorial, method="laplace")

    best = minimize(loss, np.full(len(free), 0.5), options={"eps": 1e-5, "gtol": 1e-3})
    assert -best.fun == pytest.approx(fit.loglik, abs=1e-4)


def test_calibrated_items_free_the_trait(lsat, lsat_fit):
    doubled = lsat_fit.item_params * np.tile([0.5, 2], 5) + np.tile([0, 1], 5)
    fit = jirt.fit(jirt.Model(fixed=doubled), lsat)
    assert_allclose(fit.params[["baseline.mean", "baseline.sd"]], [1, 2], atol=2e-3)


def test_everything_fixed(lsat, lsat_fit):
    fit = jirt.fit(jirt.Model(fixed=lsat_fit.params), lsat)
    assert (fit.converged, fit.n_parameters, fit.cov().size) == (True, 0, 0)
    assert fit.loglik == pytest.approx(lsat_fit.loglik, abs=1e-6)
    assert_allclose(fit.scores(), lsat_fit.scores(), atol=1e-4)
    assert "0 free parameters" in str(fit)


def test_a_bare_key_fixes_every_slope(lsat):
    assert jirt.fit(jirt.Model(fixed={"a": 1}), lsat).loglik == pytest.approx(-2664.9009, abs=1e-4)


def test_a_fixed_correlation_of_zero_is_independence(tutorial, base):
    model = jirt.Model(latent=jirt.Linear(correlated=True), fixed={"corr[baseline,slope]": 0})
    assert jirt.fit(model, tutorial, method="laplace").loglik == pytest.approx(base.loglik, abs=1e-5)


def test_a_general_trajectory_is_identified_by_what_it_does(tutorial, base):
    def renamed(t, p, x):
        return p.level + p.rate * t

    def scaled(t, p, x):
        return p.baseline * jnp.exp(p.rate * t)

    latent = jirt.Trajectory(renamed, level=jirt.Random(), rate=jirt.Random())
    assert_allclose(jirt.fit(jirt.Model(latent=latent), tutorial, method="laplace").params, base.params, atol=1e-3)
    model = jirt.Model(latent=jirt.Trajectory(scaled, baseline=jirt.Random(), rate=jirt.Shared()))
    truth = {**base.item_params, "baseline.mean": 1.0, "rate.mean": 0.04}
    fit = jirt.fit(model, jirt.simulate(model, truth, tutorial, seed=1), method="laplace")
    assert list(fit.summary().query("note != ''").index) == ["baseline.sd"]
    assert fit.params["baseline.mean"] == pytest.approx(1, abs=3 * fit.summary()["se"]["baseline.mean"])


def test_the_trait_rises_with_most_items(lsat_fit):
    data = jirt.read(jirt.datasets.lsat7(), reverse=["q1", "q2", "q3"])
    for init in (None, {"a": -1, "a[q4]": 1, "a[q5]": 1}):
        fit = jirt.fit(jirt.Model(), data, init=init)
        expected = lsat_fit.params.filter(like="a[") * [1, 1, 1, -1, -1]
        assert_allclose(fit.params.filter(like="a["), expected, atol=2e-3)
    assert "fall as the trait rises: q4, q5" in fit.notes[0]


def test_new_subjects_are_scored_with_the_coding_of_the_fit(tutorial_table, tutorial):
    fit = jirt.fit(LINEAR, tutorial)
    table = tutorial_table[tutorial_table.groupby("id")["score1"].transform("min") >= 2]
    assert_allclose(fit.scores(read(table[table.columns[::-1]])), fit.scores().loc[table.index], atol=3e-3)
    effects, at_zero = fit.effects(), fit.scores().query("time == 0")
    assert list(effects) == ["id", "baseline", "baseline_se", "slope", "slope_se"]
    assert_allclose(effects[["baseline", "baseline_se"]], at_zero[["trait", "se"]], atol=1e-9)
    with pytest.raises(jirt.DataError, match='"score1" has the value 5'):
        fit.scores(read(table.assign(score1=5)))


def test_empty_items_and_subjects_are_visible_and_harmless(lsat_fit):
    table = pd.concat([jirt.datasets.lsat7(), pd.DataFrame(index=[1000])]).assign(blank=np.nan, same=1)
    fit = jirt.fit(jirt.Model(), jirt.read(table))
    assert fit.bic == pytest.approx(lsat_fit.bic, abs=1e-4)
    assert_allclose(fit.scores().iloc[-1], [0, 1], atol=1e-5)
    assert [note.split(": ")[1] for note in fit.notes[:2]] == ["blank.", "same."]
    assert fit.notes[2].startswith("1 subject gave no answer")


def test_a_separated_item_is_named_and_has_no_interval():
    table = jirt.datasets.lsat7()
    fit = jirt.fit(jirt.Model(), jirt.read(table.assign(q5=table["q3"])))
    summary = fit.summary()
    assert list(summary.index[summary["se"].isna()]) == ["a[q3]", "b[q3]", "a[q5]", "b[q5]"]
    assert set(summary["note"][summary["se"].isna()]) == {"on a bound"}
    assert "a[q3], a[q5]" in fit.notes[0]
    with pytest.warns(jirt.ConvergenceWarning, match=r"a\[q3\]"):
        fit.cov()


def test_an_sd_at_zero_is_named_and_equals_the_simpler_model():
    tables = (read(workloads.tutorial(np.random.default_rng(seed))) for seed in range(1, 30))
    fit = next(fit for fit in (jirt.fit(LINEAR, data) for data in tables) if fit.params["slope.sd"] < 1e-3)
    simpler = jirt.fit(jirt.Model(latent=jirt.Linear(slope=jirt.Shared())), fit.data)
    assert fit.converged
    assert "slope.sd" in fit.notes[0]
    assert fit.loglik == pytest.approx(simpler.loglik, abs=2e-3)
    assert_allclose(fit.summary()["se"].dropna(), simpler.summary()["se"], rtol=5e-3)


def test_an_sd_started_near_zero_recovers(tutorial, base):
    fit = jirt.fit(LINEAR, tutorial, method="laplace", init={"slope.sd": 1e-7})
    assert fit.loglik == pytest.approx(base.loglik, abs=1e-4)


def test_a_singular_information_matrix_names_its_parameters(tutorial):
    def twice(t, p, x):
        return p.baseline + p.extra + p.slope * t

    latent = jirt.Trajectory(twice, baseline=jirt.Random(), extra=jirt.Random(), slope=jirt.Shared())
    fit = jirt.fit(jirt.Model(latent=latent, scale="anchor", fixed={"extra.mean": 0}), tutorial, method="laplace")
    assert list(fit.summary().query("note == 'not determined'").index) == ["baseline.sd", "extra.sd"]
    assert "singular, so there is no interval for baseline.sd, extra.sd" in fit.notes[0]


@pytest.mark.parametrize("method", ["laplace", "auto"])
def test_a_fit_cut_short_says_so(monkeypatch, tutorial, method):
    monkeypatch.setattr("jirt.inference.estimate._MOST_STEPS", 0)
    with pytest.warns(jirt.ConvergenceWarning) as caught:
        fit = jirt.fit(LINEAR, tutorial, method=method)
    assert "did not converge" in str(caught[0].message)
    assert "slope.mean" in str(caught[0].message)
    assert not fit.converged
    assert "NOT CONVERGED" in str(fit)


def test_an_integral_that_cannot_be_refined_says_so(monkeypatch, tutorial):
    monkeypatch.setattr("jirt.likelihood.ladder._LADDER", (3,))
    with pytest.warns(jirt.ConvergenceWarning, match="integration rule"):
        assert not jirt.fit(LINEAR, tutorial).converged
    with pytest.warns(jirt.ConvergenceWarning, match="could not be measured"):
        jirt.loglik(LINEAR, workloads.TUTORIAL_TRUTH, tutorial)


def test_fits_change_no_jax_setting_and_run_on_threads(lsat, lsat_fit):
    with ThreadPoolExecutor(2) as pool:
        logliks = list(pool.map(lambda _: jirt.fit(jirt.Model(), lsat).loglik, range(2)))
    assert logliks == [lsat_fit.loglik] * 2
    assert jnp.ones(1).dtype == jnp.float32
    assert jax.config.jax_compilation_cache_dir is None


def with_slope(formula):
    return jirt.Model(latent=jirt.Linear(slope=jirt.Random(formula)))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (jirt.Model(fixed={"a[score9]": 1}), {}, r'"a\[score9\]", which is no parameter.*Did you mean'),
        (LINEAR, {"init": {"corr[baseline,slope]": 0}}, "correlated=True"),
        (jirt.Model(fixed={"b[score1,1|2]": 1, "b[score1,3|4]": 0, "a": 1}), {}, '"score1".*out of order'),
        (jirt.Model(fixed={"baseline.sd": -1}), {}, "cannot be negative"),
        (jirt.Model(jirt.Rasch(), fixed={"a[score1]": 2}), {}, "its family fixes it at 1"),
        (jirt.Model({"score1": jirt.Graded()}), {}, "no family for score2"),
        (LINEAR, {"method": "exact"}, 'Use "auto", "laplace"'),
        (LINEAR, {"init": {"slope.sd": math.nan}}, "finite number"),
        (with_slope("amr"), {}, 'no such covariate. Did you mean "arm"'),
        (with_slope("time"), {}, '"time" changes within subject 1'),
        (with_slope("gap"), {}, '"gap" has no value for 1 subject .first: subject 7'),
        (with_slope("site"), {}, '"site" is 1 for every subject'),
        (with_slope("arm +"), {}, "Cannot read the formula"),
        (with_slope("0 + arm"), {}, "drops the intercept"),
        (with_slope("log(odd)"), {}, r'"log\(odd\)" is -inf for subject 2'),
    ],
)
def test_bad_input_is_refused_before_anything_is_compiled(monkeypatch, tutorial_table, model, options, message):
    monkeypatch.setattr("jirt.model.probe._trace", None)
    ids = tutorial_table["id"]
    table = tutorial_table.assign(arm=np.where(ids % 2, "a", "b"), odd=ids % 2, gap=ids.where(ids != 7), site=1)
    with pytest.raises(jirt.JirtError, match=message):
        jirt.fit(model, read(table), **options)


def test_unidentified_models_are_refused(tutorial_table, lsat):
    ids = tutorial_table["id"]
    with pytest.raises(jirt.ModelError, match=r"cannot tell slope\.x, slope\.y apart"):
        jirt.fit(with_slope("x + y"), read(tutorial_table.assign(x=ids % 3, y=2 * (ids % 3))))
    with pytest.raises(jirt.ModelError, match=r"does not depend on slope\.mean"):
        jirt.fit(LINEAR, read(tutorial_table.query("time == 0")))
    with pytest.raises(jirt.ModelError, match="can determine only 3"):
        jirt.fit(jirt.Model(), jirt.read(jirt.datasets.lsat7(), items=["q1", "q2"]))
    with pytest.raises(jirt.DataError, match="no time column"):
        jirt.fit(LINEAR, lsat)


@pytest.mark.parametrize(
    ("course", "message"),
    [
        (lambda t, p, x: p.baselin, 'Did you mean "baseline"'),
        (lambda t, p, x: math.exp(t) + p.baseline, "jax.numpy"),
        (lambda t, p: p.baseline, r"course\(t, p, x\)"),
        (lambda t, p, x: jnp.stack([t, p.baseline])[None], "one number"),
    ],
)
def test_a_faulty_course_is_refused_at_once(course, message):
    with pytest.raises(jirt.ModelError, match=message):
        jirt.Trajectory(course, baseline=jirt.Random())


def test_surprises_are_noted(lsat):
    table = jirt.datasets.lsat7()
    assert (
        "slopes: q3. Name them in reverse="
        in jirt.fit(jirt.Model(jirt.Rasch()), jirt.read(table, reverse="q3")).notes[-1]
    )
    assert jirt.fit(jirt.Model(jirt.Rasch()), lsat).notes == []
    assert (
        "q1 (0, 1, 3)"
        in jirt.fit(jirt.Model(), jirt.read(table.assign(q1=table["q1"].mask(table.index % 50 == 0, 3)))).notes[0]
    )
    assert "restricts" in jirt.fit(jirt.Model(scale="anchor", fixed={"baseline.sd": 2}), lsat).notes[0]
    flat = jirt.fit(jirt.Model(fixed={"a[q1]": 0}), lsat)
    assert list(flat.summary().query("note == 'not determined'").index) == ["b[q1]"]
    assert "b[q1]" in str(flat)


def test_groups_with_no_item_in_common_cannot_be_compared():
    table = workloads.exam(np.random.default_rng(0), subjects=100, items=2000).astype(float)
    table.iloc[:50, :1000] = table.iloc[50:, 1000:] = np.nan
    table = table.loc[:, table.mean().between(0.25, 0.75)].copy().assign(group=np.arange(100) // 50)
    fit = jirt.fit(jirt.Model(latent=jirt.Static(jirt.Random("group"))), jirt.read(table, exclude="group"))
    assert fit.summary()["note"]["baseline.group"] == "not determined"
