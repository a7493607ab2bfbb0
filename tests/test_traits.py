"""Several traits: their likelihood against brute force, identification, and what users get from a fit."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import chi2

import jirt
from benchmarks import oracle, workloads
from jirt.inference import information
from jirt.inference.axes import axes_at
from jirt.inference.uncertainty import bounds
from jirt.likelihood.accuracy import compared
from jirt.likelihood.marginal import marginal
from jirt.likelihood.rules import Grid, Quasi

PATTERNS = {
    "simple": {"x": "pqr", "y": "stu", "z": "vw"},
    "crossed": {"x": "pqrs", "y": "stuvw"},
    "bifactor": {"g": "pqrstuvw", "x": "pqr", "y": "stu"},
    "two tiers": {"x": "pqrsv", "y": "tuw", "z": "qrs"},
}


def by_group(count):
    return {f"d{k}": f"d{k}_*" for k in range(1, count + 1)}


class Study:
    """Three-category items, an effect of age on every trait, and a tenth of the answers missing."""

    def __init__(self, name):
        self.pattern, rng = PATTERNS[name], np.random.default_rng(0)
        self.model = jirt.Model(
            jirt.Graded(form="intercept"),
            jirt.Static(jirt.Random("age")),
            loadings={k: list(v) for k, v in self.pattern.items()},
        )
        self.wide = {"bifactor": "g", "two tiers": "xy"}.get(name, "".join(self.pattern))
        self.params = {f"a[{item},{trait}]": rng.uniform(1, 1.8) for trait, own in self.pattern.items() for item in own}
        self.params |= {
            f"intercept[{item},{k}|{k + 1}]": 1 - 2 * k + rng.normal(0, 0.3) for item in "pqrstuvw" for k in (0, 1)
        }
        self.params |= {f"{trait}.baseline.age": rng.normal(0, 0.3) for trait in self.pattern}
        self.params |= {_corr(a, b): rng.uniform(0.2, 0.6) for k, a in enumerate(self.wide) for b in self.wide[k + 1 :]}
        self.table = jirt.simulate(
            self.model, self.params, pd.DataFrame({"id": range(800), "age": rng.normal(size=800)}), seed=1
        ).to_frame()
        self.table[list("pqrstuvw")] = self.table[list("pqrstuvw")].mask(rng.random((800, 8)) < 0.1)
        self.fit = jirt.fit(self.model, jirt.read(self.table, id="id", items=list("pqrstuvw")))

    def brute_force(self, params, rows):
        """Each subject's log-likelihood, and the posterior means and SDs of the traits."""
        traits = list(self.pattern)
        z, log_weights = oracle.normal_grid(33, len(traits))
        lower = [[params.get(_corr(b, a), float(a == b)) for b in traits] for a in traits]
        for _, row in rows.iterrows():
            at = np.linalg.cholesky(lower) @ z + [[params[f"{trait}.baseline.age"] * row["age"]] for trait in traits]
            joint = log_weights.copy()
            for item, answer in row[list("pqrstuvw")].dropna().items():
                eta = [params.get(f"a[{item},{trait}]", 0) for trait in traits] @ at
                cuts = [-params[f"intercept[{item},{k}|{k + 1}]"] for k in (0, 1)]
                joint += np.log(oracle.category_probabilities(eta, 1, cuts)[int(answer)])
            weights = np.exp(joint - logsumexp(joint))
            yield logsumexp(joint), *np.ravel([at @ weights, np.sqrt(at**2 @ weights - (at @ weights) ** 2)], "F")


def _corr(one, other):
    return f"corr[{one}.baseline,{other}.baseline]"


@pytest.fixture(scope="module", params=PATTERNS)
def study(request):
    return Study(request.param)


def test_the_grid_matches_brute_force_and_recovers_the_truth(study):
    fit = study.fit
    exact = np.array(list(study.brute_force(fit.params, study.table[:30])))
    assert "shared grid" in fit.integration
    assert_allclose(fit._estimate.final.marginal.by_subject("loglik")[:30], exact[:, 0], atol=5e-4)
    assert list(fit.scores()) == ["id", *(f"{trait}{end}" for trait in study.pattern for end in ("", "_se"))]
    assert_allclose(fit.scores().iloc[:30, 1:], exact[:, 1:], atol=2e-3)
    summary = fit.summary().query("note != 'fixed'")
    assert set(summary.index) == set(study.params)
    assert ((summary["estimate"] - pd.Series(study.params)) / summary["se"]).abs().max(skipna=False) < 4
    assert chi2.sf(2 * (fit.loglik - jirt.loglik(fit.model, study.params, fit.data)), fit.n_parameters) > 1e-3


