"""ODEs and doses, against closed forms and SciPy."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import LogNormal
from scipy.integrate import solve_ivp

import jirt
from benchmarks import courses
from tests.studies import assert_recovered, gradient

TIMES = (-1, 0, 0.5, 2, 3, 4.7, 9)
TRUTH = {"k.mean": 0.6, "k.sd": 0.4, "effect.mean": 0.5} | courses.items(3)
DECLARED = {"baseline": jirt.Random(), "k": jirt.Random(log=True), "effect": jirt.Shared()}
REGIMEN = [jirt.Doses(amount="dose", every=1, count=4), jirt.Doses(amount=3, time=2.5, duration=2)]


def decay(t, y, p, x):
    return -p.k * y


def empty(p, x):
    return 0.0


def shifted(t, y, p, x):
    return p.baseline + p.effect * y


def closed_form(t, p, x):
    boluses = sum(jnp.where(t > given, x.dose * jnp.exp(-p.k * jnp.maximum(t - given, 0)), 0) for given in range(4))
    started, ended = (jnp.exp(-p.k * jnp.maximum(t - time, 0)) for time in (2.5, 4.5))
    return p.baseline + p.effect * (boluses + 1.5 / p.k * (ended - started))


ONE = jirt.Model(latent=jirt.ODE(decay, empty, shifted, **DECLARED))
EXACT = jirt.Model(latent=jirt.Trajectory(closed_form, **DECLARED))


def design(subjects=40, times=TIMES, doses=REGIMEN):
    table = courses.visits(subjects, times).assign(dose=lambda table: table["id"] % 3)
    return jirt.read(table.sample(frac=0.9, random_state=0), id="id", time="time", items=[], doses=doses)


@pytest.fixture(scope="module")
def data():
    return jirt.simulate(ONE, TRUTH, design(), seed=1)


def test_simulation_matches_the_closed_form(data):
    assert np.allclose(data.true_traits, jirt.simulate(EXACT, TRUTH, design(), seed=1).true_traits, atol=1e-7)


@pytest.mark.parametrize("nodes", [1, 9])
def test_the_likelihood_and_gradient_match_the_closed_form(data, nodes):
    rule = jirt.Quadrature(nodes)
    one, other = (jirt.loglik(model, TRUTH, data, method=rule) for model in (ONE, EXACT))
    assert one == pytest.approx(other, abs=1e-3)
    assert np.allclose(*(gradient(model, TRUTH, data, rule) for model in (ONE, EXACT)), atol=2e-3)


def test_a_fit_matches_the_closed_form_and_states_its_error(data):
    one, other = jirt.fit(ONE, data), jirt.fit(EXACT, data)
    assert one.converged and one.loglik == pytest.approx(other.loglik, abs=0.01)
    assert np.allclose(
        one.summary()[["estimate", "se"]], other.summary()[["estimate", "se"]], atol=0.01, equal_nan=True
    )
    assert np.allclose(one.scores(), other.scores(), atol=0.01)
    assert "steps a subject; their error" in str(one)
    times = [1, 2.5, 20]
    for options in [{"by": "dose"}, {"kind": "population"}, {"kind": "individual", "scale": "total"}]:
        assert np.allclose(
            one.predict(times, **options)["estimate"], other.predict(times, **options)["estimate"], atol=0.03
        )


def test_other_tables_get_the_regimen_or_an_error_and_never_no_doses(data):
    model = jirt.Model(latent=ONE.latent, fixed=TRUTH | {"baseline.mean": 0, "baseline.sd": 1})
    fit, bare = jirt.fit(model, data), jirt.read(data.to_frame(), id="id", time="time", items="score*")
    assert np.allclose(fit.scores(bare), fit.scores(), atol=0.005)
    rows = pd.DataFrame({"id": 2, "time": [3.5]})
    own, undosed = (fit.predict(each, kind="individual")["estimate"][0] for each in (rows, rows.assign(dose=0)))
    assert undosed < own - 0.5
    listed = jirt.Doses(data.doses(), amount="amount", duration="duration")
    other = jirt.fit(model, jirt.read(data.to_frame(), id="id", time="time", items="score*", doses=listed))
    assert other.loglik == pytest.approx(fit.loglik, abs=0.001)
    with pytest.raises(jirt.DataError, match="this table has none"):
        other.predict([3.5], data=bare)


def test_steps_are_refined_when_the_start_was_too_gentle(data):
    fit = jirt.fit(ONE, data, method="laplace", init={"k.mean": 0.01, "k.sd": 0.05})
    assert fit.converged and fit.loglik == pytest.approx(
        jirt.loglik(EXACT, fit.params, data, method="laplace"), abs=0.005
    )


def test_map_and_nuts_match_the_closed_form(data):
    options = {"priors": {"k.mean": LogNormal(0, 0.3)}, "fixed": courses.items(3) | {"baseline.sd": 1, "k.sd": 0.4}}
    ode, exact = (jirt.Model(latent=model.latent, **options) for model in (ONE, EXACT))
    assert np.allclose(jirt.fit(ode, data).params, jirt.fit(exact, data).params, atol=0.002)
    posterior = jirt.sample(ode, data, warmup=200, draws=400)
    one, other = (
        each.summary().query("sd > 0") for each in (posterior, jirt.sample(exact, data, warmup=200, draws=400))
    )
    assert ((one["mean"] - other["mean"]).abs() < 4 * np.hypot(one["mcse"], other["mcse"])).all()
    assert posterior.simulate(2, subjects="same")[0].n_answers == data.n_answers


def fast_and_slow(t, y, p, x):
    return [-p.k * y[0], 1e6 * (y[0] - y[1])]


def test_a_stiff_system_needs_and_gets_the_implicit_solver():
    def model(stiff):
        trait = lambda t, y, p, x: p.baseline + p.effect * y[1]  # noqa: E731
        return jirt.Model(latent=jirt.ODE(fast_and_slow, lambda p, x: [0, 0], trait, stiff=stiff, **DECLARED))

    data, laplace = jirt.simulate(EXACT, TRUTH, design(8), seed=1), jirt.Quadrature(1)
    with pytest.raises(jirt.ModelError, match=r"cannot be solved .* subjects? \(first: \d.*stiff=True"):
        jirt.loglik(model(False), TRUTH, data)
    assert np.allclose(*(gradient(each, TRUTH, data, laplace) for each in (model(True), EXACT)), atol=0.01)


def test_a_failed_solve_names_the_subject():
    latent = jirt.ODE(
        lambda t, y, p, x: p.rate * y**2,
        lambda p, x: 1.0,
        lambda t, y, p, x: p.baseline + y,
        baseline=jirt.Random(),
        rate=jirt.Column("rate"),
    )
    table = courses.visits(5, (0, 1, 2)).assign(rate=lambda table: np.where(table["id"] == 4, 0.7, 0.1))
    with pytest.raises(jirt.ModelError, match=r"1 subject \(first: 4\), as far as time 2"):
        jirt.simulate(jirt.Model(latent=latent), courses.items(2), table, seed=0)


@pytest.mark.parametrize(
    "rates",
    [
        {"cl": 2, "v": 4},
        {"cl": 2, "v": 4, "ka": 0.5},
        {"cl": 2, "v": 4, "q": 3, "vp": 9},
        {"cl": 2, "v": 4, "q": 3, "vp": 9, "ka": 3},
    ],
    ids=str,
)
def test_ready_kinetics_and_indirect_response_match_scipy(rates):
    cl, v, q, vp, ka = map(({"q": 0, "vp": 1, "ka": 0} | rates).get, ["cl", "v", "q", "vp", "ka"])
    entry, y, expected = 0 if ka else 1, np.array([0, 0, 0, 5.0]), {}

    def whole(t, y, infused):
        flow = q * (y[1] / v - y[2] / vp)
        own = [-ka * y[0], ka * y[0] - cl / v * y[1] - flow, flow, 0.3 * 5 - 0.3 * y[3] * (1 + y[1] / v)]
        return own + infused * np.eye(4)[entry]

    for start in np.arange(0, 6, 0.5):
        y[entry] += 2 * (start in (0, 2))
        y[1] += 4 * (start == 1)
        y = solve_ivp(whole, (start, start + 0.5), y, args=(1.5 * (2.5 <= start < 4.5),), rtol=1e-10, atol=1e-12).y[
            :, -1
        ]
        expected[start + 0.5] = y[3] + y[1] / v

    latent = jirt.ODE(
        lambda t, y, p, x: jirt.indirect_response(y, 5, 0.3, loss=1 + x.concentration),
        lambda p, x: 5.0,
        lambda t, y, p, x: p.baseline + y + x.concentration,
        kinetics=(jirt.TwoCompartment if q else jirt.OneCompartment)(**rates),
        baseline=jirt.Random(),
    )
    doses = [jirt.Doses(amount=2, every=2, count=2), jirt.Doses(amount=3, time=2.5, rate=1.5)]
    visits = design(1, list(expected), [*doses, jirt.Doses(amount=4, time=1, compartment=2 - entry)])
    data = jirt.simulate(
        jirt.Model(latent=latent), courses.items(1) | {"baseline.mean": 0, "baseline.sd": 0}, visits, seed=0
    )
    assert np.allclose(data.true_traits["trait"], data.true_traits["time"].map(expected), atol=1e-6)


def test_a_brief_exposure_in_a_long_interval_is_not_stepped_over():
    latent = jirt.ODE(
        lambda t, y, p, x: x.concentration,
        empty,
        lambda t, y, p, x: p.baseline + y,
        kinetics=jirt.OneCompartment(cl=4, v=10, ka=1),
        baseline=jirt.Random(),
    )
    visits = design(1, (0, 2000, 4000, 6000), jirt.Doses(amount=2, every=2000, count=3))
    data = jirt.simulate(jirt.Model(latent=latent), courses.items(1) | {"baseline.sd": 0}, visits, seed=0)
    assert np.allclose(
        data.true_traits["trait"], data.true_traits["time"] / 2000 * 2 / 4
    )  # each dose over the clearance


def test_kinetics_are_estimated_from_automatic_starts_with_a_visit_before_the_dose():
    kinetics = jirt.OneCompartment(cl=jirt.Random(), v=jirt.Shared(), ka=jirt.Shared())
    latent = jirt.ODE(
        lambda t, y, p, x: 0 * y,
        empty,
        lambda t, y, p, x: [p.baseline, jnp.log(x.concentration)],
        kinetics=kinetics,
        baseline=jirt.Random(),
    )
    items = {key.replace("]", ",mood]") if key[0] == "a" else key: value for key, value in courses.items(2).items()}
    model = jirt.Model(
        {"level": jirt.Continuous(log=True), "*": jirt.Graded()},
        latent,
        loadings={"mood": "score*", "drug": "level"},
        fixed=items | {"a[level,drug]": 1, "intercept[level]": 0, "baseline.mean": 0, "baseline.sd": 1, "corr": 0},
    )
    truth, dose = {"cl.mean": 5, "cl.sd": 0.3, "v.mean": 50, "ka.mean": 1.2, "sd[level]": 0.15}, jirt.Doses(amount=100)
    table = jirt.simulate(model, truth, design(40, (0, 0.5, 1, 2, 4, 8, 24), dose), seed=1).to_frame()
    table["level"] = table["level"].mask(table["time"] == 0)
    data = jirt.read(table, id="id", time="time", items=["score*", "level"], doses=dose)
    assert_recovered(jirt.fit(model, data, method="laplace"), truth)


def amounts(data):
    """What has come in by each visit, with nothing leaving."""
    params = courses.items(1) | {"baseline.mean": 0, "baseline.sd": 0, "k.mean": 1e-12, "k.sd": 0, "effect.mean": 1}
    bare = jirt.read(data.visits, id=list(data.id), time=data.time, items=[])
    simulated = jirt.simulate(ONE, params, replace(bare, dosing=data.dosing), seed=0)
    return simulated.true_traits["trait"].round(6).tolist()


def test_a_visit_sees_the_trough_unless_the_dose_comes_first():
    table = courses.visits(1, (0, 1, 2))
    for first, expected in [(False, [0, 7, 10]), (True, [1, 8, 10])]:
        doses = jirt.Doses(amount=1, every=1 / 7, count=10, first=first)
        assert amounts(jirt.read(table, id="id", time="time", items=[], doses=doses)) == expected


def test_a_table_of_doses_follows_its_subjects():
    given = pd.DataFrame({"id": ["2", "1", "2", "9"], "day": [-3, 1, 1.5, 0], "mg": [5, 2, 1, 100]})
    doses = jirt.Doses(given, amount="mg", time="day")
    data = jirt.read(courses.visits(3, (0, 2)), id="id", time="time", items=[], doses=doses)
    assert amounts(data) == [0, 2, 5, 6, 0, 0]
    assert amounts(data.subset([2, 3])) == [5, 6, 0, 0]
    assert data.doses()[["id", "amount"]].to_numpy().tolist() == [[1, 2], [2, 5], [2, 1]]


NONMEM = """ID,TIME,ITEM,DV,AMT,RATE,II,ADDL,EVID,MDV
1,0,1,1,.,.,.,.,0,0
1,0,2,2,.,.,.,.,0,0
1,0,.,.,10,0,1,2,1,1
1,1,1,2,.,.,.,.,0,0
1,5,.,.,1,0,0,0,1,1
1,5,1,1,.,.,.,.,0,0
2,0,.,.,8,2,0,0,1,1
2,3,2,1,.,.,.,.,0,0
"""


def read_nonmem(folder, text=NONMEM, **options):
    (folder / "table.csv").write_text(text)
    return jirt.read(folder / "table.csv", id="ID", time="TIME", item="ITEM", response="DV", **options)


def test_the_dose_rows_of_a_nonmem_table(tmp_path):
    assert amounts(read_nonmem(tmp_path)) == [0, 10, 31, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("8,2,0,0,1", "8,-2,0,0,1", "modelled RATE, as in row 7"),
        ("1,0,0,0,1,1", "1,0,0,0,4,1", "reset"),
        ("10,0,1,2", "10,0,0,2", "row 3 is repeated"),
        ("1,1,1,2,", "1,0,3,2,", "row 3 lies among answers"),
    ],
)
def test_dose_rows_that_cannot_be_used_stop_only_an_ode(tmp_path, old, new, message):
    data = read_nonmem(tmp_path, NONMEM.replace(old, new))
    with pytest.raises(jirt.DataError, match=message):
        amounts(data)


def test_a_covariate_holds_from_one_visit_to_the_next():
    latent = jirt.ODE(lambda t, y, p, x: x.load, empty, lambda t, y, p, x: p.baseline + y, baseline=jirt.Random())
    table = courses.visits(1, (1, 2, 5)).assign(load=[1, 10, 100])
    data = jirt.simulate(jirt.Model(latent=latent), courses.items(1) | {"baseline.sd": 0}, table, seed=0)
    assert np.allclose(data.true_traits["trait"], [1, 2, 32])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jirt.ODE(decay, lambda p, x: [0, 0], shifted, k=jirt.Random()), "p.baseline"),
        (lambda: jirt.ODE(lambda t, y, p, x: y[0], lambda p, x: [0, 0], shifted, **DECLARED), "each part of y"),
        (lambda: jirt.ODE(lambda t, y, p: y, empty, shifted, **DECLARED), r"rates\(t, y, p, x\)"),
        (lambda: jirt.ODE(decay, lambda p, x: [0, 0], lambda t, y, p, x: y[2], **DECLARED), r"y\[0\] to y\[1\]"),
        (lambda: design(doses=jirt.Doses(pd.DataFrame({"id": [1, 1], "day": [0, 1]}), amount=1)), "their times"),
        (lambda: design(doses=jirt.Doses(amount="mg")), "no such covariate"),
        (lambda: design(doses=jirt.Doses(amount=-1)), "above 0"),
        (lambda: design(doses=jirt.Doses(amount=1, count=3)), "time between doses"),
        (lambda: design(doses=jirt.Doses(amount=1, every=3)), "count="),
        (lambda: design(doses=jirt.Doses(amount=1, compartment=0)), "counted from 1"),
        (lambda: design(doses=jirt.Doses(pd.DataFrame({"id": ["x"]}), amount=1)), "Spell them alike"),
        (lambda: amounts(design(doses=jirt.Doses(amount=1, compartment=2))), "compartment 2"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(jirt.JirtError, match=message):
        make()


def test_a_saved_ode_needs_its_functions_and_scores_alike(tmp_path):
    def rates(t, y, p, x):
        return -p.k * y

    def model(rates):
        latent = jirt.ODE(rates, lambda p, x: 0.0, lambda t, y, p, x: p.base + y, base=jirt.Random(), k=jirt.Shared())
        return jirt.Model(latent=latent, fixed={"k.mean": 0.3, "a": 1, "b[q1]": 0, "b[q2]": 1})

    design = pd.DataFrame({"id": np.arange(80) // 2, "time": [1, 4] * 40})
    design = jirt.read(design, id="id", time="time", items=[], doses=jirt.Doses(amount=2))
    data = jirt.simulate(model(rates), {"base.mean": 0, "base.sd": 1}, design, seed=0)
    (fit := jirt.fit(model(rates), data)).save(path := tmp_path / "ode.jirt")
    np.testing.assert_allclose(jirt.load(path, fit.model).scores(data.to_frame()), fit.scores(), atol=1e-8)
    undosed = jirt.read(pd.DataFrame({"id": [1], "time": [1]}), id="id", time="time", items=[])
    assert jirt.sample_prior(fit.model, data, draws=2).simulate(1, undosed)[0].doses()["amount"].tolist() == [2]
    with pytest.raises(jirt.FileError, match="gives other values"):
        jirt.load(path, model(lambda t, y, p, x: -p.k * y**2))
