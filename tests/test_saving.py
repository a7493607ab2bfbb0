"""Saved results: whole, safe, and still readable later."""

import json
import zipfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from pandas.testing import assert_frame_equal

import jirt
from jirt.storage import archive
from jirt.storage.formulas import is_harmless
from jirt.storage.models import model_record, recorded_model

SAVED = Path(__file__).parent / "saved"
FORMULA = "center(age) + C(site, contr.sum) + poly(I(age % 5), 2)"


@pytest.fixture(scope="module")
def table(tutorial_table):
    ids = tutorial_table["id"]
    own = {"arm": np.where(ids % 2, "active", "placebo"), "age": 40.125 + ids % 37, "site": ids % 3}
    return tutorial_table.assign(id="secret" + ids.astype(str), seen=pd.Timestamp("2024-01-01"), **own)


@pytest.fixture(scope="module")
def data(table):
    return jirt.read(table, id="id", time="time", items="score*", reference={"arm": "placebo"})


@pytest.fixture(scope="module")
def fit(data):
    return jirt.fit(jirt.Model(latent=jirt.Linear(jirt.Random(FORMULA), jirt.Random("arm"))), data)


@pytest.fixture(scope="module")
def path(fit, tmp_path_factory):
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.jirt")
    return path


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name.endswith("json") else old.read(name))
    return target


def test_all_that_needs_no_subjects_comes_back(fit, path, table):
    loaded, design = jirt.load(path), table[["time", "arm", "age", "site"]].iloc[:7]
    assert (loaded.bic, loaded.notes, loaded.params.attrs) == (fit.bic, fit.notes, fit.params.attrs)
    for call in [
        lambda own: own.summary("sandwich", form="intercept"),
        lambda own: own.cov(),
        lambda own: own.derive(lambda p: p["slope.mean"] + p["slope.arm[active]"]),
        lambda own: own.information(truth=fit.params.drop(["baseline.mean", "baseline.sd"])),
        lambda own: own.predict(design),
        lambda own: own.effects(table.iloc[5:10]),
        lambda own: own.sum_scores(),
    ]:
        assert_frame_equal(pd.DataFrame(call(loaded)), pd.DataFrame(call(fit)), atol=1e-6)


def test_subjects_are_left_out_unless_asked_for(fit, path, tmp_path):
    with zipfile.ZipFile(path) as saved:
        assert b"secret" not in b"".join(map(saved.read, saved.namelist()))
        assert not any({300, 1500} & {*np.load(saved.open(name)).shape} for name in saved.namelist()[1:])
    for call in (lambda own: own.scores(), lambda own: own.data, lambda own: own.predict([0, 4])):
        with pytest.raises(jirt.DataError, match="saved without its subjects"):
            call(jirt.load(path))
    fit.save(tmp_path / "whole.jirt", data=True)
    assert_frame_equal(jirt.load(tmp_path / "whole.jirt").data.to_frame(), fit.data.to_frame())


def test_a_loaded_fit_can_be_saved_again_and_calibrate(fit, path, data, tmp_path):
    jirt.load(path).save(tmp_path / "again.jirt")
    loaded = jirt.load(tmp_path / "again.jirt")
    assert str(loaded) == str(fit)
    assert jirt.Model(fixed=loaded.item_params).fixed.levels["score1"] == (1, 2, 3, 4)


def test_a_posterior(lsat, tmp_path):
    priors = {"a": dist.LogNormal(0, 0.5), "b": dist.TruncatedNormal(0, 2, low=-6)}
    posterior = jirt.sample(jirt.Model(priors=priors), lsat, chains=2, warmup=300, draws=600)
    posterior.save(tmp_path / "p.jirt", data=True)
    loaded, new = jirt.load(tmp_path / "p.jirt"), np.eye(5)
    assert (str(loaded), loaded.divergences) == (str(posterior), posterior.divergences)
    assert_frame_equal(loaded.draws(), posterior.draws(), check_exact=True)
    assert_frame_equal(loaded.scores(new), posterior.scores(new), atol=1e-9)
    assert_allclose(loaded.scores(new[:1]), posterior.scores(new)[:1], atol=1e-9)
    assert loaded.simulate(1, subjects="same")[0].n_subjects == 1000
    assert loaded.plausible_values(draws=5).stack().std() == pytest.approx(1, abs=0.04)


def bend(t, p, x):
    return p.baseline + p.slope * jnp.sqrt(t)


