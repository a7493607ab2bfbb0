"""The checks' numbers, against published values, R mirt and direct computation."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import jirt
from benchmarks import faults, workloads
from jirt.checks.cells import time_bins
from tests.families import CASES

GRID = np.linspace(-8, 8, 161)
NORMAL = stats.norm.pdf(GRID) * 0.1


@pytest.fixture(scope="module")
def trial():
    model, truth, data = faults.trial(np.random.default_rng(0))
    return model.at(truth, data)


def curves(fit, traits):
    """[item, trait], for two-parameter items."""
    a, b = fit.item_params.to_numpy().reshape(-1, 2).T[..., None]
    return expit(a * (traits - b))


def test_m2_and_s_x2_on_lsat7(lsat_fit):
    m2, items = lsat_fit.m2().loc["M2"], lsat_fit.item_fit()
    assert_allclose(m2[["m2", "df", "rmsea"]], [11.938, 5, 0.0373], rtol=2e-4, atol=1e-4)
    assert_allclose(items["s_x2"], [4.751, 14.453, 1.273, 5.236, 0.941], atol=1.5e-3)
    assert items["flagged"].tolist() == [False, True, False, False, False]


def test_polytomous_forms_match_r_mirt():
    """From benchmarks/peers/mirt_checks.R, with mirt 1.46 and 'TOL = 1e-7, quadpts = 101'."""
    data = jirt.read(workloads.survey(np.random.default_rng(3), 1500, 12))
    graded, partial = (jirt.fit(jirt.Model(family), data) for family in (jirt.Graded(), jirt.PartialCredit()))
    items = graded.item_fit()
    assert items["df"].tolist() == [99, 138, 124, 128, 130, 123, 139, 124, 130, 75, 125, 130]
    assert_allclose(items["s_x2"][:6], [115.3808, 143.0038, 94.5715, 145.5894, 126.3778, 109.4600], atol=0.005)
    assert_allclose(graded.m2().iloc[0][["m2", "df", "srmsr"]], [35.1520, 54, 0.014618], rtol=1e-4)
    assert_allclose(graded.m2(kind="M2*").iloc[0][["m2", "df"]], [5.7417, 18], rtol=1e-4)
    assert_allclose(partial.item_fit()[["s_x2", "df"]][:3], [[106.119, 93], [150.393, 139], [107.354, 122]], atol=0.005)
    assert_allclose(partial.m2().iloc[0][["m2", "df"]], [37.810, 54], rtol=1e-3)


def test_m2_at_given_values_is_a_quadratic_form_over_all_patterns(lsat_fit):
    patterns, p = np.array(list(product((0, 1), repeat=5))), curves(lsat_fit, GRID)
    shares = np.where(patterns[..., None], p, 1 - p).prod(1) @ NORMAL
    margins = [list(some) for size in (1, 2) for some in combinations(range(5), size)]
    each, given = (np.array([y[:, m].prod(1) for m in margins]) for y in (patterns, jirt.datasets.lsat7().to_numpy()))
    errors = given.mean(1) - each @ shares
    expected = 1000 * errors @ np.linalg.solve(np.cov(each, aweights=shares, ddof=0), errors)
    found = lsat_fit.model.at(lsat_fit.params, lsat_fit.data).m2().iloc[0]
    assert_allclose(found[["m2", "df"]], [expected, 15], rtol=1e-6)


def test_person_fit_reliability_and_thresholds_by_their_formulas(lsat_fit):
    scores, answers = lsat_fit.scores(), jirt.datasets.lsat7().to_numpy().T
    p = curves(lsat_fit, scores["trait"].to_numpy())
    logits = np.log(p / (1 - p))
    lz = ((answers - p) * logits).sum(0) / np.sqrt((p * (1 - p) * logits**2).sum(0))
    assert_allclose(lsat_fit.person_fit()["lz"], lz, atol=1e-3)
    spread, p = scores["trait"].var(ddof=0), curves(lsat_fit, GRID)
    information = lsat_fit.params.filter(like="a[").to_numpy() ** 2 @ (p * (1 - p))
    expected = [spread / (spread + (scores["se"] ** 2).mean()), NORMAL @ (information / (1 + information))]
    assert_allclose(lsat_fit.reliability().iloc[0, :2], expected, atol=3e-3)
    assert lsat_fit.shrinkage()["shrinkage"].item() == pytest.approx(1 - spread**0.5, abs=1e-4)
    steps = lsat_fit.person_item_map().query("kind == 'threshold'")
    assert_allclose(steps["trait"], lsat_fit.params.filter(like="b["), atol=1e-3)


def test_a_band_of_shares_is_binomial(lsat_fit):
    table, p = lsat_fit.vpc(replicates=3000).query("category == 1"), curves(lsat_fit, GRID) @ NORMAL
    assert_allclose(table["observed"], jirt.datasets.lsat7().mean())
    assert_allclose(table[["lower", "upper"]].T, stats.binom.ppf([[0.025], [0.975]], 1000, p) / 1000, atol=0.003)


def test_observed_summaries_are_in_the_users_codes_and_simulations_have_their_gaps(trial):
    table = trial.data.to_frame().astype(float)
    table["q0"] = table["q0"].map({1: 0, 2: 10, 3: 15, 4: 40})
    table["q1"] = table["q1"].where((table["week"] == 0) | (table["id"] < 20))
    data = jirt.read(
        table.sample(frac=1, random_state=0), id="id", time="week", items="q*", levels={"q0": [0, 10, 15, 40]}
    )
    fit = jirt.fit(trial.model, data)
    means = fit.vpc("mean", ["q0", "q1"], by="active").set_index(["item", "active", "week"])
    expected = table.melt(["active", "week"], ["q0", "q1"], "item").groupby(["item", "active", "week"])["value"]
    assert_allclose(means[["observed", "n"]], expected.agg(["mean", "count"]))
    widths = (means["upper"] - means["lower"])["q1"].groupby("week").mean()
    assert widths[4] / widths[0] == pytest.approx(15**0.5, rel=0.15)
    totals = fit.vpc("total", ["q0", "q2"], bins=[0, 10, 48], percentiles=[10, 75])
    expected = (table["q0"] + table["q2"]).groupby(table["week"] > 10).quantile([0.1, 0.75])
    assert_allclose(totals["observed"], expected)
    counts = fit.category_counts("q1").query("count > 0")
    assert counts["count"].tolist() == table.groupby(["week", "q1"]).size().tolist()
    assert counts["sparse"].tolist() == (counts["count"] < 5).tolist()


def test_bins_find_planned_visits_and_share_out_even_times():
    rng = np.random.default_rng(0)
    visit = rng.integers(0, 5, 2000)
    assert (time_bins(np.array([0, 2, 4, 12, 52])[visit] + rng.uniform(-0.4, 0.4, 2000)) == visit).all()
    assert_allclose(np.bincount(time_bins(rng.random(8000))), [1000] * 8, rtol=0.2)


def test_counts_as_weights_give_the_checks_of_the_whole_table(lsat_fit):
    table = jirt.datasets.lsat7().value_counts().reset_index()
    fit = jirt.fit(jirt.Model(), jirt.read(table, weights="count"))
    for check, column in [("m2", "m2"), ("item_fit", "s_x2"), ("vpc", "observed"), ("reliability", "empirical")]:
        assert_allclose(getattr(fit, check)()[column], getattr(lsat_fit, check)()[column], atol=2e-3)
    assert len(fit.person_fit()) == len(table)


def test_every_family_has_standard_residuals_and_quiet_checks():
    cases = {name.replace(" ", "_"): case for name, case in CASES.items()}
    model, truth = (
        jirt.Model({name: case.family for name, case in cases.items()}),
        {"baseline.mean": 0, "baseline.sd": 1},
    )
    for name, case in cases.items():
        truth |= case.params(name)
    result = model.at(truth, jirt.simulate(model, truth, pd.DataFrame({"id": range(2000)}), seed=0))
    residuals = result.residuals().groupby("item", observed=True)
    assert len(residuals) == len(cases)
    assert residuals["quantile"].apply(lambda z: stats.kstest(z, "norm").pvalue).min() > 1e-3
    assert_allclose(residuals["pearson"].agg(["mean", "std"]), [[0, 1]] * len(cases), atol=0.1)
    for table in (result.vpc("mean", replicates=200), result.q3(), result.item_fit()):
        assert table["p_adjusted"].min() > 0.01
    assert result.m2()["p"].item() > 0.01


def test_the_checks_are_quiet_at_their_nominal_rates():
    made = (faults.sitting(np.random.default_rng(seed), subjects=500) for seed in range(40))
    rates = pd.DataFrame(faults.alarms(model.at(truth, data)) for model, truth, data in made).mean()
    assert rates.max() <= 0.15
    assert 0.025 < rates["items with S-X2 p < 0.05"] < 0.075
    assert 0.01 < rates["items with curve p < 0.05"] < 0.06  # it errs on the quiet side
    assert 0.02 < rates["item_curves: points outside"] < 0.07
    assert 0.006 < rates["person_fit: subjects"] < 0.014


@pytest.mark.parametrize(
    ("make", "fault", "checks"),
    [
        (faults.trial, None, []),
        (faults.trial, "Emax course", ["vpc: total", "vpc: mean", "residuals by time"]),
        (faults.trial, "omitted treatment", ["vpc: total", "vpc: mean"]),
        (faults.sitting, "second trait", ["q3", "m2"]),
        (faults.sitting, "skewed trait", ["shrinkage"]),
    ],
)
def test_planted_faults_are_caught(make, fault, checks):
    model, _, data = make(np.random.default_rng(1), fault)
    alarms = pd.Series(faults.alarms(jirt.fit(model, data)), dtype=float)
    assert alarms[checks].all() if fault else alarms.max() < 1


def test_faults_of_single_items_and_subjects_are_found_where_they_are():
    def fit(make, fault):
        model, _, data = make(np.random.default_rng(1), fault)
        return jirt.fit(model, data)

    assert fit(faults.sitting, "dependent pair").q3().query("flagged")[["item", "other"]].to_numpy().tolist() == [
        ["q0", "q1"]
    ]
    bent = fit(faults.sitting, "non-monotone item")
    assert bent.item_fit().query("flagged").index.tolist() == ["q0"]
    top = bent.item_curves("q0").iloc[-5]
    assert top["upper"] < top["model"]
    flagged = fit(faults.trial, "misread items").person_fit()["flagged"]
    assert flagged[:30].mean() > 0.2 > 0.03 > flagged[30:].mean()


def test_individual_bands_hold_their_answers(trial):
    table = trial.individuals(range(40), level=0.8)
    totals = trial.data.to_frame().query("id < 40").filter(like="q").sum(axis=1)
    assert table["observed"].tolist() == totals.tolist()
    assert 0.8 < table["observed"].between(table["lower"], table["upper"]).mean() < 0.97


def test_a_posteriors_bands_carry_the_doubt_in_its_parameters(lsat, lsat_fit):
    posterior = jirt.sample(jirt.Model(), lsat, chains=2, warmup=300, draws=700)
    widths = [(table["upper"] - table["lower"]).mean() for table in (posterior.vpc(), lsat_fit.vpc())]
    assert widths[0] / widths[1] == pytest.approx(2**0.5, abs=0.12)
    assert_allclose(posterior.item_fit()["s_x2"], lsat_fit.item_fit()["s_x2"], atol=1.5)
    assert_allclose(posterior.q3()["q3"], lsat_fit.q3()["q3"], atol=0.03)


def test_a_saved_result_is_checked_with_its_subjects_or_at_a_table(lsat_fit, tmp_path):
    lsat_fit.save(tmp_path / "whole.jirt", data=True)
    lsat_fit.save(tmp_path / "bare.jirt")
    assert_allclose(jirt.load(tmp_path / "whole.jirt").m2(), lsat_fit.m2())
    with pytest.raises(jirt.DataError, match=r"model\.at"):
        (bare := jirt.load(tmp_path / "bare.jirt")).vpc()
    bare.model.at(bare.params, bare.read(jirt.datasets.lsat7())).save(tmp_path / "at.jirt", data=True)
    again = jirt.load(tmp_path / "at.jirt")
    assert again.loglik == pytest.approx(lsat_fit.loglik, abs=0.01)
    assert_allclose(again.item_fit()["s_x2"], lsat_fit.item_fit()["s_x2"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "totals"}, "kind"),
        ({"by": "arm"}, "arm"),
        ({"by": "week"}, "bins="),
        ({"bins": [5, 1]}, "rising edges"),
        ({"bins": [100, 200]}, "from 0 to 48"),
        ({"percentiles": [0.05, 0.95]}, "0 to 100"),
        ({"replicates": 1}, "replicates"),
    ],
)
def test_a_bad_request_names_its_remedy(trial, options, message):
    with pytest.raises(jirt.JirtError, match=message):
        trial.vpc(**options)
