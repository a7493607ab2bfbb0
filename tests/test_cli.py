"""The command, the printed fit, the examples and the code in the docs."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist

import jirt
from benchmarks import workloads
from jirt import cli

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(cli, "keep_compiled_programs", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(table, options, command="fit"):
        table.to_csv("table.csv", index=False)
        return cli.main([command, "table.csv", *options.split()]), *capsys.readouterr()

    return run


def test_the_command_gives_what_the_library_gives(run, tutorial_table):
    table = tutorial_table.assign(arm=np.where(tutorial_table["id"] % 2, "active", "placebo"))
    options = "--id id --time time --treatment arm --reference arm=placebo --scale anchor --method 3 --se sandwich"
    status, printed, errors = run(table, f"{options} --out results/new")
    data = jirt.read(table, id="id", time="time", items="score*", reference={"arm": "placebo"})
    fit = jirt.fit(
        jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm")), scale="anchor"), data, method=jirt.Quadrature(3)
    )
    assert (status, errors) == (0, "")
    assert "slope.arm[active]" in printed
    assert printed.startswith(fit.describe("sandwich"))
    written = pd.read_csv("results/new/estimates.csv", index_col=0).fillna({"note": ""})
    pd.testing.assert_frame_equal(written, fit.summary("sandwich"))
    pd.testing.assert_frame_equal(pd.read_csv("results/new/scores.csv"), fit.scores())
    assert "slope.arm[active]" in Path("results/new/report.html").read_text(encoding="utf-8")


def test_the_sample_command_gives_what_the_library_gives(run, lsat):
    options = "--family 3pl --priors c=Beta(5,17) a=TruncatedNormal(1,1,low=0.1) --draws 700 --seed 3 --out out"
    options += " --no-report"
    status, printed, errors = run(jirt.datasets.lsat7(), options, "sample")
    priors = {"c": dist.Beta(5, 17), "a": dist.TruncatedNormal(1, 1, low=0.1)}
    posterior = jirt.sample(jirt.Model(jirt.ThreePL(), priors=priors), lsat, draws=700, seed=3)
    assert (status, errors) == (0, "")
    assert printed.startswith(str(posterior))
    assert not Path("out/report.html").exists()
    pd.testing.assert_frame_equal(pd.read_csv("out/estimates.csv", index_col=0), posterior.summary())
    pd.testing.assert_frame_equal(pd.read_csv("out/draws.csv", index_col=[0, 1]), posterior.draws(), check_names=False)


@pytest.mark.parametrize("prior", ["a=Norml(0,1)", "a=Normal(0,-1)", "a=Normal(print(1),1)", "a=Beta(1)", "a", "a=1"])
def test_a_prior_on_the_command_line_is_parsed_and_never_run(run, prior):
    status, printed, errors = run(jirt.datasets.lsat7(), f"--priors {prior}")
    assert (status, printed) == (2, "")
    assert prior in errors


def test_calibrating_and_scoring_from_the_shell(run, lsat_fit, capsys):
    table = jirt.datasets.lsat7().assign(who=range(1000))
    assert run(table, "--id who --no-report --out first")[0] == 0
    table.iloc[[0, 999], ::-1].to_csv("new.csv", sep=";", index=False)
    assert cli.main(["score", "first/fit.jirt", "new.csv", "--method", "wle", "--plausible", "2"]) == 0
    scores = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert scores.columns.tolist() == ["who", "trait", "se", "trait_1", "trait_2"]
    assert scores["trait"].tolist() == pytest.approx([-4.137, 1.088], abs=1e-3)
    assert cli.main(["score", "new.csv", "new.csv"]) == 2
    assert "damaged" in capsys.readouterr().err
    assert run(table[300:], "--id who --exclude q2 --calibration first/fit.jirt --no-report --out later")[0] == 0
    later = jirt.load("later/fit.jirt")
    assert (later.n_parameters, later.params["a[q1]"]) == (2, pytest.approx(lsat_fit.params["a[q1]"]))


def test_remedies_are_options_that_can_be_pasted(run):
    table = pd.DataFrame({"USUBJID": 1, "PARAMCD": ["A", "B", "ATOT"], "AVAL": 1, "DTYPE": ["", "LOCF", ""]})
    options = "--id USUBJID --item PARAMCD --response AVAL --where DTYPE= --exclude ATOT."
    assert options in run(table, "")[2]


def test_users_text_stays_text(run):
    table = jirt.datasets.lsat7().rename(columns={"q1": "<b>q"})
    assert run(table.assign(who=[f"={n}" for n in range(1000)]), "--id who --no-report --out .")[0] == 0
    assert pd.read_csv("scores.csv")["who"][0] == "'=0"
    page = jirt.fit(jirt.Model(), jirt.read(table))._repr_html_()
    assert "a[&lt;b&gt;q]" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--id id", "--time"),
        ("--id id --time time --method best", "laplace"),
        ("--id id --time time --out table.csv", "Cannot write"),
    ],
)
def test_bad_input_gives_a_message_and_status_2(run, tutorial_table, options, message):
    status, printed, errors = run(tutorial_table, options)
    assert (status, printed) == (2, "")
    assert message in errors


def test_the_input_is_never_overwritten(tmp_path, capsys):
    jirt.datasets.lsat7().to_csv(tmp_path / "scores.csv", index=False)
    assert cli.main(["fit", str(tmp_path / "scores.csv"), "--out", str(tmp_path)]) == 2
    assert "overwrite" in capsys.readouterr().err


def test_status_1_without_convergence(run, monkeypatch):
    monkeypatch.setattr("jirt.inference.estimate._MOST_STEPS", 0)
    status, printed, _ = run(jirt.datasets.lsat7(), "")
    assert status == 1
    assert "NOT CONVERGED" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved through XDG_CACHE_HOME")
def test_compiled_programs_are_kept_in_a_private_folder(tmp_path):
    jirt.datasets.lsat7().to_csv(tmp_path / "lsat.csv", index=False)
    command = [sys.executable, "-m", "jirt", "fit", tmp_path / "lsat.csv"]
    done = subprocess.run(command, env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "jirt").stat().st_mode & 0o777 == 0o700
    assert any((tmp_path / "jirt").iterdir())


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, lsat, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("jirt.present.progress._QUIET_SECONDS", 0)
    jirt.fit(jirt.Model(), lsat)
    assert ("jirt [" in screen.getvalue()) == terminal


def test_families_and_traits_on_the_command_line(run):
    table = workloads.domains(np.random.default_rng(0), 300, 8, 2)
    options = "--loadings x=d1_* y=d2_2,d2_4 y=d2_6,d2_8 --family d1_1,d1_3=bounded-integer(1,5) partial-credit"
    status, printed, errors = run(
        table, f"{options} d2_2=continuous(log=true,upper=5) --form intercept --no-report --out ."
    )
    families = dict.fromkeys(["d1_1", "d1_3"], jirt.BoundedInteger(1, 5)) | {"*": jirt.PartialCredit(form="intercept")}
    families["d2_2"] = jirt.Continuous(log=True, upper=5)
    fit = jirt.fit(jirt.Model(families, loadings={"x": "d1_*", "y": "d2_*"}), jirt.read(table))
    assert (status, errors) == (0, "")
    assert printed.startswith(fit.describe())
    pd.testing.assert_frame_equal(
        pd.read_csv("scores.csv"), fit.scores().assign(row=range(1, 301)).iloc[:, [4, 0, 1, 2, 3]]
    )
    assert "--family 'd1_1=bounded-integer(0, 5)'" in run(table, "--family binomial(4)")[2]
    assert "as in Python" in run(table, "--family binomial")[2]


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ("--latent power --varying on --exclude arm", "on.mean"),
        ("--latent visits --treatment arm", "change[24].arm[b]"),
    ],
)
def test_courses_on_the_command_line(run, tutorial_table, options, label):
    table = tutorial_table.assign(arm=np.where(tutorial_table["id"] % 2, "a", "b"), on=tutorial_table.index % 3 == 0)
    status, printed, _ = run(table, f"--id id --time time --method laplace {options}")
    assert status == 0 and label in printed
    assert ("occasion.sd" in printed) == ("visits" in options)
