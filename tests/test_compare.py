"""`jirt.compare`."""

import arviz
import numpy as np
import pytest
from scipy.stats import chi2

import jirt
from benchmarks import faults


def test_a_likelihood_ratio_between_items_slopes(lsat, lsat_fit):
    rasch = jirt.fit(jirt.Model(jirt.Graded(), fixed={"a": 1}), lsat)
    table = jirt.compare({"free": lsat_fit}, fixed=rasch)
    statistic = 2 * (lsat_fit.loglik - rasch.loglik)
    assert table["aic"].tolist() == [lsat_fit.aic, rasch.aic]
    assert table.loc["free", ["against", "df", "note"]].tolist() == ["fixed", 4, ""]
    assert table.loc["free", "p"] == pytest.approx(chi2.sf(statistic, 4))
    assert table.plot().axes


def test_the_rasch_model_is_found_within_the_two_parameter_model(lsat, lsat_fit):
    row = jirt.compare(jirt.fit(jirt.Model(jirt.Rasch()), lsat), lsat_fit).iloc[1]
    assert row[["chi2", "df"]].tolist() == pytest.approx([12.192, 4], abs=2e-3)  # as anova in R mirt
    assert row["p"] == pytest.approx(chi2.sf(row["chi2"], 4))


def test_variances_at_their_boundary_get_a_mixture():
    data = faults.trial(np.random.default_rng(0), slope_sd=0.004)[2]
    courses = {
        "shared": jirt.Linear(slope=jirt.Shared()),
        "random": jirt.Linear(),
        "correlated": jirt.Linear(correlated=True),
    }
    fits = {name: jirt.fit(jirt.Model(latent=course), data) for name, course in courses.items()}
    _, random, correlated = jirt.compare(fits).itertuples()
    assert random.p == pytest.approx(chi2.sf(random.chi2, 1) / 2)
    assert (correlated.against, correlated.p) == ("random", pytest.approx(chi2.sf(correlated.chi2, 1)))
    both = jirt.compare(fits["shared"], fits["correlated"]).iloc[1]
    assert both["p"] == pytest.approx(chi2.sf(both["chi2"], [1, 2]).mean())


def test_a_fit_by_laplaces_method_is_brought_to_the_common_accuracy(lsat, lsat_fit):
    rough = jirt.fit(jirt.Model(), lsat, method="laplace")
    table = jirt.compare(rough, lsat_fit)
    assert abs(rough.loglik - lsat_fit.loglik) > 1
    assert np.ptp(table["loglik"]) < 0.01
    assert "refitted" in table["note"].iloc[0]


def test_models_that_are_not_nested_get_no_test(lsat, lsat_fit):
    probit = jirt.fit(jirt.Model(jirt.Graded("probit"), fixed={"a[q1]": 2}), lsat)
    assert jirt.compare(probit, lsat_fit)["p"].isna().all()


def test_only_the_same_answers_are_compared(lsat_fit):
    table = jirt.datasets.lsat7()
    changed = table.copy()
    changed.iloc[0, 0] = 1
    assert len(jirt.compare(lsat_fit, jirt.fit(jirt.Model(), jirt.read(table.iloc[::-1, ::-1])))) == 2
    for other, message in [(changed, "different answers"), (table[1:], "5,000 and 4,995"), (table.iloc[:, 1:], "q1")]:
        with pytest.raises(jirt.DataError, match=message):
            jirt.compare(lsat_fit, jirt.fit(jirt.Model(), jirt.read(other)))
    with pytest.raises(jirt.ModelError, match="two or more"):
        jirt.compare(lsat_fit)


def test_posteriors_are_compared_as_arviz_does(lsat, lsat_fit):
    families = {"free": jirt.Graded(), "equal": jirt.Rasch()}
    posteriors = {
        name: jirt.sample(jirt.Model(one), lsat, chains=2, warmup=300, draws=700) for name, one in families.items()
    }
    table = jirt.compare(posteriors)
    theirs = arviz.compare({name: one.to_arviz() for name, one in posteriors.items()}, round_to="none").loc[table.index]
    assert table[["elpd", "difference_se"]].to_numpy() == pytest.approx(theirs[["elpd", "dse"]].to_numpy(), abs=0.01)
    assert table.loc["free", "elpd"] == pytest.approx(-lsat_fit.aic / 2, abs=1)


def test_a_covariate_with_no_effect_does_not_make_its_model_a_special_case_of_one_without_it(lsat):
    table = lsat.to_frame()
    table = table.loc[table.index.repeat(2)].reset_index(drop=True)  # so the effect of `idle` is exactly 0
    x, y = np.random.default_rng(0).normal(size=(2, len(table)))
    data = jirt.read(table.assign(idle=table.index % 2, x=x, y=y), items=lsat.items)
    fits = {one: jirt.fit(jirt.Model(latent=jirt.Static(jirt.Random(one))), data) for one in ("", "idle", "x + y")}
    assert jirt.compare(null=fits[""], idle=fits["idle"], large=fits["x + y"]).loc["large", "against"] == "null"
    with pytest.raises(jirt.ModelError, match='called "a"'):
        jirt.compare({"a": fits[""]}, a=fits["idle"])
