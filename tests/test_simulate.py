import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

import jirt
from benchmarks import oracle
from benchmarks.workloads import TUTORIAL_TRUTH
from tests.studies import CASES, ITEMS, read


def design(subjects):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(np.arange(subjects), 5), "time": np.tile([0, 1, 2, 4, 8], subjects)})
    return table.assign(age=rng.normal(size=subjects)[table["id"]], dose=rng.choice([0.5, 1], len(table)))


@pytest.mark.parametrize("name", CASES)
def test_simulated_parameters_are_recovered(name):
    case = CASES[name]
    summary = jirt.fit(case.model, jirt.simulate(case.model, case.params, design(1500), seed=1)).summary()
    free = summary.query("note == ''")
    assert len(free) == len(case.params) - 2
    assert ((free["estimate"] - pd.Series(case.params)[free.index]) / free["se"]).abs().max() < 3.5


@pytest.mark.parametrize(("link", "cdf"), [("logit", expit), ("probit", ndtr)])
def test_answers_follow_the_true_traits(link, cdf):
    case, table = CASES["correlated"], design(4000)
    data = jirt.simulate(jirt.Model(jirt.Graded(link), case.model.latent), case.params, table, seed=2)
    effects, traits = data.true_effects.iloc[table["id"]].reset_index(), data.true_traits["trait"].to_numpy()
    assert_allclose(traits, effects["baseline"] + effects["slope"] * table["time"], atol=1e-12)
    spread = np.cov(effects["baseline"], effects["slope"] - 0.08 * table["age"])
    assert_allclose(spread, [[1, -0.12], [-0.12, 0.09]], rtol=0.1)
    for item, counts in data.counts().groupby("item"):
        expected = oracle.category_probabilities(traits, *ITEMS[item], cdf).sum(1)
        assert (np.abs(counts["count"] - expected) < 4 * np.sqrt(expected)).all()


def test_a_seed_gives_the_same_answers():
    first, again, other = (
        jirt.simulate(jirt.Model(), {"a": 1, "b[q]": 0}, 50, seed=seed).to_frame() for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_data_as_a_design_keeps_its_missing_answers():
    case = CASES["correlated"]
    table = case.table(30)
    simulated = jirt.simulate(case.model, case.params, read(table), seed=0).to_frame()
    assert simulated.isna().equals(table.isna())


def test_the_labels_choose_the_reference_level():
    table = pd.DataFrame({"id": range(2000), "arm": ["active", "placebo"] * 1000})
    model = jirt.Model(latent=jirt.Static(jirt.Random("arm")))
    data = jirt.simulate(model, {"a": 1, "b[q]": 0, "baseline.arm[active]": -2}, table, seed=0)
    assert_allclose(data.true_effects["baseline"].groupby(table["arm"]).mean(), [-2, 0], atol=0.1)


@pytest.mark.parametrize(
    ("left_out", "message"),
    [
        ("slope.sd", "no value for slope.sd"),
        ("b[score1,1|2]", "also give the anchor"),
        ("b[score2,2|3]", "leave a gap"),
    ],
)
def test_missing_parameters_are_named(left_out, message):
    params = {label: value for label, value in TUTORIAL_TRUTH.items() if label != left_out}
    with pytest.raises(jirt.ModelError, match=message):
        jirt.simulate(jirt.Model(latent=jirt.Linear(), scale="anchor"), params, design(4), seed=0)
