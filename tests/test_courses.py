"""Presets, blocks of correlation, changing covariates, and variation from visit to visit."""

import numpy as np
import pytest
from numpyro.distributions import LogNormal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import jirt
from benchmarks import courses, oracle
from tests.studies import assert_recovered, differences, gradient

SHAPES = {
    "emax": ("emax", lambda t, v: t / (v["et50.mean"] + t)),
    "exponential": ("change", lambda t, v: 1 - np.exp(-v["rate.mean"] * t)),
    "weibull": ("change", lambda t, v: 1 - np.exp(-((t / v["scale.mean"]) ** v["shape.mean"]))),
    "power": ("slope", lambda t, v: (t / 20) ** v["power.mean"]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_preset_follows_its_formula_and_is_recovered(name):
    study, (size, shape) = courses.study(*courses.PRESETS[name], times=(-2, *courses.WEEKS[:-1])), SHAPES[name]
    data = study.simulate(1)
    true = data.true_traits.merge(data.true_effects)
    assert np.allclose(true["trait"], true["baseline"] + true[size] * shape(true["time"].clip(lower=0), study.truth))
    assert_recovered(jirt.fit(study.model, data), study.truth)


def test_the_unit_of_time_changes_only_the_labelled_values():
    study = courses.study(*courses.PRESETS["emax"])
    table = (data := study.simulate(2)).to_frame()
    hours = jirt.read(table.assign(time=168 * table["time"]), id="id", time="time", items="score*")
    one, other = (jirt.fit(study.model, each) for each in (data, hours))
    assert other.loglik == pytest.approx(one.loglik, abs=0.01)
    assert other.params["et50.mean"] == pytest.approx(168 * one.params["et50.mean"], rel=0.01)


def test_an_emax_course_that_never_bends_says_so():
    data = courses.rise_and_fall(200).simulate(1)
    with pytest.warns(jirt.ConvergenceWarning) as caught:
        fit = jirt.fit(jirt.Model(latent=courses.PRESETS["emax"][0]), data, method="laplace")
    assert not fit.converged
    assert any("et50.mean ran far" in str(warning.message) for warning in caught)


def test_a_preset_by_map_and_nuts():
    study = courses.study(*courses.PRESETS["emax"], subjects=80, count=4)
    data, model = study.simulate(3), jirt.Model(latent=study.model.latent, priors={"et50.mean": LogNormal(3, 0.1)})
    plain, pulled = (jirt.fit(each, data).params["et50.mean"] for each in (study.model, model))
    assert plain < pulled < np.exp(3)
    summary = jirt.sample(model, data, warmup=400, draws=700).summary()
    assert summary.loc["et50.mean", "mean"] == pytest.approx(pulled, abs=summary.loc["et50.mean", "sd"] / 2)


# With normal items on a course that is linear in its effects, all of a subject's answers are jointly normal.
NORMAL = {"intercept[x]": 1.0, "sd[x]": 0.6, "intercept[y]": -2.0, "sd[y]": 0.9, "intercept[w]": 0.0, "sd[w]": 0.7}
ONE = {"baseline.mean": 0.0, "baseline.sd": 1.0, "a[x]": 0.8, "a[y]": -1.2, "a[w]": 0.5} | NORMAL


def normal_table(subjects=24):
    rng, table = np.random.default_rng(0), courses.visits(subjects, (0, 1, 3, 4.5))
    table = table.assign(on=rng.integers(2, size=len(table)), **{name: rng.normal(size=len(table)) for name in "xyw"})
    table["x"] = table["x"].mask(rng.random(len(table)) < 0.2)
    return table[rng.random(len(table)) < 0.85].sample(frac=1, random_state=0)


def normal_subjects(table, v, slopes, moments):
    """Each subject's rows, log-likelihood, and posterior of the traits, which `moments` lists trait by trait."""
    for _, rows in table.groupby("id"):
        (mean, covariance), each = moments(rows), np.eye(len(rows))
        answers, loads = rows[list("xyw")].to_numpy().T.ravel(), np.kron(slopes, each)
        errors = answers - np.repeat([v[f"intercept[{name}]"] for name in "xyw"], len(rows)) - loads @ mean
        noise, seen = np.repeat([v[f"sd[{name}]"] ** 2 for name in "xyw"], len(rows)), np.isfinite(answers)
        loads, errors = loads[seen], errors[seen]
        total = loads @ covariance @ loads.T + np.diag(noise[seen])
        gain = covariance @ loads.T @ np.linalg.inv(total)
        spread = np.sqrt((covariance - gain @ loads @ covariance).diagonal())
        yield rows, multivariate_normal.logpdf(errors, cov=total), mean + gain @ errors, spread


def read_normal(table):
    return jirt.read(table, id="id", time="time", items=list("xyw"), reference={"arm": "placebo"})


def test_blocks_of_correlation_and_a_changing_covariate():
    table, v = normal_table(), ONE | {"slope.mean": 0.2, "slope.sd": 0.3, "on.mean": -0.5, "on.sd": 0.4}
    v["corr[slope,on]"] = 0.6

    def moments(rows):
        effects = np.column_stack([np.ones(len(rows)), 0.3 * rows["time"], 0.4 * rows["on"]])
        return 0.2 * rows["time"] - 0.5 * rows["on"], effects @ [[1, 0, 0], [0, 1, 0.6], [0, 0.6, 1]] @ effects.T

    model = jirt.Model(jirt.Continuous(), jirt.Linear(varying={"on": jirt.Random()}, correlated=["slope", "on"]))
    exact = sum(one[1] for one in normal_subjects(table, v, [[0.8], [-1.2], [0.5]], moments))
    assert jirt.loglik(model, v, read_normal(table)) == pytest.approx(exact, abs=1e-8)
    with pytest.raises(jirt.ModelError, match="no parameter here"):
        jirt.loglik(model, v | {"corr[baseline,slope]": 0.1}, read_normal(table))


@pytest.mark.parametrize("by", [None, "visit"])
def test_free_means_with_variation_between_visits(by):
    table, changes = normal_table(), {0: 0.0, 1: 0.4, 3: -0.3, 4.5: 1.1}
    names = {time: f"week {time}" if by else time for time in changes}
    v = ONE | {"occasion.sd": 0.5} | {f"change[{names[time]}].mean": changes[time] for time in (1, 3, 4.5)}
    v |= {f"change[{names[time]}].arm[active]": time / 10 for time in (1, 3, 4.5)}

    def moments(rows):
        return rows["time"].map(changes) + (rows["arm"] == "active") * rows["time"] / 10, 1 + 0.25 * np.eye(len(rows))

    exact = list(normal_subjects(table, v, [[0.8], [-1.2], [0.5]], moments))
    jittered = table["time"] + np.random.default_rng(0).uniform(0, 0.3, len(table)) * bool(by)
    data = read_normal(table.assign(visit=table["time"].map(names), time=jittered))
    model = jirt.Model(jirt.Continuous(), jirt.Visits(change=jirt.Shared("arm"), by=by), fixed=v)
    fit = jirt.fit(model, data)
    assert fit.loglik == pytest.approx(sum(one[1] for one in exact), abs=1e-8)
    for rows, _, mean, sd in exact:
        assert np.allclose(fit.scores().loc[rows.index, ["trait", "se"]], np.column_stack([mean, sd]))
    with pytest.raises(jirt.DataError, match="knows only" if by is None else "planned visits"):
        fit.scores(read_normal(table.assign(time=table["time"] + 9))) if by is None else jirt.fit(
            jirt.Model(jirt.Continuous(), jirt.Visits()), data
        )


@pytest.mark.parametrize("crossed", [False, True])
def test_two_traits_that_vary_between_visits(crossed):
    table, sds = normal_table(), np.array([0.5, 0.3 * crossed])
    slopes = [[0.8, 0], [-1.2, 0.7 * crossed], [0, 0.5]]
    v = {"a[x,f]": 0.8, "a[y,f]": -1.2, "a[w,g]": 0.5, "corr[f.baseline,g.baseline]": 0.4, "f.occasion.sd": 0.5}
    v |= NORMAL | ({"a[y,g]": 0.7, "g.occasion.sd": 0.3} if crossed else {})

    def moments(rows):
        between = np.kron([[1, 0.4], [0.4, 1]], np.ones((len(rows),) * 2))
        return np.zeros(2 * len(rows)), between + np.kron(np.diag(sds**2), np.eye(len(rows)))

    loadings = {"f": ["x", "y"], "g": ["y", "w"] if crossed else ["w"]}
    model = jirt.Model(jirt.Continuous(), jirt.Static(occasion=crossed or ["f"]), loadings=loadings)
    exact = sum(one[1] for one in normal_subjects(table, v, slopes, moments))
    for method in ("laplace", jirt.Quadrature(3)):
        assert jirt.loglik(model, v, read_normal(table), method=method) == pytest.approx(exact, abs=1e-8)


@pytest.fixture(scope="module")
def varying():
    latent = jirt.Emax(emax=jirt.Shared(), et50=jirt.Random(), occasion=True)
    truth = {"emax.mean": 2.0, "et50.mean": 3.0, "et50.sd": 0.7, "occasion.sd": 0.8}
    study = courses.study(latent, truth, subjects=12, count=2, times=(0, 2, 9))
    return study, study.simulate(0)


def test_variation_between_visits_against_brute_force(varying):
    (study, data), total = varying, 0.0
    (z, log_weights), ((e,), inner) = oracle.normal_grid(41, 2), oracle.normal_grid(41, 1)
    for _, rows in data.to_frame().groupby("id"):
        joint = log_weights
        for row in rows.to_dict("records"):
            trait, visit = (z[0] + 2 * row["time"] / (3 * np.exp(0.7 * z[1]) + row["time"]))[:, None] + 0.8 * e, inner
            for item in data.items:
                cuts = [study.truth[f"b[{item},{k}|{k + 1}]"] for k in (1, 2, 3)]
                visit = visit + np.log(
                    oracle.category_probabilities(trait, study.truth[f"a[{item}]"], cuts)[row[item] - 1]
                )
            joint = joint + logsumexp(visit, axis=1)
        total += logsumexp(joint)
    assert jirt.loglik(study.model, study.truth, data, method=jirt.Quadrature(15)) == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("nodes", [1, 3])
def test_its_gradient_is_exact(varying, nodes):
    (study, data), rule = varying, jirt.Quadrature(nodes)
    names = ["emax.mean", "et50.mean", "et50.sd", "occasion.sd", "a[score1]", "b[score2,2|3]"]
    expected = differences(lambda v: jirt.loglik(study.model, v, data, method=rule), study.truth, names)
    assert np.allclose(gradient(study.model, study.truth, data, rule)[names], expected, atol=1e-6)


def test_scores_are_honest_only_with_variation_between_visits():
    study = courses.study(*courses.PRESETS["occasion"])
    data = study.simulate(2)
    fit, plain = (jirt.fit(model, data) for model in (study.model, jirt.Model(latent=jirt.Linear())))
    assert_recovered(fit, study.truth)
    right, wrong = (((s["trait"] - data.true_traits["trait"]) / s["se"]).std() for s in (fit.scores(), plain.scores()))
    assert 0.9 < right < 1.15 < 1.4 < wrong


def test_nuts_with_variation_between_visits():
    study = courses.study(*courses.PRESETS["occasion"], subjects=60, count=5, times=(0, 10, 20, 40))
    fixed = courses.items(5) | {"slope.sd": 0.015, "occasion.sd": 0.7}
    data, model = study.simulate(1), jirt.Model(latent=study.model.latent, fixed=fixed)
    fit, posterior = jirt.fit(model, data), jirt.sample(model, data, warmup=300, draws=500)
    assert (posterior.params - fit.params).abs().le(0.5 * fit.summary()["se"] + 1e-9).all()
    draws, scores = posterior.trait_draws(), posterior.scores()
    assert np.allclose(draws.mean(), scores["trait"], atol=0.08) and np.allclose(draws.std(), scores["se"], rtol=0.12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jirt.Emax(correlated=["baseline", "et50"]), '"et50", which is not declared'),
        (lambda: jirt.Emax(correlated=[["baseline", "emax"], ["emax", "baseline"]]), "cannot overlap"),
        (lambda: jirt.Emax(correlated="emax"), "two or more names"),
        (lambda: jirt.Emax(ec50=jirt.Shared()), 'no "ec50"'),
        (lambda: jirt.Linear(occasion=0.3), "occasion must be"),
        (lambda: jirt.Model(latent=jirt.Linear(occasion=["mood"])), "no trait"),
        (lambda: jirt.Visits(change=jirt.Random()), "must be jirt.Shared"),
        (
            lambda: jirt.fit(jirt.Model(latent=jirt.Static(occasion=True)), jirt.read(jirt.datasets.lsat7())),
            "two visits",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(jirt.ModelError, match=message):
        make()
