"""NUTS against brute force, other programs' posteriors and ArviZ."""

import arviz
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import special, stats

import jirt
from benchmarks import oracle, posteriors, workloads
from jirt.inference.estimate import estimate
from jirt.model.problem import join
from jirt.sampling.chains import evaluate
from jirt.sampling.setup import Setup

# Means and SDs from Templin's lecture: intercept and a; then a and b of the difficulty form.
LECTURE = np.array([
    [-2.47, 0.464, 1.91, 0.505, 1.63, 0.443, 1.48, 0.313], [-4.61, 1.11, 3.22, 0.976, 2.72, 0.822, 1.60, 0.238],
    [-4.88, 1.21, 2.86, 0.994, 2.30, 0.769, 2.01, 0.392], [-7.05, 2.19, 4.86, 1.72, 3.92, 1.35, 1.61, 0.201],
    [-16.2, 11.2, 13.0, 9.17, 11.6, 11.4, 1.34, 0.141], [-6.69, 2.17, 4.20, 1.67, 3.26, 1.19, 1.84, 0.307],
    [-7.21, 2.33, 4.59, 1.74, 3.56, 1.28, 1.79, 0.252], [-34.8, 16.5, 21.7, 10.6, 27.8, 17.8, 1.76, 0.168],
    [-7.39, 2.46, 5.87, 2.07, 4.68, 1.48, 1.36, 0.154], [-5.89, 1.58, 3.57, 1.24, 2.83, 0.972, 1.91, 0.323],
])  # fmt: skip


def assert_like(means, sds, expected, kurtosis=0):
    """Within the Monte Carlo error of two runs of about 1,000 effective draws. A long tail widens that of an SD."""
    expected = np.reshape(expected, (-1, 2))
    assert np.abs((np.asarray(means) - expected[:, 0]) / expected[:, 1]).max() < 0.14
    assert (np.abs(np.asarray(sds) / expected[:, 1] - 1) < np.maximum(0.14, 2 * np.sqrt((kurtosis + 2) / 2000))).all()


@pytest.mark.parametrize("form", ["intercept", "difficulty"])
def test_the_lecture(shared, form):
    table = (pd.read_csv(shared("conspiracies.csv")).drop(columns="female") >= 4).astype(int)
    posterior = jirt.sample(posteriors.two_pl(form=form), jirt.read(table), draws=2500)
    summary = posterior.summary()[2:]
    assert posterior.divergences == 0
    assert summary["rhat"].max() < 1.01
    expected = LECTURE[:, [2, 3, 0, 1]] if form == "intercept" else LECTURE[:, 4:]
    assert_like(summary["mean"], summary["sd"], expected, posterior.draws()[summary.index].kurt().to_numpy())
    if form == "intercept":
        scores, draws = posterior.scores().iloc[[0, 1, 75]], posterior.trait_draws()[[0, 1, 75]]
        for means, sds in [(scores["trait"], scores["se"]), (draws.mean(), draws.std())]:
            assert_like(means, sds, [-0.419, 0.771, 1.35, 0.196, 2.18, 0.365])


@pytest.fixture(scope="module")
def fifty(tutorial):
    return jirt.sample(posteriors.tutorial(), tutorial.subset(range(1, 51)))


def test_stans_posterior_on_fifty_subjects(fifty):
    summary = fifty.summary().loc[["baseline.mean", "baseline.sd", "slope.mean", "slope.sd", "a[score2]"]]
    assert_like(
        summary["mean"], summary["sd"], [-0.327, 0.26, 1.257, 0.226, 0.0511, 0.0135, 0.0246, 0.0164, 0.767, 0.174]
    )
    assert fifty.converged
    assert fifty.divergences == 0
    assert "slope.sd ~ Cauchy(0, 1) truncated to (0.001, inf)" in " ".join(str(fifty).split())


def test_sampled_traits_agree_with_integrated_scores(fifty):
    draws, scores = fifty.trait_draws(), fifty.scores()
    assert_like(draws.mean(), draws.std(), scores[["trait", "se"]])


def test_the_seed_decides_the_draws(fifty, monkeypatch):
    def draws(**options):
        return jirt.sample(fifty.model, fifty.data, **options).draws()

    pd.testing.assert_frame_equal(draws(), fifty.draws(), check_exact=True)
    monkeypatch.setattr("jirt.likelihood.reduce.CORES", 1)
    pd.testing.assert_frame_equal(draws(), fifty.draws(), check_exact=True)
    monkeypatch.setattr("jirt.sampling.run.stretch_length", lambda *_: 20)
    pd.testing.assert_frame_equal(draws(), fifty.draws(), check_exact=True)
    assert not draws(seed=1).equals(fifty.draws())


