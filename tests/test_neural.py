"""Networks: alone, inside a course, and inside an ODE."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import LogNormal

import jirt
from benchmarks import courses

STUDY = courses.rise_and_fall(200)
MODEL = jirt.Model(latent=jirt.Neural("arm", network=jirt.Network(width=8)))
ARMS = pd.DataFrame([(arm, week) for arm in ("placebo", "active") for week in courses.WEEKS], columns=["arm", "time"])


@pytest.fixture(scope="module")
def data():
    return STUDY.simulate(1)


@pytest.fixture(scope="module")
def fit(data):
    return jirt.fit(MODEL, data)


def test_a_network_closes_the_gap_to_the_true_model_on_other_subjects(data, fit):
    others = STUDY.simulate(2)
    linear = jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm")))
    plain, true = (jirt.loglik(model, jirt.fit(model, data).params, others) for model in (linear, STUDY.model))
    assert fit.converged and jirt.loglik(MODEL, dict(fit.params), others) > plain + 0.8 * (true - plain)


def test_the_scale_is_identified_and_weights_stay_out_of_the_summary(data, fit):
    summary = fit.summary()
    assert not summary.index.str.contains("network").any() and fit.params.index.str.contains("network.weight").any()
    assert summary.loc[["baseline.sd", "effect1.sd"], "note"].eq("fixed").all()
    free = summary.query("note != 'fixed'")
    assert ((free["estimate"] - pd.Series(STUDY.truth)[free.index]).abs() < 4 * free["se"]).all()
    assert jirt.loglik(MODEL, fit.params, data) == pytest.approx(fit.loglik, abs=0.02)


def test_the_average_course_has_intervals_that_hold_the_truth(fit):
    course = fit.predict(ARMS, kind="population").query("time > 0")
    true = np.where(course["arm"] == "active", 0.8, 1.5) * course["time"] / 8 * np.exp(1 - course["time"] / 8)
    assert (course["upper"] - course["lower"]).between(0.1, 0.8).all()
    assert true.between(course["lower"], course["upper"]).mean() > 0.75


def test_simulation_follows_the_weights(fit):
    """One arm alone, so the inputs must come from the labels and not from this table."""
    v, design = fit.params, pd.DataFrame({"id": 1, "time": [0, 5, 30], "arm": "active"})
    simulated = jirt.simulate(MODEL, v, design, seed=1)
    baseline, effect = simulated.true_effects.loc[0, ["baseline", "effect1"]]
    centres, units, weights = (v.filter(like=f"network.{kind}").to_numpy() for kind in ("centre", "unit", "weight"))
    w1, b1, w2, b2, w3, _ = np.split(weights, np.cumsum([32, 8, 64, 8, 8]))

    def network(t):
        inputs = (np.array([t, baseline, effect, 1]) - centres[:4]) / units[:4]
        return units[4] * w3 @ np.tanh(w2.reshape(8, 8) @ np.tanh(w1.reshape(8, 4) @ inputs + b1) + b2)

    assert np.allclose(simulated.true_traits["trait"], [baseline + network(t) - network(0) for t in design["time"]])
    with pytest.raises(jirt.DataError, match="knows only"):
        fit.predict(design.assign(arm="other"))


def test_the_order_of_inputs_does_not_depend_on_the_table(data):
    table = data.to_frame().assign(arm=lambda t: np.array(list("ABC"))[t["id"] % 3])
    params = jirt.sample_prior(MODEL, jirt.read(table, id="id", time="time", items="score*"), draws=2).params
    designs = (table[["id", "time"]].assign(arm=pd.Categorical(table["arm"], list(order))) for order in ("ABC", "ACB"))
    assert np.allclose(*(jirt.simulate(MODEL, params, design, seed=0).true_traits for design in designs))


class Bumps(eqx.Module):
    heights: jax.Array

    def __call__(self, inputs):
        return self.heights @ jnp.exp(-(((inputs[0] + 1) * 2 - jnp.arange(len(self.heights))) ** 2))


def test_map_and_nuts_with_a_module_of_ones_own_inside_a_course():
    data = courses.study(jirt.Emax(emax=jirt.Shared()), {"emax.mean": 2, "et50.mean": 6}, 80, 4).simulate(1)
    course = lambda t, p, x: p.baseline + t / (t + 10) * p.shape(t)  # noqa: E731
    latent = jirt.Trajectory(course, baseline=jirt.Random(), shape=jirt.Network(Bumps(jnp.zeros(8)), penalty=0.1))
    model, times = jirt.Model(latent=latent, priors={"a": LogNormal(0, 0.5)}), np.array(courses.WEEKS[1:])
    fit, posterior = jirt.fit(model, data), jirt.sample(model, data, warmup=300, draws=500)
    mode, mean = fit.predict(times), posterior.predict(times)
    assert np.allclose(mode["estimate"], 2 * times / (6 + times), atol=0.5)
    assert np.allclose(mode[["estimate", "lower", "upper"]], mean[["estimate", "lower", "upper"]], atol=0.15)
    assert not posterior.summary().index.str.contains("shape").any()
    assert posterior.simulate(1)[0].n_answers == data.n_answers


def test_a_network_as_an_odes_rate_with_time_in_hours():
    truth, hours = {"change.mean": -2.0, "rate.mean": 0.1 / 168}, 168.0 * np.array(courses.WEEKS)
    data = (study := courses.study(jirt.Exponential(change=jirt.Shared()), truth, 100, 6, hours)).simulate(1)
    rate = jirt.Network(width=6, depth=1)
    latent = jirt.ODE(
        lambda t, y, p, x: p.rate(t),
        lambda p, x: 0.0,
        lambda t, y, p, x: p.baseline + y,
        baseline=jirt.Random(),
        rate=rate,
    )
    fit = jirt.fit(jirt.Model(latent=latent), data)
    course, parametric = (each.predict(hours)["estimate"] for each in (fit, jirt.fit(study.model, data)))
    assert fit.converged and np.allclose(course, parametric, atol=0.2)


def test_one_network_serves_several_traits(data):
    loadings = {"f": [f"score{k}" for k in range(1, 5)], "g": [f"score{k}" for k in range(5, 9)]}
    model = jirt.Model(latent=jirt.Neural(outputs=2, effects=0), loadings=loadings)
    prior = jirt.sample_prior(model, data, draws=4)
    assert {"baseline_1.sd", "baseline_2.sd", "corr[baseline_1,baseline_2]"} <= set(prior.summary().index)
    true = prior.simulate(1)[0]
    start = true.true_traits.query("time == 0").merge(true.true_effects)
    assert np.allclose(start[["f", "g"]], start[["baseline_1", "baseline_2"]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: jirt.Trajectory(lambda t, p, x: p.net(t, p.u), u=jirt.Random(), net=jirt.Network()),
            "outside the network",
        ),
        (
            lambda: jirt.Trajectory(lambda t, p, x: p.u + p.net(t), u=jirt.Random(), net=jirt.Neural()),
            r"jirt.Network\(\)",
        ),
        (lambda: jirt.Neural(network=jirt.Network(width=64)), "the limit is"),
        (lambda: jirt.Neural(network=eqx.nn.Linear(5, 1, key=jax.random.key(0))), r"3 inputs \(t, baseline, effect1\)"),
    ],
)
def test_mistakes_are_named(data, make, message):
    with pytest.raises(jirt.ModelError, match=message):
        jirt.fit(jirt.Model(latent=make()), data)
