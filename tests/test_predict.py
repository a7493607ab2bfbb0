"""Predicted courses, against closed forms, brute force and fresh simulations."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jirt
from benchmarks import courses, oracle

STUDY = courses.study(*courses.PRESETS["occasion"], subjects=300, count=5, times=(0, 10, 20, 40))
ARMS = pd.DataFrame({"arm": ["active", "placebo", "active"], "time": [30, 30, 60]})


@pytest.fixture(scope="module")
def fit():
    return jirt.fit(STUDY.model, STUDY.simulate(1))


def slopes(v):
    return v["slope.mean"] + v["slope.arm[active]"] * (ARMS["arm"] == "active")


def mean_answer(v, item, trait):
    cuts = [v[f"b[{item},{k}|{k + 1}]"] for k in (1, 2, 3)]
    return np.tensordot([1, 2, 3, 4], oracle.category_probabilities(trait, v[f"a[{item}]"], cuts), 1)


def test_the_typical_course_matches_the_delta_method(fit):
    course, exact = fit.predict(ARMS), fit.derive(lambda v: slopes(v) * ARMS["time"])
    assert list(course) == ["arm", "time", "estimate", "lower", "upper"]
    assert np.allclose(course["estimate"], exact["estimate"])
    assert (
        0.4 * exact["se"].to_numpy()
        > np.abs(course[["lower", "upper"]].to_numpy() - exact[["lower", "upper"]].to_numpy()).T
    ).all()


def test_item_and_total_scores_match_brute_force(fit):
    v, ((z,), log_weights) = fit.params, oracle.normal_grid(201, 1)
    mean = (slopes(v) * ARMS["time"]).to_numpy()
    sd = np.sqrt(1 + (v["slope.sd"] * ARMS["time"].to_numpy()) ** 2 + v["occasion.sd"] ** 2)
    typical = fit.predict(ARMS, scale="item", items=["score4", "score2"])
    assert typical["item"].tolist() == ["score2"] * 3 + ["score4"] * 3
    assert np.allclose(
        typical["estimate"], np.ravel([mean_answer(v, item, mean) for item in ("score2", "score4")]), atol=1e-4
    )
    total = sum(mean_answer(v, item, mean[:, None] + sd[:, None] * z) @ np.exp(log_weights) for item in fit.data.items)
    assert np.allclose(fit.predict(ARMS, kind="population", scale="total")["estimate"], total, atol=0.02)
    by_arm = fit.predict([30], kind="population", scale="total", by="arm")
    assert by_arm["arm"].tolist() == ["active", "placebo"] and np.allclose(by_arm["estimate"], total[:2], atol=0.02)
    assert fit.predict(30, kind="population", scale="total")["estimate"][0] == pytest.approx(total[:2].mean(), abs=0.02)


def test_individual_courses_match_the_effects(fit):
    course = fit.predict([0, 50], kind="individual").merge(fit.effects())
    assert np.allclose(course["estimate"], course["baseline"] + course["slope"] * course["time"], atol=0.03)
    start = course.query("time == 0")
    assert 0.97 < ((start["upper"] - start["lower"]) / (2 * 1.96 * start["baseline_se"])).mean() < 1.15


@pytest.mark.parametrize("scale", ["trait", "total"])
def test_intervals_hold_their_share_of_new_subjects_and_later_visits(fit, scale):
    new = STUDY.simulate(2)
    table = new.to_frame().assign(trait=new.true_traits["trait"], total=lambda t: t.filter(like="score").sum(axis=1))
    so_far = jirt.read(table[table["time"] < 40], id="id", time="time", items="score*")
    last, options = table[table["time"] == 40], {"scale": scale, "interval": "prediction", "level": 0.8}
    forecast = last.merge(fit.predict(last[["id", "time"]], data=so_far, **options))
    unseen = last.merge(fit.predict([40], kind="population", by="arm", **options))
    for each in (forecast, unseen):
        assert len(each) == 300 and each[scale].between(each["lower"], each["upper"]).mean() > 0.74
        assert each[scale].between(each["lower"], each["upper"], inclusive="neither").mean() < 0.86
    assert (forecast["upper"] - forecast["lower"]).mean() < 0.85 * (unseen["upper"] - unseen["lower"]).mean()


def test_a_group_of_alike_subjects_gets_a_full_interval_beside_a_varied_one(fit):
    table = fit.data.to_frame().assign(mg=lambda t: (t["arm"] == "active") * t["id"] / 300)
    model = jirt.Model(latent=jirt.Linear(slope=jirt.Random("mg")))
    other = jirt.fit(model, jirt.read(table, id="id", time="time", items="score*"))
    grouped = other.predict(40, kind="population", scale="total", by="arm").query("arm == 'placebo'")
    alone = other.predict(pd.DataFrame({"time": [40], "mg": 0}), kind="population", scale="total")
    assert np.allclose(grouped[["estimate", "lower", "upper"]], alone[["estimate", "lower", "upper"]], atol=0.05)


def test_planned_visits_are_predicted_and_no_others(fit):
    table = fit.data.to_frame().assign(visit=lambda t: "V" + t["time"].astype(str)).query("id % 2 == 0 or time < 40")
    other = jirt.fit(jirt.Model(latent=jirt.Visits(by="visit")), jirt.read(table, id="id", time="time", items="score*"))
    assert np.allclose(other.predict()["estimate"], [0, *other.params.filter(like="change")])
    with pytest.raises(jirt.DataError, match='needs the column "visit"'):
        other.predict([30])


def test_a_plot_has_a_panel_an_item_and_a_line_a_group(fit):
    figure = fit.predict(scale="item", by="arm").plot()
    assert [len(ax.lines) for ax in figure.axes] == [2] * 5
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"design": ARMS.drop(columns="arm")}, 'uses "arm"'),
        ({"design": ARMS.rename(columns={"time": "week"})}, 'no column "time"'),
        ({"design": ARMS.assign(id=999).iloc[1:, 1:], "kind": "individual"}, "no subject 999"),
        ({"design": ARMS, "kind": "individual"}, 'need the id "id"'),
        ({"design": ["soon"]}, "times as numbers"),
        ({"kind": "individual", "by": "arm"}, "averages over subjects"),
        ({"items": "score1"}, "needs scale"),
    ],
)
def test_mistakes_are_named(fit, arguments, message):
    with pytest.raises(jirt.JirtError, match=message):
        fit.predict(**arguments)