def test_the_grid_and_own_nodes_agree_on_gradients_and_scores(study):
    point = study.fit._estimate.point
    problem, free = point.objective.problem, point.objective.space.free
    x = point.x + free * np.random.default_rng(0).normal(0, 0.05, len(free))
    grid, own = (point.objective.at(x, rule) for rule in (point.marginal.rule, jirt.Quadrature(11)))
    assert grid.value == pytest.approx(own.value, abs=0.01)
    assert_allclose(grid.gradient, own.gradient, atol=0.05)
    spreads = [(one.jacobian.latent.T @ one.totals.latent_outer @ one.jacobian.latent) for one in (grid, own)]
    assert_allclose(*spreads, rtol=2e-3, atol=0.3)
    assert problem.structure.specifics == tuple(k for k, trait in enumerate(study.pattern) if trait not in study.wide)


def test_a_trait_that_falls_with_its_items_is_turned_round(study):
    last = list(study.pattern)[-1]
    init = {f"a[{item},{last}]": -1 for item in study.pattern[last]}
    assert_allclose(jirt.fit(study.model, study.fit.data, init=init).params, study.fit.params, atol=0.01)


@pytest.fixture(scope="module")
def two():
    data = jirt.read(workloads.domains(np.random.default_rng(1), 500, 10, 2))
    return jirt.fit(jirt.Model(loadings=by_group(2)), data)


def test_scales_and_calibrated_items(two):
    anchored = jirt.fit(jirt.Model(loadings=by_group(2), scale="anchor"), two.data)
    assert anchored.loglik == pytest.approx(two.loglik, abs=0.01)
    assert anchored.params["d2.baseline.sd"] == pytest.approx(two.params["a[d2_2,d2]"], abs=2e-3)
    moved = {**two.params, "d1.baseline.mean": 0.5, "d2.baseline.sd": 1.5}
    later = jirt.fit(
        jirt.Model(loadings=by_group(2), fixed=two.item_params), jirt.simulate(two.model, moved, 500, seed=1)
    )
    assert later.n_parameters == 5
    assert later.params[:4].tolist() == pytest.approx([0.5, 1, 0, 1.5], abs=0.16)


def test_one_trait_in_two_parts_has_a_correlation_of_one():
    table = workloads.survey(np.random.default_rng(3), 1000, 10)
    one = jirt.fit(jirt.Model(), jirt.read(table))
    split = jirt.fit(jirt.Model(loadings={"x": list(table)[::2], "y": list(table)[1::2]}), jirt.read(table))
    assert one.loglik - 0.01 < split.loglik < one.loglik + 2
    assert split.params["corr[x.baseline,y.baseline]"] > 0.97


def test_curves_run_along_each_trait(two):
    curves, p = two.icc(["d1_1", "d2_2"], kind="cumulative", traits=[0.7]), two.params
    first = curves.query("at_least == 2").set_index("item")
    assert first["along"].tolist() == ["d1", "d2"]
    assert first.loc["d2_2", "probability"] == pytest.approx(
        1 / (1 + np.exp(-p["a[d2_2,d2]"] * (0.7 - p["b[d2_2,1|2]"])))
    )
    total = two.information(along="d2", traits=[0.7])["information"].item()
    assert total == pytest.approx(two.information("d2_*", kind="item", traits=[0.7])["information"].sum())
    assert [ax.get_xlabel() for ax in two.tcc().plot().axes] == ["d1", "d2"]
    with pytest.raises(jirt.ModelError, match="The traits are d1, d2"):
        two.tcc(along="d3")


def test_the_posterior_agrees_with_the_fit(two):
    posterior = jirt.sample(two.model, two.data, chains=2, warmup=300, draws=1200)
    draws, estimates = (
        result.summary(form="intercept").loc[two.cov().index.str.replace("b[", "intercept[")]
        for result in (posterior, two)
    )
    assert ((draws["mean"] - estimates["estimate"]) / estimates["se"]).abs().max() < 0.45
    assert_allclose(draws["sd"], estimates["se"], rtol=0.13)
    assert_allclose(posterior.trait_draws()["d2"].mean(), two.scores()["d2"], atol=0.1)