def test_diagnostics_and_loo_agree_with_arviz(fifty):
    data, summary = fifty.to_arviz(), fifty.summary()
    for label, draws in [
        ("slope.sd", data.posterior["slope.sd"]),
        ("a[score2]", data.posterior["a"].sel(a_of="score2")),
    ]:
        draws = draws.to_numpy()
        tail = min(arviz.ess(1.0 * (draws <= end), method="mean") for end in np.quantile(draws, [0.05, 0.95]))
        theirs = [draws.mean(), arviz.mcse(draws), arviz.ess(draws), tail]
        assert_allclose(summary.loc[label, ["mean", "mcse", "ess_bulk", "ess_tail"]], np.ravel(theirs), rtol=0.03)
        assert summary.loc[label, "rhat"] == pytest.approx(arviz.rhat(draws), abs=2e-4)
    logliks = data.log_likelihood["answers"]
    alone = jirt.loglik(fifty.model, fifty.draws().loc[2, 17], fifty.data.subset([31]))
    assert float(logliks.sel(chain=2, draw=17, subject=31)) == pytest.approx(alone, abs=0.01)
    loo = arviz.loo(data)
    assert 7 < (loo.p if hasattr(loo, "p") else loo.p_loo) < 13  # ten parameters


def test_derive_and_the_other_form_work_draw_by_draw(fifty):
    derived = fifty.derive(lambda p: {"first": -p["a[score2]"] * p["b[score2,1|2]"]})
    assert_allclose(derived.loc["first"], fifty.summary(form="intercept").loc["intercept[score2,1|2]"])


def test_predictive_studies_resemble_the_data(fifty):
    def totals(data):
        return data.to_frame().groupby("id")["score1"].sum().astype(float)

    for subjects, (low, high) in {"new": (-0.2, 0.2), "same": (0.5, 0.9)}.items():
        studies = [totals(study) for study in fifty.simulate(30, subjects=subjects)]
        assert np.mean(studies) == pytest.approx(totals(fifty.data).mean(), abs=0.5)
        assert low < np.mean([study.corr(totals(fifty.data)) for study in studies]) < high


@pytest.mark.parametrize("way", ["grid", "coarse grid", "effects", "all chains at once"])
def test_each_way_gives_the_posterior_that_brute_force_gives(way, monkeypatch):
    table = workloads.exam(np.random.default_rng(5), 40, 4)
    if way == "effects":
        monkeypatch.setattr("jirt.sampling.setup._LONGEST_TEST", 0)
        monkeypatch.setattr("jirt.model.placing._CELLS", 128)  # several blocks
    if way == "coarse grid":
        monkeypatch.setattr(Setup, "first_grid", lambda self: jirt.likelihood.rules.Grid(6, 6.0))
    if way == "all chains at once":
        monkeypatch.setattr("jirt.likelihood.reduce.is_away", lambda _: True)
    fixed = {
        "baseline.mean": 0,
        "baseline.sd": 1,
        "a[q2]": 2,
        "a[q3]": 2,
        "a[q4]": 2,
        "b[q2]": 0,
        "b[q3]": 1,
        "b[q4]": -1,
    }
    model = jirt.Model(fixed=fixed, priors={"a": dist.LogNormal(0, 0.7), "b": dist.Normal(0, 1)})
    posterior = jirt.sample(model, jirt.read(table), warmup=500)

    a, b = (axis.ravel() for axis in np.meshgrid(np.linspace(0.02, 8, 90), np.linspace(-4, 4, 60)))
    logs = [
        oracle.one_wave(table.to_numpy(), [x, 2, 2, 2], np.array([[y], [0], [1], [-1]]), 81)
        for x, y in zip(a, b, strict=True)
    ]
    weights = special.softmax(logs + stats.lognorm(0.7).logpdf(a) + stats.norm.logpdf(b))
    summary = posterior.summary().loc[["a[q1]", "b[q1]"]]
    assert (np.abs(summary["mean"] - [weights @ a, weights @ b]) < 3.5 * summary["mcse"]).all()
    assert_allclose(summary["sd"], np.sqrt(np.cov([a, b], aweights=weights, ddof=0).diagonal()), rtol=0.1)
    assert ("sampled with" in str(posterior)) == (way == "effects")
    assert "grid of 6 " not in str(posterior)


def test_an_sd_near_zero_beside_a_large_covariate_effect():
    truth = {"baseline.g": 3, "baseline.sd": 0.2} | {f"b[q{j}]": 0.6 * j for j in range(6)}
    model, design = (
        jirt.Model(jirt.Rasch(), jirt.Static(jirt.Random("g"))),
        pd.DataFrame({"id": range(120), "g": [0, 1] * 60}),
    )
    posterior = jirt.sample(model, jirt.simulate(model, truth, design, seed=1), warmup=400, draws=500)
    draws, logliks = posterior.draws(), posterior.to_arviz().log_likelihood["answers"].sum("subject")
    chain, draw = draws["baseline.sd"].idxmin()
    assert draws["baseline.sd"].min() < 0.02
    exact = jirt.loglik(model, draws.loc[chain, draw], posterior.data, method=jirt.Quadrature(9))
    assert float(logliks[chain, draw]) == pytest.approx(exact, abs=0.01)


