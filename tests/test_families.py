"""One contract for every family, and what is refused."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.optimize import minimize

import jirt
from benchmarks import workloads
from jirt.likelihood.expected import item_curves
from jirt.likelihood.marginal import marginal
from jirt.likelihood.rules import Grid
from jirt.model.given import Given
from jirt.model.problem import join
from jirt.numerics import links
from jirt.numerics.special import log_rising
from tests.families import CASES, ExtraZeros

ITEMS, TRAITS = "pqrstuvw", np.array([-2.0, 0.3, 1.8])


class Study:
    def __init__(self, name):
        self.case = case = CASES[name]
        self.model, self.params = jirt.Model(case.family), case.params(*ITEMS) | {"baseline.sd": 1}
        if name == "4pl":  # both asymptotes show only among items of different difficulty
            self.params |= {f"b[{item}]": b for item, b in zip(ITEMS, np.linspace(-0.8, 0.8, 8), strict=True)}
        self.data = jirt.simulate(self.model, self.params, 600 if name.startswith("custom") else 3000, seed=1)
        self.problem = join(self.model, self.data, Given(self.params, "params"))
        self.group = self.problem.structure.groups[0]
        self.own = self.problem.values_at(Given(case.params(*ITEMS) | {"baseline.sd": 1}, "params")).items[:1]
        self.answers = np.array([*case.answers, *case.atoms])
        width = np.diff(case.answers).mean() if case.is_density else 1
        self.widths = np.append(np.full(len(case.answers), width), np.ones(len(case.atoms)))

    def expected(self, traits):
        """[answer, trait], by SciPy."""
        return np.array([self.case.density(y, traits) for y in self.answers.tolist()])

    def log_probs(self, own, traits):
        coded = self.answers - self.answers[0] if self.group.categories else 1.0 * self.answers
        family, eta = self.group.family, own[:, :1, None] * traits[None, None]
        return family.log_probs(own[:, 1:], eta, jax.numpy.asarray(coded)[None, :, None])[0]


@pytest.fixture(scope="module", params=CASES)
def study(request):
    return Study(request.param)


def test_probabilities_match_scipy_and_add_up_to_one(study):
    with jax.enable_x64():
        probabilities = np.exp(jax.jit(study.log_probs)(study.own, TRAITS))
    assert_allclose(probabilities, study.expected(TRAITS), rtol=1e-7, atol=1e-15)
    assert_allclose(study.widths @ probabilities, 1, atol=1e-5)


def test_draws_follow_the_probabilities(study):
    count, family = 20_000, study.group.family
    drawn = family.draw(study.own[:, 1:], np.full((1, count), 0.3 * study.own[0, 0]), np.random.default_rng(0))[0]
    order = np.argsort(study.answers)
    masses = (study.widths * study.expected(TRAITS)[:, 1])[order]
    is_cell = study.case.is_density & ~np.isin(study.answers, study.case.atoms)
    ends = (study.answers + np.where(is_cell, study.widths / 2 - 1e-9, 1e-9))[order]
    below = np.searchsorted(np.sort(drawn + study.answers[0] * bool(study.group.categories)), ends) / count
    assert np.abs(below - masses.cumsum()).max() < 1.63 / np.sqrt(count)  # Kolmogorov's 1% point


def test_scores_average_zero_and_give_the_information(study):
    with jax.enable_x64():
        by_own, by_trait = jax.jit(jax.jacfwd(study.log_probs, (0, 1)))(study.own, TRAITS)
        curves = jax.jit(item_curves, static_argnums=0)(
            study.group, study.own, np.array([study.group.categories]), TRAITS[None]
        )
    masses = study.widths[:, None] * study.expected(TRAITS)
    scores = np.concatenate([np.asarray(by_own)[:, :, 0], np.asarray(by_trait).sum(2, keepdims=True)], axis=2)
    mean, square = (np.einsum("yt,yts->ts", masses, scores**power) for power in (1, 2))
    assert (np.abs(mean) <= 1e-4 * np.sqrt(square)).all()
    assert_allclose(np.asarray(curves.information)[0] * study.own[0, 0] ** 2, square[:, -1], rtol=2e-3)


def test_derivatives_are_finite_at_extreme_traits(study):
    reach = 30 if isinstance(study.case.family, jirt.CustomFamily) else 300

    def total(trait, own):
        return study.log_probs(own, trait[None]).sum()

    # The Laplace gradient needs the third derivative in the trait, and the second's in the parameters.
    third = jax.jacfwd(jax.jacfwd(jax.value_and_grad(total)), (0, 1))
    with jax.enable_x64():
        everything = jax.jit(jax.vmap(lambda t: (total(t, study.own), third(t, study.own))))
        results = everything(np.array([-reach, -8.0, 0, 8, reach]))
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(results))


def test_the_likelihood_matches_brute_force_and_the_truth_is_recovered(study):
    fit = jirt.fit(study.model, study.data)
    summary = fit.summary().loc[list(study.params)].assign(truth=study.params.values())
    # Beside an asymptote on its bound, an item's other standard errors take that as known.
    summary = summary.groupby(summary.index.str[-2]).filter(lambda item: "on a bound" not in set(item["note"]))
    summary = summary.query("note == ''")
    errors = (summary["estimate"] - summary["truth"]) / summary["se"]
    assert fit.converged
    assert len(errors) > fit.n_parameters / 3
    assert stats.chi2.sf(2 * (fit.loglik - jirt.loglik(study.model, study.params, study.data)), fit.n_parameters) > 1e-3
    assert errors.abs().max() < 3.8
    assert 0.45 < np.sqrt((errors**2).mean()) < 1.5

    truth, few = study.case.params(*ITEMS) | {"baseline.sd": 1}, study.data.subset(range(1, 21))
    z, answers = np.linspace(-7, 7, 701), few.to_frame()[list(ITEMS)].to_numpy().tolist()
    exact = sum(
        np.log(np.prod([study.case.density(y, z) for y in row], axis=0) @ stats.norm.pdf(z) * 0.02) for row in answers
    )
    problem, values = study.problem, study.problem.values_at(Given(truth, "params"))
    for rule in (Grid(96, 6.0), jirt.Quadrature(41)):
        assert marginal(problem, values, rule).by_subject("loglik")[:20].sum() == pytest.approx(exact, abs=2e-3)

    curve = fit.icc("p", kind="mean", traits=TRAITS, truth=truth)
    assert_allclose(curve["truth"], (study.answers * study.widths) @ study.expected(TRAITS), rtol=1e-3)
    assert np.corrcoef(fit.scores()["trait"], study.data.true_traits["trait"])[0, 1] > 0.7


def test_special_functions_match_scipy():
    x = np.array([-300, -38, -9, -2.5, -1e-3, 0, 0.7, 4, 12, 200.0])
    r, y = np.array([[1e-3], [0.7], [30], [1e9]]), np.array([[0.0, 1, 2, 17, 400]])
    with jax.enable_x64():
        assert_allclose(links.log_normal_cdf(x), special.log_ndtr(x), rtol=1e-12, atol=1e-15)
        near, far = special.log_ndtr(-np.abs(x) + 0.2), special.log_ndtr(-np.abs(x) - 0.2)
        assert_allclose(links.log_normal_mass(x - 0.2, x + 0.2), near + np.log(-np.expm1(far - near)), rtol=1e-11)
        value, slope = jax.jvp(lambda r: log_rising(r, y), (r,), (r,))
    steps = np.arange(400) * (np.arange(400) < y[..., None]) / r[..., None]
    assert_allclose(value, np.log1p(steps).sum(-1), atol=1e-10)
    assert_allclose(slope, -(steps / (1 + steps)).sum(-1), atol=1e-9)


@pytest.fixture(scope="module")
def mixture():
    """With items of one family that differ in their ranges, limits and numbers of categories."""
    names = ["graded", "partial credit", "nominal", "bounded integer", "binomial", "negative binomial", "censored"]
    families = {name: CASES[name].family for name in names}
    params = {label: value for name in names for label, value in CASES[name].params(name).items()}
    families |= {"short": jirt.BoundedInteger(1, 7), "few": jirt.Binomial(3), "pair": jirt.PartialCredit()}
    families |= {"three": jirt.Nominal(), "wider": jirt.Continuous(log=True, lower=4, upper=90)}
    params |= CASES["bounded integer"].params("short") | CASES["binomial"].params("few")
    params |= CASES["censored"].params("wider") | {"a[pair]": 1, "b[pair]": 0.5}
    params |= {"a[three]": -0.7, "intercept[three,x|z]": 0, "slope[three,x|y]": 0.8, "intercept[three,x|y]": 0.3}
    model = jirt.Model(families)
    return model, params, jirt.simulate(model, params, 400, seed=2)


def test_a_mixture_is_the_product_of_its_items(mixture):
    model, params, data = mixture
    z = np.linspace(-7, 7, 701)

    def short(y, t):
        lower, upper = special.ndtr((special.ndtri([[(y - 1) / 7], [y / 7]]) + 0.3 - t / 2) / 0.4)
        return upper - lower

    def wider(y, t):
        law = stats.lognorm(0.6, scale=np.exp(3 + 0.7 * t))
        return {4: law.cdf, 90: law.sf}.get(y, law.pdf)(y)

    densities = {name: CASES[name].density for name in data.items if name in CASES} | {
        "short": short,
        "few": lambda y, t: stats.binom.pmf(y, 3, special.expit(0.7 * t - 0.4)),
        "pair": lambda y, t: special.expit((2 * y - 1) * (t - 0.5)),
        "three": lambda y, t: special.softmax([0 * t, 0.3 + 0.8 * t, -0.7 * t], axis=0)["xyz".index(y)],
        "wider": wider,
    }
    table = data.to_frame()[:60].astype(object)
    table = table.mask((np.random.default_rng(0).random(table.shape) < 0.1) & (table.columns != "id"))
    exact = sum(
        np.log(np.prod([densities[name](y, z) for name, y in row.dropna().items()], axis=0) @ stats.norm.pdf(z) * 0.02)
        for _, row in table.set_index("id").iterrows()
    )
    few = jirt.read(table, id="id", levels={"three": list("xyz")})
    for method in ("auto", jirt.Quadrature(25)):
        assert jirt.loglik(model, params, few, method=method) == pytest.approx(exact, abs=1e-4)
    assert len(join(model, data).structure.groups) == 7


def test_a_mixture_is_fitted_and_sampled_alike(mixture):
    model, _, data = mixture
    fit, posterior = jirt.fit(model, data), jirt.sample(model, data, chains=2, warmup=300, draws=1000)
    estimates, draws = (result.summary(form="intercept")[2:] for result in (fit, posterior))
    assert ((draws["mean"] - estimates["estimate"]) / estimates["se"]).abs().max() < 0.75
    assert_allclose(draws["sd"], estimates["se"], rtol=0.2)
    assert_allclose(posterior.scores()["trait"], fit.scores()["trait"], atol=0.1)
    assert "bounded integer (1 to 7)" in " ".join(repr(fit).split())

    again = jirt.fit(jirt.Model(model.items, fixed=fit.item_params), posterior.simulate(1)[0])
    assert again.params[:2].tolist() == pytest.approx([0, 1], abs=0.25)
    prior = jirt.sample_prior(model, data, draws=4000).draws()
    assert prior["sd[short]"].median() == pytest.approx(2.5 * 0.6745, rel=0.08)
    assert (prior["a[pair]"] * prior["b[pair]"]).std() == pytest.approx(5, rel=0.08)


def test_units_of_a_measurement_change_only_its_own_parameters(mixture):
    table = mixture[2].to_frame()[["graded", "few", "pair"]].assign(mark=np.log(mixture[2].to_frame()["wider"]))
    model = jirt.Model({"mark": jirt.Continuous(), "*": jirt.Graded()})
    plain, large = (
        jirt.fit(model, jirt.read(table.assign(mark=unit * table["mark"] + 9 * (unit - 1)))) for unit in (1, 1e7)
    )
    assert large.loglik == pytest.approx(plain.loglik - 400 * np.log(1e7), abs=1e-4)
    assert_allclose(
        large.summary()["se"],
        plain.summary()["se"] * np.where(plain.params.index.str.contains("mark"), 1e7, 1),
        rtol=1e-3,
    )


def test_the_order_of_nominal_categories_does_not_matter():
    case = CASES["nominal"]
    table = jirt.simulate(jirt.Model(case.family), case.params(*ITEMS), 3000, seed=1).to_frame()
    rng = np.random.default_rng(0)
    orders = [{}, *({item: rng.permutation(4).tolist() for item in ITEMS} for _ in range(4))]
    logliks = [jirt.fit(jirt.Model(case.family), jirt.read(table, id="id", levels=order)).loglik for order in orders]
    assert np.ptp(logliks) < 0.01


def test_a_reversed_score_counts_down_from_its_top():
    case = CASES["binomial"]
    model = jirt.Model(case.family)
    table = jirt.simulate(model, case.params(*ITEMS), 3000, seed=1).to_frame()
    plain = jirt.fit(model, jirt.read(table, id="id"))
    turned = jirt.fit(model, jirt.read(table.assign(p=12 - table["p"]), id="id", reverse="p"))
    assert_allclose(turned.params, plain.params, atol=1e-6)


def test_counts_with_no_extra_spread_end_at_poisson():
    table = pd.DataFrame(
        np.random.default_rng(0).binomial(12, special.expit(np.linspace(-2, 0, 600))[:, None], (600, 4))
    )
    poisson, wider = (jirt.fit(jirt.Model(jirt.Count(overdispersed=it)), jirt.read(table)) for it in (False, True))
    assert wider.loglik == pytest.approx(poisson.loglik, abs=1e-3)
    assert "jirt.Count() would do" in " ".join(wider.notes)


@pytest.mark.parametrize(
    ("family", "answers", "message"),
    [
        (jirt.Count(), [0, 3, 2.5, 1], r"2.5 in row 3.*whole numbers from 0 up.*jirt.Continuous\(\)"),
        (jirt.Count(), [0, -1, 2, -1], r"-1 in 2 rows \(first: row 2\).*jirt.Graded\(\)"),
        (jirt.BoundedInteger(0, 70), [5, 70, 12, 71], r"71 in row 4.*jirt.BoundedInteger\(0, 71\)"),
        (jirt.Binomial(3), [0, 1, 4, 2], r"4 in row 3.*jirt.BoundedInteger\(0, 4\)"),
        (jirt.ThreePL(), [0, 2, 1, 1, 0], r"3 categories.*2 is in row 2.*jirt.Graded\(\)"),
        (jirt.Continuous(log=True), [1.5, 0, 2.5], r"0 in row 2.*above 0.*jirt.Continuous\(\).*lower="),
        (jirt.Graded(), [k / 7 for k in range(30)], r"30 different values.*row 1.*id=.*jirt.Continuous\(\)"),
        (jirt.Nominal(), list(range(130)) * 2, r"130 different values.*jirt.BoundedInteger\(0, 129\)"),
    ],
)
def test_an_answer_outside_the_support_is_refused_by_item_row_and_remedy(family, answers, message):
    table = pd.DataFrame({"bad": answers, "good": np.arange(len(answers)) % 2})
    with pytest.raises(jirt.DataError, match=f'Item "bad" has.* {message}'):
        jirt.fit(jirt.Model({"bad": family, "*": jirt.Graded()}), jirt.read(table))


def test_a_refusal_names_the_row_of_a_long_table():
    table = pd.DataFrame({"id": np.repeat(range(4), 2), "item": ["x", "y"] * 4, "answer": [0, 1, 1, 0, 2, 3, 1, 0.5]})
    data = jirt.read(table, id="id", item="item", response="answer").subset([1, 2, 3])
    with pytest.raises(jirt.DataError, match=r'"y" has the value 0.5 in row 8'):
        jirt.fit(jirt.Model(jirt.Count()), data)


@pytest.mark.parametrize(
    ("support", "log_prob", "message"),
    [
        (None, lambda self, p, eta, y: -y, "needs a support"),
        (jirt.Integers(0), lambda self, p, eta, y: y * eta - np.exp(eta), "jax.numpy"),
        (jirt.Reals(), lambda self, p, eta, y: -((y - eta) ** 2) / p.sd, "declared parameters"),
        (jirt.Reals(), lambda self, p, eta, y: -((y - eta) ** 2) / 2, "add up to 2.51"),
    ],
)
def test_a_faulty_custom_family_is_refused_at_once(support, log_prob, message):
    with pytest.raises(jirt.ModelError, match=message):
        jirt.Model(type("Mine", (jirt.CustomFamily,), {"support": support, "log_prob": log_prob})())


@pytest.mark.parametrize(
    ("noise", "seed"), [([0.01, 0.01, 0.5, 0.5], 3), ([0.03, 0.03, 0.5, 0.5], 3), ([0.05, 0.7, 0.7, 0.7], 2)]
)
def test_precise_measurements_reach_the_maximum_of_the_normal_likelihood(noise, seed):
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=200)
    table = pd.DataFrame({f"x{k}": trait + sd * rng.normal(size=200) for k, sd in enumerate(noise)})
    fit = jirt.fit(jirt.Model(jirt.Continuous()), jirt.read(table))
    slopes, _, sds = fit.item_params.to_numpy().reshape(4, 3).T

    def loss(x):
        return -stats.multivariate_normal.logpdf(
            table, table.mean(), np.outer(x[:4], x[:4]) + np.diag(x[4:] ** 2)
        ).sum()

    assert fit.loglik == pytest.approx(-minimize(loss, np.append(slopes, sds + 0.003)).fun, abs=0.01)
    summary = fit.summary()
    assert_allclose(summary.filter(like="intercept", axis=0)["se"], table.std(ddof=0) / np.sqrt(200), rtol=0.02)
    assert (summary.loc["sd[x0]", "note"] == "on a bound") == (seed == 2)


def test_a_reversed_score_is_reversed_for_one_subject_too():
    params = CASES["binomial"].params("p", "q") | {"baseline.mean": 0, "baseline.sd": 1}
    model, table = jirt.Model(jirt.Binomial(12), fixed=params), pd.DataFrame({"p": [9], "q": [1]})
    turned, plain = jirt.read(table, reverse="p"), jirt.read(table.assign(p=3))
    assert jirt.loglik(model, {}, turned) == pytest.approx(jirt.loglik(model, {}, plain))


def test_an_item_that_is_always_censored_is_left_out(lsat):
    data = jirt.read(lsat.to_frame().assign(low=np.linspace(0, 1, 1000)))
    fit = jirt.fit(jirt.Model({"low": jirt.Continuous(lower=5), "*": jirt.Graded()}), data)
    assert fit.notes == ["Left out 1 item that everyone answered alike: low."]


def test_any_fixed_slope_of_a_nominal_item_sets_the_unit():
    case = CASES["nominal"]
    data = jirt.simulate(jirt.Model(case.family), case.params(*ITEMS), 3000, seed=1)
    free, held = (jirt.fit(jirt.Model(case.family, fixed=fixed), data) for fixed in (None, {"slope[p,0|1]": 1}))
    assert held.loglik == pytest.approx(free.loglik, abs=1e-3)


def test_weak_priors_do_not_inflate_many_slopes():
    """With independent ones the trait's unit would follow their number, and not the subjects."""
    params = {"a": 3, "sd": 3} | {f"intercept[q{j}]": 0 for j in range(40)}
    data = jirt.simulate(jirt.Model(jirt.Continuous()), params, 50, seed=1)
    plain, weak = (jirt.fit(jirt.Model(jirt.Continuous(), priors=priors), data) for priors in (None, "weak"))
    assert weak.params.filter(like="a[").mean() == pytest.approx(plain.params.filter(like="a[").mean(), rel=0.02)
    slopes = (
        jirt.sample_prior(weak.model, data, draws=10_000).draws().filter(like="a[")
        / data.to_frame().iloc[:, 1:].std().to_numpy()
    )
    assert np.sqrt((slopes**2).mean(axis=1)).quantile([0.1, 0.9]).tolist() == pytest.approx([0.31, 4.1], rel=0.1)


def test_custom_families_are_copied_and_drawn_from_with_two_peaks():
    family = ExtraZeros()
    family.setting = 1
    model = jirt.Model(family)
    family.setting = 2
    assert model.items != jirt.Model(family).items
    counts = jirt.simulate(model, {"a": 0, "intercept[q]": 9, "zeros": 0.3}, 1000, seed=1).to_frame()["q"]
    assert (counts == 0).mean() == pytest.approx(0.3, abs=0.04)
    assert counts[counts > 0].std() == pytest.approx(np.exp(4.5), rel=0.1)


def test_a_separated_nominal_category_stops_at_the_bound():
    table = workloads.survey(np.random.default_rng(0), 200, 6)
    total = table.sum(axis=1).rank(method="first")
    table["choice"] = np.where(total > 170, 1, 2 * (np.arange(200) % 2))
    fit = jirt.fit(jirt.Model({"choice": jirt.Nominal(), "*": jirt.Graded()}), jirt.read(table))
    assert 19 < fit.params["slope[choice,0|1]"] < 21
    assert "On a bound: slope[choice,0|1]" in " ".join(fit.notes)
