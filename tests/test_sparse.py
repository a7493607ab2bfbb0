"""Designs that are held by their answers, and patterns that are computed once, against the plain way."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jirt
from benchmarks import workloads
from jirt.data import entries
from jirt.data.entries import Entries


@pytest.fixture
def as_sparse(monkeypatch):
    def switch():
        monkeypatch.setattr(entries, "_FEWEST_CELLS", 0)
        monkeypatch.setattr(entries, "_CELLS_AN_ENTRY", 1)
        monkeypatch.setattr("jirt.data.blocks._CELLS_WORTH_A_SHAPE", 3000)

    return switch


def test_entries_are_indexed_as_an_array_is():
    rng = np.random.default_rng(0)
    for _ in range(20):
        table = np.where(rng.random((6, 9)) < 0.3, rng.integers(0, 4, (6, 9)), -1)
        own = Entries.of(*np.indices(table.shape).reshape(2, -1), table.ravel(), table.shape)
        items, visits, kept = rng.integers(0, 6, 4), rng.integers(0, 9, 12), rng.random(9) < 0.5
        for key in [2, (3, 4), items, slice(1, 4), (slice(None), visits), (slice(2), kept)]:
            np.testing.assert_array_equal(own[key], table[key])
        for of in [entries.by_visit, entries.n_given, partial(entries.tally, categories=4, weights=1.0 + kept)]:
            np.testing.assert_array_equal(of(own), of(table))
        np.testing.assert_array_equal(entries.only_at(own, kept), entries.only_at(table, kept))


def test_a_sparse_study_of_two_traits_and_a_measurement_gives_what_the_full_table_does(as_sparse, tmp_path):
    rng = np.random.default_rng(0)
    wide = workloads.domains(rng, 600, 24, 2).astype(float)
    wide["d1_y"] = rng.normal(wide.filter(like="d1").mean(axis=1), 0.5).round(2)
    wide = wide.mask(rng.random(wide.shape) > rng.choice([0.25, 0.6], (600, 1)))
    long = wide.assign(id=np.arange(600) // 2, time=np.arange(600) % 2).melt(["id", "time"]).dropna()
    model = jirt.Model({"d1_y": jirt.Continuous(), "*": jirt.Graded()}, loadings={"one": "d1_*", "two": "d2_*"})

    def results():
        data = jirt.read(long, id="id", time="time", item="variable", response="value", reverse="d1_1", missing=5)
        fit = jirt.fit(model, data, method=jirt.Quadrature(3))
        return fit, fit.summary()[["estimate", "se"]], fit.scores(history="past"), data.to_frame()

    plain, *expected = results()
    as_sparse()
    fit, *found = results()
    assert isinstance(fit._problem.study.answers, Entries)
    assert len(shapes := {block.answers.shape for block in fit._problem.layout().blocks}) > 1
    assert min(shapes)[0] < 25
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other, atol=2e-3)
    assert jirt.loglik(model, plain.params, fit.data, method=jirt.Quadrature(3)) == pytest.approx(plain.loglik)
    fit.save(tmp_path / "fit.jirt", data=True)
    pd.testing.assert_frame_equal(jirt.load(tmp_path / "fit.jirt").data.to_frame(), expected[2])
    simulated = jirt.simulate(model, fit.params, fit.data, seed=0)
    pd.testing.assert_frame_equal(simulated.to_frame().isna(), expected[2].isna())
    assert simulated.to_frame().filter(like="d2").mean(axis=1).corr(simulated.true_traits["two"]) > 0.5


def test_a_sparse_array_fits_scores_and_is_checked_as_its_full_table(as_sparse):
    table = workloads.exam(np.random.default_rng(0), 500, 20).to_numpy(copy=True)
    table[:, :5] = 1 - table[:, :5]
    rows, columns = np.nonzero(np.random.default_rng(1).random(table.shape) < 0.4)
    array = sparse.coo_array((table[rows, columns], (rows, columns)), (501, 20))
    plain = jirt.fit(jirt.Model(), jirt.read(array))
    expected = plain.scores(), plain.scores(method="wle"), plain.item_fit()[["n"]]
    as_sparse()
    fit = jirt.fit(jirt.Model(), jirt.read(array))
    assert isinstance(fit.data.codes, Entries)
    assert fit.loglik == pytest.approx(plain.loglik, abs=0.01)
    for one, other in zip((fit.scores(), fit.scores(method="wle"), fit.item_fit()[["n"]]), expected, strict=True):
        pd.testing.assert_frame_equal(one, other, atol=0.02, rtol=0.02, check_frame_type=False)
    array.data[-1] = 99
    with pytest.raises(jirt.DataError, match=rf'"item{columns[-1] + 1}" has the value 99 in 1 row .*row 500'):
        jirt.read(array)


def test_with_too_many_parameters_a_fit_says_that_it_has_no_standard_errors(lsat, monkeypatch, tmp_path):
    for name in ("MOST_PARAMETERS", "MOST_SUBJECTS"):
        monkeypatch.setattr(f"jirt.inference.uncertainty.{name}", 5)
    jirt.fit(jirt.Model(), lsat).save(tmp_path / "fit.jirt")
    fit = jirt.load(tmp_path / "fit.jirt")
    assert fit.summary().query("note != 'fixed'")["se"].isna().all()
    assert "There are no standard errors" in repr(fit)


def test_repeated_patterns_are_computed_once_and_change_nothing(monkeypatch):
    table = workloads.exam(np.random.default_rng(0), 5000, 6).astype(float)
    table.iloc[:40] = np.nan
    data = jirt.read(table.assign(group=np.arange(5000) % 30 // 14), items="q*")
    model = jirt.Model(latent=jirt.Static(jirt.Random("group")), priors="weak")
    plain = jirt.fit(model, data)
    monkeypatch.setattr("jirt.model.collapse._MANY_SUBJECTS", 100)
    fit = jirt.fit(model, data)
    assert len(fit._estimate.point.objective.problem.weights) <= 3 * (2**6 + 1)
    assert (fit.n_subjects, fit.notes) == (plain.n_subjects, plain.notes)
    assert (fit.loglik, fit.logprior) == pytest.approx((plain.loglik, plain.logprior), abs=2e-3)
    pd.testing.assert_frame_equal(fit.summary("sandwich"), plain.summary("sandwich"), atol=2e-4)
    pd.testing.assert_frame_equal(fit.scores(), plain.scores(), atol=2e-4)