def emax(t, p, x):
    return p.baseline + p.emax * t / (p.et50 + t)


TANGLED = {
    "pins among the cut-offs": {
        "fixed": {"b[q1,2|3]": 0.2, "b[q2,1|2]": -1, "b[q2,4|5]": 2, "baseline.mean": 0, "baseline.sd": 1},
        "priors": {"a": dist.LogNormal(0, 0.4), "b": dist.Normal(0, 1.5), "log_gap[q3]": dist.Uniform(-1, 0.5)},
    },
    "asymptotes and weak priors": {
        "items": {"q1": jirt.Graded(form="intercept"), "q2": jirt.Graded(), "*": jirt.FourPL()},
        "priors": {"intercept": dist.Uniform(-3, 2), "d[q3]": dist.Uniform(0.2, 0.9), "b[q4]": dist.HalfNormal(1)},
    },
    "a curved, correlated course": {
        "latent": jirt.Trajectory(
            emax, correlated=True, baseline=jirt.Random(), emax=jirt.Random(), et50=jirt.Random(log=True)
        ),
        "priors": {
            "corr[emax,et50]": dist.Uniform(0, 0.8),
            "emax.sd": dist.Uniform(0.1, 1),
            "et50.mean": dist.Uniform(1, 9),
        },
    },
}


@pytest.mark.parametrize("case", TANGLED)
def test_the_density_includes_the_whole_jacobian(case):
    """With no answers the target is the prior, so it must equal the keyed density times a brute-force determinant."""
    table = workloads.survey(np.random.default_rng(1), 32, 4).assign(id=np.arange(32) // 4, time=np.arange(32) % 4)
    table[["q3", "q4"]] = table[["q3", "q4"]].ge(3).astype(int) if "items" in TANGLED[case] else table[["q3", "q4"]]
    problem = join(jirt.Model(**TANGLED[case]), jirt.read(table, id="id", time="time"), weak=True)
    setup = Setup(estimate(problem, "auto", {}, lambda *_: None, for_sampling=True))
    shape, size = setup.shape, len(setup.shape.free)
    target = setup.target(setup.metric, None)._replace(stacks=[])

    def keyed(w):
        x = shape.straight(target.whitening(w), target.knees)
        return shape.space.reported(x, shape.prior.keyed)[0][shape.space.estimated]

    def expected(w):
        slopes = [(keyed(w + step) - keyed(w - step)) / 2e-5 for step in 1e-5 * np.eye(size)]
        pairs = zip(
            (shape.prior.by_slot[slot] for slot in np.flatnonzero(shape.space.estimated)), keyed(w), strict=True
        )
        pairs = [(one.distribution, value) for one, value in pairs]
        shared = np.array([value for law, value in pairs if law is None])
        size_of = np.sqrt((shared**2).mean()) if len(shared) else 1
        density = sum(float(law.log_prob(jnp.asarray(value))) for law, value in pairs if law is not None)
        return density - (size_of / 2.5) ** 2 / 2 - (len(shared) - 1) * np.log(size_of) + np.linalg.slogdet(slopes)[1]

    points = np.random.default_rng(0).normal(size=(3, size)) / 2
    assert np.ptp([float(evaluate(shape, target, w)[0]) - expected(w) for w in points]) < 1e-3


def test_the_means_make_a_usable_model_when_a_slope_may_be_zero():
    random = np.random.default_rng(0)
    data = jirt.read(workloads.survey(random, 150, 4).assign(noise=random.integers(1, 5, 150)))
    posterior = jirt.sample(jirt.Model(), data)
    assert jirt.loglik(jirt.Model(), posterior.params, data) == pytest.approx(
        jirt.fit(jirt.Model(), data).loglik, abs=1
    )
    assert "slopes of noise may be 0" in str(posterior.notes)


def test_trouble_is_reported_in_words():
    noise = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, 4))).add_prefix("q")
    with pytest.warns(jirt.ConvergenceWarning) as warned:
        posterior = jirt.sample(jirt.Model(), jirt.read(noise), warmup=200, draws=60, target_accept=0.3)
    said = " ".join(str(warning.message) for warning in warned)
    assert all(words in said for words in ("mirror images", "diverged", "chains disagree", "moved slowly"))
    assert posterior.divergences > 0
    assert "NOT CONVERGED" in str(posterior)


@pytest.mark.parametrize("options", [{"chains": 0}, {"draws": 1e3}, {"warmup": 0}, {"seed": -1}, {"target_accept": 1}])
def test_bad_options_are_named(lsat, options):
    with pytest.raises(jirt.ModelError, match=next(iter(options))):
        jirt.sample(jirt.Model(), lsat, **options)