def test_correlations_show_groups_and_a_reversed_item():
    table = workloads.domains(np.random.default_rng(1), 500, 8, 2)
    table["d1_3"] = 6 - table["d1_3"]
    correlations = jirt.read(table).correlations()
    assert_allclose(correlations, table.corr("spearman"), atol=1e-12)
    order = [label.get_text()[:2] for label in correlations.plot().axes[0].get_yticklabels()]
    assert order in (sorted(order), sorted(order, reverse=True))
    gappy = table.mask(np.random.default_rng(0).random(table.shape) < 0.3).assign(same=1)
    assert_allclose(jirt.read(gappy).correlations(), gappy.rank().corr(), atol=1e-12)


@pytest.fixture(scope="module")
def trial():
    design = pd.DataFrame({"id": np.repeat(range(300), 4), "time": np.tile([0.0, 1, 2, 3], 300)})
    latent = {"x": jirt.Linear(slope=jirt.Shared("arm")), "y": jirt.Linear(correlated=True)}
    model = jirt.Model(
        {"p": jirt.Continuous(), "*": jirt.Binomial(6)}, latent, loadings={"x": list("pqr"), "y": list("rst")}
    )
    params = {
        "a": 0.8,
        "sd[p]": 0.7,
        "x.slope.mean": 0.2,
        "x.slope.arm[on]": -0.15,
        "y.slope.mean": -0.1,
        "y.slope.sd": 0.3,
    }
    params |= {"corr": 0.3} | {f"intercept[{item}]": 0.2 for item in "pqrst"}
    data = jirt.simulate(model, params, design.assign(arm=np.where(design["id"] % 2, "on", "off")), seed=1)
    return params, jirt.fit(model, data)


def test_a_course_for_each_trait_is_recovered(trial):
    params, fit = trial
    summary = fit.summary().query("note != 'fixed'")
    truth = [params.get(label, params.get(label.partition("[")[0])) for label in summary.index]
    assert summary.index.str.startswith("corr").sum() == 3
    assert ((summary["estimate"] - truth) / summary["se"]).abs().max() < 3.2
    assert np.corrcoef(fit.scores()["y"], fit.data.true_traits["y"])[0, 1] > 0.9


def test_one_course_may_return_every_trait(trial):
    def both(t, p, x):
        return jnp.stack([p.x0 + p.x1 * t, p.y0 + p.y1 * t])

    fit, random = trial[1], jirt.Random()
    course = jirt.Trajectory(both, x1=jirt.Shared("arm"), x0=random, y0=random, y1=random, correlated=True)
    joint = jirt.fit(jirt.Model(fit.model.items, course, loadings=fit.model.loadings), fit.data)
    assert joint.loglik == pytest.approx(fit.loglik, abs=0.01)
    assert joint.params["x1.arm[on]"] == pytest.approx(fit.params["x.slope.arm[on]"], abs=1e-3)


@pytest.fixture(scope="module")
def five():
    """Five effects, whose exact integral a bifactor grid gives."""
    return jirt.fit(
        jirt.Model(loadings={"g": "*"} | by_group(4)), jirt.read(workloads.bifactor(np.random.default_rng(2), 500, 20))
    )


def test_quasi_monte_carlo_reaches_the_exact_fit_within_its_stated_error(five, monkeypatch):
    monkeypatch.setattr("jirt.likelihood.ladder._MOST_CELLS", 0)
    fit = jirt.fit(five.model, five.data)
    assert "quasi-Monte Carlo" in fit.integration
    assert abs(fit.loglik - five.loglik) < 1.5 * fit._estimate.final.error < 0.17
    free = five.summary().query("note == ''")
    assert ((fit.params - free["estimate"]) / free["se"]).abs().max() < 0.05
    assert_allclose(fit.scores(), five.scores(), atol=0.03)


def test_quasi_monte_carlo_has_an_exact_gradient_and_good_standard_errors(five):
    point, quiet = five._estimate.point, lambda *_: None
    problem, rule = point.objective.problem, Quasi(128)
    step = 1e-5 * point.objective.space.free * np.random.default_rng(0).normal(size=len(point.x))
    up, middle, down = (point.objective.at(point.x + k * step, rule) for k in (1, 0, -1))
    assert (up.value - down.value) / 2 == pytest.approx(middle.gradient @ step, rel=1e-4)
    axes = axes_at(point, bounds(point).kept)
    frames = marginal(problem.in_blocks_of(64), point.marginal.values, Quasi(512))
    louis, exact = information.by_louis(point, frames, axes, quiet), information.by_differences(point, axes, quiet)
    assert_allclose(*(np.sqrt(np.linalg.inv(one.information).diagonal()) for one in (louis, exact)), rtol=0.025)