def test_own_functions_are_passed_again_and_checked(data, table, tmp_path):
    model = jirt.Model(latent=jirt.Trajectory(bend, baseline=jirt.Random(), slope=jirt.Shared()))
    (fit := jirt.fit(model, data)).save(path := tmp_path / "own.jirt")
    with pytest.raises(jirt.FileError, match=r"never saved: bend \(as course\)"):
        jirt.load(path)
    with pytest.raises(jirt.FileError, match="The course gives other values"):
        jirt.load(path, lambda t, p, x: p.baseline + p.slope * jnp.sqrt(jnp.minimum(t, 20)))
    with pytest.raises(jirt.FileError, match="does not make the saved model"):
        jirt.load(path, lambda t, p, x: p.baseline + p.slope * x.age)
    for loaded in (jirt.load(path, bend), jirt.load(path, course=bend), jirt.load(path, model)):
        assert_frame_equal(loaded.scores(table), fit.scores(), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        jirt.Model({"n*": jirt.Continuous(log=True, upper=9), "*": jirt.BoundedInteger(0, 70)}, scale="anchor"),
        jirt.Model(jirt.PartialCredit(), jirt.Power(unit=4, varying=["dose"], occasion=True), fixed={"a[q]": 1}),
        jirt.Model(latent={"m": jirt.Visits(by="v"), "n": jirt.Neural("age")}, loadings={"m": "M*", "n": ["a", "b"]}),
        jirt.Model(jirt.FourPL(link="probit"), loadings=2, priors="weak"),
    ],
)
def test_models_are_made_again_from_plain_values(model):
    record, code = model_record(model)
    assert not code
    assert repr(recorded_model(json.loads(json.dumps(record)), [])) == repr(model)


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os').getcwd()",
        "I(age.__class__)",
        "np.load('x', allow_pickle=True)",
        "{(lambda: 1)()}",
        "I([c for c in age])",
        "log(age).tofile('x')",
        "I(np.log.__self__)",
        "I([True`for`log,exp`in`True*[[open,chr]]])",
        "I([log(x)`for`log`in`[open]])",
        "C(age, open)",
        """center(age, 'x"]+[print(1)]#')""",
        "I('`' + str(open('x')) + '`')",
    ],
)
def test_formulas_that_could_run_code(formula):
    assert not is_harmless(formula)


@pytest.mark.parametrize("formula", [FORMULA, "I(`body mass` - 60) + C(arm, contr.treatment('a b')) + np.sqrt(abs(x))"])
def test_usual_formulas_need_not_be_passed_again(formula):
    assert is_harmless(formula)


def test_loading_runs_nothing_from_the_file(path, tmp_path):
    mark = tmp_path / "ran"
    for old, new in [(FORMULA, f"I(open('{mark.as_posix()}', 'w'))"), ('"class": "Linear"', '"class": "eval"')]:
        with pytest.raises(jirt.FileError, match="damaged"):
            jirt.load(rewritten(path, tmp_path / "changed.jirt", lambda text, pair=(old, new): text.replace(*pair)))
    assert not mark.exists()


@pytest.mark.parametrize("seed", range(12))
def test_damage_is_noticed(fit, path, tmp_path, seed):
    rng, raw = np.random.default_rng(seed), bytearray(path.read_bytes())
    place = rng.integers(len(raw))
    raw[place] ^= 0xFF
    (tmp_path / "hurt.jirt").write_bytes(raw[:place] if seed % 3 == 0 else raw)
    with pytest.raises(jirt.FileError, match="is damaged"):
        jirt.load(tmp_path / "hurt.jirt")


def test_a_newer_format(path, tmp_path):
    newer = rewritten(path, tmp_path / "new.jirt", lambda text: json.dumps(json.loads(text) | {"format": 99}))
    with pytest.raises(jirt.FileError, match=r"newer jirt.*upgrade"):
        jirt.load(newer)


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "fit.jirt").write_text("old")
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(jirt.FileError, match="No space left"):
        fit.save(target)
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("fit.jirt", "old")]


@pytest.mark.parametrize("version", range(1, archive.FORMAT + 1))
@pytest.mark.parametrize("kind", ["fit", "posterior"])
def test_files_of_every_format_open(kind, version):
    """Never write these files again: they are what users have. `expected` came from the results before saving."""
    loaded = jirt.load(SAVED / f"{kind}-{version}.jirt")
    expected = json.loads((SAVED / f"{kind}-{version}.json").read_text())
    assert_allclose(loaded.summary().loc[expected["labels"]].iloc[:, :3], expected["summary"], rtol=1e-9)
    assert_allclose(loaded.scores(pd.DataFrame(expected["new"]))[["trait", "se"]], expected["scores"], atol=2e-3)
    assert_allclose(loaded.tcc(traits=[0, 1]).iloc[:, 1:], expected["tcc"], atol=1e-3)
    assert "converged" in str(loaded)
    if kind == "fit":
        assert loaded.data.n_answers == loaded.n_answers
