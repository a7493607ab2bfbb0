"""A count is the same as repeating a subject."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jirt
from jirt.inference import information

LINEAR = jirt.Model(latent=jirt.Linear())


@pytest.fixture(scope="module")
def patterns():
    return jirt.datasets.lsat7().value_counts().rename("n").reset_index()


def assert_alike(weighted, repeated):
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=5e-3)
    assert (weighted.n_subjects, weighted.n_answers) == (repeated.n_subjects, repeated.n_answers)
    for se in ("information", "sandwich"):
        assert_allclose(weighted.summary(se).iloc[:, :2], repeated.summary(se).iloc[:, :2], rtol=4e-3, atol=1e-4)


def test_a_table_of_patterns(patterns, lsat, lsat_fit):
    data = jirt.read(patterns, weights="n")
    assert_alike(jirt.fit(jirt.Model(), data), lsat_fit)
    assert data.counts().equals(lsat.counts().astype({"count": float}))
    assert jirt.simulate(lsat_fit.model, lsat_fit.params, data, seed=0).n_subjects == 1000


@pytest.mark.parametrize("quick", [np.inf, 1e8], ids=["differences", "louis"])
def test_a_trial(tutorial_table, monkeypatch, quick):
    monkeypatch.setattr(information, "_QUICK", quick)
    table = tutorial_table.assign(w=tutorial_table["id"] % 3)
    repeated = pd.concat([table.query("w > 0"), table.query("w > 1").assign(id=lambda own: -own["id"])])
    fit = jirt.fit(LINEAR, jirt.read(table, id="id", time="time", weights="w"))
    assert "Left out 100 subjects with a weight of 0." in fit.notes
    other = jirt.fit(LINEAR, jirt.read(repeated, id="id", time="time", exclude="w"))
    if quick < np.inf:
        frames = information._accurate_frames(fit._estimate)
        monkeypatch.setattr(information, "_accurate_frames", lambda *_: frames)
        other.summary()
        fit = jirt.Fit(fit._estimate)
    assert_alike(fit, other)
    assert_allclose(fit.scores(), other.scores().iloc[:1000], atol=2e-3)


def test_sampling_weights_have_no_unit_and_a_sandwich_of_their_own():
    table = jirt.datasets.lsat7().assign(w=np.random.default_rng(0).gamma(2, size=1000))
    fit, larger = (
        jirt.fit(jirt.Model(), jirt.read(table.assign(w=size * table["w"]), weights="w")) for size in (1, 1e4)
    )
    assert fit.data.subset(table.index[table["w"] < 1]).weights.mean() == pytest.approx(1)
    assert_allclose(fit.summary().iloc[:, :4], larger.summary().iloc[:, :4], rtol=1e-5)

    def logliks(params):
        z, shares = np.polynomial.hermite_e.hermegauss(61)
        right = 1 / (1 + np.exp(-params[::2, None] * (z - params[1::2, None])))
        return np.log(np.where(table.iloc[:, :5].to_numpy()[..., None], right, 1 - right).prod(1) @ shares)

    at, weights = fit.item_params.to_numpy(), (table["w"] / table["w"].mean()).to_numpy()
    scores = np.array([logliks(at + step) - logliks(at - step) for step in 1e-5 * np.eye(10)]) / 2e-5 * weights
    assert np.abs(scores.sum(1)).max() < 0.02
    bread = fit.cov("information").to_numpy()
    assert_allclose(fit.summary()["se"].iloc[2:] ** 2, np.diag(bread @ scores @ scores.T @ bread), rtol=2e-3)


def test_nuts_takes_counts_where_the_trait_is_integrated_out(patterns, lsat_fit, tutorial_table):
    posterior = jirt.sample(jirt.Model(), jirt.read(patterns, weights="n"), chains=2, warmup=300)
    summary, (logliks,) = posterior.summary(), posterior.to_arviz().log_likelihood.data_vars.values()
    assert (logliks.shape[2], float(logliks.mean())) == (1000, pytest.approx(lsat_fit.loglik / 1000, abs=0.01))
    assert_allclose(
        summary.filter(like="a[", axis=0)["sd"], lsat_fit.summary().filter(like="a[", axis=0)["se"], rtol=0.3
    )
    with pytest.raises(jirt.ModelError, match="NUTS must sample them"):
        jirt.sample(LINEAR, jirt.read(tutorial_table.assign(w=2), id="id", time="time", weights="w"))