@pytest.mark.parametrize("nodes", [10, 12, 14])
def test_a_coarse_grid_shows_its_error(two, nodes):
    problem, values = two._problem, two._estimate.point.marginal.values
    coarse, check = (marginal(problem, values, Grid(nodes, 6.0, moved)) for moved in (False, True))
    assert abs(coarse.loglik - two.loglik) < 2 * compared(problem, coarse, check).error < 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loadings": {"x": "*", "y": "*"}}, "rotated into each other.*loadings=2"),
        ({"loadings": {"x": "q1", "y": [f"q{j}" for j in range(2, 7)]}}, '"x" has only q1.*three items'),
        ({"loadings": {"g": "*", "x": ["q1", "q2"]}}, r'a\[q1,x\], a\[q2,x\].*"x" has only q1, q2'),
        ({"loadings": {"x": ["q1", "q2"], "y": ["q3", "q4", "q5", "q6"]}, "fixed": {"corr": 0}}, '"x" has only'),
        ({"loadings": {"x": ["q1", "q2", "q3"], "y": ["q4", "q5"]}}, "no trait for q6"),
        ({"loadings": {"x": "*", "y": "mood*"}}, 'Nothing matches "mood.".*loadings of "y"'),
        ({"loadings": 4}, "6 items are too few to explore 4"),
        ({"loadings": 2, "fixed": {"corr": 0}}, "rotation.*would move"),
        ({"loadings": 2, "latent": jirt.Linear()}, "explored only under one jirt.Static"),
        ({"loadings": ["q1", "q2"]}, "must map each trait's name"),
        ({"loadings": {"x": "*"}, "latent": {"y": jirt.Static()}}, "same keys"),
        ({"latent": jirt.Trajectory(lambda t, p, x: jnp.stack([p.u, p.u]), u=jirt.Random())}, "returns 2 traits"),
    ],
)
def test_what_cannot_be_identified_is_refused_with_the_reason(options, message):
    data = jirt.read(workloads.survey(np.random.default_rng(1), 200, 6))
    with pytest.raises(jirt.JirtError, match=message):
        jirt.fit(jirt.Model(**options), data)


def test_traits_that_share_a_parameter_are_tried_both_ways():
    def course(t, p, x):
        return jnp.stack([p.m + p.rate * t, p.d + p.rate * t + jnp.where(x.arm == 1, p.effect * t, 0)])

    latent = jirt.Trajectory(course, m=jirt.Random(), d=jirt.Random(), rate=jirt.Shared(), effect=jirt.Shared())
    model = jirt.Model(jirt.Binomial(4), latent, loadings={"m": "M*", "d": "D*"})
    params = {"rate.mean": 0.4, "effect.mean": -0.1, "d.sd": 1, "corr": 0.3, "a[D1,d]": -1, "a[D2,d]": -1, "a": 1}
    params |= {f"intercept[{item}]": 0 for item in ("M1", "M2", "D1", "D2")}
    ids = np.repeat(range(150), 4)
    data = jirt.simulate(model, params, pd.DataFrame({"id": ids, "time": [0, 1, 2, 3] * 150, "arm": ids % 2}), seed=1)
    assert jirt.fit(model, data).loglik > jirt.loglik(model, params, data)


def test_covariates_identify_some_models_and_confound_others():
    table = workloads.domains(np.random.default_rng(1), 400, 8, 2)
    data = jirt.read(table.assign(x=table.iloc[:, 4:].sum(axis=1)), items=list(table)[:4])
    latent = jirt.Static(jirt.Random("x"))
    assert jirt.fit(jirt.Model(latent=latent, loadings=by_group(2), fixed={"corr": 0}), data).converged
    with pytest.raises(jirt.ModelError, match=r"cannot tell g.baseline.x, d1.baseline.x, d2.baseline.x apart"):
        jirt.fit(jirt.Model(jirt.Rasch(), latent, loadings={"g": "*"} | by_group(2)), data)
    with pytest.raises(jirt.ModelError, match="not identified"):
        jirt.fit(jirt.Model(jirt.Continuous(), latent), jirt.read(data.to_frame(), items="d1_1"))


def test_a_trait_that_is_asked_about_once_has_no_slope(trial):
    table = trial[1].data.to_frame()
    table.loc[table["time"] > 0, ["s", "t"]] = pd.NA
    model = jirt.Model(jirt.Binomial(6), jirt.Linear(), loadings={"x": ["q", "r"], "y": ["s", "t"]})
    with pytest.raises(jirt.ModelError, match=r"does not depend on y.slope.mean"):
        jirt.fit(model, jirt.read(table, id="id", time="time", items=list("qrst")))
