"""Asymptotes, forms and curves, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

import jirt

TRAITS = np.linspace(-3, 3, 7)
BANK = {
    "a": [1.2, 2.0, 0.8, 1.5, 2.5, 1.8],
    "b": [-1, 0, 0.5, 1, -0.5, 0.3],
    "c": [0.2, 0.1, 0, 0.25, 0.15, 0.1],
    "d": [0.9, 1, 0.95, 0.85, 0.9, 0.97],
}


def bank(kinds):
    params = {f"{kind}[q{j}]": value for kind in kinds for j, value in enumerate(BANK[kind])}
    a, b, c, d = (np.array(BANK[kind] if kind in kinds else [1] * 6)[:, None] for kind in "abcd")
    return params, lambda traits, link=expit: c + (d - c) * link(a * (traits - b))


@pytest.mark.parametrize(
    ("family", "link"), [(jirt.ThreePL(), expit), (jirt.FourPL(), expit), (jirt.FourPL("probit"), ndtr)]
)
def test_asymptotes_against_brute_force(family, link):
    (params, curve), model = bank("ab" + family.asymptotes), jirt.Model(family)
    data = jirt.simulate(model, params, 4000, seed=1)
    answers, traits = data.codes.T.astype(float), np.linspace(-8, 8, 801)
    right, weights = curve(traits, link).clip(1e-300, 1 - 1e-16), np.exp(-(traits**2) / 2) * 0.02 / np.sqrt(2 * np.pi)
    exact = np.log(np.exp(answers @ np.log(right) + (1 - answers) @ np.log1p(-right)) @ weights).sum()
    assert jirt.loglik(model, params, data) == pytest.approx(exact, abs=0.01)
    assert jirt.loglik(model, params, data, method=jirt.Quadrature(61)) == pytest.approx(exact, abs=0.05)
    assert_allclose(answers.mean(0), right @ weights, atol=0.025)
    fit = jirt.fit(model, data)
    assert fit.converged
    assert 0 < 2 * (fit.loglik - exact) < 2 * fit.n_parameters


def test_asymptotes_refuse_what_they_cannot_model(tutorial, lsat):
    with pytest.raises(jirt.DataError, match=r'"score1" has 4 categories.*Graded'):
        jirt.fit(jirt.Model(jirt.ThreePL()), tutorial)
    for fixed, message in [({"c": 1.5}, "between 0 and 1"), ({"c[q1]": 0.6, "d[q1]": 0.5}, "c must be below d")]:
        with pytest.raises(jirt.ModelError, match=message):
            jirt.fit(jirt.Model(jirt.FourPL(), fixed=fixed), lsat)


def test_no_guessing_is_the_two_parameter_model(lsat, lsat_fit):
    fit = jirt.fit(jirt.Model(jirt.ThreePL(), fixed={"c": 0}), lsat)
    pd.testing.assert_frame_equal(fit.summary().loc[lsat_fit.params.index], lsat_fit.summary(), atol=2e-3)


@pytest.mark.parametrize("fixed", [None, {"b[q2]": -1, "baseline.mean": 0, "baseline.sd": 1}])
def test_the_other_form_is_reported_as_if_fitted(lsat, fixed):
    fit = jirt.fit(jirt.Model(fixed=fixed), lsat)
    converted = fit.summary(form="intercept")
    derived = fit.derive(lambda p: -p["a[q2]"] * p["b[q2]"])
    assert_allclose(derived.iloc[0], converted.loc["intercept[q2]"].iloc[:4].astype(float), rtol=1e-5)
    if fixed is None:
        pd.testing.assert_frame_equal(
            converted, jirt.fit(jirt.Model(jirt.Graded(form="intercept")), lsat).summary(), atol=2e-3
        )


def test_curves_of_three_parameter_items():
    (params, curve), model = bank("abc"), jirt.Model(jirt.ThreePL())
    fit = jirt.fit(jirt.Model(jirt.ThreePL(), priors="weak"), jirt.simulate(model, params, 500, seed=1))
    right, a, c = curve(TRAITS), np.array(BANK["a"])[:, None], np.array(BANK["c"])[:, None]
    information, options = (
        a**2 * (1 - right) / right * ((right - c) / (1 - c)) ** 2,
        {"traits": TRAITS, "truth": params},
    )
    assert_allclose(fit.icc(**options).query("category == 1")["truth"], right.ravel())
    assert_allclose(fit.tcc(["q0", "q3"], **options)["truth"], right[[0, 3]].sum(0))
    assert_allclose(fit.information(kind="item", **options)["truth"], information.ravel())
    assert_allclose(fit.information(**options)["truth"], information.sum(0))
    sem = fit.information(kind="sem", **options)
    assert_allclose(sem["truth"], information.sum(0) ** -0.5)
    assert sem["sem"].between(sem["lower"], sem["upper"]).all()


def test_graded_curves_on_the_anchored_scale_with_their_bands(tutorial):
    fit = jirt.fit(
        jirt.Model({"score2": jirt.Graded(form="intercept"), "*": jirt.Graded()}, jirt.Linear(), scale="anchor"),
        tutorial,
    )
    p = fit.params
    above = expit(p.filter(like="intercept[").to_numpy()[:, None] + p["a[score2]"] * TRAITS)
    shares = -np.diff(np.vstack([np.ones(7), above, np.zeros(7)]), axis=0)
    assert_allclose(fit.icc("score2", kind="cumulative", traits=TRAITS)["probability"], above.ravel())
    assert_allclose(fit.icc("score2", traits=TRAITS)["probability"], shares.ravel())
    assert_allclose(fit.tcc("score2", traits=TRAITS)["score"], [1, 2, 3, 4] @ shares)
    slopes = -np.diff(np.vstack([np.zeros(7), p["a[score2]"] * above * (1 - above), np.zeros(7)]), axis=0)
    assert_allclose(fit.information("score2", traits=TRAITS)["information"], (slopes**2 / shares).sum(0))
    band = fit.icc("score2", kind="cumulative", traits=2).iloc[1]
    wald = fit.derive(lambda p: p["intercept[score2,2|3]"] + 2 * p["a[score2]"]).iloc[0]
    assert_allclose([band["lower"], band["upper"]], expit(wald[["lower", "upper"]]), atol=0.01)


def test_plots_show_the_table_and_keep_text_as_text():
    fit = jirt.fit(jirt.Model(), jirt.read(jirt.datasets.lsat7().rename(columns={"q1": r"$\no$"})))
    curves = fit.icc()
    figure = curves.query("item != 'q5'").plot()
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == [r"$\no$", "q2", "q3", "q4"]
    assert_allclose(figure.axes[1].lines[0].get_ydata(), curves.query("item == 'q2' and category == 1")["probability"])
    own, ax = pyplot.subplots()
    assert fit.tcc().plot(ax) is own
    pyplot.close("all")


@pytest.mark.parametrize("family", [jirt.ThreePL(), jirt.FourPL()])
def test_asymptotes_with_fixed_cut_offs(family):
    params = bank("ab" + family.asymptotes)[0]
    data = jirt.simulate(jirt.Model(family), params | {"baseline.mean": 0.5, "baseline.sd": 1.2}, 2000, seed=1)
    summary = jirt.fit(jirt.Model(family, fixed=params), data).summary()[:2]
    assert (abs(summary["estimate"] - [0.5, 1.2]) < 3 * summary["se"]).all()
    assert jirt.fit(jirt.Model(family, scale="anchor", priors="weak"), data).converged


def test_the_legend_of_a_reversed_item():
    fit = jirt.fit(jirt.Model(), jirt.read(jirt.datasets.lsat7(), reverse="q2"))
    figure = fit.icc(["q1", "q2"], kind="cumulative").plot()
    assert [ax.get_legend().get_texts()[0].get_text() for ax in figure.axes] == ["≥ 1", "≤ 0"]
    pyplot.close("all")
