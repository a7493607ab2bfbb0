"""Seeded studies, each written down in ways that must change no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jirt
from benchmarks import workloads

MODEL = jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm")))
ITEMS = ["score1", "score2", "score3", "score4"]
WIDE = {"id": "id", "time": "time", "items": "score*"}


def shuffled_rows(table, rng):
    return jirt.read(table.iloc[rng.permutation(len(table))], **WIDE)


def shuffled_columns(table, rng):
    return jirt.read(table[rng.permutation(table.columns)], **WIDE)


def long(table, rng):
    rows = table.melt(["id", "time", "arm"])
    return jirt.read(rows.iloc[rng.permutation(len(rows))], id="id", time="time", item="variable", response="value")


def recoded(table, rng):
    steps = rng.uniform(0.3, 9, (4, 6)).cumsum(1).round(2)
    codes = {item: dict(enumerate(own)) for item, own in zip(ITEMS, steps, strict=True)}
    words = list(rng.permutation(list("abcdef")))
    codes["score2"] = dict(enumerate(words))
    return jirt.read(
        table.assign(**{item: table[item].map(codes[item]) for item in ITEMS}), **WIDE, levels={"score2": words}
    )


def in_another_unit(table, rng):
    return jirt.read(table.assign(time=table["time"] * 10 ** rng.uniform(-3, 4)), **WIDE)


def results(fit, data, span):
    """In a form that none of the changes touches."""
    summary, unit = fit.summary().iloc[:, :2], data.times.max() / span
    summary[summary.index.str.startswith("slope")] *= unit
    items = summary.index.str.extract(r"(score\d)")[0].fillna("")
    scores = fit.scores().sort_values(["id", "time"])[["trait", "se"]]
    return fit.loglik, summary.to_numpy()[np.argsort(items, kind="stable")], scores.to_numpy()


@pytest.fixture(scope="module", params=range(4))
def study(request):
    rng = np.random.default_rng(request.param)
    table = workloads.trial(rng, 120, items=4, visits=4).astype(dict.fromkeys(ITEMS, float))
    table["arm"] = rng.choice(["active", "placebo"], 121)[table["id"]]
    return table, jirt.fit(MODEL, jirt.read(table, **WIDE)), request.param


@pytest.mark.parametrize("change", [shuffled_rows, shuffled_columns, long, recoded, in_another_unit])
def test_the_way_of_writing_changes_nothing(study, change):
    table, fit, seed = study
    data, span = change(table, np.random.default_rng(seed)), table["time"].max()
    (loglik, summary, scores), found = results(fit, fit.data, span), results(jirt.fit(MODEL, data), data, span)
    assert found[0] == pytest.approx(loglik, abs=1e-3)
    known = summary[:, 1] > 0
    assert np.abs((found[1] - summary)[known] / summary[known, 1:]).max() < 0.01
    assert_allclose(found[2], scores, atol=1e-3)


@pytest.mark.parametrize("data", [False, True])
def test_saving_changes_nothing(study, data, tmp_path):
    table, fit, _ = study
    fit.save(tmp_path / "fit.jirt", data=data)
    loaded = jirt.load(tmp_path / "fit.jirt")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), rtol=1e-12)
    pd.testing.assert_frame_equal(loaded.scores(None if data else table), fit.scores(), atol=1e-9)
