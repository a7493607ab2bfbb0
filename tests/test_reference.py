"""Answers that other programs gave: R mirt 1.46, TMB, mixor and R ordinal."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jirt
from benchmarks import workloads

ANCHORED = jirt.Model(latent=jirt.Linear(), scale="anchor")


def test_lsat7_2pl(lsat_fit):
    summary = lsat_fit.summary()
    slopes, cuts = summary.filter(like="a[", axis=0), summary.filter(like="b[", axis=0)
    assert lsat_fit.converged
    assert lsat_fit.loglik == pytest.approx(-2658.8051, abs=1e-4)
    assert_allclose(slopes["estimate"], [0.9875, 1.0808, 1.7075, 0.7650, 0.7357], atol=5e-4)
    assert_allclose(slopes["se"], [0.1772, 0.1688, 0.3211, 0.1341, 0.1511], atol=5e-4)
    assert_allclose(cuts["estimate"], [-1.8793, -0.7475, -1.0572, -0.6353, -2.5208], atol=5e-4)
    assert lsat_fit.aic == pytest.approx(2 * 2658.8051 + 20, abs=1e-3)
    assert lsat_fit.bic == pytest.approx(2 * 2658.8051 + 10 * np.log(1000), abs=1e-3)
    assert lsat_fit.bic_answers == pytest.approx(2 * 2658.8051 + 10 * np.log(5000), abs=1e-3)


def test_lsat7_scores(lsat_fit):
    table = jirt.datasets.lsat7().astype(str).sum(axis=1)
    scores = lsat_fit.scores().groupby(table).first().loc[["00000", "10101", "11111"]]
    assert_allclose(scores["trait"], [-1.870, -0.303, 0.727], atol=1e-3)
    assert_allclose(scores["se"], [0.693, 0.700, 0.801], atol=1e-3)


def test_lsat7_rasch(lsat):
    fit = jirt.fit(jirt.Model(jirt.Rasch()), lsat)
    assert fit.loglik == pytest.approx(-2664.9009, abs=1e-4)
    assert fit.params["baseline.sd"] ** 2 == pytest.approx(1.0226, abs=1e-3)


def test_conspiracies(shared):
    fit = jirt.fit(jirt.Model(), jirt.read(shared("conspiracies.csv"), items="PolConsp*"))
    assert fit.loglik == pytest.approx(-1618.6020, abs=1e-3)
    assert_allclose(fit.item_params[:5], [1.9707, -0.7388, 0.3199, 1.2415, 2.2152], atol=2e-3)
    # From fscores in R mirt 1.46.
    assert_allclose(fit.scores(method="wle")["trait"][:4], [0.2347, 1.3982, 1.5232, -0.7224], atol=5e-4)
    assert_allclose(fit.scores(method="map")[2:4], [[1.4513, 0.2063], [-0.7927, 0.3750]], atol=5e-4)
    assert_allclose(fit.sum_scores().iloc[[0, 40], :3], [[10, -1.3682, 0.5680], [50, 2.9585, 0.3891]], atol=5e-4)


def test_hra_baseline(shared):
    data = jirt.read(shared("hra-score-baseline.csv"))
    assert jirt.fit(jirt.Model(), data).loglik == pytest.approx(-7675.9044, abs=1e-3)


def test_the_hra_trial_with_the_baselines_items(shared):
    families = {"1": jirt.Graded(), "2": jirt.Graded(), "*": jirt.ThreePL()}
    calibration = jirt.fit(jirt.Model(families), jirt.read(shared("hra-score-baseline.csv")))
    model = jirt.Model(families, jirt.Linear(slope=jirt.Random("GRP")), fixed=calibration.item_params)
    fit = jirt.fit(model, jirt.read(shared("hra-score-data.csv")))
    assert_allclose(fit.params[["baseline.mean", "baseline.sd"]], [0.42, 0.73], atol=0.02)


def test_the_errors_on_the_anxiety_file_lead_to_the_call(shared):
    path, nameless = shared("sai_state_anxiety.csv"), [1615, 1617, 1619, 1621, 1623, 1625]
    for options, advice in [
        ({}, 'Pass id="id", time="time"'),
        ({"id": "id", "time": "time"}, f"drop={nameless}"),
        ({"id": "id", "time": "time", "drop": nameless}, '"study" tells them apart: add it to id='),
        ({"id": ["study", "id"], "time": "time", "drop": nameless}, f"drop={[*nameless, 1811]}"),
    ]:
        with pytest.raises(jirt.DataError, match=re.escape(advice)):
            jirt.read(path, **options)
    data = jirt.read(path, id=["study", "id"], time="time", drop=[*nameless, 1811])
    assert (jirt.fit(jirt.Model(), data).params.filter(regex=r"^a\[") < 0).sum() == 10


@pytest.mark.parametrize("name", ["cdisc_adqsadas.csv", "adqscibc.xpt"])
def test_the_errors_on_adam_files_lead_to_the_call(shared, name):
    columns = {"id": "USUBJID", "time": "AVISITN", "item": "PARAMCD", "response": "AVAL"}
    for options in ({}, columns):
        with pytest.raises(jirt.DataError, match=re.escape('where={"ANL01FL": "Y", "DTYPE": ""}')) as error:
            jirt.read(shared(name), **options)
        assert ('exclude=["ACTOT"]' in str(error.value)) == name.endswith("csv")
    data = jirt.read(
        shared(name), **columns, where={"ANL01FL": "Y", "DTYPE": ""}, items=["ACITM02" if "csv" in name else "C*"]
    )
    assert jirt.fit(jirt.Model(jirt.Rasch(), jirt.Linear(slope=jirt.Shared("TRTP"))), data).converged


def test_timss(shared):
    fit = jirt.fit(jirt.Model(), jirt.read(shared("timss07_g8_rus_scored.csv"), id="idstud"))
    assert fit.loglik == pytest.approx(-158975.95, abs=0.01)
    assert fit.n_parameters == 917


@pytest.mark.parametrize(
    ("slope", "correlated", "deviance", "laplace", "effects", "variances"),
    [
        (jirt.Shared, False, 3402.758, 3416.223, [-0.0584, -0.7658, -1.2062], [3.774]),
        (jirt.Random, False, 3338.65, None, None, None),
        (jirt.Random, True, 3325.486, 3358.616, [0.0579, -0.8823, -1.6949], [6.998, 2.009]),
    ],
)
def test_nimh(shared, slope, correlated, deviance, laplace, effects, variances):
    data = jirt.read(shared("nimh_schizophrenia.csv"), id="id", time="SqrtWeek", items="imps79o")
    model = jirt.Model(jirt.Rasch(), jirt.Linear(jirt.Random("TxDrug"), slope("TxDrug"), correlated=correlated))
    fit = jirt.fit(model, data)
    assert -2 * fit.loglik == pytest.approx(deviance, abs=0.01)
    if laplace:
        assert -2 * jirt.fit(model, data, method="laplace").loglik == pytest.approx(laplace, abs=2e-3)
        assert_allclose(fit.params[["baseline.TxDrug", "slope.mean", "slope.TxDrug"]], effects, atol=2e-3)
        assert_allclose(fit.params.filter(like=".sd") ** 2, variances, atol=0.01)
    if correlated:
        assert fit.params[["baseline.sd", "slope.sd", "corr[baseline,slope]"]].prod() == pytest.approx(-1.509, abs=5e-3)


GAP = np.exp(-0.5)
POOR_START = {
    "baseline.mean": 0.5, "baseline.sd": 0.4, "slope.mean": 0.2, "slope.sd": 0.1,
    "b[score1,2|3]": GAP, "b[score1,3|4]": 2 * GAP,
    "a[score2]": 0.5, "b[score2,1|2]": 0, "b[score2,2|3]": GAP, "b[score2,3|4]": 2 * GAP,
}  # fmt: skip


@pytest.mark.parametrize("init", [None, POOR_START])
def test_tutorial_laplace(tutorial, init):
    fit = jirt.fit(ANCHORED, tutorial, method="laplace", init=init)
    assert fit.loglik == pytest.approx(-3699.1074, abs=1e-4)
    tmb = [-0.29469, 0.83891, 0.042240, 0.026945, 1, 0, 1.52195, 2.48894, 0.80382, -1.08723, 0.16145, 1.01887]
    assert_allclose(fit.params, tmb, rtol=1e-3)
    assert_allclose(fit.summary()["se"][["baseline.mean", "slope.mean"]], [0.08945, 0.005493], rtol=1e-3)


def test_tutorial_exact_likelihood(tutorial):
    assert jirt.loglik(ANCHORED, workloads.TUTORIAL_TRUTH, tutorial) == pytest.approx(-3700.9269, abs=1e-3)


@pytest.mark.parametrize("init", [None, {name: POOR_START[name] for name in list(POOR_START)[:4]} | {"a": 0.5}])
def test_trial_laplace(init):
    data = jirt.read(workloads.trial(np.random.default_rng(1)), id="id", time="time")
    assert jirt.fit(ANCHORED, data, method="laplace", init=init).loglik == pytest.approx(-313794.8369, abs=1e-3)


@pytest.mark.parametrize(("workload", "loglik"), [("leaderboard", -764047.30), ("exam", -3331844.76)])
def test_one_wave_workloads(workload, loglik):
    fit = jirt.fit(jirt.Model(), jirt.read(workloads.WORKLOADS[workload](np.random.default_rng(1))))
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik, abs=0.01)


def test_nonmem_on_graded_and_three_parameter_items(shared):
    data = jirt.read(shared("hra-score-baseline.csv"), id="ID", item="ITEM", response="DV", where={"MDV": 0})
    graded = [
        (1.21571, -3.93347, 1.52380, 1.45325, 1.96590, 1.87703),
        (1.92297, -4.01486, 2.08054, 2.00042, 1.04307, 1.12915),
    ]
    binary = [
        (2.04160, 1.00552, 1e-4),
        (1.54657, 0.563333, 1e-4),
        (2.40579, 2.14662, 0.112307),
        (0.557108, -0.246658, 1e-4),
        (3.06728, 1.48880, 0.0433755),
    ]
    params = {f"{kind}[{j}]": v for j, row in enumerate(binary, 3) for kind, v in zip("abc", row, strict=True)}
    for j, (a, *steps) in enumerate(graded, 1):
        params |= {f"a[{j}]": a} | {f"b[{j},{k}|{k + 1}]": b for k, b in enumerate(np.cumsum(steps))}
    model = jirt.Model({"1": jirt.Graded(), "2": jirt.Graded(), "*": jirt.ThreePL()})
    assert -2 * jirt.loglik(model, params, data, method="laplace") == pytest.approx(15337.3138, abs=1e-3)
    assert -2 * jirt.loglik(model, params, data) == pytest.approx(15320.798, abs=1e-3)


def test_partial_credit(shared):
    data = jirt.read(shared("conspiracies.csv"), exclude="female")
    assert jirt.fit(jirt.Model(jirt.PartialCredit()), data).loglik == pytest.approx(-1648.1817, abs=0.005)


def test_timss_with_mathematics_and_science(shared):
    data = jirt.read(shared("timss07_g8_rus_scored.csv"), id="idstud")
    fit = jirt.fit(jirt.Model(loadings={"maths": "M*", "science": "S*"}), data)
    assert fit.converged
    assert fit.loglik > -158975.95 + 500  # R mirt's, with one trait
    assert 0.75 < fit.params["corr[maths.baseline,science.baseline]"] < 0.9


def test_adas_cog_with_each_item_in_its_own_family(shared):
    columns = {"id": "USUBJID", "time": "AVISITN", "item": "PARAMCD", "response": "AVAL"}
    data = jirt.read(shared("cdisc_adqsadas.csv"), where={"ANL01FL": "Y", "DTYPE": ""}, exclude="ACTOT", **columns)
    families = {
        "ACITM01": jirt.Continuous(upper=10),  # a mean over trials
        "ACITM03": jirt.BoundedInteger(0, 10),
        "ACITM07": jirt.Binomial(8),
        "ACITM08": jirt.BoundedInteger(0, 12),
        "ACITM09": jirt.BoundedInteger(0, 40),
        "ACITM10": jirt.Continuous(log=True, upper=240),  # seconds, until the test is stopped
        "*": jirt.Graded(),
    }
    fit = jirt.fit(jirt.Model(families, jirt.Linear(slope=jirt.Random("TRTP"))), data)
    assert fit.notes == ["Items that fall as the trait rises: ACITM09."]
    assert fit.params.index.str.startswith("a[").sum() == 14
    observed, simulated = (
        one.to_frame()[list(data.items)] for one in (data, jirt.simulate(fit.model, fit.params, data, seed=1))
    )
    observed, simulated = (one.assign(ACITM10=np.log(one["ACITM10"])) for one in (observed, simulated))
    assert ((simulated.mean() - observed.mean()) / observed.std()).abs().max() < 0.25
    assert (simulated.std() / observed.std()).between(0.7, 1.25).all()
