"""Scores against brute force, and a subject's independence of the batch."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import jirt

Z = np.linspace(-9, 9, 361)


def probabilities(params, item, traits):
    """[category, ...] of a graded item, from its labels."""
    cuts = params.filter(regex=rf"^b\[{item}[,\]]").to_numpy()
    above = special.expit(params[f"a[{item}]"] * np.add.outer(-cuts, traits))
    return -np.diff(above, axis=0, prepend=1, append=0)


def log_likelihood(params, row, traits):
    answers = row.filter(like="score").dropna()
    return sum(np.log(probabilities(params, item, traits)[int(y) - 1] + 1e-300) for item, y in answers.items())


def course(params, z1, z2, time):
    return (
        params["baseline.mean"] + params["baseline.sd"] * z1 + (params["slope.mean"] + params["slope.sd"] * z2) * time
    )


@pytest.fixture(scope="module")
def fit(tutorial):
    return jirt.fit(jirt.Model(latent=jirt.Linear()), tutorial)


@pytest.fixture(scope="module")
def few(tutorial_table):
    return tutorial_table.query("id <= 3").sample(frac=1, random_state=0)


def test_lsat7_scores_are_mirts(lsat_fit):
    patterns = np.array([[0, 0, 0, 0, 0], [1, 0, 1, 0, 1], [1, 1, 1, 1, 1]])
    assert_allclose(lsat_fit.scores(patterns, "wle")["trait"], [-4.137, -0.762, 1.088], atol=6e-4)
    assert_allclose(lsat_fit.scores(patterns).T, [[-1.870, -0.303, 0.727], [0.693, 0.700, 0.801]], atol=6e-4)


@pytest.mark.parametrize("history", ["all", "past", "visit"])
def test_means_and_modes_given_each_history(fit, few, history):
    eap, modes, params = fit.scores(few, history=history), fit.scores(few, "map", history), fit.params
    assert eap.index.equals(few.index)
    for label, row in few.iterrows():
        own = few[few["id"] == row["id"]]
        own = own[{"all": own["time"] >= 0, "past": own["time"] <= row["time"], "visit": own.index == label}[history]]

        def density(z1, z2, own=own):
            visits = (log_likelihood(params, one, course(params, z1, z2, one["time"])) for _, one in own.iterrows())
            return sum(visits) - (z1**2 + z2**2) / 2

        weights, traits = (
            special.softmax(density(Z[::3, None], Z[::3])),
            course(params, Z[::3, None], Z[::3], row["time"]),
        )
        mean = (weights * traits).sum()
        assert_allclose(
            eap.loc[label, ["trait", "se"]], [mean, np.sqrt((weights * (traits - mean) ** 2).sum())], atol=2e-3
        )
        if row["id"] == 1:
            mode = optimize.minimize(lambda z: -density(*z), [0, 0], options={"gtol": 1e-6}).x
            step = 1e-3 * np.eye(2)
            bend = [
                [sum(s * t * density(*(mode + s * i + t * j)) for s in (1, -1) for t in (1, -1)) / 4e-6 for j in step]
                for i in step
            ]
            slopes = np.array([params["baseline.sd"], params["slope.sd"] * row["time"]])
            expected = [course(params, *mode, row["time"]), np.sqrt(-slopes @ np.linalg.solve(bend, slopes))]
            assert_allclose(modes.loc[label, ["trait", "se"]], expected, atol=1e-4)


def test_warms_equation_for_graded_items(fit, few):
    scores, params = fit.scores(few, "wle"), fit.params

    def equation(trait, row):
        near = trait + 1e-4 * np.arange(-1, 2)
        p = np.vstack([probabilities(params, item, near) for item in ("score1", "score2")])
        first, second = (p[:, 2] - p[:, 0]) / 2e-4, np.diff(p, 2)[:, 0] / 1e-8
        information, logs = (first**2 / p[:, 1]).sum(), log_likelihood(params, row, near)
        return (logs[2] - logs[0]) / 2e-4 + (first * second / p[:, 1]).sum() / 2 / information, information

    for label, row in few.iterrows():
        root = optimize.brentq(lambda trait, row=row: equation(trait, row)[0], -8, 8)
        assert_allclose(scores.loc[label, ["trait", "se"]], [root, equation(root, row)[1] ** -0.5], atol=1e-4)


@pytest.mark.parametrize("method", ["eap", "map", "wle"])
def test_a_subject_scores_alike_alone_and_in_any_batch(fit, tutorial_table, method):
    whole, extreme = fit.scores(method=method), tutorial_table.query("id == 9").assign(score1=4, score2=4)
    for subject in (1, 77, 300):
        own = tutorial_table[tutorial_table["id"] == subject]
        for batch in (own, pd.concat([extreme, own])):
            assert_allclose(fit.scores(batch, method).loc[own.index], whole.loc[own.index], atol=1e-8)


def test_thousands_of_answers_and_extreme_patterns():
    rng = np.random.default_rng(0)
    b = rng.normal(size=5000)
    params = {"a": 1.5, "baseline.mean": 0, "baseline.sd": 1} | {f"b[q{j}]": one for j, one in enumerate(b)}
    answers = (rng.random((4, 5000)) < special.expit(1.5 * (0.7 - b))).astype(float)
    answers[1], answers[2], answers[3, 10:] = 0, 1, np.nan
    table = pd.DataFrame(answers).add_prefix("q")
    fit = jirt.fit(jirt.Model(fixed=params), jirt.read(table.iloc[[3, 3]].reset_index(drop=True), levels=[0, 1]))
    traits = np.linspace(-12, 12, 2401)
    signed = (2 * answers[..., None] - 1) * 1.5 * (traits - b[:, None])
    weights = special.softmax(np.nansum(special.log_expit(signed), 1) - traits**2 / 2, 1)
    assert_allclose(fit.scores(table)["trait"], weights @ traits, atol=1e-3)
    for method in ("map", "wle"):
        scores = fit.scores(table, method)
        assert np.isfinite(scores).all(axis=None)
        assert scores["trait"][1] < -5 < 0.6 < scores["trait"][0] < 0.8 < 5 < scores["trait"][2]


def test_plausible_values_follow_a_skewed_posterior(lsat_fit):
    drawn = lsat_fit.plausible_values(np.ones((1000, 5)), 20).to_numpy()
    density = np.exp(-(Z**2) / 2) * np.prod([probabilities(lsat_fit.params, f"q{j}", Z)[1] for j in range(1, 6)], 0)
    expected = (density.cumsum() - density / 2) / density.sum()
    assert np.abs((drawn.reshape(-1, 1) < Z).mean(0) - expected).max() < 0.012
    assert abs(np.corrcoef(drawn[:, :-1].ravel(), drawn[:, 1:].ravel())[0, 1]) < 0.03


def test_subjects_scored_one_by_one_get_different_errors(worded):
    drawn = [worded.plausible_values({"who": k, "q1": "right"}, 1)["trait_1"][0] for k in range(40)]
    assert np.std(drawn) > 0.6


def test_times_are_of_the_fits_kind(fit, few):
    assert fit.scores({"time": 45000, "score1": 2})["time"].tolist() == [45000]
    with pytest.raises(jirt.DataError, match="durations"):
        fit.scores(few.assign(time=pd.to_timedelta(few["time"], "W")))
    with pytest.raises(jirt.DataError, match='time column, "time"'):
        fit.scores(few.drop(columns="time"))


def test_plausible_values_and_modes_with_variation_between_visits():
    """Normal measurements make the posterior normal, so all three ways must agree."""
    params = {"a": 1, "intercept[x]": 0, "intercept[y]": 0, "sd": 0.7, "baseline.mean": 0, "baseline.sd": 1}
    model = jirt.Model(jirt.Continuous(), jirt.Static(occasion=True), fixed=params | {"occasion.sd": 0.6})
    design = pd.DataFrame({"id": np.arange(400) // 4, "time": np.arange(400) % 4})
    fit = jirt.fit(model, jirt.simulate(model, {}, design, seed=0))
    scores = fit.scores()
    assert_allclose(fit.scores(method="map"), scores, atol=1e-5)
    errors = (fit.plausible_values(draws=20).iloc[:, 2:].to_numpy().T - scores["trait"].values) / scores["se"].values
    assert_allclose([errors.mean(), errors.std()], [0, 1], atol=0.04)


def test_sum_scores_against_every_pattern(fit):
    joint = np.zeros((7, len(Z)))
    first, second = (probabilities(fit.params, item, 0.5 + 2 * Z) for item in ("score1", "score2"))
    for one, other in itertools.product(range(4), repeat=2):
        joint[one + other] += first[one] * second[other] * np.exp(-(Z**2) / 2)
    posterior, table = joint / joint.sum(1, keepdims=True), fit.sum_scores(mean=0.5, sd=2)
    assert table["score"].tolist() == list(range(2, 9))
    expected = [
        0.5 + 2 * posterior @ Z,
        2 * np.sqrt(posterior @ Z**2 - (posterior @ Z) ** 2),
        joint.sum(1) / joint.sum(),
    ]
    assert_allclose(table[["trait", "se", "share"]].T, expected, atol=1e-6)


@pytest.fixture(scope="module")
def worded():
    table = jirt.datasets.lsat7().replace({0: "wrong", 1: "right"}).assign(who=range(1000), empty="skipped")
    return jirt.fit(jirt.Model(), jirt.read(table, id="who", levels=["wrong", "right"], missing="skipped"))


def test_a_new_table_is_read_with_the_saved_coding(worded, lsat_fit):
    new = {"WHO": "x", "q5": "Right", "Q1": "right", "q2": "skipped", "q3": "wrong", "empty": 1, "remark": "late"}
    scores = worded.scores(new)
    assert scores["who"].tolist() == ["x"]
    assert_allclose(scores[["trait", "se"]], lsat_fit.scores({"q1": 1, "q3": 0, "q5": 1}), atol=1e-6)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"q1": ["right", "half"]}, '"q1" has the value half in row 2'),
        ({"q1": [1]}, '"q1" has the value 1 in row 1'),
        ({"q1": ["right"], "q_2": ["right"]}, 'no item "q_2".*Did you mean "q2"'),
        ({"x": ["right"]}, "none of the fit's items"),
    ],
)
def test_what_the_fit_has_not_seen_is_refused(worded, new, message):
    with pytest.raises(jirt.DataError, match=message):
        worded.scores(pd.DataFrame(new))


def test_a_subject_without_answers(lsat_fit):
    assert_allclose(lsat_fit.scores({"q1": np.nan}), [[0, 1]], atol=1e-6)
    assert lsat_fit.scores({"q1": np.nan}, "wle").isna().all(axis=None)
