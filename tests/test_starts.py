"""Models on which a plain start leads to the wrong maximum."""

import jax.numpy as jnp
import numpy as np
import pytest

import jirt
from benchmarks import workloads
from benchmarks.workloads import TUTORIAL_TRUTH

ITEMS = {label: value for label, value in TUTORIAL_TRUTH.items() if "[" in label}


def decay(t, p, x):
    return p.baseline + p.gain * (1 - jnp.exp(-p.rate * t))


def weibull(t, p, x):
    return p.baseline + p.gain * (1 - jnp.exp(-((t / p.scale) ** p.shape)))


def step(t, p, x):
    return p.baseline + jnp.where(t > 0, p.gain, 0) + p.rate * jnp.sqrt(t)


def quadratic(t, p, x):
    return p.baseline + p.slope * t / 24 + p.curve * (t / 12 - 1) ** 2


@pytest.mark.parametrize(
    ("course", "log", "truth"),
    [
        (decay, False, {"gain": -3, "rate": 0.15}),
        (weibull, True, {"gain": 3, "scale": 8, "shape": 0.8}),
        (step, False, {"gain": 2, "rate": -0.4}),
    ],
)
def test_curved_courses_are_recovered_from_automatic_starts(tutorial, course, log, truth):
    model = jirt.Model(
        latent=jirt.Trajectory(course, baseline=jirt.Random(), **dict.fromkeys(truth, jirt.Shared(log=log)))
    )
    means = {f"{name}.mean": value for name, value in truth.items()}
    fit = jirt.fit(model, jirt.simulate(model, ITEMS | means, tutorial, seed=1))
    summary = fit.summary()
    assert fit.loglik > jirt.loglik(model, ITEMS | means, fit.data)
    for label, value in means.items():
        assert abs(summary["estimate"][label] - value) < 3 * summary["se"][label]


def test_a_start_on_a_saddle_is_not_called_converged(tutorial):
    latent = jirt.Trajectory(decay, baseline=jirt.Random(), gain=jirt.Shared(init=0), rate=jirt.Shared(init=0))
    with pytest.warns(jirt.ConvergenceWarning, match="does not depend on gain.mean, rate.mean"):
        assert not jirt.fit(jirt.Model(latent=latent), tutorial).converged
    with pytest.raises(jirt.ModelError, match="the value 0"):
        jirt.fit(jirt.Model(), tutorial, init={"a": 0})


@pytest.mark.parametrize("fixed", [{"b[q1]": 0, "b[q2]": -1}, {"b[q1]": 1, "baseline.mean": 0}, {"a[q1]": -1}])
def test_fixed_values_may_turn_the_trait_round(lsat, lsat_fit, fixed):
    fit = jirt.fit(jirt.Model(fixed=fixed), lsat)
    assert fit.loglik == pytest.approx(lsat_fit.loglik, abs=1e-4)
    assert (fit.params.filter(like="a[") < 0).all()
    assert any("baseline.sd is estimated" in note for note in fit.notes)


def test_a_fixed_slope_of_the_other_sign(tutorial):
    free, turned = (jirt.fit(jirt.Model(latent=jirt.Linear(), fixed=f), tutorial) for f in ({}, {"slope.mean": -0.05}))
    assert turned.loglik == pytest.approx(free.loglik, abs=2e-3)


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("scale", ["auto", "anchor"])
def test_correlated_effects_do_not_care_where_time_starts(seed, scale):
    table, model = (
        workloads.tutorial(np.random.default_rng(seed)),
        jirt.Model(latent=jirt.Linear(correlated=True), scale=scale),
    )
    near, far = (
        jirt.fit(model, jirt.read(table.assign(time=table["time"] + year), id="id", time="time")) for year in (0, 2000)
    )
    assert far.loglik == pytest.approx(near.loglik, abs=0.01)


def test_three_correlated_effects(tutorial):
    effects = dict.fromkeys(["baseline", "slope", "curve"], jirt.Random())
    latent = jirt.Trajectory(quadratic, correlated=True, **effects)
    fixed = {"corr[baseline,curve]": 0.75, "corr[slope,curve]": 0.75}
    truth = {"slope.mean": 1, "slope.sd": 1, "curve.mean": 0, "curve.sd": 1, "corr[baseline,slope]": 0.5}
    data = jirt.simulate(jirt.Model(latent=latent), ITEMS | truth | fixed, tutorial, seed=1)
    held, free = (jirt.fit(jirt.Model(latent=latent, fixed=f), data, method="laplace") for f in (fixed, {}))
    assert 0 <= free.loglik - held.loglik < 5
    assert jirt.loglik(free.model, held.params, data, method="laplace") == pytest.approx(held.loglik)
    flat = jirt.fit(jirt.Model(latent=latent, fixed={"curve.sd": 0}), data, method="laplace")
    assert flat.n_parameters == free.n_parameters - 3
