"""Parameters from one table, used on another."""

from pathlib import Path

import numpy as np
import pytest

import jirt
from jirt.numerics import compiled

LINEAR = jirt.Model(latent=jirt.Linear())


@pytest.fixture(scope="module")
def trial(tutorial_table):
    ids = tutorial_table["id"]
    return tutorial_table.assign(arm=np.array(["low", "placebo", "high"])[ids % 3], group=ids % 2, age=40 + ids % 37)


def read(table, **options):
    return jirt.read(table, id="id", time="time", items="score*", **options)


def test_the_likelihood_is_a_sum_over_any_parts(trial):
    model = jirt.Model(latent=jirt.Linear(jirt.Random("I(age - 60) + group"), jirt.Random("arm")))
    fit = jirt.fit(model, read(trial, reference={"arm": "placebo"}), method="laplace")
    parts = [part for _, part in trial.groupby(["arm", "group", trial["id"] == 1])]
    for params in (fit.params, fit.params.drop(["baseline.mean", "baseline.sd"]).to_dict()):
        total = sum(jirt.loglik(model, params, read(part), method="laplace") for part in parts)
        assert total == pytest.approx(fit.loglik, abs=1e-6)


def test_a_transform_that_depends_on_the_table_is_not_learnt_again(trial):
    fit = jirt.fit(jirt.Model(latent=jirt.Linear(jirt.Random("center(age)"))), read(trial))
    old = trial.query("age > 60")
    np.testing.assert_allclose(fit.scores(read(old)), fit.scores().loc[old.index], atol=3e-3)
    with pytest.raises(jirt.ModelError, match=r"center\(age\) depends on the table"):
        jirt.simulate(fit.model, fit.params, read(old), seed=0)


@pytest.mark.parametrize("form", [lambda params: params, dict], ids=["series", "dict"])
def test_calibrated_items_refuse_shifted_codes(trial, form):
    model = jirt.Model(latent=jirt.Linear(), fixed=form(jirt.fit(LINEAR, read(trial)).item_params))
    with pytest.raises(jirt.DataError, match=r'"score1" has the value.* 5'):
        jirt.fit(model, read(trial.assign(score1=trial["score1"] + 1)))


def test_calibrated_items_keep_their_direction(lsat):
    fit = jirt.fit(jirt.Model(), jirt.read(jirt.datasets.lsat7(), reverse="q3"))
    assert jirt.loglik(
        jirt.Model(fixed=fit.item_params), {"baseline.mean": 0, "baseline.sd": 1}, lsat
    ) == pytest.approx(fit.loglik)


def test_an_item_that_everyone_got_right_still_counts():
    data = jirt.read(jirt.datasets.lsat7().assign(q5=1), levels=[0, 1])
    by_label = jirt.loglik(jirt.Model(), {"a": 1} | {f"b[q{j}]": 0 for j in range(1, 6)}, data)
    assert jirt.loglik(jirt.Model(), {"a": 1, "b": 0}, data) == pytest.approx(by_label)


def test_names_with_commas():
    params = {"a[sleep, night]": 1, "b[sleep, night,no, never|rarely]": -1, "b[sleep, night,rarely|yes, often]": 1}
    data = jirt.simulate(jirt.Model(), params, 20, seed=0)
    assert (data.items, data.levels) == (("sleep, night",), (("no, never", "rarely", "yes, often"),))


def test_missing_codes_in_a_covariate(trial):
    table, model = (
        trial.assign(age=trial["age"].mask(trial["id"] == 3, 99)),
        jirt.Model(latent=jirt.Static(jirt.Random("age"))),
    )
    with pytest.raises(jirt.DataError, match='"age" has the missing code 99 in 5 rows'):
        jirt.fit(model, read(table, missing=[99]))
    assert jirt.fit(model, read(table, missing={"score*": [99]})).converged


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="the limit is Linux's")
def test_programs_are_dropped_before_memory_maps_run_out(monkeypatch):
    traces = []
    monkeypatch.setattr(compiled, "_programs", [])
    double = compiled.program(lambda key, x: traces.append(key) or 2 * x)
    for full, key in [(1, "first"), (1, "second"), (1, "first"), (0, "third"), (1, "first")]:
        monkeypatch.setattr(compiled, "_FULL", full)
        assert float(double(key, 1.0)) == 2
    assert traces == ["first", "second", "third", "first"]


def test_a_term_that_sums_up_the_table_is_refused(trial):
    with pytest.raises(jirt.ModelError, match="depends on the other subjects"):
        jirt.fit(jirt.Model(latent=jirt.Linear(jirt.Random("I(age - np.mean(age))"))), read(trial))


def test_a_calibration_serves_a_short_form(lsat_fit):
    fit = jirt.fit(jirt.Model(fixed=lsat_fit.item_params), jirt.read(jirt.datasets.lsat7(), exclude="q2"))
    assert (fit.n_parameters, fit.notes) == (2, ["The data lack 1 calibrated item: q2."])
    assert fit.params[["baseline.mean", "baseline.sd"]].tolist() == pytest.approx([0, 1], abs=0.06)
    with pytest.raises(jirt.DataError, match="none of the calibrated items"):
        jirt.fit(fit.model, jirt.read(jirt.datasets.lsat7().add_prefix("x")))


def test_calibrated_items_refuse_other_curves(lsat_fit, lsat):
    with pytest.raises(jirt.ModelError, match=r"are for Graded \(logit\) curves"):
        jirt.fit(jirt.Model(jirt.Graded(link="probit"), fixed=lsat_fit.item_params), lsat)
